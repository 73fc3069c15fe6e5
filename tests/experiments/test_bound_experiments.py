import numpy as np
import pytest

from occamlab import InputError
from occamlab_experiments.harness.lab import Lab
from occamlab_experiments.setups.bounds import Bench, BoundCase, BoundSweep, curve_exponents
from tests.experiments.running import tiny

NAMES = ["phase-diagram", "bound-size", "bound-corruption", "bound-depth", "bound-pooling"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_first_claim_is_right_on_the_embedded_digits(name):
    summary = tiny(name)
    assert "digits stand in" in summary["notes"][0]
    first, runs = summary["claims"][0], summary["runs"]
    if name == "phase-diagram":
        assert first["value"] == pytest.approx(1, abs=0.05)
    else:  # the bound's least margin over the error, in the first sweep
        margins = [r["bound"] - r["test_error"] for r in runs if r["sweep"] == runs[0]["sweep"]]
        means = np.reshape(margins, (-1, 2)).mean(axis=1)
        assert first["value"] > 0
        assert first["value"] in map(pytest.approx, means)


@pytest.mark.slow
def test_true_labels_are_learned_and_random_ones_only_fitted(real_data):
    lab = Lab(data=real_data)
    bench = Bench(lab, repeats=2, shrink=True)
    sweep = bench.sweep("MLP", [BoundCase("mlp:depth=2", 64, corruption=c) for c in (0, 1)])
    assert (bench.name, bench.x.shape) == ("mnist", (70_000, 1, 8, 8))
    assert {run["train_error"] for run in lab.runs} == {0}
    assert (sweep.error[0] < 0.4).all()
    np.testing.assert_allclose(sweep.error[1], 0.5, atol=4 * (0.25 / 2000) ** 0.5)
    assert len(set(sweep.bound[0])) == 2  # each repeat has rows of its own


def test_the_full_scale_takes_no_stand_in(tmp_path):
    with pytest.raises(InputError, match="no mnist files"):
        Bench(Lab("full", tmp_path), repeats=2)


def test_claims_follow_the_numbers():
    bound = np.array([[0.2, 0.21, 0.19], [0.3, 0.31, 0.29], [0.5, 0.49, 0.52]])
    good, bad = BoundSweep(-bound, bound, bound**2), BoundSweep(-bound, bound, 0.8 - bound)
    assert [sweep.covers("").verdict for sweep in (good, bad)] == ["holds", "fails"]
    assert [sweep.tracks("").verdict for sweep in (good, bad)] == ["holds", "fails"]
    sizes = (10, 30, 1000)
    np.testing.assert_allclose(
        curve_exponents(sizes, 3 * np.power.outer(sizes, [-0.5, 0])), [0.5, 0], atol=1e-12
    )
