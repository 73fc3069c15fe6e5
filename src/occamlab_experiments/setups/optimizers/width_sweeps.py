"""How the best value of a rate moves with the width."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occamlab_experiments.harness import Claim, Panel, averaged, judge, untested
from occamlab_experiments.setups.optimizers.recipe import OptimizerRecipe
from occamlab_experiments.training.trainer import Trainer

# A best rate that scales as a smaller power of the width than this counts as staying put.
STEADY = 0.25


@dataclass(frozen=True)
class WidthSweep:
    """Final training losses, of shape (widths, rates, repeats). The rates are geometric."""

    widths: Sequence[int]
    rates: Sequence[float]
    losses: np.ndarray

    @classmethod
    def run(
        cls,
        trainer: Trainer,
        recipe: OptimizerRecipe,
        widths: Sequence[int],
        rates: Sequence[float],
    ) -> "WidthSweep":
        grid = [replace(recipe, width=w, rate=rate, records=1) for w in widths for rate in rates]
        losses = [trial.final("train_loss") for trial in trainer.repeat(grid)]
        return cls(widths, rates, np.reshape(losses, (len(widths), len(rates), -1)))

    def best(self) -> np.ndarray:
        """The best rate by width and repeat, from a parabola through the lowest three losses.

        It is NaN where the lowest loss is at an end of the grid.
        """
        logs = np.log(self.rates)
        best = np.full((len(self.widths), self.losses.shape[2]), np.nan)
        for width, repeat in np.ndindex(best.shape):
            losses = self.losses[width, :, repeat]
            if 0 < (i := int(losses.argmin())) < len(logs) - 1:
                left, right = losses[[i - 1, i + 1]] - losses[i]
                shift = (left - right) / (left + right) / 2 if np.isfinite(left + right) else 0
                best[width, repeat] = np.exp(logs[i] + shift * (logs[1] - logs[0]))
        return best

    def claim(self, statement: str, *, above: float = -STEADY, below: float = STEADY) -> Claim:
        """The exponent of the best rate in the width is in this range."""
        best = self.best()
        if np.isnan(best).any():
            return untested(statement, "a best value lies at an end of the grid")
        sizes = np.log(self.widths)
        slopes = np.polyfit(sizes, np.log(best), 1)[0]
        # The seeds share the grid's error, taken as uniform over half its spacing.
        rounding = np.log(self.rates[1] / self.rates[0]) / 2 / np.sqrt(12)
        noise = float(rounding / np.linalg.norm(sizes - sizes.mean()))
        quantity = "exponent of the best value in the width"
        return judge(statement, quantity, slopes, above=above, below=below, noise=noise)

    def panel(self, title: str, rate: str) -> Panel:
        lines = [
            averaged(self.rates, self.losses[color], f"Width {width}", color)
            for color, width in enumerate(self.widths)
        ]
        lowest = self.losses.min(axis=(1, 2))  # keep the minima readable beside runs that blew up
        limits = (0.95 * lowest.min(), 1.5 * lowest.max()) if np.isfinite(lowest).all() else None
        return Panel(title, rate, "Final training loss", lines, log="x", y_limits=limits)
