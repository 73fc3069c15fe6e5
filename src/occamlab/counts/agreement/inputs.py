"""Whether two counts label the same inputs."""

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint, rows_fingerprint
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.origin import GIVEN


def require_same_inputs(first: FunctionCounts, second: FunctionCounts) -> None:
    ours, theirs = _fingerprints(first), _fingerprints(second)
    if ours and theirs and ours.isdisjoint(theirs):
        raise InputError(
            "Cannot compare these counts: they label different inputs, or the same ones in another "
            "order. If only the inputs' scale or encoding differs, pass same_inputs=True."
        )


def _fingerprints(counts: FunctionCounts) -> set[str]:
    """Those that the inputs go by. Given labels, and a bare matrix's rows, have none."""
    origin, n = counts.origin, counts.m.bit_length() - 1
    if origin.inputs == fingerprint(f"truth table of {n} variables"):
        bits = np.arange(counts.m)[:, None] >> np.arange(n)[::-1] & 1
        return {rows_fingerprint(bits), rows_fingerprint(2 * bits - 1)}
    unknown = {GIVEN, fingerprint(f"the {counts.m} rows of a kernel")}
    return {name for name in (origin.inputs, origin.rows) if name} - unknown
