"""Numbers as the page, the plots and the terminal show them."""

import math

from occamlab.estimate import Estimate


def percent(share: Estimate) -> str:
    """A share and its error.

    >>> percent(Estimate(0.2312, 0.0041, "counted"))
    '23.1% ± 0.4%'
    """
    if not share.stderr:
        return f"{share.value:.1%}"
    decimals = 1 if share.stderr >= 0.0005 else 2
    return f"{share.value:.{decimals}%} ± {max(share.stderr, 1e-4):.{decimals}%}"


def power(logarithm: float) -> str:
    """A number given by its natural logarithm, as the nearest power of two.

    >>> power(math.log(1000))
    '2^10'
    """
    return f"2^{round(logarithm / math.log(2))}"
