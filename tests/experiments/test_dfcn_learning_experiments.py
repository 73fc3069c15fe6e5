import json

import numpy as np
import pytest
from matplotlib.colors import to_hex

from occamlab.report.style import BLUE, RED
from occamlab_experiments import dfcn_runs as runs
from occamlab_experiments import reproduction
from occamlab_experiments.lab import Lab
from occamlab_experiments.panels import Panel, experiment_figure


@pytest.mark.parametrize(
    ("name", "start", "low", "high"),
    [
        ("fig-3.3", "Simpler targets", -1, 0),  # a rank correlation with complexity
        ("fig-3.4", "λ=1 greatly lowers the norm", 0, 0.9),
        ("fig-c.5", "Neither helps 7-parity", -7, 7),  # four standard errors of no gain
        ("fig-c.6", "With 96 inputs the oracle", 99, 101),
        ("fig-c.7", "7-parity gets worse", -50, -5),
    ],
)
def test_each_experiment_measures_all_of_its_claims(name, start, low, high, monkeypatch):
    study = runs.Study
    monkeypatch.setattr(runs, "Study", lambda lab, repeats: study(lab, 2))
    monkeypatch.setattr(runs, "QUICK_STEPS", 2000)
    monkeypatch.setattr(runs, "QUICK_GREEDY_STEPS", 20)
    summary = reproduction.reproduce(name, Lab()).summary
    json.dumps(summary, allow_nan=False)
    (claim,) = (each for each in summary["claims"] if each["statement"].startswith(start))
    assert low < claim["value"] < high
    assert all(claim["value"] is not None for claim in summary["claims"])
    assert {run["repeat"] for run in summary["runs"]} == {0, 1}


def test_a_grid_holds_each_run_in_its_place():
    study, targets, sizes = runs.Study(Lab(), 2), runs.PARITIES[2:5], (16, 32)
    grid = study.grid(runs.ORACLE, targets, sizes)
    for (target, size, repeat), accuracy in np.ndenumerate(grid.test):
        fit = study.fit(runs.ORACLE, targets[target], sizes[size], repeat)
        assert accuracy == 100 * fit.test_accuracy
    assert (grid.train == 100).all()


def test_a_map_colors_each_cell_by_its_sign_and_may_be_empty():
    maps = [Panel("", "x", "y", [], cells=c) for c in ([[1, 0, -1]], np.empty((7, 0)), [[1]])]
    first, empty, _ = experiment_figure("", [maps[:2], maps[2:]]).axes
    (mesh,) = first.collections
    assert [to_hex(c) for c in mesh.to_rgba(mesh.get_array())[0]] == [BLUE, "#ffffff", RED]
    assert (first.get_xlim(), list(empty.collections)) == ((0.5, 3.5), [])
