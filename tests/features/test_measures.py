"""`from_arrays` against the definitions, computed densely, and against known answers."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, sparse, stats

from occamlab import InputError
from occamlab.features import FiniteSizeWarning, from_arrays
from occamlab.features.streams import Reservoir

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def problem(rows=1500, tests=700, width=40, shares=(0.25,) * 4, seed=0):
    """Train features, test features, labels and outputs, with some class structure."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), rows + tests, p=shares)
    means = rng.normal(size=(len(shares), width))
    features = np.maximum(means[labels] + rng.normal(size=(len(labels), width)) + 0.5, 0)
    outputs = features[rows:] @ (means.T + rng.normal(size=means.T.shape)) + 1
    return features[:rows], features[rows:], labels[rows:], outputs


def dense(train, test, targets, outputs, directions):
    """The definitions, with explicit projectors on the test set."""
    _, singular, right = np.linalg.svd(train, full_matrices=False)
    functions = test @ right.T
    basis = np.linalg.qr(functions)[0]

    def curve(space):
        projector = space @ np.linalg.pinv(space)
        return np.cumsum(np.diag(basis.T @ projector @ basis)) / np.trace(projector)

    center = np.eye(len(test)) - 1 / len(test)
    top = np.linalg.svd(center @ outputs, full_matrices=False)[0][:, :directions]
    kernel, ideal = center @ test @ test.T @ center, top @ top.T
    return {
        "eigenvalues": singular**2 / len(train),
        "cumulative_quality": curve(targets),
        "cumulative_utility": curve(outputs),
        "kappa_cka": 1 - np.sum(kernel * ideal) / (linalg.norm(kernel) * linalg.norm(ideal)),
        "constant_overlap": abs(functions[:, 0].mean()) / np.sqrt(np.mean(functions[:, 0] ** 2)),
    }


def assert_matches(result, expected, rtol=1e-9):
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(result, name), value, rtol=rtol, err_msg=name)


def curves(result):
    names = "cumulative_quality", "cumulative_utility", "kappa_cka", "constant_overlap"
    return {name: getattr(result, name) for name in names}


def collapsed(classes, noise, rows=1200, width=32):
    rng = np.random.default_rng(classes)
    labels = np.arange(rows) % classes
    simplex = np.eye(classes)[labels] - 1 / classes
    frame = linalg.orth(rng.normal(size=(width, classes + 1))).T
    features = simplex @ frame[1:] + frame[0] + noise * rng.normal(size=(2, rows, width))
    outputs = features[1] @ frame[1:].T
    return *features, labels, outputs - outputs.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("options", "subsample"),
    [
        ({}, None),
        ({"shares": (0.8, 0.1, 0.1)}, None),
        ({"width": 150}, None),
        ({"rows": 60, "width": 150}, None),
        ({"rows": 600}, 700),
        ({"rows": 70, "tests": 300, "width": 5000}, None),
    ],
    ids=["plain", "unbalanced", "blocks", "few rows", "gram", "wide"],
)
def test_streaming_equals_the_dense_definitions(options, subsample):
    train, test, labels, outputs = problem(**options)
    result = from_arrays(train, test, labels, outputs, subsample=subsample)
    classes = outputs.shape[1]
    assert_matches(result, dense(train, test, np.eye(classes)[labels], outputs, classes - 1))
    assert result.method.startswith("Exact")
    values = result.eigenfunctions(train)
    np.testing.assert_allclose(values.T @ values / len(train), np.eye(result.rank), atol=1e-9)
    # The integral equation, at inputs that the fit never saw.
    applied = test[:20] @ train.T @ values / len(train)
    expected = result.eigenfunctions(test[:20]) * result.eigenvalues
    np.testing.assert_allclose(applied, expected, atol=1e-9 * result.eigenvalues[0])


