import math

import numpy as np
import pytest

from occamlab import Estimate, InputError, bounds, complexity, dfcn, gp, two_layer
from occamlab._core import arguments

X, Y = np.ones((4, 2)), np.ones(4)
CHAIN = {"train_indices": [0, 1], "width": 2**16, "kappa": 1, "weight_decay": 0, "steps": 1}


def langevin(**options):
    return two_layer.langevin(two_layer.Network(2), X, Y, noise_variance=1, **options)


def test_checked_values_come_back_plain():
    assert arguments.zero_to_infinity("time", np.float32("inf")) == math.inf
    assert arguments.real_number("share", 1, 0, 1) == 1.0
    assert arguments.true_or_false("flag", np.True_) is True
    assert arguments.index_list("rows", [2.0, 0, 2], 2, repeats=True).tolist() == [2, 0, 2]


@pytest.mark.parametrize("value", [0.2512348, -394.123456, 1.234567e-5, 0.0])
@pytest.mark.parametrize("stderr", [0.3, 1.2e-5, 4.3e-6, 9e-9])
def test_printing_an_estimate_loses_less_than_its_error(value, stderr):
    shown, error = map(float, str(Estimate(value, stderr, "counted")).split("±"))
    assert abs(shown - value) <= stderr / 2
    assert error == stderr


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: arguments.zero_to_infinity("time", -math.inf), "finite"),
        (lambda: arguments.real_number("share", 1.5, 0, 1), "between 0 and 1"),
        (lambda: arguments.index_list("rows", [2, 0, 2], 2), "2 more than once"),
        (lambda: arguments.index_list("steps", range(10**12), 10**15), "past the limit"),
        (lambda: complexity.lz(np.ma.array([0, 1, 1], mask=[0, 1, 0])), "masked"),
        (lambda: gp.rank_curve(np.eye(300), samples=10**6), "300 rows, samples"),
        (lambda: gp.rank_curve(np.eye(3), tolerance=1000), "between 0 and 100"),
        (lambda: dfcn.Formula(2, None), "list of strings"),
        (lambda: dfcn.metropolis("0110", **CHAIN).trace.network(2), "index is 2"),
        (lambda: langevin(frozen="no"), "True or False"),
        (lambda: bounds.pac_bayes(-(10**400), 10), "finite"),
        (lambda: bounds.pac_bayes(-1, 10**400), "past the limit"),
        (lambda: two_layer.Network(10**10), "past the limit"),
        (lambda: two_layer.sparse_parity(10**9, 100, 2), "Use fewer"),
        (lambda: langevin(burn_in=1e12), "burn_in"),
        (lambda: langevin(duration=1e12), "duration"),
        (lambda: langevin(burn_in=0, duration=1).kernel(np.ones((10**5, 2))), "Use fewer"),
        (lambda: dfcn.sample_posterior("0110", 10**13, **CHAIN), "past the limit"),
        (lambda: dfcn.run_chains(dfcn.metropolis, "0110", 10**5, **CHAIN), "Run fewer"),
    ],
)
def test_a_value_past_its_limit_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
