import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import ndtr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import occamlab as ol
from occamlab import gp

X = np.random.default_rng(0).normal(size=(12, 3))
KERNEL = gp.rbf(X, length_scale=1.5)
TARGETS = np.sin(X[:7, :2])


def test_posterior_matches_scikit_learn():
    train = np.array([11, 3, 5, 0, 8, 2, 7])
    ours = gp.posterior(KERNEL, TARGETS, train_indices=train, noise_variance=0.1, prior_variance=3)
    theirs = GaussianProcessRegressor(3 * RBF(1.5), alpha=0.1, optimizer=None)
    mean, covariance = theirs.fit(X[train], TARGETS).predict(X, return_cov=True)
    np.testing.assert_allclose(ours.mean, mean, atol=1e-10)
    np.testing.assert_allclose(ours.covariance, covariance[..., 0], atol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_a_singular_kernel_gives_least_squares(dtype, tolerance):
    x = np.vstack([X[:4], X[:2], -X[:1], np.zeros((1, 3)), X[4:]]).astype(dtype)
    targets = np.cos(np.arange(8.0))
    with pytest.warns(RuntimeWarning, match="cannot interpolate"):
        fit = gp.posterior(x @ x.T, targets)
    expected = x @ np.linalg.lstsq(x[:8].astype(float), targets)[0]
    np.testing.assert_allclose(fit.mean, expected, atol=tolerance)
    assert "pseudo-inverse of rank 3" in fit.method
    assert 0 <= fit.variance.min() <= fit.variance.max() < tolerance
    np.testing.assert_allclose(fit.sample(3), np.tile(expected, (3, 1)), atol=100 * tolerance**0.75)


LINE = np.linspace(-1, 1, 100)[:, None]
NOISELESS = {
    "posterior": gp.posterior,
    "next to no noise": lambda kernel, y: gp.posterior(kernel, y, noise_variance=1e-18),
    "endless training": lambda kernel, y: gp.dynamics(kernel, kernel, y).at(math.inf),
}


@pytest.mark.parametrize("fit", NOISELESS.values(), ids=NOISELESS)
@pytest.mark.parametrize("offset", [0, 1000])
def test_targets_that_cannot_be_interpolated_are_named(fit, offset):
    y = np.sin(6 * LINE[:, 0])
    miss = np.abs(np.polyval(np.polyfit(LINE[:, 0], y, 1), LINE[:, 0]) - y).max()
    with pytest.warns(RuntimeWarning, match=f"cannot interpolate.* {miss:.3g},.* only 2,") as said:
        process = fit(LINE @ LINE.T + 1, y + offset)
    assert (process.warning, said[0].filename) == (str(said[0].message), __file__)
    with pytest.warns(RuntimeWarning, match="to its precision"):  # of full rank, in theory
        fit(gp.rbf(LINE), np.sign(y) + offset)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fit", NOISELESS.values(), ids=NOISELESS)
def test_a_singular_kernel_interpolates_what_it_can_in_silence(fit):
    x = np.vstack([LINE, LINE[:5]])
    for y in (np.sin(6 * x[:, 0]), np.ones(105), np.zeros(105)):
        process = fit(gp.rbf(x, length_scale=0.3), y)
        np.testing.assert_allclose(process.mean, y, atol=1e-6)
        assert process.warning is None


def test_an_effective_prior_says_when_its_labels_cannot_be_fitted(recwarn):
    x = np.vstack([X[:5], X[:1]])
    gp.effective_prior(gp.rbf(x), 10)
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="cannot interpolate"):
        gp.effective_prior(x @ x.T, 10)


def test_samples_have_the_mean_and_covariance():
    fit, n = gp.posterior(KERNEL, TARGETS), 40_000
    draws = fit.sample(n, seed=1)
    assert draws.shape == (n, 12, 2)
    np.testing.assert_allclose(draws[:, :7], np.broadcast_to(TARGETS, (n, 7, 2)), atol=1e-6)
    np.testing.assert_allclose(draws.mean(axis=0), fit.mean, atol=4.5 / n**0.5)
    joint = np.cov(draws.reshape(n, -1).T)
    np.testing.assert_allclose(joint, np.kron(fit.covariance, np.eye(2)), atol=4.5 * (2 / n) ** 0.5)


def test_prior_counts_match_exact_orthants():
    # At correlation 1/2 the number of ones is uniform, and scales do not matter.
    scales = np.array([1e-12, 1, 3, 1e12])
    counts = gp.prior(gp.equicorrelated(4, 0.5) * np.outer(scales, scales)).count(200_000)
    for function in ("0000", "0100", "1010", "1111"):
        found = counts.probability(function)
        exact = 1 / (5 * math.comb(4, function.count("1")))
        assert found.value == pytest.approx(exact, abs=4 * (exact / 200_000) ** 0.5)


