"""The file that holds function counts: Parquet, described in docs/formats.md."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from occamlab.errors import InputError
from occamlab.files import replacing
from occamlab.fingerprints import fingerprint
from occamlab.functions.origin import Origin, Run
from occamlab.functions.replicates import GROUPS
from occamlab.functions.space import Space
from occamlab.functions.tally import Accumulator, Tally, tally

FORMAT = 1
_KIND = "function counts"
_KEY = b"occamlab"
_BYTES_PER_ROW_GROUP = 1 << 24


def save(
    space: Space, origin: Origin, tallies: Sequence[Tally], path: str | os.PathLike[str]
) -> None:
    header = {"kind": _KIND, "format": FORMAT, **asdict(space), **asdict(origin)}
    header["checksum"] = _checksum(header)
    function = pa.binary(8 * space.words)
    schema = pa.schema(
        [("function", function), ("group", pa.uint8()), ("count", pa.int64())],
        metadata={_KEY: json.dumps(header)},
    )
    with (
        replacing(path) as scratch,
        pq.ParquetWriter(
            scratch,
            schema,
            compression="zstd",
            use_dictionary=["group", "count"],
            write_page_checksum=True,
        ) as writer,
    ):
        for shard in filter(lambda shard: shard.rows, tallies):
            functions = pa.Array.from_buffers(
                function, shard.rows, [None, pa.py_buffer(shard.words)]
            )
            table = pa.table([functions, shard.groups, shard.counts], schema=schema)
            writer.write_table(table, row_group_size=_rows_per_group(space))


def read(path: str | os.PathLike[str]) -> tuple[Space, Origin, tuple[Tally, ...]]:
    local = Path(path).expanduser()
    if not local.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with (
            local.open("rb") as stream,
            pq.ParquetFile(stream, page_checksum_verification=True) as file,
        ):
            header = _header(file, path)
            space = Space(header["m"], header["classes"])
            runs = tuple(Run(**run) for run in header["runs"])
            origin = Origin(header["inputs"], header["sampler"], runs)
            return space, origin, _tallies(file, space, origin.total)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged, truncated or not a file of function counts: {error}"
        ) from error


def _header(file: pq.ParquetFile, path: str | os.PathLike[str]) -> dict[str, Any]:
    header = json.loads((file.metadata.metadata or {}).get(_KEY, "{}"))
    if not isinstance(header, dict) or header.get("kind") != _KIND:
        raise InputError(f"{path} is a Parquet file, but not one of function counts.")
    if header["format"] > FORMAT:
        raise InputError(
            f"{path} has format {header['format']}, and this occamlab reads up to format "
            f"{FORMAT}. Upgrade occamlab."
        )
    if header.pop("checksum") != _checksum(header):
        raise ValueError("its description fails the checksum")
    return header


def _tallies(file: pq.ParquetFile, space: Space, total: int) -> tuple[Tally, ...]:
    accumulator, found = Accumulator(space.words), 0
    for batch in file.iter_batches(_rows_per_group(space)):
        functions = batch["function"]
        if functions.type != pa.binary(8 * space.words) or any(c.null_count for c in batch.columns):
            raise ValueError("its columns do not match its description")
        words = np.frombuffer(
            functions.buffers()[1],
            np.uint64,
            count=len(batch) * space.words,
            offset=functions.offset * 8 * space.words,
        ).reshape(len(batch), space.words)
        groups, counts = batch["group"].to_numpy(), batch["count"].to_numpy()
        if ((groups < 0) | (groups >= GROUPS) | (counts < 1)).any():
            raise ValueError("it holds an impossible group or count")
        accumulator.add(tally(words.copy(), groups.astype(np.uint8), counts.astype(np.int64)))
        found += int(counts.sum())
    if found != total:
        raise ValueError(f"it holds {found:,} of its {total:,} draws")
    return accumulator.finish()


def _checksum(header: dict[str, Any]) -> str:
    return fingerprint(json.dumps(header, sort_keys=True))


def _rows_per_group(space: Space) -> int:
    return max(1, _BYTES_PER_ROW_GROUP // (8 * space.words))
