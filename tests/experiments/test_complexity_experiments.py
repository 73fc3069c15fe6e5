from types import SimpleNamespace

import numpy as np
import pytest

from occamlab import FunctionCounts
from occamlab_experiments.harness.lab import Lab
from occamlab_experiments.setups import complexity
from tests.experiments.running import tiny, verdicts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fig-c.1", ["holds", "fails", "holds", "holds"]),
        ("fig-d.1", ["holds", "holds", "fails", "holds", "holds"]),
        ("fig-d.2", ["holds", "holds"]),
    ],
)
def test_verdicts_at_a_small_scale(name, expected):
    assert verdicts(tiny(name))[: len(expected)] == expected


def test_the_commonest_functions_come_as_tables():
    counts = FunctionCounts.from_labels(["01"] * 3 + ["11"] * 2 + ["00"])
    tables, drawn = complexity.commonest(counts, 2)
    assert (tables.tolist(), drawn.tolist()) == ([[0, 1], [1, 1]], [3, 2])
    sizes = [len(complexity.commonest(counts, *limits)[0]) for limits in ([1], [1, 1], [4])]
    assert sizes == [3, 1, 0]


def test_an_unproven_complexity_is_noted(monkeypatch):
    unproven = SimpleNamespace(
        n=10, cost=np.array([9, 9]), lower_bound=5, optimal=np.zeros(2, bool)
    )
    monkeypatch.setattr(complexity, "dnf_costs", lambda *_, **__: unproven)
    lab = Lab()
    complexity.measured(lab, np.random.default_rng(0).integers(2, size=(2, 1024)), "literals")
    assert "2 of 2 values of K_DNF are upper bounds, too high by at most 4" in lab.notes[0]
