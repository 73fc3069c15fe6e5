import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read
from occamlab.priors.sampling import choose_sampler
from tests.statistics import SIGNIFICANCE

CUBE = ol.data.hypercube(3)


@pytest.mark.parametrize(
    ("model", "shape", "path"),
    [
        ("mlp:width=8", (64,), "fused"),
        (lambda: nn.Sequential(nn.Linear(64, 8), nn.SiLU(), nn.Linear(8, 1)), (64,), "batched"),
        ("resnet", (1, 8, 8), "fused"),
    ],
)
def test_the_path_is_chosen_and_named(model, shape, path):
    x = ol.data.load("digits").x[:60].reshape(60, *shape)
    assert ol.sample_prior(model, x, 64).method == path


@pytest.mark.slow
def test_errors_cover_the_truth_although_draws_share_narrow_bodies():
    model, options = "mlp:depth=2,width=3", {"init": ol.Gaussian(1.4, 0.3)}
    truth = ol.sample_prior(model, CUBE, 4_000_000, heads=1, seed=999, **options)
    function, repeats, samples = truth.most_common(3)[2][0], 150, 20_000
    runs = [ol.sample_prior(model, CUBE, samples, seed=seed, **options) for seed in range(repeats)]
    for measure in (
        lambda c: c.probability(function),
        lambda c: ol.complexity.distribution(c).mean,
    ):
        estimates, exact = [measure(run) for run in runs], measure(truth)
        misses = np.array([abs(estimate.value - exact.value) for estimate in estimates])
        errors = np.array([estimate.stderr for estimate in estimates])
        for width in (1, 2):
            nominal = 1 - 2 * stats.t.sf(width, 31)
            covered = int((misses < width * errors).sum())
            assert stats.binomtest(covered, repeats, nominal).pvalue > SIGNIFICANCE
        # The error of independent draws would have been far too small.
        assert errors.mean() > 2 * exact.stderr * np.sqrt(truth.total / samples)


def test_too_few_bodies_are_flagged():
    estimate = ol.sample_prior("mlp", CUBE, 50).probability("0" * 8)
    assert estimate.stderr is None
    assert "heads=1" in estimate.warning


def early_stop_offset(function):
    """How much lower the published scan scores: it never reaches the last two symbols."""
    if len(set(function)) == 1:
        return 0
    return 3.5 * sum(phrases(s) - phrases(s[:-2]) for s in (function, function[::-1]))


def phrases(string):
    start = count = 0
    for end in range(1, len(string) + 1):
        if string[start:end] not in string[: end - 1] or end == len(string):
            start, count = end, count + 1
    return count


@pytest.mark.slow
# Means of P(K) from 1e8 networks by Mingard, Rees, Valle-Pérez and Louis (arXiv:2304.06670).
@pytest.mark.parametrize(
    ("sigma_w", "bias_share", "published_mean"),
    [
        (1.0, 0.2, 60.41),
        (1.5, 0.1, 107.78),
        (2.0, 0.1, 127.29),
        (4.0, 0.1, 142.50),
        (8.0, 0.1, 144.95),
    ],
)
def test_the_published_priors_over_complexity(sigma_w, bias_share, published_mean):
    init = ol.Gaussian(sigma_w, [bias_share * sigma_w / fan_out for fan_out in [64] * 10 + [1]])
    model = "mlp:depth=10,width=64,activation=tanh"
    counts = ol.sample_prior(model, ol.data.hypercube(7), 400_000, init=init)
    constants = [counts.probability(label * 128) for label in "01"]
    constant_mass = sum(estimate.value for estimate in constants)
    mean = ol.complexity.distribution(counts).mean
    few = ol.sample_prior(model, ol.data.hypercube(7), 2000, init=init, heads=1, seed=1)
    offsets = np.repeat(
        *zip(*((early_stop_offset(f), n) for f, n in few.most_common()), strict=True)
    )
    error = np.hypot(mean.stderr, stats.sem(offsets))
    assert mean.value - offsets.mean() == pytest.approx(published_mean, abs=4 * error)
    if sigma_w == 1:
        stderr = sum(estimate.stderr for estimate in constants)
        assert constant_mass == pytest.approx(0.1864, abs=3 * stderr)


