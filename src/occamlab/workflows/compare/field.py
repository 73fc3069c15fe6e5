"""The candidates on shared rows, and work on them here or on an executor, saved as it ends."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from occamlab._core.errors import InputError
from occamlab._core.files import replacing
from occamlab._core.fingerprints import fingerprint
from occamlab._core.formats import stamp
from occamlab._core.version import VERSION
from occamlab.counts.running.pool import AnyExecutor, ordered_map
from occamlab.counts.running.progress import progress
from occamlab.data import Dataset, Split
from occamlab.models.reading.model import SAMPLE_ROWS
from occamlab.models.reading.sources import for_data, locate
from occamlab.models.reading.tape import record
from occamlab.models.running.failures import explain
from occamlab.models.running.threads import isolated
from occamlab.report.section import Summary
from occamlab.workflows.compare.candidates import Candidate
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.splits import require_classifier
from occamlab.workflows.trainer import UserTrainer

Work = Callable[..., Summary]
_KIND, _SUFFIX = "comparison step", ".step.json"


@dataclass
class _Worker:
    """What another process is sent. It reads each model when it first needs it."""

    candidates: Sequence[Candidate]
    split: Split[Dataset]
    settings: dict[str, Any]
    problems: dict[int, Problem] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"problems": {}}

    def __call__(self, job: tuple[int, Work, tuple[Any, ...]]) -> Summary | str:
        """The result, or why there is none."""
        number, work, arguments = job
        try:
            if number not in self.problems:
                model, init = self.candidates[number].model, self.candidates[number].init
                require_classifier(model, self.split.train)
                self.problems[number] = Problem.prepare(
                    model, self.split, init=init, **self.settings
                )
            return work(self.problems[number], *arguments)
        except Exception as error:  # the user's code may raise anything
            return reason(error)


@dataclass
class Field:
    """Candidates go by their place in the list. One that fails takes no further part.

    With a `folder`, each result is kept there under a digest of all that decided it.
    """

    worker: _Worker
    executor: AnyExecutor | None
    folder: Path | None
    failures: dict[int, str] = field(default_factory=dict)
    identities: dict[int, Summary] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        candidates: Sequence[Candidate],
        split: Split[Dataset],
        executor: AnyExecutor | None,
        folder: Path | None,
        **settings: Any,
    ) -> Self:
        """`settings` are those of `Problem.prepare`."""
        if executor is not None:
            candidates = [_with_its_file(one, split.train) for one in candidates]
        made = cls(_Worker(candidates, split, settings), executor, folder)
        made.identities = made.each(_identity, label="Reading") if folder else {}
        return made

    @property
    def candidates(self) -> Sequence[Candidate]:
        return self.worker.candidates

    @property
    def failed(self) -> list[Summary]:
        return [
            {"name": self.candidates[number].name, "reason": self.failures[number]}
            for number in sorted(self.failures)
        ]

    def each(
        self, work: Work, *arguments: Any, label: str, among: Sequence[int] | None = None
    ) -> dict[int, Summary]:
        """`work(problem, *arguments)`, which gives JSON values, for those that it succeeds on."""
        numbers = range(len(self.candidates)) if among is None else among
        files = {n: self._file(n, work, arguments) for n in numbers if n not in self.failures}
        found = {number: saved for number, file in files.items() if (saved := _saved(file))}
        jobs = [(number, work, arguments) for number in files if number not in found]
        # Runs seed the global generators, so threads would only wait for one another.
        serial = (self.worker(job) for job in jobs)
        is_here = self.executor is None or not jobs  # sending the rows is not free
        results = serial if is_here else ordered_map(self.worker, jobs, self.executor)
        with closing(results), progress(label, len(jobs)) as advance:
            for (number, *_), result in zip(jobs, results, strict=True):
                if isinstance(result, str):
                    self.failures[number] = result
                else:
                    found[number] = _save(files[number], result)
                advance(1)
        if len(self.failures) == len(self.candidates):
            reasons = "".join(f"\n  {row['name']}: {row['reason']}" for row in self.failed)
            raise InputError(f"Every candidate failed.{reasons}")
        return dict(sorted(found.items()))

    def _file(self, number: int, work: Work, arguments: tuple[Any, ...]) -> Path | None:
        if not (self.folder and number in self.identities):
            return None
        parts = VERSION, repr(self.identities[number]), work.__name__, repr(arguments)
        return self.folder / f"{fingerprint(*parts)}{_SUFFIX}"


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{explain(error)}."


def discard_steps(folder: Path) -> None:
    for file in folder.glob(f"*{_SUFFIX}"):
        file.unlink()
    with suppress(OSError):  # it holds other files, or was never made
        folder.rmdir()


def _with_its_file(candidate: Candidate, train: Dataset) -> Candidate:
    """A file's text is sent as it is now: a worker may lack the file, or find it edited."""
    with suppress(InputError):  # the worker will say why
        if (located := locate(for_data(candidate.model, train))).file:
            return replace(candidate, model=located)
    return candidate


@kept
def _identity(problem: Problem) -> Summary:
    network, trainer = problem.full_network, problem.trainer
    with isolated(rng := problem.generator("identity")):
        spare = network.drawer.draw(rng).train()  # with the rates of any dropout or noise
        tape = record(spare, network.inputs(problem.split.train.x[:SAMPLE_ROWS].copy()))
    return {
        "model": [network.description, network.fingerprint, tape.signature],
        "trainable": [parameter.requires_grad for parameter in spare.parameters()],
        "rows": [part.fingerprint() for part in problem.split],
        "settings": repr((problem.seed, problem.effort, problem.device)),
        "trainer": trainer and _code(trainer),
    }


def _code(trainer: UserTrainer) -> str:
    """A live function is never taken for another: its globals and defaults may have changed."""
    if trainer.file is None:
        return os.urandom(16).hex()
    return fingerprint(trainer.name, *sorted(text.hex() for text in trainer.file.texts.values()))


def _saved(file: Path | None) -> Summary | None:
    with suppress(OSError, ValueError, LookupError, TypeError):  # then it is made again
        return json.loads(file.read_bytes())["result"] if file else None
    return None


def _save(file: Path | None, result: Summary) -> Summary:
    if file:
        with replacing(file) as scratch:
            scratch.write_text(json.dumps({**stamp(_KIND), "result": result}))
    return result