def test_equal_opposite_and_zero_inputs_keep_their_labels_tied():
    x = np.array([[1, 2], [1, 2], [-1, -2], [0, 0]])
    assert set(dict(gp.prior(x @ x.T).count(50_000).most_common())) == {"1100", "0010"}


def test_posterior_counts_match_the_normal_tail():
    fit = gp.posterior([[1, 0.6], [0.6, 1]], [1.0])
    assert fit.count(100_000).probability("11").value == pytest.approx(ndtr(0.6 / 0.8), abs=0.006)


@pytest.mark.parametrize("outputs", [1, 3])
def test_counts_are_the_labels_of_the_samples(outputs):
    process = gp.prior(KERNEL[:5, :5], outputs=outputs)
    draws = process.sample(40_000, seed=3)
    labels = draws > 0 if outputs == 1 else draws.argmax(axis=2)
    counts = process.count(40_000, seed=3)
    expected = ol.FunctionCounts.from_labels(labels)
    assert dict(counts.most_common()) == dict(expected.most_common())
    np.testing.assert_allclose(process.sample(10, seed=3), draws[:10], atol=1e-12)
    with ThreadPoolExecutor(3) as executor:
        assert process.count(40_000, seed=3, executor=executor) == counts


def test_counts_add_only_where_they_may(tmp_path):
    counts = gp.prior(KERNEL).count(100)
    counts.save(tmp_path / "counts.parquet")
    assert (ol.load(tmp_path / "counts.parquet") + gp.prior(KERNEL).count(50, seed=1)).total == 150
    with pytest.raises(ol.InputError, match="overlap"):
        counts + gp.prior(KERNEL).count(50)
    with pytest.raises(ol.InputError, match="different"):
        counts + gp.posterior(KERNEL, [1.0]).count(50, seed=1)


@pytest.mark.filterwarnings("ignore:The fit cannot interpolate")
@pytest.mark.parametrize("features", [4, 30])
@pytest.mark.parametrize("time", [0, 0.7, math.inf])
def test_dynamics_match_the_flow_of_a_linear_model(features, time):
    """Outputs are f0 + J w, with f0 ~ N(0, K). Everything is linear in (f0, w, targets)."""
    jacobian = np.random.default_rng(1).normal(size=(12, features))
    train, rate = np.array([1, 4, 5, 6, 9, 10, 11]), 0.05
    seen, pick = jacobian[train], np.eye(12)[train]
    generator = np.zeros((features + 7, features + 7))
    generator[:features] = rate * np.hstack([-seen.T @ seen, seen.T])
    gain = jacobian @ expm(generator * min(time, 2000))[:features, features:]
    left = np.eye(12) - gain @ pick
    flow = gp.dynamics(jacobian @ jacobian.T, KERNEL, TARGETS, train_indices=train, lr=rate)
    np.testing.assert_allclose(flow.at(time).mean, gain @ TARGETS, atol=1e-8)
    np.testing.assert_allclose(flow.at(time).covariance, left @ KERNEL @ left.T, atol=1e-8)


def test_training_the_last_layer_alone_ends_at_the_posterior():
    end, fit = gp.dynamics(KERNEL, KERNEL, TARGETS).at(math.inf), gp.posterior(KERNEL, TARGETS)
    np.testing.assert_allclose(end.sample(5), fit.sample(5), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gp.prior([[1, 2], [2, 1]]), "semi-definite"),
        (lambda: gp.prior(KERNEL).sample(1e9), "limit"),
        (lambda: gp.prior(KERNEL).count(10, executor=2), "executor"),
        (lambda: gp.posterior(KERNEL, np.ones(13)), "13 targets"),
        (lambda: gp.posterior(KERNEL, np.ones((2, 2, 2))), "shape"),
        (lambda: gp.posterior(KERNEL, [1], train_indices=[12]), "from 0 to 11"),
        (lambda: gp.posterior(KERNEL, [1], train_indices=[True]), "not a mask"),
        (lambda: gp.posterior(KERNEL, [1], train_indices=[0, 1]), "row number"),
        (lambda: gp.posterior(KERNEL, np.ones(10**6), train_indices=[0] * 10**6), "past the limit"),
        (lambda: gp.posterior(KERNEL, [1], noise_variance=-1), "noise_variance"),
        (lambda: gp.posterior(KERNEL, [1], prior_variance=0), "prior_variance"),
        (lambda: gp.posterior(KERNEL, [0, 1, 1]).count(10), "class indices"),
        (lambda: gp.dynamics(KERNEL, np.eye(3), [1]), "same inputs"),
        (lambda: gp.dynamics(KERNEL, KERNEL, [1]).at(-1), "time"),
        (lambda: gp.rbf(X, length_scale=0), "length_scale"),
        (lambda: gp.rbf(X, X[:, :2]), "x2"),
        (lambda: gp.equicorrelated(3, -0.6), "between -0.5 and 1"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ol.InputError, match=cause):
        call()