def test_eigenvalues_far_below_the_rounding_of_a_covariance_are_right():
    rng = np.random.default_rng(0)
    singular = np.logspace(0, -10, 30)
    left, right = linalg.orth(rng.normal(size=(2000, 30))), stats.ortho_group.rvs(30, 1, rng)
    features = np.sqrt(2000) * left * singular @ right
    result = from_arrays(features, features, left[:, 0] > 0, left[:, 0])
    np.testing.assert_allclose(result.eigenvalues, singular**2, rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3, 10])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_collapsed_features_are_in_the_minimum_regime(classes, noise):
    result = from_arrays(*collapsed(classes, noise))
    assert result.kappa_cka < (1e-3 if noise else 1e-12)
    assert result.regime == "minimum"
    assert result.constant_overlap > 0.999
    assert result.cumulative_quality[classes - 1] > 0.998
    assert result.cumulative_utility[classes - 1] > 0.999
    dimensions = result.effective_dimensions
    assert dimensions["quality"] == pytest.approx(classes, rel=0.01)
    assert dimensions["eigenvalues"] == pytest.approx(classes, rel=0.06)
    assert dimensions["utility"] == pytest.approx(classes - 1, rel=0.01)  # outputs sum to 0


def test_isotropic_features_have_the_kappa_of_their_width():
    features = linalg.hadamard(256)[:, 1:37].astype(float)
    result = from_arrays(features, features, np.arange(256) % 5, features[:, :5])
    assert result.kappa_cka == pytest.approx(1 - np.sqrt(4 / 36))
    assert result.regime == "extended"


@pytest.mark.parametrize("alpha", [1, 2])
def test_a_power_law_spectrum_is_recovered(alpha):
    rows, width = 10_000, 200
    truth = np.arange(1.0, width + 1) ** -alpha
    normal = np.random.default_rng(0).normal(size=(rows + 1000, width))
    features, unseen = normal * np.sqrt(truth), normal[rows:]
    result = from_arrays(features[:rows], features[rows:], unseen[:, 0], unseen[:, 1])
    errors = result.eigenvalues / truth - 1
    assert np.abs(errors[:50]).max() < 4 * np.sqrt(2 / rows)
    assert np.abs(errors).max() < 2 * np.sqrt(width / rows)  # Marchenko and Pastur's edge
    found = result.eigenfunctions(features[rows:], count=3)
    assert np.mean((found - unseen[:, :3]) ** 2) < 0.01
    assert result.quality[0] > 0.99
    assert result.utility[1] > 0.99


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::occamlab.features.FiniteSizeWarning")
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(2, 90),
    tests=st.integers(8, 90),
    width=st.integers(2, 80),
    exponent=st.integers(-30, 30),
)
def test_curves_are_bounded_and_ignore_rotation_and_scale(seed, rows, tests, width, exponent):
    train, test, labels, outputs = problem(rows, tests, width, seed=seed)
    train, test = train + 0.1, test + 0.1
    change = stats.ortho_group.rvs(width, random_state=seed) * 10.0**exponent
    result = from_arrays(train, test, labels, outputs)
    for each in (result.quality, result.utility):  # before the cumulative curves are clipped
        assert each.min() >= 0
        assert each.sum() <= 1 + 1e-12
    moved = from_arrays(train @ change, test @ change, labels, outputs)
    for name, value in curves(result).items():
        np.testing.assert_allclose(getattr(moved, name), value, atol=1e-7, err_msg=name)


def test_equal_eigenvalues_do_not_make_the_curves_depend_on_the_basis():
    labels = np.arange(600) % 6
    features, rotation = np.eye(6)[labels], stats.ortho_group.rvs(6, random_state=0)
    for each in (features, features @ rotation):
        result = from_arrays(each, each, labels % 2, features[:, :2])
        np.testing.assert_allclose(result.cumulative_quality, np.arange(1, 7) / 6)
        assert result.constant_overlap == pytest.approx(1)


def test_one_output_is_binary_for_two_labels_and_regression_for_more():
    train, test, labels, outputs = problem(shares=(0.7, 0.3))
    score = outputs[:, 1] - outputs[:, 0]
    expected = dense(train, test, np.eye(2)[labels], score[:, None], 1)
    for spelled in (labels, labels > 0, 2.0 * labels[:, None] - 1, np.array(["no", "yes"])[labels]):
        result = from_arrays(train, test, spelled, score)
        assert_matches(result, expected)
        assert result.classes == 2
    counts = np.round(3 * test[:, 0]).astype(int)
    result = from_arrays(train, test, counts, score)
    assert_matches(result, dense(train, test, counts[:, None] * 1.0, score[:, None], 1))
    assert result.classes is None


