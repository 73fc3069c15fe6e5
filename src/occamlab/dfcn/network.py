"""The network, and its conversion to and from formulas, truth tables and torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from occamlab._core.arguments import numeric_array, whole_number
from occamlab._core.errors import InputError
from occamlab.counts.boolean.formulas import Formula, read_beta, require_formula
from occamlab.counts.boolean.truth_tables import MAX_VARIABLES

if TYPE_CHECKING:
    from torch import nn

_MAX_WIDTH = 2**22
_SYMBOLS = "-10"  # indexed by a weight: 0, +1, -1


@dataclass(frozen=True, eq=False, init=False)
class DFCN:
    """A two-layer ReLU network on n bits in which each hidden unit is a clause.

        f(x) = [w2 . relu(w1 x + b1) + b2 > 0],

    where w1 has shape (width, n) and entries in {-1, 0, 1}, w2 has entries in {0, beta},
    b1 = 1 - (the number of +1s in the row) and b2 = (1 - beta) / 2. A row of zeros is a clause
    that is switched off, so its b1 is 0. Without `w2`, every unit is connected.

    >>> network = DFCN([[1, -1], [-1, 1], [0, 0]])
    >>> print(network.formula)
    (x1 & ~x2) | (~x1 & x2)
    >>> network.table.tolist()
    [0, 1, 1, 0]
    """

    w1: np.ndarray
    w2: np.ndarray
    beta: int

    def __init__(self, w1: Any, w2: Any = None, *, beta: int = 1) -> None:
        beta = read_beta(beta)
        w1 = _weights("w1", w1, (-1, 0, 1))
        if w1.ndim != 2 or w1.size == 0:
            raise InputError(f"w1 must have shape (width, n), not {w1.shape}.")
        whole_number("n, the number of columns in w1,", w1.shape[1], 1, MAX_VARIABLES)
        w2 = _weights(
            f"With beta={beta}, w2", np.full(len(w1), beta) if w2 is None else w2, (0, beta)
        )
        if w2.shape != (len(w1),):
            raise InputError(f"w2 must have shape ({len(w1)},) to match w1, not {w2.shape}.")
        self.__dict__.update(w1=w1, w2=w2, beta=beta)

    @classmethod
    def from_formula(cls, formula: Formula, *, width: int | None = None) -> "DFCN":
        """One hidden unit for each clause, then units of zeros up to `width`."""
        require_formula(formula)
        used = len(formula.clauses)
        width = max(1, used) if width is None else whole_number("width", width, 1, _MAX_WIDTH)
        if width < used:
            raise InputError(f"The formula has {used:,} clauses, too many for width {width:,}.")
        symbols = np.frombuffer("".join(formula.clauses).encode(), np.uint8).reshape(-1, formula.n)
        w1 = np.zeros((width, formula.n), np.int8)
        w1[:used] = (symbols == ord("1")).astype(np.int8) - (symbols == ord("0"))
        return cls(w1, formula.beta * (np.arange(width) < used), beta=formula.beta)

    @classmethod
    def from_table(cls, table: Any, *, width: int | None = None) -> "DFCN":
        """The network of the canonical expansion, which needs at most 2^(n-1) units."""
        return cls.from_formula(Formula.from_table(table), width=width)

    @property
    def n(self) -> int:
        return int(self.w1.shape[1])

    @property
    def width(self) -> int:
        return len(self.w1)

    @property
    def norm(self) -> int:
        """The number of non-zero weights in both layers."""
        return int(np.count_nonzero(self.w1) + np.count_nonzero(self.w2))

    @property
    def formula(self) -> Formula:
        """A clause for each unit that is switched on, in order and not simplified."""
        rows = self.w1[(self.w2 != 0) & self.w1.any(axis=1)].tolist()
        clauses = tuple("".join(_SYMBOLS[weight] for weight in row) for row in rows)
        return Formula(self.n, clauses, self.beta)

    @property
    def table(self) -> np.ndarray:
        """The 2^n values, with x1 most significant."""
        return self.formula.table

    def to_module(self) -> "nn.Sequential":
        """The same network in torch. Its label is `output > 0` on inputs of 0 and 1."""
        import torch
        from torch import nn

        hidden = nn.utils.skip_init(nn.Linear, self.n, self.width)  # draws no random numbers
        output = nn.utils.skip_init(nn.Linear, self.width, 1)
        with torch.no_grad():
            hidden.weight.copy_(torch.tensor(self.w1))
            hidden.bias.copy_(torch.tensor(self.w1.any(axis=1) - (self.w1 == 1).sum(axis=1)))
            output.weight.copy_(torch.tensor(self.w2[None]))
            output.bias.fill_((1 - self.beta) / 2)
        return nn.Sequential(hidden, nn.ReLU(), output)

    def __repr__(self) -> str:
        return f"DFCN(n={self.n}, width={self.width}, beta={self.beta}, norm={self.norm})"


def _weights(name: str, weights: Any, allowed: tuple[int, ...]) -> np.ndarray:
    array = numeric_array(name, weights)
    if (strays := array[~np.isin(array, allowed)]).size:
        raise InputError(f"{name} may hold only {list(allowed)}, not {strays[0]}.")
    array = array.astype(np.int8)
    array.flags.writeable = False
    return array
