import numpy as np
import pytest

import occamlab as ol
from occamlab.gp import ep
from occamlab.gp.evidence import evidence

X = np.random.default_rng(0).normal(size=(200, 3))
SMOOTH = ol.gp.rbf(X, length_scale=2)
NOISY = X[:, 0] + np.random.default_rng(1).normal(size=200) > 0
REPEATED = np.arange(200) % 150


@pytest.mark.parametrize(
    ("kernel", "y", "options"),
    [
        (SMOOTH, X[:, 0] > 0, {}),
        (4 * SMOOTH, np.arange(200) >= 60, {"likelihood": "probit"}),
        (ol.gp.rbf(X, length_scale=0.5), NOISY, {"flip": 0.05}),
        (X @ X.T, NOISY, {}),
        (SMOOTH[np.ix_(REPEATED, REPEATED)], NOISY, {}),
    ],
    ids=["smooth", "sorted", "flipped", "impossible", "conflicts"],
)
def test_the_shortcut_ends_where_plain_sweeps_do_and_sooner(kernel, y, options, monkeypatch):
    plain = evidence(kernel, y, **options)
    monkeypatch.setattr(ep, "_MANY_OUTPUTS", 40)  # so that the subset has a subset
    quick = evidence(kernel, y, **options)
    assert quick.converged
    assert quick.noise == plain.noise
    assert quick.value == pytest.approx(plain.value, abs=0.02)
    if "flip" not in options:  # with flips the shortcut may falter
        assert quick.sweeps < plain.sweeps


def test_plain_sweeps_take_over_from_a_shortcut_that_falters(monkeypatch):
    plain = evidence(SMOOTH, X[:, 0] > 0)
    monkeypatch.setattr(ep, "_MANY_OUTPUTS", 200)
    monkeypatch.setattr(ep, "_settled_sites", lambda cavities, sites, likelihood: sites)
    rescued = evidence(SMOOTH, X[:, 0] > 0)
    assert (rescued.value, rescued.sweeps) == (plain.value, plain.sweeps + 2)
