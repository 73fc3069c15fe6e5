"""Any torch source as numbered rows, none of which is read before it is needed."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, Self

import numpy as np

from occamlab._core.arguments import MAX_VALUES, whole_number
from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.counts.running.progress import progress
from occamlab.data.examples import Arrays
from occamlab.data.readers.image_folder import MAX_SIZE
from occamlab.data.readers.items import Item, ItemReader, Shape, Shapes
from occamlab.data.readers.loaders import PROBED_ROWS, Pipeline, running_source, seed_globals
from occamlab.data.readers.streams import KeptRows

Purpose = Literal["sample", "load", "train"]

SMALL_ROWS, SMALL_VALUES = 25_000, 64_000_000  # 256 MB of float32
_STORED_VALUES = 2_000_000_000  # on disk
_WITHOUT_LENGTH = 250_000  # rows of a stream that may have no end
_PIXELS = "PIL images were put channels first, and divided by 255."


class SourceRows:
    """A map Dataset is read on demand. A stream is read now, as far as the `purpose` needs.

    Attributes:
        source_size: How many rows the source has, if that is known. It can be more than these.
        positions: Where each row is in the source, if these are only some of its rows.
    """

    def __init__(
        self,
        source: Any,
        purpose: Purpose,
        *,
        seed: int = 0,
        target: str | None = None,
        image_shape: Shape | None = None,
        image_size: int | None = None,
        is_test: bool = False,
    ) -> None:
        if image_size is not None:
            image_size = whole_number("image_size", image_size, 4, MAX_SIZE)
        self.reader = ItemReader(label_key=target, image_shape=image_shape)
        self.pipeline = pipeline = Pipeline(source, self.reader)
        self.name, self.source_size = pipeline.name, pipeline.length
        self.positions: np.ndarray | None = None
        self._kept: KeptRows | None = None
        # A stream that invents its rows must not give the training rows again as test rows.
        self._seed = int(is_test)
        with running_source(self.name, self._seed):
            rows = pipeline.sized_rows(image_size)
            if (first := next(rows, None)) is None:
                raise InputError(f"{self.name} has no rows.")
            self.first = first
            if pipeline.keys is None:
                capacity = _capacity(purpose, first.size, pipeline.length)
                self._kept = kept = KeptRows(chain([first], rows), pipeline.length, capacity, seed)
                self.source_size = kept.total
                self.positions = None if len(kept) == kept.total else np.array(kept.positions)

    def __len__(self) -> int:
        return (self.source_size or 0) if self.positions is None else len(self.positions)

    @property
    def is_small(self) -> bool:
        return self.positions is None and len(self) <= _few_rows(self.first.size)

    @property
    def is_text(self) -> bool:
        return any(isinstance(value, str) for value in self.first.inputs.values())

    @property
    def notes(self) -> list[str]:
        notes, kept = list(self.pipeline.notes), self._kept
        if left_out := listing(sorted(self.reader.left_out)):
            notes.append(f"These entries of each item are not inputs: {left_out}.")
        if self.reader.pads:
            notes.append("Rows were padded as collate_fn does, or cut, all to one length.")
        if kept is not None and kept.read != kept.total:
            notes.append(
                f"Only the first {kept.read:,} rows of {self.name} were read, and taken to be like "
                "any that follow."
            )
        if len(self) < (offered := kept.read if kept else self.source_size or 0):
            notes.append(f"A random {len(self):,} of {offered:,} rows of {self.name} were kept.")
        return notes

    def described(self, data: Arrays) -> Arrays:
        """These rows, once read, with an account of where they came from."""
        return replace(
            data.noted(*self.notes),
            name=self.name,
            target=self.reader.found_key,
            scaling=_PIXELS if self.reader.has_converted else data.scaling,
            source_rows=self.positions,
            source_size=None if self.positions is None else self.source_size,
        )

    def of_these(self, values: Any) -> Any:
        """Groups or times come for all rows of a source, of which these may be only some."""
        if self.positions is None or np.ndim(values) != 1 or len(values) <= self.positions.max():
            return values
        return np.asarray(values)[self.positions]

    def known_labels(self) -> Sequence[Any] | np.ndarray | None:
        """Each row's label, if it can be had without reading. It may not match the items."""
        return self.pipeline.known_labels() if self._kept is None else self._kept.labels

    def read(self, numbers: Sequence[int], seed: int | None = None) -> list[Item]:
        """Random transforms depend on the row and on `seed`, and not on the other rows."""
        if self._kept is not None:
            return [self._kept.row(number) for number in numbers]
        rows, first_seed = [], self._seed << 31 if seed is None else seed
        with running_source(self.name, 0):
            for number in numbers:
                place = number if self.positions is None else int(self.positions[number])
                seed_globals(first_seed + place)
                rows.append(self.reader.sized(self.pipeline.row(place)))
        return rows

    def sample(self, most: int, seed: int) -> Self:
        """At most that many rows. Those of a stream are a sample already."""
        if self._kept is not None or len(self) <= most:
            return self
        some = copy.copy(self)
        some.positions = np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))
        return some

    def whole(self, shapes: Shapes | None = None) -> tuple[Any, list[Any]]:
        """All inputs and labels. Where collation pads, `shapes` says to what."""
        if (count := len(self) * self.first.size) > MAX_VALUES:
            raise InputError(
                f"{self.name} would hold {count:,} numbers, past the limit of {MAX_VALUES:,}. "
                "Pass it to train or audit as it is: they read only the rows that they need."
            )
        rows = []
        with running_source(self.name, 0), progress("Reading data", len(self)) as advance:
            in_order = self._kept is None and self.positions is None
            each = (self.read([number])[0] for number in range(len(self)))
            for row in map(self.reader.sized, self.pipeline) if in_order else each:
                rows.append(row)
                advance(1)
            own = self.reader.shapes(rows)
            x = self.reader.stacked(rows, self.reader.padded_to(shapes, own), range(len(rows)))
        return x, [row.label for row in rows]

    def varies(self) -> bool:
        """Whether it has random transforms."""
        numbers = range(min(len(self), PROBED_ROWS))
        pairs = zip(self.read(numbers, 0), self.read(numbers, PROBED_ROWS), strict=True)
        return not all(
            np.array_equal(value, other.inputs.get(key, ()))
            for one, other in pairs
            for key, value in one.inputs.items()
        )


def _capacity(purpose: Purpose, row_size: int, length: int | None) -> int:
    if purpose == "sample":
        return _few_rows(row_size)
    values = _STORED_VALUES if purpose == "train" and length else MAX_VALUES
    return min(max(length or 0, _WITHOUT_LENGTH), values // max(row_size, 1))


def _few_rows(row_size: int) -> int:
    return max(PROBED_ROWS, min(SMALL_ROWS, SMALL_VALUES // max(row_size, 1)))
