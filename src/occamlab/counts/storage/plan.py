"""What a run folder is meant to hold: its `run.json`, described in docs/formats.md."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from occamlab._core.errors import InputError
from occamlab._core.files import DamagedFile, replacing
from occamlab._core.formats import require_known_format, stamp
from occamlab.counts import spans
from occamlab.counts.origin import Origin, Run
from occamlab.counts.space import Space
from occamlab.counts.storage.store import sealed, unsealed

KIND = "sampling run"
WHOLE = (1, 1)
_MOST_SHARDS = 100_000
_ROUND_GROWTH = 16
_DIFFERENCES = {
    "m": "it labels {} inputs, not {}",
    "inputs": "it has different data",
    "sampler": "it has a different model or initialisation",
    "classes": "it has {} classes, not {}",
    "seed": "its seed is {}, not {}",
    "heads": "it has heads={}, not {}",
    "method": "its path is {}, not {}",
    "chunk_size": "its chunks hold {} draws, not {}, as another release may cause",
}


@dataclass(frozen=True)
class RunPlan:
    """A stream of draws, how many are wanted, and whose share this is. `about` is for people."""

    m: int
    classes: int
    inputs: str
    sampler: str
    seed: int
    method: str
    heads: int
    chunk_size: int
    samples: int
    shard: tuple[int, int]
    about: dict[str, Any]
    rows: str | None = None

    @property
    def space(self) -> Space:
        return Space(self.m, self.classes)

    def wanted(self) -> list[range]:
        """This shard's draws.

        Whole chunks are dealt to the shards in rounds that grow slowly. The deal does not depend on
        `samples`, so shards can be extended, and their sizes differ by one turn at most.
        """
        index, shards = self.shard
        turns, start = [], 0
        while start < self.samples:
            turn = self.chunk_size * max(1, start // (_ROUND_GROWTH * shards * self.chunk_size))
            turns.append(range(start + (index - 1) * turn, min(start + index * turn, self.samples)))
            start += shards * turn
        return spans.united(turns)

    def origin(self, draws: list[range]) -> Origin:
        layout = self.seed, self.method, self.heads, self.chunk_size
        runs = [Run(*layout, span.start, span.stop) for span in spans.united(draws) or [range(0)]]
        return Origin(self.inputs, self.sampler, tuple(runs), self.rows)

    def difference(self, other: "RunPlan") -> str | None:
        """The first way in which this stream of draws is not the other's."""
        for name, words in _DIFFERENCES.items():
            if getattr(self, name) != getattr(other, name):
                return words.format(getattr(self, name), getattr(other, name))
        return None

    def write(self, path: Path) -> None:
        record = sealed({**stamp(KIND), **asdict(self)})
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "RunPlan":
        try:
            record = json.loads(path.read_bytes())
            if not isinstance(record, dict) or record.get("kind") != KIND:
                raise ValueError("it holds something else")
            require_known_format(KIND, record["format"], path)
            record = unsealed(record) | {
                "shard": tuple(record["shard"]),
                "rows": record.get("rows"),
            }
            return cls(**{name: record[name] for name in cls.__dataclass_fields__})
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise DamagedFile(f"{path} is damaged, or does not describe a run: {error}") from error


def shortfall(
    origin: Origin, plan: RunPlan | None, merged: Sequence[RunPlan] = ()
) -> dict[str, Any]:
    """What counts lack of their plan, or else of the plans that were `merged` to make them.

    Without a plan, a seed lacks the draws missing before its last one, drawn or planned.
    """
    held = origin.draws_by_seed
    stops = [(run.seed, run.stop) for run in origin.runs] + [(p.seed, p.samples) for p in merged]
    wanted = {plan.seed: plan.wanted()} if plan else {s: [range(n)] for s, n in sorted(stops)}
    gaps = [(seed, gap) for seed in wanted for gap in spans.without(wanted[seed], held[seed])]
    shards = []
    if gaps and len({(p.seed, p.shard[1]) for p in merged}) == 1 and merged[0].shard != WHOLE:
        longest, count = max(merged, key=lambda each: each.samples), merged[0].shard[1]
        shares = (replace(longest, shard=(index + 1, count)) for index in range(count))
        shards = [
            share.shard for share in shares if spans.without(share.wanted(), held[share.seed])
        ]
    return {
        "missing_samples": sum(len(gap) for _, gap in gaps),
        "gaps": [{"seed": seed, "start": gap.start, "stop": gap.stop} for seed, gap in gaps],
        "missing_shards": [f"{index}/{count}" for index, count in shards],
    }


def read_shard(text: str | None) -> tuple[int, int]:
    """I/N, where 0/N is another name for N/N, so that a job array may start at 0 or at 1.

    >>> read_shard("3/8"), read_shard("0/8")
    ((3, 8), (8, 8))
    """
    if text is None:
        return WHOLE
    if match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text):
        index, shards = map(int, match.groups())
        if 1 <= shards <= _MOST_SHARDS and index <= shards:
            return index or shards, shards
    raise InputError(
        f"A shard is I/N, as in 3/8, with I from 1 to N and N up to {_MOST_SHARDS:,}; not {text!r}."
    )
