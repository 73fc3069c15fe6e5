"""Data sets that are computed: Boolean functions and Gaussian inputs."""

import re
from collections.abc import Callable

import numpy as np

from occamlab._core.arguments import check_values, seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.messages import listing, quoted
from occamlab._core.options import Option, parse_options
from occamlab.data import limits
from occamlab.data.examples import Arrays

RULES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "majority": ("more than half of the bits are 1", lambda x: 2 * x.sum(axis=1) > x.shape[1]),
    "parity": ("an odd number of bits are 1", lambda x: x.sum(axis=1) % 2 == 1),
    "and": ("every bit is 1", lambda x: np.all(x, axis=1)),
    "or": ("any bit is 1", lambda x: np.any(x, axis=1)),
    "first": ("x1 is 1", lambda x: x[:, 0] == 1),
}


def hypercube(n: int) -> np.ndarray:
    """All 2^n inputs of n bits as float32, in truth-table order: x1 is most significant.

    >>> hypercube(2).tolist()
    [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
    """
    n = whole_number("n", n, 1, limits.MAX_HYPERCUBE_BITS)
    shifts = np.arange(n - 1, -1, -1, dtype=np.int32)
    return (np.arange(2**n, dtype=np.int32)[:, None] >> shifts & 1).astype(np.float32)


def boolean(source: str, target: str | None) -> Arrays:
    options = _options(source, allowed=("n", "target"))
    # Read from the text: as a parsed number, a truth table would lose its leading zeros.
    if written := re.search(r"[:,]\s*target\s*=([^,]*)", source):
        if target not in (None, written[1].strip()):
            raise InputError(
                f"The target is given twice: {quoted(target)} and in {quoted(source)}."
            )
        target = written[1].strip()
    target = "majority" if target is None else target
    is_table = re.fullmatch("[01]+", target) is not None
    default_n = max(1, len(target).bit_length() - 1) if is_table else 7
    n = whole_number("n", options.get("n", default_n), 1)
    x = hypercube(n)
    if is_table:
        if len(target) != len(x):
            raise InputError(f"A truth table for n={n} has {len(x):,} bits, not {len(target):,}.")
        y, note = np.array(list(target)) == "1", "The labels are the given truth table."
    elif target.lower() in RULES:
        meaning, rule = RULES[target.lower()]
        y, note = rule(x), f"The label is 1 where {meaning}."
    else:
        raise InputError(
            f"The target must be a truth table such as 0110 or one of {listing(RULES)}, "
            f"not {quoted(target)}."
        )
    return Arrays(
        x=x,
        y=y.astype(np.int64),
        classes=("0", "1"),
        name=f"boolean:n={n},target={target}" if len(target) <= 128 else f"boolean:n={n}",
        kind="hypercube",
        scaling="Inputs are bits, 0 or 1, and were not scaled.",
        feature_names=tuple(f"x{i + 1}" for i in range(n)),
        notes=(note,),
    )


def gaussian(source: str) -> Arrays:
    options = _options(source, allowed=("rows", "dim", "seed"))
    rows = whole_number("rows", options.get("rows", 1000), 2)
    dim = whole_number("dim", options.get("dim", 256), 1)
    seed = seed_number(options.get("seed", 0))
    check_values("The Gaussian inputs", rows * dim)
    x = np.random.default_rng(seed).standard_normal((rows, dim), dtype=np.float32)
    return Arrays(
        x=x,
        y=(x.sum(axis=1, dtype=np.float64) > 0).astype(np.int64),
        classes=("0", "1"),
        name=f"gaussian:rows={rows},dim={dim},seed={seed}",
        kind="array",
        scaling="Inputs are independent standard normal numbers, and were not scaled.",
        notes=("The label is 1 where the inputs sum to more than 0: a fixed linear teacher.",),
    )


def _options(source: str, allowed: tuple[str, ...]) -> dict[str, Option]:
    name, options = parse_options(source)
    if unknown := [key for key in options if key not in allowed]:
        raise InputError(f"{name} has no option {listing(unknown)}; it takes {listing(allowed)}.")
    return options
