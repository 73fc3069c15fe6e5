"""What `train` returns, and the files that it is saved as."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import nn

from occamlab.files import replacing
from occamlab.report.page import as_json
from occamlab.report.style import BLUE, ORANGE, as_svg, panels
from occamlab.report.terminal import training_text
from occamlab.training.tensor_files import save_tensors


class TrainingResult:
    """A trained model, and how it got there.

    Attributes:
        model: The trained module, in eval mode.
        summary: The settings and the final numbers, as nested dictionaries of JSON values.
        history: A dictionary for each evaluation, with `step`, `epoch`, `train_loss`,
            `train_error`, `test_loss` and `test_error`.
    """

    def __init__(self, model: nn.Module, summary: dict[str, Any]) -> None:
        self.model = model
        self.summary = summary
        self.history: list[dict[str, Any]] = summary["history"]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `weights.pt`, `summary.json` and `curves.svg`, and return the weights' path."""
        path = Path(folder).expanduser() / "weights.pt"
        state = self.model.state_dict()
        state.update({name: value.cpu() for name, value in state.items() if hasattr(value, "cpu")})
        with (
            replacing(path) as weights,
            replacing(path.with_name("summary.json")) as summary,
            replacing(path.with_name("curves.svg")) as curves,
        ):
            save_tensors(state, weights)
            summary.write_text(as_json(self.summary), encoding="utf-8")
            curves.write_bytes(as_svg(_curves(self.history, self.summary["training"]["loss"])))
        return path

    def __str__(self) -> str:
        return training_text(self.summary)

    def __repr__(self) -> str:
        training = self.summary["training"]
        return f"<TrainingResult: test error {training['test_error']:.1%}>"


def _curves(history: Sequence[Mapping[str, Any]], loss: str) -> Figure:
    """Loss and error against the step. A loss that falls tenfold gets a logarithmic axis."""
    steps = [record["step"] for record in history]
    titles = {"loss": f"{loss.capitalize()} loss", "error": "Error"}
    with panels(2) as (figure, all_axes):
        for axes, (measure, title) in zip(all_axes, titles.items(), strict=True):
            for part, name, color in (("train", "Training", BLUE), ("test", "Test", ORANGE)):
                values = [record[f"{part}_{measure}"] for record in history]
                last = f"{values[-1]:.1%}" if measure == "error" else f"{values[-1]:.3g}"
                axes.plot(steps, values, ".-", color=color, label=f"{name}: {last}")
            axes.set(title=title, xlabel="Step")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.legend(loc="upper right")
        losses, rates = all_axes
        if 0 < 10 * losses.dataLim.ymin < losses.dataLim.ymax:
            losses.set_yscale("log")
        rates.set_ylim(bottom=0)
        rates.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
