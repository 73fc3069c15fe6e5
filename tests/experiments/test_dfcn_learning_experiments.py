import json

import numpy as np
import pytest

from occamlab import dfcn
from occamlab.experiments import dfcn_runs as runs
from occamlab.experiments import reproduction
from occamlab.experiments.fig_3_3 import weight_map
from occamlab.experiments.lab import Lab


@pytest.mark.parametrize("name", ["fig-3.3", "fig-3.4", "fig-c.5", "fig-c.6", "fig-c.7"])
def test_each_experiment_measures_all_of_its_claims(name, monkeypatch):
    study = runs.Study
    monkeypatch.setattr(runs, "Study", lambda lab, repeats: study(lab, 2))
    monkeypatch.setattr(runs, "QUICK_STEPS", 2000)
    monkeypatch.setattr(runs, "QUICK_GREEDY_STEPS", 20)
    summary = reproduction.reproduce(name, Lab()).summary
    json.dumps(summary, allow_nan=False)
    assert summary["claims"]
    assert all(claim["value"] is not None for claim in summary["claims"])
    assert {run["repeat"] for run in summary["runs"]} == {0, 1}


def test_a_grid_holds_each_run_in_its_place():
    study, targets, sizes = runs.Study(Lab(), 2), runs.PARITIES[2:5], (16, 32)
    grid = study.grid(runs.ORACLE, targets, sizes)
    for (target, size, repeat), accuracy in np.ndenumerate(grid.test):
        fit = study.fit(runs.ORACLE, targets[target], sizes[size], repeat)
        assert accuracy == 100 * fit.test_accuracy
    assert (grid.train == 100).all()


def test_the_map_fills_a_cell_for_each_weight_of_a_connected_unit():
    lines = weight_map(dfcn.DFCN([[1, 0, -1], [1, 1, 1], [0, -1, 1]], [1, 0, 1]))
    cells = [set(zip(np.floor(line.x[::3]), np.round(line.y[::3]), strict=True)) for line in lines]
    assert cells == [{(0, 1), (1, 3)}, {(0, 3), (1, 2)}]
