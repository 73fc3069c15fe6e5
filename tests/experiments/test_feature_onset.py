import json

import numpy as np
import pytest

from occamlab_experiments.figures import feature_onset
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce


def test_the_onset_is_interpolated_and_never_extrapolated():
    rising = 0.25 - 0.1 * (feature_onset.OCTAVES + 0.7)
    assert feature_onset.onset(rising) == pytest.approx(-0.7)
    assert np.isnan([feature_onset.onset(rising + shift) for shift in (-1, 1)]).all()


def test_a_small_network_has_an_onset(monkeypatch):
    small = feature_onset.Setting((4, 6), k=2, width=32, rows=64, copies=2, time=2)
    monkeypatch.setattr(feature_onset, "QUICK", small)
    monkeypatch.setattr(feature_onset, "OCTAVES", np.array([2.0, 1, -2, -3]))
    result = reproduce("feature-onset", Lab())
    json.dumps(result.summary, allow_nan=False)
    assert all(axes.lines for axes in result.figure.axes)
    hot, cold, *_, outlier, bulk = result.summary["claims"]
    assert hot["value"] < 0.1 < 0.4 < cold["value"]
    assert outlier["value"] > bulk["value"] + 1
