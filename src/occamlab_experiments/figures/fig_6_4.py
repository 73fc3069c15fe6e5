"""Fig. 6.4: a network that learns a step turns its first feature into that step."""

from dataclasses import replace

import numpy as np
import torch
from scipy.stats import entropy
from torch import nn

from occamlab.features import FeatureAnalysis, analyze
from occamlab_experiments.data.images import Images, Rows
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge
from occamlab_experiments.setups.features.networks import fcn
from occamlab_experiments.setups.features.recipe import FeatureRecipe, study
from occamlab_experiments.setups.features.spectra import Curve, spectrum_row
from occamlab_experiments.training.layers import Shape

MOMENTS, SHOWN = (0, 0.1, 1), 3


class _Signed(nn.Module):
    """The square loss aims one output at -1 or 1, so what comes before this aims at 0 or 1."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return 2 * x - 1


def run(lab: Lab) -> Outcome:
    width, rows = lab.choose(quick=(100, 1000), full=(1000, 10_000))
    data = Images("step", _step(rows), _step(3 * rows + 1), outputs=1)
    lab.note(f"A step from 0 to 1, at {rows:,} evenly spaced training points.")

    def network(shape: Shape, outputs: int) -> nn.Sequential:
        return fcn(shape, outputs, width=width, he=False).append(_Signed())

    trial = FeatureRecipe(
        name="FCN",
        network=network,
        quick_steps=3000,
        epochs=100,
        tiny=(100, rows),
        analyse=False,
        moments=MOMENTS,
    )
    [trained] = study(lab, data, [trial])
    runs = [
        replace(r, spectra={m: _analysis(r.copies[i], data) for i, m in enumerate(MOMENTS)})
        if len(r.copies) == len(MOMENTS)
        else r
        for r in trained.runs
    ]
    results = replace(trained, runs=runs)

    def dimension(measure: str, moment: float) -> np.ndarray:
        # Here the first eigenfunction is not the constant, so its eigenvalue counts like the rest.
        return results.of(lambda found: np.exp(entropy(getattr(found, measure))), moment)

    claims = [
        judge(
            "After training, one feature holds the target.",
            "the first's quality",
            results.quality(1, 1),
            above=0.9,
        ),
        *(
            judge(
                f"Training lowers the effective dimension of the {measure}.",
                "its fall",
                dimension(measure, 0) - dimension(measure, 1),
                above=0,
            )
            for measure in ("quality", "utility", "eigenvalues")
        ),
    ]
    x, shapes = data.test.x[:: max(1, rows // 100)], list[Panel]()
    for moment in MOMENTS:
        lines = [
            Line(x[:, 0], np.heaviside(x[:, 0], 0.5), None if shapes else "Target", SHOWN, ":")
        ]
        if (found := runs[0].spectra.get(moment)) is not None:
            for k, values in enumerate(found.eigenfunctions(x).T[:SHOWN]):
                label = None if shapes else f"k = {k + 1}"
                lines.append(Line(x[:, 0], values * np.sign(values[-1]), label, k))
        shapes.append(Panel(f"{moment:.0%} trained", "x", "" if shapes else "Eigenfunction", lines))
    curves = [Curve(results, f"{m:.0%} trained", color, m) for color, m in enumerate(MOMENTS)]
    return Outcome(claims, [shapes, spectrum_row(curves)])


def _step(rows: int) -> Rows:
    x = (np.arange(1 - rows, rows, 2) / (rows - 1)).astype(np.float32)
    return Rows(x[:, None], (x > 0).astype(np.int64))


def _analysis(module: nn.Module, data: Images) -> FeatureAnalysis:
    """With its third value, at 0, the step is one regression target. Two classes would be two."""
    assert isinstance(module, nn.Sequential)
    test = data.test.x, np.heaviside(data.test.x, 0.5)
    return analyze(module[:-1], data.train.x, test, batch_size=1024)