def test_several_targets_keep_every_direction_and_one_hot_labels_are_classes():
    train, test, labels, outputs = problem()
    targets = np.sin(test[:, :4]) * [1, 1e-8, 1e8, 1]
    expected = dense(train, test, np.sin(test[:, :4]), outputs, 4)
    assert_matches(from_arrays(train, test, targets, outputs), expected)
    result = from_arrays(train, test, np.eye(4)[labels], outputs)
    assert_matches(result, curves(from_arrays(train, test, labels, outputs)))
    assert result.classes == 4


@pytest.mark.parametrize("tests", [80, 400])
def test_many_outputs_of_low_rank_span_what_their_factors_do(tests):
    train, test, labels, outputs = problem(tests=tests, width=20)
    spread = stats.ortho_group.rvs(100, random_state=0)[:4]
    result = from_arrays(train, test, labels, (outputs @ spread).astype(np.float32))
    assert_matches(result, dense(train, test, np.eye(4)[labels], outputs, 3), rtol=1e-5)


def test_a_class_that_first_appears_late_is_counted():
    train, test, labels, outputs = problem(tests=3000)
    order = np.argsort(labels)
    result = from_arrays(train, test[order], labels[order], outputs[order])
    assert_matches(result, curves(from_arrays(train, test, labels, outputs)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("subsample", [None, 700])
def test_dead_and_redundant_units_add_nothing(dtype, subsample):
    train, test, labels, outputs = problem(rows=600, width=10)
    spread = np.c_[stats.ortho_group.rvs(25, random_state=0)[:10], np.zeros((10, 5))]
    wide = (train @ spread).astype(dtype), (test @ spread).astype(dtype)
    result = from_arrays(*wide, labels, outputs, subsample=subsample)
    plain = from_arrays(train, test, labels, outputs)
    assert (result.rank, result.dead_units, len(result.eigenvalues)) == (10, 5, 30)
    np.testing.assert_allclose(result.quality, np.pad(plain.quality, (0, 20)), rtol=1e-3)
    assert "5 of the 30" in result.warnings[0]
    assert "rank 10" in result.warnings[1]


def test_an_eigenfunction_that_vanishes_on_the_test_set_earns_nothing():
    train, test, labels, outputs = problem(width=6)
    rare = np.zeros((len(train) + 1, 7))
    rare[:-1, :6], rare[-1, 6] = train, 1e3
    result = from_arrays(rare, np.c_[test, np.zeros(len(test))], labels, outputs)
    plain = from_arrays(train, test, labels, outputs)
    np.testing.assert_allclose(result.quality, [0, *plain.quality], atol=1e-12)


def test_a_class_missing_from_the_test_set_is_left_out_and_named():
    train, test, labels, outputs = collapsed(4, 0.01)
    seen = labels != 1
    result = from_arrays(train, test[seen], labels[seen], outputs[seen])
    assert result.kappa_cka < 1e-3
    assert result.cumulative_quality[3] > 0.998
    assert "3 of the 4 classes" in result.warnings[0]


def test_unbalanced_classes_are_told_the_kappa_of_a_perfect_collapse():
    labels = np.repeat([0, 1, 2], [800, 100, 100])
    features = np.eye(3)[labels]
    result = from_arrays(features, features, labels, features)
    np.testing.assert_allclose(result.quality, 1 / 3)
    assert result.kappa_cka == pytest.approx(1 - (0.24 + 0.1) / (np.hypot(0.24, 0.1) * np.sqrt(2)))
    assert "kappa_CKA 0.075" in result.warnings[0]


@pytest.mark.parametrize("name", ["features", "labels", "outputs"])
def test_kappa_is_undefined_where_nothing_varies(name):
    arrays = dict(zip(["train", "features", "labels", "outputs"], problem(), strict=True))
    arrays[name] = np.ones_like(arrays[name]) * arrays[name][0]
    summary = json.loads(json.dumps(from_arrays(*arrays.values()).summary, allow_nan=False))
    assert (summary["kappa_cka"], summary["regime"]) == (None, "undefined")
    assert f"the same {name}" in summary["warnings"][-1]


def test_noise_as_wide_as_the_test_set_reaches_one_and_warns():
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(300, 100)), rng.normal(size=(80, 100))
    with pytest.warns(FiniteSizeWarning, match="only 80 test examples") as caught:
        result = from_arrays(train, test, np.arange(80) % 2, test[:, :2])
    assert caught[0].filename == __file__
    assert result.quality.sum() == pytest.approx(1)
    assert str(caught[0].message) in result.warnings


def test_coefficient_learning_is_recognised_from_the_initial_features():
    arrays = collapsed(3, 0.01)
    assert from_arrays(*arrays, initial_features=arrays[1]).regime == "coefficient learning"
    assert from_arrays(*arrays, initial_features=arrays[0]).regime == "minimum"


def test_a_subsample_is_stated_seeded_and_covers_sorted_data():
    train, test, labels, outputs = collapsed(3, 0.01, rows=3000)
    order = np.argsort(labels)
    arrays = train[order], test[order], labels[order], outputs[order]
    result, again, other = (from_arrays(*arrays, subsample=400, seed=s) for s in (0, 0, 1))
    assert "a random 400 of 3,000 training examples" in result.method
    # Each class's share of the sample has a relative error of 0.07.
    np.testing.assert_allclose(result.eigenvalues[:3], [1, 1 / 3, 1 / 3], rtol=0.25)
    assert result.kappa_cka < 0.02
    assert result.kappa_cka == again.kappa_cka != other.kappa_cka


@pytest.mark.slow
def test_the_reservoir_is_uniform_and_ignores_block_boundaries():
    def sample(seed, pieces):
        reservoir = Reservoir(3, seed)
        for piece in np.array_split(np.arange(9)[:, None], pieces):
            reservoir.add(piece)
        return reservoir.matrix()[:, 0].tolist()

    assert sample(0, 1) == sample(0, 4)
    counts = np.bincount(np.ravel([sample(seed, 2) for seed in range(2000)]))
    assert stats.chisquare(counts).pvalue > 1e-3


def test_any_kind_of_array_is_taken_and_the_result_pickles(tmp_path):
    train, test, labels, outputs = problem()
    expected = from_arrays(train, test, labels, outputs)
    np.save(tmp_path / "train.npy", train.reshape(-1, 8, 5))
    mapped = np.load(tmp_path / "train.npy", mmap_mode="r")
    tensor = torch.tensor(outputs, requires_grad=True)
    for arrays in (
        (mapped, pd.DataFrame(test), pd.Series(labels).map("class {}".format), tensor),
        (sparse.csr_array(train), test.tolist(), torch.tensor(labels), outputs),
    ):
        assert_matches(from_arrays(*arrays), curves(expected))
    restored = pickle.loads(pickle.dumps(expected))
    np.testing.assert_array_equal(restored.eigenfunctions(test), expected.eigenfunctions(test))


@pytest.mark.parametrize(
    ("position", "spoil", "message"),
    [
        (0, lambda a: a[:, :-1], "39 columns and test_features 40"),
        (0, lambda a: a[:0], "train_features needs a row"),
        (0, np.zeros_like, "units are dead"),
        (0, lambda a: np.r_[a, a[:1] * np.nan], "train_features holds NaN"),
        (0, lambda a: a * 1e200, "Rescale"),
        (1, lambda a: a.astype(str), "test_features must hold real numbers"),
        (2, lambda a: a[1:], "700 rows, but test_labels"),
        (2, lambda a: a + 0.5, "must be classes"),
        (2, lambda a: np.c_[a, a], "2 labels and 4 outputs"),
        (3, lambda a: a.T, "700 rows, but test_outputs"),
        (3, lambda a: a * np.inf, "test_outputs holds an infinite"),
    ],
)
def test_bad_arrays_are_refused(position, spoil, message):
    arrays = list(problem())
    arrays[position] = spoil(arrays[position])
    with pytest.raises(InputError, match=message):
        from_arrays(*arrays)