def test_runs_add_up_only_if_they_are_independent_draws_of_one_prior():
    def run(model="mlp:width=8", x=CUBE, samples=500, **options):
        return ol.sample_prior(model, x, samples, **options)

    assert (run() + run(x=CUBE.astype(int), seed=1, heads=1, path="loop")).total == 1000
    for other, cause in [
        (run(samples=100), "count twice"),
        (run(heads=1), "count twice"),
        (run(seed=1, x=CUBE[::-1]), "different inputs"),
        (run("mlp:width=9", seed=1), "different models"),
        (run(seed=1, init=ol.Gaussian()), "different models"),
    ]:
        with pytest.raises(ol.InputError, match=cause):
            run() + other


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"samples": 0}, "at least 1"),
        ({"samples": 2.5}, "whole number"),
        ({"samples": 1e13}, "past the limit"),
        ({"seed": -1}, "seed"),
        ({"heads": 0}, "heads"),
        ({"heads": "many"}, "heads"),
        ({"path": "gpu"}, "one of"),
        ({"executor": 4}, "Executor"),
        ({"x": np.full((2, 3), np.nan)}, "NaN"),
        ({"x": np.empty((0, 3))}, "input"),
        ({"x": np.zeros((2, 4))}, "shape"),
        ({"model": nn.Sequential(nn.Linear(3, 1), nn.SiLU()), "heads": 4}, "heads=1"),
        (
            {"model": nn.Sequential(nn.Linear(3, 1), nn.SiLU()), "path": "fused"},
            "no code for this use of silu",
        ),
    ],
)
def test_bad_arguments_are_refused_by_name(change, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.sample_prior(**{"model": nn.Linear(3, 1), "x": CUBE, "samples": 10} | change)


@pytest.mark.parametrize("sigma_w", [1e-25, 1e25])
def test_a_float64_model_keeps_its_range(sigma_w):
    model = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 1)).double()
    # Without biases, a ReLU network's prior does not depend on the scale.
    usual, extreme = (
        ol.sample_prior(model, CUBE, 20_000, init=ol.Gaussian(scale), heads=1)
        for scale in (1, sigma_w)
    )
    assert (usual.method, extreme.method) == ("fused", "batched")
    zeros = [counts.probability("0" * 8) for counts in (usual, extreme)]
    assert zeros[1].value == pytest.approx(zeros[0].value, abs=6 * zeros[0].stderr)


@pytest.mark.parametrize("heads", [1, 4])
def test_the_callers_autocast_changes_nothing(heads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # so that the chunks run on the caller's thread
    model = nn.Sequential(nn.Linear(3, 8), nn.SiLU(), nn.Linear(8, 1))
    plain = ol.sample_prior(model, CUBE, 100, heads=heads, path="loop")
    with torch.autocast("cpu"):
        assert ol.sample_prior(model, CUBE, 100, heads=heads, path="loop") == plain
        assert torch.is_autocast_enabled("cpu")


def test_a_model_that_a_process_pool_cannot_receive_is_refused():
    lock = threading.Lock()

    class Local(nn.SiLU):
        def forward(self, x):
            with lock:
                return super().forward(x)

    model = nn.Sequential(nn.Linear(3, 8), Local(), nn.Linear(8, 1))
    with ProcessPoolExecutor(1) as pool, pytest.raises(ol.InputError, match="another process"):
        ol.sample_prior(model, CUBE, 100, executor=pool)


@pytest.mark.parametrize("scale", [1e60, 1e-60])
def test_inputs_outside_float32_are_told_apart(scale):
    model, x = nn.Linear(2, 1, bias=False).double(), scale * np.array([[1.0, 2], [3, 4]])
    with pytest.raises(ol.InputError, match="different inputs"):
        ol.sample_prior(model, x, 5) + ol.sample_prior(model, x[::-1], 5, seed=1)


def test_heads_are_limited_by_the_size_of_their_scores():
    x = np.linspace(-1, 1, 2**14)[:, None]
    network = read(nn.Linear(1, 1024), x)
    assert choose_sampler(network, x, path="loop").heads == 32
    with pytest.raises(ol.InputError, match="past the limit of 32 for this model"):
        choose_sampler(network, x, path="loop", heads=64)
