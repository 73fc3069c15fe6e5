"""The file that holds function counts: Parquet, described in docs/formats.md."""

import json
import os
import shutil
import weakref
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from occamlab._core.errors import InputError
from occamlab._core.files import DamagedFile, replacing
from occamlab._core.fingerprints import fingerprint
from occamlab._core.formats import require_known_format, stamp
from occamlab.counts.origin import Origin, Run
from occamlab.counts.pooling import rows_of
from occamlab.counts.replicates import GROUPS
from occamlab.counts.space import Space
from occamlab.counts.tally import (
    Tally,
    combine,
    concatenate,
    empty_tally,
    hash_of,
    in_order,
    row_bytes,
    tally,
)

ROW_GROUP_BYTES = 1 << 23
_KIND = "function counts"
_KEY = b"occamlab"
_PAGE_BYTES = 1 << 17  # a reader holds a page of each column of each file that it merges


def write(space: Space, origin: Origin, tallies: Iterable[Tally], path: Path) -> None:
    header = sealed({**stamp(_KIND), **asdict(space), **asdict(origin)})
    function = pa.binary(8 * space.words)
    schema = pa.schema(
        [("function", function), ("group", pa.uint8()), ("count", pa.int64())],
        metadata={_KEY: json.dumps(header)},
    )
    with (
        replacing(path) as scratch,
        scratch.open("wb") as stream,
        pq.ParquetWriter(
            stream,
            schema,
            compression="zstd",
            use_dictionary=["group", "count"],
            write_page_checksum=True,
            write_statistics=False,
            data_page_size=_PAGE_BYTES,
            write_batch_size=min(1024, 1 + _PAGE_BYTES // (8 * space.words)),
        ) as writer,
    ):
        for block in _row_groups(tallies):
            functions = pa.Array.from_buffers(
                function, block.rows, [None, pa.py_buffer(block.words)]
            )
            table = pa.table([functions, block.groups, block.counts], schema=schema)
            writer.write_table(table, row_group_size=_rows_per_group(space))


class CountsFile:
    """An open file of counts. It stays readable if the path is then replaced or deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            if not self.path.is_file():
                raise InputError(f"There is no file {path}.")
            self._stream = pa.OSFile(os.fsencode(self.path))
            self.held_path: str | None = os.path.realpath(self.path)
            self._metadata = pq.read_metadata(self._stream)
            header = self._header()
            self.space = Space(header["m"], header["classes"])
            runs = tuple(Run(**run) for run in header["runs"])
            self.origin = Origin(header["inputs"], header["sampler"], runs, header.get("rows"))

    @property
    def nbytes(self) -> int:
        """What its rows would take in memory."""
        return int(self._metadata.num_rows) * row_bytes(self.space.words)

    def detach(self, folder: Path | None) -> None:
        """Go on from a nameless copy in `folder`: Windows replaces and deletes no open file."""
        try:
            copy = TemporaryFile(dir=folder)  # noqa: SIM115
            weakref.finalize(self, copy.close)
            self._stream.seek(0)
            shutil.copyfileobj(self._stream, copy)
            copy.flush()
        except OSError as error:
            raise InputError(f"Cannot write a temporary file: {error.strerror}.") from error
        self._stream.close()
        self._stream, self.held_path = pa.PythonFile(copy, mode="r"), None

    def tallies(self) -> Iterator[Tally]:
        """Unlike `blocks`, this takes rows in any order."""
        return (tally(*block) for block in self._whole(_rows_per_group(self.space)))

    def blocks(self, rows: int) -> Iterator[Tally]:
        last = empty_tally(self.space.words)
        for block in self._whole(rows):
            seam = concatenate([last, block.select(slice(1))])
            if not (in_order(seam.words, seam.groups) and in_order(block.words, block.groups)):
                raise InputError(
                    f"The rows of {self.path} are not in the order that occamlab writes, so it "
                    "cannot be read from disk. Give it more memory, and save it again."
                )
            last = block.select(slice(-1, None))
            yield block

    def find(self, function: np.ndarray) -> Tally:
        def first_hash(group: int) -> int:
            return hash_of(next(self._batches(1, [group])).words[0])

        found, wanted = [empty_tally(self.space.words)], hash_of(function)
        sizes = (self._metadata.row_group(g).num_rows for g in range(self._metadata.num_row_groups))
        groups = [group for group, size in enumerate(sizes) if size]
        start = max(0, bisect_left(groups, wanted, key=first_hash) - 1)
        for group in groups[start:]:
            if first_hash(group) > wanted:
                break
            batches = self._batches(_rows_per_group(self.space), [group])
            found += [rows_of(function, block) for block in batches]
        return combine(found)

    def _whole(self, rows: int) -> Iterator[Tally]:
        found = 0
        for block in self._batches(rows, range(self._metadata.num_row_groups)):
            found += int(block.counts.sum())
            yield block
        with self._reading():
            if found != self.origin.total:
                raise ValueError(f"it holds {found:,} of its {self.origin.total:,} draws")

    def _batches(self, rows: int, groups: Sequence[int]) -> Iterator[Tally]:
        with self._reading():
            file = pq.ParquetFile(
                self._stream,
                metadata=self._metadata,
                buffer_size=_PAGE_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            for group in groups:
                for batch in file.iter_batches(rows, row_groups=[group], use_threads=False):
                    yield _as_tally(batch, self.space.words)

    def _header(self) -> dict[str, Any]:
        header = json.loads((self._metadata.metadata or {}).get(_KEY, "{}"))
        if not isinstance(header, dict) or header.get("kind") != _KIND:
            raise InputError(f"{self.path} is a Parquet file, but not one of function counts.")
        require_known_format(_KIND, header["format"], self.path)
        return unsealed(header)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except PermissionError as error:
            raise InputError(f"Cannot read {self.path}: permission denied.") from error
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
            raise DamagedFile(
                f"{self.path} is damaged, truncated or not a file of function counts: "
                f"{str(error).rstrip('. ')}."
            ) from error


def sealed(header: dict[str, Any]) -> dict[str, Any]:
    return {**header, "checksum": fingerprint(json.dumps(header, sort_keys=True))}


def unsealed(header: dict[str, Any]) -> dict[str, Any]:
    content = {key: value for key, value in header.items() if key != "checksum"}
    if header.get("checksum") != sealed(content)["checksum"]:
        raise ValueError("its description fails the checksum")
    return content


def _as_tally(batch: pa.RecordBatch, words: int) -> Tally:
    functions = batch["function"]
    if functions.type != pa.binary(8 * words) or any(c.null_count for c in batch.columns):
        raise ValueError("its columns do not match its description")
    packed = np.frombuffer(
        functions.buffers()[1], np.uint64, len(batch) * words, functions.offset * 8 * words
    ).reshape(len(batch), words)
    groups, counts = batch["group"].to_numpy(), batch["count"].to_numpy()
    if ((groups < 0) | (groups >= GROUPS) | (counts < 1)).any():
        raise ValueError("it holds an impossible group or count")
    return Tally(packed.copy(), groups.astype(np.uint8), counts.astype(np.int64))


def _row_groups(tallies: Iterable[Tally]) -> Iterator[Tally]:
    """Join small blocks, since a reader keeps a description of every row group in memory."""
    waiting: list[Tally] = []
    size = 0
    for block in filter(lambda block: block.rows, tallies):
        if waiting and size + block.nbytes > ROW_GROUP_BYTES:
            yield concatenate(waiting)
            waiting, size = [], 0
        waiting.append(block)
        size += block.nbytes
    if waiting:
        yield concatenate(waiting)


def _rows_per_group(space: Space) -> int:
    return max(1, ROW_GROUP_BYTES // row_bytes(space.words))
