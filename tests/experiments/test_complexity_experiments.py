import json

import numpy as np
import pytest

from occamlab.complexity import dnf_bulk, dnf_costs
from occamlab_experiments import complexity_runs
from occamlab_experiments.figures import fig_c_1, fig_d_1, fig_d_2
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("fig-c.1", ["holds", "fails", "holds", "holds"]),
        ("fig-d.1", ["holds", "holds", "fails", "holds", "holds"]),
        ("fig-d.2", ["holds", "holds"]),
    ],
)
def test_verdicts_at_a_small_scale(name, verdicts, monkeypatch):
    monkeypatch.setattr(fig_c_1, "QUICK_N", 6)
    monkeypatch.setattr(fig_d_1, "SIZES", np.arange(2, 8))
    monkeypatch.setattr(fig_d_2, "QUICK_SAMPLES", 200)
    summary = reproduce(name, Lab()).summary
    assert [claim["verdict"] for claim in summary["claims"]][: len(verdicts)] == verdicts
    json.dumps(summary, allow_nan=False)


def test_an_unproven_complexity_is_noted(monkeypatch):
    monkeypatch.setattr(dnf_bulk, "WORK", 0)
    monkeypatch.setattr(complexity_runs, "dnf_costs", lambda f, **_: dnf_costs(f, time_limit=0))
    lab = Lab()
    complexity_runs.measured(lab, np.random.default_rng(0).integers(2, size=(2, 1024)), "literals")
    assert "2 of 2 values of K_DNF are upper bounds" in lab.notes[0]
