import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, WhiteKernel
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

import occamlab as ol
from occamlab.gp import fitting
from occamlab.kernels import KernelClassifier, KernelRegressor

INIT = ol.Gaussian(1.4, 0.2)
SMALL = "mlp:depth=1,width=4"  # the limit does not depend on the width


@pytest.mark.slow
@parametrize_with_checks([KernelClassifier(SMALL, kernel="ntk"), KernelRegressor(SMALL)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_regressor_is_the_posterior():
    x = np.random.default_rng(0).normal(size=(150, 4))  # the diagonal then takes two batches
    regressor = KernelRegressor(SMALL, init=INIT, ridge=0.1).fit(x[:30], np.sin(x[:30, :2]))
    kernel = ol.kernels.nngp(SMALL, x, init=INIT).matrix
    noise = 0.1 * kernel.diagonal()[:30].mean()
    fit = ol.gp.posterior(kernel, np.sin(x[:30, :2]), noise_variance=noise)
    mean, deviation = regressor.predict(x, return_std=True)
    np.testing.assert_allclose(mean, fit.mean, atol=1e-7)
    y = np.sin(x[:30, :2])
    scales = (y * np.linalg.solve(kernel[:30, :30] + noise * np.eye(30), y)).sum(axis=0) / 28
    np.testing.assert_allclose(deviation**2, np.outer(fit.variance + noise, scales), atol=1e-7)
    assert regressor.noise_variance_ == pytest.approx(noise)


def wave(rows, seed, noise=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 1))
    return x, np.sin(6 * x[:, 0]) + noise * rng.normal(size=rows)


def coverage(regressor, x, y):
    """Of the 95% intervals, for each target."""
    mean, deviation = regressor.predict(x, return_std=True)
    return (np.abs(mean - y) < 1.96 * deviation).mean(axis=0)


def assert_nominal(covered, train_rows, test_rows):
    # Near 95%, coverage moves by 0.23 times the relative error of the fitted deviation.
    stderr = np.hypot(np.sqrt(0.95 * 0.05 / test_rows), 0.23 / np.sqrt(2 * train_rows))
    assert covered == pytest.approx(0.95, abs=3 * stderr)


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"ridge": 1e-3}, marks=pytest.mark.slow),
        pytest.param({"ridge": 1e-8}, marks=pytest.mark.slow),
        pytest.param({"init": ol.Gaussian(1.4)}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_intervals_cover_a_large_wave(options):
    (x, y), (new, truth) = wave(100, 0), wave(300, 1)
    regressor = KernelRegressor(**options).fit(x, 20_000 * y)
    assert coverage(regressor, new, 20_000 * truth) > 0.9
    mean, deviation = regressor.predict(new, return_std=True)
    error = np.sqrt(np.mean((mean - 20_000 * truth) ** 2))
    assert deviation.mean() < max(5 * error, 200)  # wide, but not uselessly so
    assert options or error < 200


@pytest.mark.parametrize(("unit", "offset"), [(2e4, 0), (1, 1e6), (1e-200, 0), (1e200, -1e203)])
def test_the_targets_unit_changes_nothing(unit, offset):
    (x, y), (new, _) = wave(40, 0, 0.1), wave(20, 1)
    plain = KernelRegressor(SMALL).fit(x, y).predict(new, return_std=True)
    mean, deviation = KernelRegressor(SMALL).fit(x, unit * y + offset).predict(new, return_std=True)
    np.testing.assert_allclose([(mean - offset) / unit, deviation / unit], plain, atol=1e-5)


NOISES, UNITS = np.array([0.01, 0.1, 1]), np.array([1e6, 1e-6, 1])


def three_waves(rows, seed):
    columns = [wave(rows, seed, noise)[1] for noise in NOISES]
    return wave(rows, seed)[0], np.column_stack(columns) * UNITS


def test_each_target_has_its_own_scale_and_noise():
    regressor = KernelRegressor(SMALL).fit(*three_waves(300, 0))
    np.testing.assert_allclose(regressor.noise_std_ / UNITS, NOISES, rtol=4 / np.sqrt(2 * 300))
    assert_nominal(coverage(regressor, *three_waves(1000, 1)), 300, 1000)


def test_ridges_chosen_on_some_of_the_rows_serve_them_all():
    (x, y), (new, truth) = three_waves(300, 0), three_waves(1000, 1)
    joint = ol.kernels.nngp(SMALL, np.r_[x, new]).matrix
    kernel, cross = joint[:300, :300], joint[:300, 300:]
    ridges = fitting.likeliest_ridges(kernel, y, np.arange(100), shared=False, seed=0)
    fit = fitting.ScaledFit(kernel, y, ridges, copies=0)
    np.testing.assert_allclose(fit.noise / UNITS, NOISES, rtol=4 / np.sqrt(2 * 300))
    reach = 1.96 * fit.deviation(cross, joint.diagonal()[300:])
    assert_nominal((np.abs(cross.T @ fit.weights - truth) < reach).mean(axis=0), 300, 1000)


def test_a_linear_model_gets_scikit_learns_evidence_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(220, 30))
    y = x @ rng.normal(size=30) + 3 * rng.normal(size=220) + 50
    theirs = GaussianProcessRegressor(
        ConstantKernel() * DotProduct(1, "fixed") + WhiteKernel(), normalize_y=True
    )
    mean, deviation = theirs.fit(x[:200], y[:200]).predict(x[200:], return_std=True)
    ours = KernelRegressor(nn.Linear(30, 1), init=ol.Gaussian(1.0)).fit(x[:200], y[:200])
    found = ours.predict(x[200:], return_std=True)
    np.testing.assert_allclose(found[0], mean, atol=0.1 * deviation.min())
    np.testing.assert_allclose(found[1], deviation, rtol=1 / np.sqrt(2 * 200))


