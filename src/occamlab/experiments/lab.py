"""What an experiment is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from occamlab.experiments.claims import Claim
from occamlab.report.experiments import Panel

Value = TypeVar("Value")


@dataclass
class Lab:
    """One run's options. What the run does is added to `notes` and `runs` as it goes."""

    scale: str = "quick"
    data: Path | None = None
    seed: int = 0
    device: str = "cpu"
    notes: list[str] = field(default_factory=list)
    runs: list[Mapping[str, Any]] = field(default_factory=list)

    def choose(self, *, quick: Value, full: Value) -> Value:
        return full if self.scale == "full" else quick


@dataclass(frozen=True)
class Outcome:
    """The claims, and the figure as rows of panels that hold their own data."""

    claims: Sequence[Claim]
    figure: Sequence[Sequence[Panel]]
