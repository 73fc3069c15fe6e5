import math

import numpy as np
import pytest

from occamlab import InputError, arguments, bounds, dfcn, two_layer

X, Y = np.ones((4, 2)), np.ones(4)
CHAIN = {"train_indices": [0, 1], "width": 2**16, "kappa": 1, "weight_decay": 0, "steps": 1}


def langevin(**options):
    return two_layer.langevin(two_layer.Network(2), X, Y, noise_variance=1, **options)


def test_checked_values_come_back_plain():
    assert arguments.zero_to_infinity("time", np.float32("inf")) == math.inf
    assert arguments.real_number("share", 1, 0, 1) == 1.0
    assert arguments.true_or_false("flag", np.True_) is True
    assert arguments.index_list("rows", [2.0, 0, 2], 2, repeats=True).tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: arguments.zero_to_infinity("time", -math.inf), "finite"),
        (lambda: arguments.real_number("share", 1.5, 0, 1), "between 0 and 1"),
        (lambda: arguments.index_list("rows", [2, 0, 2], 2), "2 more than once"),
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