def test_copied_rows_are_no_evidence_against_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 4))
    y = x[:, 0] + 0.5 * rng.normal(size=1200)
    regressor = KernelRegressor(SMALL).fit(np.tile(x[:200], (2, 1)), np.tile(y[:200], 2))
    assert np.std(regressor.predict(x[200:]) - x[200:, 0]) < 0.2
    assert coverage(regressor, x[200:], y[200:]) > 0.9


def test_a_constant_target_and_a_handful_of_rows_are_fitted():
    x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    mean, deviation = KernelRegressor(SMALL).fit(x, [7] * 4).predict([[3, 3]], return_std=True)
    assert (mean[0], deviation[0]) == (7, 0)
    assert KernelClassifier().fit(x, [0, 0, 0, 1]).predict(x).tolist() == [0, 0, 0, 1]


def test_the_classifier_does_not_fit_label_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 5))
    flipped = (x[:300, 0] > 0) ^ (rng.random(300) < 0.2)
    classifier = KernelClassifier(SMALL, init=INIT).fit(x[:300], flipped)
    assert classifier.score(x[300:], x[300:, 0] > 0) > 0.88


def test_no_ridge_says_when_it_cannot_interpolate():
    x, y = wave(100, 0)
    with pytest.warns(RuntimeWarning, match="cannot interpolate.* only 2,"):
        regressor = KernelRegressor(SMALL, init=ol.Gaussian(1.4), ridge=0).fit(x, y)
    assert coverage(regressor, *wave(300, 1)) > 0.9


TABLES = {
    "sparse matrix": sparse.coo_matrix,
    "sparse array": sparse.csc_array,
    "arrow": lambda x: pa.table(dict(zip("abc", x.T, strict=True))),
    "polars": lambda x: pytest.importorskip("polars").DataFrame(x, schema=list("abc")),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", TABLES.values(), ids=TABLES)
def test_sparse_matrices_and_tables_are_read_as_arrays(form):
    x = np.random.default_rng(0).normal(size=(40, 3)).clip(min=0)
    words = np.where(x[:, 0] > 0, "yes", "no")
    for estimator, y in ((KernelRegressor(SMALL), x[:, 0]), (KernelClassifier(SMALL), words)):
        expected = estimator.fit(x[:30], y[:30]).predict(x[30:])
        found = estimator.fit(form(x[:30]), pa.chunked_array([y[:30]])).predict(form(x[30:]))
        assert found.tolist() == pytest.approx(expected.tolist())


def test_the_tangent_regressor_is_the_end_of_training():
    x = np.random.default_rng(0).normal(size=(30, 4))
    regressor = KernelRegressor(SMALL, kernel="ntk", init=INIT, ridge=0).fit(x[:20], x[:20, 0])
    tangent, initial = (f(SMALL, x, init=INIT) for f in (ol.kernels.ntk, ol.kernels.nngp))
    end = ol.gp.dynamics(tangent, initial, x[:20, 0]).at(np.inf)
    np.testing.assert_allclose(regressor.predict(x), end.mean, atol=1e-6)
    with pytest.raises(ol.InputError, match="dynamics"):
        regressor.predict(x, return_std=True)


def test_digits_with_repeated_and_blank_images():
    data = ol.data.load("digits")
    x = np.concatenate([data.x[:300], data.x[:20], 0 * data.x[:2]])
    y = np.concatenate([data.y[:300], data.y[1:21], [0, 1]])
    with pytest.warns(RuntimeWarning, match="cannot interpolate"):
        classifier = KernelClassifier(init=ol.Gaussian(1.4), ridge=0).fit(x, y)
    assert classifier.score(data.x[300:600], data.y[300:600]) > 0.75


def test_a_fixed_body_gives_the_fit_on_its_features():
    x = np.random.default_rng(0).normal(size=(30, 2, 3))
    module = nn.Sequential(nn.Flatten(), nn.Tanh(), nn.Linear(6, 1))
    found, expected = (
        KernelRegressor(model, init=INIT, ridge=0.1).fit(rows[:20], x[:20, 0, 0]).predict(rows[20:])
        for model, rows in (
            (ol.models.head_only(module), x),
            (module[2], np.tanh(x).reshape(30, 6)),
        )
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_sampled_kernel_still_interpolates():
    model = nn.Sequential(nn.Conv1d(1, 16, 3), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(48, 1))
    x = np.random.default_rng(0).normal(size=(20, 1, 8))
    regressor = KernelRegressor(model, ridge=0).fit(x, x[:, 0, 0])
    assert "Monte Carlo" in regressor.method_
    np.testing.assert_allclose(regressor.predict(x[:9]), x[:9, 0, 0], atol=1e-3)
    with pytest.raises(ol.InputError, match="shape"):
        regressor.predict(x[:, :, :5])


@pytest.mark.slow
def test_kernels_load_without_scikit_learn():
    code = "import sys, occamlab.kernels; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
