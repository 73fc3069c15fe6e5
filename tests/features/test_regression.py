"""Features of a model that predicts numbers."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from torch import nn

import occamlab as ol
from occamlab.features import Tracker, analyze, from_arrays

RNG = np.random.default_rng(0)
TRAIN, TEST = RNG.normal(1, [5, 4, 3, 2, 1], size=(2, 200, 5))
OUTPUTS = TEST @ RNG.normal(size=(5, 2))
Y = OUTPUTS + 4 * RNG.normal(size=(200, 2))


@pytest.mark.parametrize("subsample", [None, 200])
def test_explained_variance_is_least_squares_and_no_unit_changes_it_or_kappa(subsample):
    plain = from_arrays(TRAIN, TEST, Y, OUTPUTS, subsample=subsample)
    scale, shift = np.array([1e5, 1e-4]), np.array([1e7, 0])
    moved = from_arrays(
        TRAIN, TEST, Y * scale + shift, OUTPUTS * scale + shift, subsample=subsample
    )
    first = [plain.eigenfunctions(TEST, count=k) for k in range(1, 6)]
    expected = [LinearRegression().fit(each, Y).score(each, Y) for each in first]
    for result in (plain, moved):
        np.testing.assert_allclose(result.explained_variance, expected, atol=1e-7)
        assert (result.explained_outputs[-1], result.targets) == (pytest.approx(1), 2)
    assert moved.kappa_cka == pytest.approx(plain.kappa_cka)
    assert any("The mean makes up" in note for note in moved.warnings)


def test_correlated_targets_are_told_the_kappa_of_a_perfect_collapse():
    y = np.column_stack([TEST[:, 0], TEST[:, 0] + TEST[:, 4]])
    standard = (y - y.mean(0)) / y.std(0)
    result = from_arrays(standard, standard, y, y)
    assert result.kappa_cka > 0.25
    assert any(f"would have kappa_CKA {result.kappa_cka:.2g}," in note for note in result.warnings)


def test_the_task_or_the_data_set_overrules_the_labels():
    model, x = (
        nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1)),
        torch.tensor(TEST).float(),
    )
    two = (TEST[:, 0] > 0) * 3.0
    assert analyze(model, x, (x, two)).explained_variance is None
    assert analyze(model, x, (x, two), task="regression").targets == 1
    assert analyze(model, x, (x, np.arange(200) % 3), task="classification").classes == 3
    data = ol.data.load((x, two), task="regression")
    expected = analyze(model, data, data).summary["total_explained_variance"]
    assert Tracker(model, data, data).history[0]["total_explained_variance"] == pytest.approx(
        expected
    )
    with pytest.raises(ol.InputError, match="1 label and 2 outputs"):
        from_arrays(TRAIN, TEST, two, OUTPUTS, task="regression")


def test_a_function_is_built_with_one_output_for_whole_prices():
    data = ol.data.load((TEST, np.round(1000 + 50 * Y[:, 0])))
    assert analyze(ol.models.mlp, data, data, layer="0", subsample=20).targets == 1
