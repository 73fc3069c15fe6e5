import numpy as np
import pytest

from occamlab_experiments.data.images import Images, Rows
from occamlab_experiments.figures import fig_7_6, fig_7_7
from occamlab_experiments.harness.claims import denial, judge
from occamlab_experiments.setups.optimizers.claims import fits_better, leads, reaches, trains
from occamlab_experiments.setups.optimizers.width_sweeps import WidthSweep
from occamlab_experiments.training.trainer import Repeats, TrainedRun

SPREAD = np.array([-1.0, 0.0, 1.0])  # Student's one-sided 5% reach is 2.920 / sqrt(3) = 1.686


@pytest.mark.parametrize(
    ("mean", "limits", "verdict"),
    [
        (1.69, {"above": 0}, "holds"),
        (1.68, {"above": 0}, "inconclusive"),
        (-1.68, {"above": 0}, "inconclusive"),
        (-1.69, {"above": 0}, "fails"),
        (-1.69, {"below": 0}, "holds"),
        (0, {"above": -2, "below": 2}, "holds"),
        (0, {"above": -1, "below": 1}, "inconclusive"),
        (4, {"above": -2, "below": 2}, "fails"),
        (1.69, {"above": 0, "noise": 0.5}, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(mean, limits, verdict):
    claim = judge("", "x", mean + SPREAD, **limits)
    assert claim.verdict == verdict
    assert claim.measured.value == pytest.approx(mean)
    assert denial(claim).verdict == {"holds": "fails", "fails": "holds"}.get(verdict, verdict)


@pytest.mark.parametrize("cases", [1, 8])
def test_noise_alone_decides_at_most_one_claim_in_twenty_each_way(cases):
    draws = np.random.default_rng(0).normal(size=(600, cases, 3))
    verdicts = [judge("", "x", values, above=0).verdict for values in draws]
    assert verdicts.count("holds") < 48  # 30 ± 5.3 at most
    assert 12 < verdicts.count("fails") < 48


def test_one_bad_case_decides_and_is_reported():
    claim = judge("", "x", [9 + SPREAD, -9 + SPREAD, 5 + SPREAD], above=0)
    assert (claim.verdict, claim.measured.value) == ("fails", -9)
    assert judge("", "x", [9 + SPREAD, SPREAD], above=0).verdict == "inconclusive"


@pytest.mark.parametrize("values", [[5.0], [5, 5, np.nan], [5, 5, np.inf]])
def test_what_was_not_measured_stays_inconclusive(values):
    claim = judge("", "x", values, above=0)
    assert (claim.verdict, denial(claim).verdict, claim.measured) == ("inconclusive",) * 2 + (None,)


def trial(rows=10_000, complete=True, **traces):
    part = Rows(None, np.arange(rows) % 10)
    data = Images("", part, part, 10, complete=complete)
    run = {name: np.atleast_1d(values) * 1.0 for name, values in traces.items()}
    run = {name: {"epoch": 1 + np.arange(len(v)), "mean": v} for name, v in run.items()}
    return Repeats(None, data, [TrainedRun(run)] * 3)


def test_the_recurring_claims_point_the_right_way():
    good = trial(train_accuracy=60, test_accuracy=55, train_loss=0.2)
    poor = trial(train_accuracy=12, test_accuracy=50, train_loss=0.4)
    assert [trains("", t).verdict for t in ([good], [good, poor])] == ["holds", "fails"]
    for rule in (leads, fits_better):
        assert [rule("", [p]).verdict for p in ((good, poor), (poor, good))] == ["holds", "fails"]
    assert [reaches("", [good], [v]).verdict for v in (55.5, 60)] == ["holds", "fails"]
    assert reaches("", [trial(complete=False, test_accuracy=55)], [55]).measured is None


def test_a_small_test_set_cannot_decide_a_small_lead():
    pair = trial(100, test_accuracy=55), trial(100, test_accuracy=50)
    assert leads("", [pair]).verdict == "inconclusive"


def test_shapes_of_the_automatic_rate():
    dips = [fig_7_7.dip(trial(automatic_rate=r))[0] for r in ([4, 1, 3, 0.1], [4, 3, 2], [1, 2, 1])]
    assert dips == [3, 1, 1]
    verdicts = [
        fig_7_6._two_phases([trial(train_accuracy=accuracy, automatic_rate=rates)]).verdict
        for accuracy, rates in ((100, [1, 2, 0.1]), (100, [2, 1, 0.1]), (80, [1, 2, 0.1]))
    ]
    assert verdicts == ["holds", "fails", "inconclusive"]


@pytest.mark.parametrize(
    ("exponent", "verdict"), [(0, "holds"), (-1, "fails"), (-4, "inconclusive")]
)
def test_the_best_rate_is_found_between_grid_points(exponent, verdict):
    widths, rates = np.array([32, 128, 512]), 4.0 ** np.arange(-7, 0)
    best = 0.003 * (widths / 128) ** exponent
    losses = 1 + np.log(rates / best[:, None]) ** 2
    claim = WidthSweep(widths, rates, np.repeat(losses[..., None], 3, 2)).claim("")
    assert claim.verdict == verdict
    if claim.measured:
        assert claim.measured.value == pytest.approx(exponent, abs=1e-9)
