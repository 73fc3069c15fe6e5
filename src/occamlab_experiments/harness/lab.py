"""What an experiment is given, and what it returns."""

import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from occamlab import models, ordered_map
from occamlab_experiments.harness.claims import Claim
from occamlab_experiments.harness.panels import Panel

Case = TypeVar("Case")
Value = TypeVar("Value")

MAX_SEED = 2**63 - 1


@dataclass
class Lab:
    """One run's options. What the run does is added to `notes` and `runs` as it goes.

    Attributes:
        workers: An executor or a Dask client. Experiments reach it through `map` or `executor`.
        tiny: Take the tiny sizes. With the full scale, that tries its code and data in seconds.
        resized: Replaces entries of an experiment's table of `sizes`.
        stand_ins: The data sets and models that were absent, and were replaced.
    """

    scale: str = "quick"
    data: Path | None = None
    seed: int = 0
    device: str = "cpu"
    workers: Any = None
    tiny: bool = False
    resized: Mapping[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    runs: list[Mapping[str, Any]] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    used_workers: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.tiny |= self.scale == "tiny"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, here or on a worker, has the options and nothing else."""
        return Lab, (self.scale, self.data, self.seed, self.device, None, self.tiny, self.resized)

    @property
    def full(self) -> bool:
        return self.scale == "full"

    def choose(
        self, *, quick: Value, full: Value | EllipsisType = ..., tiny: Value | EllipsisType = ...
    ) -> Value:
        """The value for this scale. One that is not given is the same as `quick`."""
        for applies, value in ((self.tiny, tiny), (self.full, full)):
            if applies and not isinstance(value, EllipsisType):
                return value
        return quick

    def sizes(self, table: Mapping[str, tuple[Any, Any, Any]]) -> SimpleNamespace:
        """This scale's column of a table whose rows are (quick, full, tiny)."""
        chosen = {name: self.choose(quick=q, full=f, tiny=t) for name, (q, f, t) in table.items()}
        return SimpleNamespace(**chosen | dict(self.resized))

    def repeats(self, usual: int = 3) -> int:
        """At the tiny scale, the fewest that give an error."""
        return 2 if self.tiny else usual

    def rng(self, *key: int) -> np.random.Generator:
        return generator(self.seed, *key)

    def seed_for(self, *key: int) -> int:
        return int(self.rng(*key).integers(2**62))

    @property
    def executor(self) -> Any:
        self.used_workers = True
        return self.workers

    def map(
        self, run: Callable[["Lab", Case], Value], cases: Sequence[Case], label: str
    ) -> list[Value]:
        """Run independent cases on the workers, or here in turn.

        Each is given a lab of its own, whose runs and new notes are added to this one in order.
        """
        blank, here = copy(self), self.executor is None

        def recorded(case: Case) -> tuple[Value, list[str], list[Mapping[str, Any]]]:
            lab = copy(blank)
            with nullcontext() if here else models.repeatable(0):
                return run(lab, case), lab.notes, lab.runs

        values = []
        replies = (
            (recorded(case) for case in cases)
            if here
            else ordered_map(recorded, cases, executor=self.executor)
        )
        with closing(replies):
            for value, notes, runs in progress(replies, label, len(cases)):
                values.append(value)
                for note in notes:
                    self.note(note)
                self.runs += runs
        return values

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def stand_in(self, absent: str, note: str) -> None:
        """Record that a data set or model was replaced, so that the gallery can mark it."""
        self.stand_ins.append(absent)
        self.note(note)


@dataclass(frozen=True)
class Outcome:
    """The claims, and the figure as rows of panels that hold their own data."""

    claims: Sequence[Claim]
    figure: Sequence[Sequence[Panel]]


# The gallery's numbers hold only while the next two give what they give now.


def generator(seed: int, *key: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def other_seed(seed: int, number: int) -> int:
    """Samplers that are compared must not share their random numbers. `number` may be negative."""
    name = f"{seed} {number}"
    return int(hashlib.sha256(f"text {len(name)} {name}".encode()).hexdigest()[:15], 16)


def progress(items: Any, label: str, total: int) -> Any:
    """The items, with a bar on stderr if they turn out to be slow."""
    interval = 0.2 if sys.stderr.isatty() else 5  # spare log files
    return tqdm(items, label, total, leave=False, delay=2, mininterval=interval)
