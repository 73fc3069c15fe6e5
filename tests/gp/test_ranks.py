import itertools
import math
from functools import cache

import numpy as np
import pytest
from scipy.special import gammaln, log_ndtr, logsumexp

import occamlab as ol
from occamlab.gp import ep_batch
from occamlab.gp.labellings import Labellings

CUBE = np.array(list(itertools.product([0.0, 1.0], repeat=6)))


@cache
def staircase(m, rho):
    """ln P and ln rank at the end of each step: t labels differ from the rest, for t <= m / 2."""
    common, step = np.linspace(-10, 10, 8001, retstep=True)
    shift, t = common * math.sqrt(rho / (1 - rho)), np.arange(m // 2 + 1)
    terms = t[:, None] * log_ndtr(-shift) + (m - t[:, None]) * log_ndtr(shift) - common**2 / 2
    sizes = gammaln(m + 1) - gammaln(t + 1) - gammaln(m - t + 1) + math.log(2) * (2 * t < m)
    log_probability = logsumexp(terms, axis=1) + math.log(step / math.sqrt(math.tau))
    return log_probability, np.logaddexp.accumulate(sizes)


def steps_of(curve, rho):
    return np.abs(curve.log_probability[:, None] - staircase(curve.m, rho)[0]).argmin(axis=1)


@pytest.mark.parametrize(
    ("m", "rho"),
    [
        (48, 0.1),
        pytest.param(128, 0.5, marks=pytest.mark.slow),
        pytest.param(48, 0.9, marks=pytest.mark.slow),
    ],
)
def test_equicorrelated_outputs_give_the_known_staircase(m, rho):
    curve = ol.rank_curve(ol.gp.equicorrelated(m, rho), samples=16 * m)
    (log_probability, log_rank), steps = staircase(m, rho), steps_of(curve, rho)
    backed = np.bincount(steps)[steps] >= 30
    assert backed.any()
    assert np.abs(curve.log_rank - log_rank[steps])[backed].max() < 1
    assert np.abs(curve.log_probability - log_probability[steps]).max() < 0.1
    assert (np.diff(curve.log_rank) >= 0).all()
    assert curve.warning is None


@pytest.mark.slow
def test_errors_and_bands_cover_the_staircase_over_seeds():
    scores, inside = [], []
    for seed in range(40):
        curve = ol.rank_curve(ol.gp.equicorrelated(24, 0.3), samples=300, seed=seed)
        steps = steps_of(curve, 0.3)
        point = np.flatnonzero(steps == 4 + seed % 5)[0]
        truth = staircase(24, 0.3)[1][steps[point]]
        scores.append((curve.log_rank[point] - truth) / curve.log_rank_stderr[point])
        inside.append(curve.log_rank_low[point] <= truth <= curve.log_rank_high[point])
    assert 0.65 < np.sqrt(np.mean(np.square(scores))) < 1.4  # chi-square with 40 degrees, at 0.1%
    assert sum(inside) >= 33


@pytest.mark.slow
def test_the_local_exponent_follows_the_staircase():
    curve = ol.rank_curve(ol.gp.equicorrelated(48, 0.05), samples=3000)
    (log_probability, log_rank), steps = staircase(48, 0.05), steps_of(curve, 0.05)
    exact = -np.gradient(log_probability) / np.gradient(log_rank)
    point = np.flatnonzero(steps == 16)[0]
    assert exact[16] < 0.8  # not the 1 that any broad prior gives
    assert curve.exponent[point] == pytest.approx(
        exact[16], abs=4 * curve.exponent_stderr[point] + abs(exact[17] - exact[16])
    )


def test_ranks_agree_with_counting_on_an_uneven_kernel():
    kernel = ol.gp.rbf(np.random.default_rng(0).normal(size=(12, 3)), length_scale=2)
    curve, counts = ol.rank_curve(kernel), ol.gp.prior(kernel).count(1_000_000)
    for rank in (20, 60, 200):
        function, count = counts.most_common(rank)[-1]
        place = curve.locate(function)
        assert place.log_probability == pytest.approx(math.log(count / 1e6), abs=0.15)
        assert place.log_rank.value == pytest.approx(
            math.log(rank), abs=0.1 + 4 * place.log_rank.stderr
        )


def test_the_correction_removes_most_of_eps_error():
    kernel = ol.gp.rbf(CUBE, length_scale=3) + 1e-9 * np.eye(64)
    y = CUBE[:, 0] != CUBE[:, 1]
    truth = ol.gp.log_evidence(kernel, CUBE[:, 0], method="tilting").value
    values, corrections = ep_batch.log_probabilities(kernel, 2.0 * np.array([CUBE[:, 0], y]) - 1)
    assert values[1] == pytest.approx(ol.gp.log_evidence(kernel, y).value, abs=0.05)
    assert abs(values[0] + corrections[0] - truth) < abs(values[0] - truth) / 3


def test_a_constant_function_of_nearly_equal_outputs_is_sampled():
    curve = ol.rank_curve(ol.gp.equicorrelated(64, 0.99), samples=50)
    assert curve.log_probability[0] == pytest.approx(staircase(64, 0.99)[0][0], abs=0.1)
    assert "tilted sampling" in curve.method
    assert curve.locate("0" * 64).log_probability == curve.log_probability[0]


def test_plain_ep_takes_over_where_the_batch_fails(monkeypatch):
    monkeypatch.setattr(ep_batch, "next_step", lambda step, *_: 0 * step)  # so it stalls
    signs = np.where(np.arange(24) < 5, -1, 1)[None]
    values, trusted = Labellings(ol.gp.equicorrelated(24, 0.3)).score(signs)
    assert trusted.all()
    assert values[0] == pytest.approx(staircase(24, 0.3)[0][5], abs=0.01)


@pytest.mark.parametrize("t", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_a_labelling_likelier_than_every_draw_is_ranked(t):
    curve = ol.rank_curve(ol.gp.equicorrelated(64, 0.03), samples=400)
    place = curve.locate(np.arange(64) >= t)
    assert place.mass_above == 0
    assert "power of the kernel" in place.log_rank.method
    truth = staircase(64, 0.03)[1][t]
    assert place.log_rank.value == pytest.approx(truth, abs=4 * place.log_rank.stderr)


@pytest.mark.slow
def test_a_rank_from_a_draw_or_two_has_an_error_that_covers_the_truth():
    kernel, truth = ol.gp.equicorrelated(48, 0.4), staircase(48, 0.4)[1][20]
    curves = [ol.rank_curve(kernel, samples=8, seed=seed) for seed in range(10)]
    ranks = [curve.locate(np.arange(48) >= 20).log_rank for curve in curves]
    widened = [rank for rank in ranks if "widened" in (rank.warning or "")]
    assert widened
    assert all(abs(rank.value - truth) < 2 * rank.stderr for rank in widened)


def test_a_rank_that_no_draw_backs_is_printed_as_a_limit():
    curve = ol.rank_curve(ol.gp.equicorrelated(64, 1e-4), samples=2, tolerance=0)
    rank = curve.locate("0" * 64).log_rank
    assert rank.stderr is None
    assert str(rank) == f"{rank.value:.4g} (upper limit)"


@pytest.mark.slow
def test_parity_comes_last_and_ties_with_its_opposite():
    curve, parity = ol.rank_curve(ol.gp.rbf(CUBE, length_scale=2), samples=100), CUBE.sum(1) % 2
    place = curve.locate(parity)
    assert curve.log_rank[-1] < place.log_rank.value == pytest.approx(64 * math.log(2))
    assert curve.locate(1 - parity) == place


def test_the_tolerance_decides_what_ties():
    kernel = ol.gp.equicorrelated(10, 0.001)
    strict, loose = (ol.rank_curve(kernel, samples=400, tolerance=t) for t in (1e-6, 0.1))
    assert strict.log_rank[0] < 4
    assert loose.log_rank == pytest.approx(10 * math.log(2), abs=0.01)


def test_repeated_and_silent_inputs_add_no_labellings():
    rows = np.array([[1, 0], [0, 1], [3, 0], [0, 0]])
    curve = ol.rank_curve(rows @ rows.T, samples=20)
    assert curve.log_rank == pytest.approx(math.log(4))
    assert curve.locate("1010").log_probability == pytest.approx(-math.log(4))
    impossible = curve.locate("1000")
    assert impossible.log_probability == -math.inf
    assert "impossible" in impossible.log_rank.warning
    assert ol.rank_curve(np.zeros((3, 3)), samples=5).locate("000").log_rank.value == 0


def test_a_kernel_of_rank_two_has_two_labellings_for_each_input():
    angles = np.arange(30) * math.pi / 30
    curve = ol.rank_curve(np.cos(angles[:, None] - angles), samples=100)
    assert curve.log_rank == pytest.approx(math.log(60), abs=0.3)  # EP's error at low rank


def test_the_seed_fixes_the_curve():
    kernel = ol.gp.equicorrelated(16, 0.3)
    first, again, other = (ol.rank_curve(kernel, samples=50, seed=s).log_rank for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([[1, 2], [2, 1]], {}, "positive semi-definite"),
        (np.eye(2001), {}, "limit of 2,000"),
        (np.eye(2), {"samples": 1}, "samples"),
        (np.eye(2), {"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_refused_by_name(kernel, options, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.rank_curve(kernel, **options)
