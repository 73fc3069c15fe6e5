"""Where counts came from, and which counts may be added."""

from dataclasses import dataclass
from itertools import product

from occamlab.errors import InputError

GIVEN = "given labels"


@dataclass(frozen=True, order=True)
class Run:
    """Draws `start` to `stop` of the stream that a seed names. Draw d is in chunk d // chunk_size.

    For labels that the user gave, the seed is a digest of them.
    """

    seed: int
    method: str
    heads: int
    chunk_size: int
    start: int
    stop: int

    def overlaps(self, other: "Run") -> bool:
        if self.seed != other.seed:
            return False
        layouts = {(run.method, run.heads, run.chunk_size) for run in (self, other)}
        if len(layouts) > 1:
            return True  # cut differently, one seed's streams share networks at unknown places
        return self.start < other.stop and other.start < self.stop


@dataclass(frozen=True)
class Origin:
    """Fingerprints of the inputs and of the distribution sampled, and the runs that were added."""

    inputs: str
    sampler: str
    runs: tuple[Run, ...]

    @property
    def total(self) -> int:
        return sum(run.stop - run.start for run in self.runs)

    def joined(self, other: "Origin") -> "Origin":
        if self.sampler != other.sampler:
            raise InputError(
                "Cannot add these counts: they come from different models or initialisations."
            )
        if self.inputs != other.inputs:
            raise InputError("Cannot add these counts: they label different inputs.")
        for ours, theirs in product(self.runs, other.runs):
            if ours.overlaps(theirs):
                cause = (
                    "both hold the same array of labels"
                    if ours.method == GIVEN
                    else f"both were drawn with seed {ours.seed}. Draw one with another seed"
                )
                raise InputError(
                    f"Cannot add these counts: they overlap, so draws would count twice; {cause}."
                )
        return Origin(self.inputs, self.sampler, tuple(sorted(self.runs + other.runs)))
