"""Boolean functions in disjunctive normal form."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab._core.arguments import whole_number
from occamlab._core.errors import InputError
from occamlab.counts.boolean.truth_tables import MAX_VARIABLES, read_table, variable_count

_INDEX = {"0": 0, "1": 1, "-": slice(None)}


@dataclass(frozen=True)
class Formula:
    """An OR of clauses on `n` variables, negated as a whole if `beta` is -1.

    A clause is an AND of at least one literal, written with one character for each variable:
    1 for x, 0 for NOT x, and - where it is absent. An OR of no clauses is false.

    >>> formula = Formula(3, ("10-", "--1"))
    >>> print(formula)
    (x1 & ~x2) | x3
    >>> formula.table.tolist()
    [0, 1, 0, 1, 1, 1, 0, 1]
    """

    n: int
    clauses: tuple[str, ...]
    beta: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("n", self.n, 1, MAX_VARIABLES))
        object.__setattr__(self, "beta", read_beta(self.beta))
        if isinstance(self.clauses, str) or not isinstance(self.clauses, Iterable):
            raise InputError(f'clauses is a list of strings such as ["1-0"], not {self.clauses!r}.')
        object.__setattr__(self, "clauses", tuple(self.clauses))
        for clause in self.clauses:
            if not isinstance(clause, str) or len(clause) != self.n or clause.strip("01-"):
                raise InputError(f"A clause is {self.n} characters of 0, 1 and -, not {clause!r}.")
            if not clause.strip("-"):
                raise InputError(f"A clause needs at least one literal; {clause!r} has none.")

    @staticmethod
    def from_table(table: Any) -> "Formula":
        """The canonical expansion: one clause for each input of the rarer label."""
        values = read_table(table)
        n = variable_count(values)
        rarer = int(2 * np.count_nonzero(values) <= len(values))
        clauses = tuple(f"{index:0{n}b}" for index in np.flatnonzero(values == rarer))
        return Formula(n, clauses, 1 if rarer else -1)

    @property
    def table(self) -> np.ndarray:
        """The 2^n values, with x1 most significant."""
        cube = np.full((2,) * self.n, self.beta < 0, np.uint8)
        for clause in self.clauses:
            cube[tuple(_INDEX[symbol] for symbol in clause)] = self.beta > 0  # type: ignore[index]
        return cube.ravel()

    @property
    def literals(self) -> int:
        return sum(self.n - clause.count("-") for clause in self.clauses)

    def text(self, *, names: Sequence[str] | None = None) -> str:
        """The formula with & for AND, | for OR and ~ for NOT, as SymPy reads it."""
        if names is None:
            names = [f"x{i + 1}" for i in range(self.n)]
        if isinstance(names, str) or not isinstance(names, Sized) or len(names) != self.n:
            raise InputError(f"names must list one name for each of the {self.n} variables.")
        if not self.clauses:
            return str(self.beta < 0)
        terms = []
        for clause in self.clauses:
            literals = [
                f"~{name}" if symbol == "0" else f"{name}"
                for name, symbol in zip(names, clause, strict=True)
                if symbol != "-"
            ]
            term = " & ".join(literals)
            terms.append(f"({term})" if len(literals) > 1 and len(self.clauses) > 1 else term)
        return " | ".join(terms) if self.beta > 0 else f"~({' | '.join(terms)})"

    def __str__(self) -> str:
        return self.text()


def require_formula(formula: object) -> None:
    if not isinstance(formula, Formula):
        raise InputError(
            f"Give a Formula, or a result of complexity.dnf, not {type(formula).__name__}."
        )


def read_beta(beta: Any) -> int:
    if whole_number("beta", beta, -(2**63)) not in (1, -1):
        raise InputError(f"beta must be 1 or -1, not {beta!r}.")
    return int(beta)
