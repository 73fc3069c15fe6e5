"""What an experiment is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from occamlab._core.seeds import generator
from occamlab.counts.running.cores import one_core
from occamlab.counts.running.pool import AnyExecutor, ordered_map
from occamlab.counts.running.progress import progress
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.threads import single_threaded
from occamlab_experiments.claims import Claim
from occamlab_experiments.panels import Panel

Case = TypeVar("Case")
Value = TypeVar("Value")


@dataclass
class Lab:
    """One run's options. What the run does is added to `notes` and `runs` as it goes.

    `stand_ins` names the data sets and models that were absent, and were replaced.
    `workers` is an executor or a Dask client. Experiments reach it through `map` or `executor`.
    """

    scale: str = "quick"
    data: Path | None = None
    seed: int = 0
    device: str = "cpu"
    workers: AnyExecutor | None = None
    notes: list[str] = field(default_factory=list)
    runs: list[Mapping[str, Any]] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    used_workers: bool = field(default=False, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, here or on a worker, has the options and nothing else."""
        return Lab, (self.scale, self.data, self.seed, self.device)

    @property
    def executor(self) -> AnyExecutor | None:
        self.used_workers = True
        return self.workers

    def map(
        self, run: Callable[["Lab", Case], Value], cases: Sequence[Case], label: str
    ) -> list[Value]:
        """Run independent cases on the workers, or here in turn.

        Each is given a lab of its own, whose runs and new notes are added to this one in order.
        """
        blank = copy(self)

        def recorded(case: Case) -> tuple[Value, list[str], list[Mapping[str, Any]]]:
            lab = copy(blank)
            return run(lab, case), lab.notes, lab.runs

        def confined(case: Case) -> tuple[Value, list[str], list[Mapping[str, Any]]]:
            # Training uses the global generators, so a process runs one case at a time.
            with borrowed_generators(generator(0)), one_core(), single_threaded():
                return recorded(case)

        values = []
        replies = (
            (recorded(case) for case in cases)
            if self.executor is None
            else ordered_map(confined, cases, self.executor)
        )
        with closing(replies), progress(label, len(cases)) as advance:
            for value, notes, runs in replies:
                values.append(value)
                for note in notes:
                    self.note(note)
                self.runs += runs
                advance(1)
        return values

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def stand_in(self, absent: str, note: str) -> None:
        """Record that a data set or model was replaced, so that the gallery can mark it."""
        self.stand_ins.append(absent)
        self.note(note)

    def seed_for(self, *key: int) -> int:
        return int(generator(self.seed, *key).integers(2**62))

    def choose(self, *, quick: Value, full: Value) -> Value:
        return full if self.scale == "full" else quick


@dataclass(frozen=True)
class Outcome:
    """The claims, and the figure as rows of panels that hold their own data."""

    claims: Sequence[Claim]
    figure: Sequence[Sequence[Panel]]
