"""Predictions as CSV, beside the user's own columns."""

import csv
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from occamlab._core.errors import InputError
from occamlab._core.files import require_replaceable_file, require_writable_folder
from occamlab._core.messages import quoted
from occamlab.data.encoding.encoding import Filled
from occamlab.data.labels import spell
from occamlab.data.readers.formats import TABLE_SUFFIXES
from occamlab.training.intervals import Intervals
from occamlab.training.prediction.predictor import Predictor

_USUAL_COVERAGE = 0.9
_FORMULA = r"^(\s*[-+=@\x{FF0D}\x{FF0B}\x{FF1D}\x{FF20}]|[\t\r])"
_NUMBER = r"^([-+][$€£]?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[%€£]?|-+)$"
_OWN_HEADER = re.compile(
    r"(^|\0)(prediction(\0probability_[^\0]*){2,}|(prediction[^\0]*)\0\4_low\0\4_high)$"
)


def csv_parts(
    predictor: Predictor, rows: Any, coverage: float | None, filled: Filled
) -> Iterator[tuple[str, int]]:
    """The text of some rows at a time, and how many they are. The first has the header."""
    intervals, done = _intervals(predictor, coverage), 0
    for scores, cells in predictor.in_parts(rows, filled):
        results = _results(predictor, scores, intervals, coverage or _USUAL_COVERAGE)
        shown = {name: as_text(column) for name, column in cells.items()}
        shown = shown or {"row": pa.array(range(done, done + len(scores))).cast(pa.string())}
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append))
        if not done:
            writer.writerow(inert(pa.array([*_apart(shown, results), *results])))
        writer.writerows(zip(*map(inert, shown.values()), *results.values(), strict=True))
        done += len(scores)
        # Only with its usual line ends does the writer quote every kind of line break.
        yield "".join(line.removesuffix("\r\n") + "\n" for line in lines), len(scores)


def require_own_output(out: Path, source: Path) -> None:
    """Refuse to replace anything but earlier predictions, which are known by their last columns."""
    if out.suffix.lower() in {*TABLE_SUFFIXES, ".gz", ".npz"} - {".csv"}:
        raise InputError(f"Predictions are written as CSV, so name the file .csv, not {out.name}.")
    require_writable_folder(out.parent)
    require_replaceable_file(out)
    if not out.exists():
        return
    if source.exists() and os.path.samefile(out, source):
        raise InputError(f"{out} is the data itself. Choose another file for the predictions.")
    with suppress(OSError, csv.Error), out.open(encoding="utf-8", errors="replace") as file:
        header = next(csv.reader(file), None)
        if header is None or _OWN_HEADER.search("\0".join(header)):
            return
    raise InputError(f"{out} exists, and holds no earlier predictions. Move it, or choose another.")


def _intervals(predictor: Predictor, coverage: float | None) -> Intervals | None:
    if coverage is None and not predictor.targets:
        return None
    try:
        return predictor.intervals_for(_USUAL_COVERAGE if coverage is None else coverage)
    except InputError as error:
        if coverage is not None:
            raise
        warnings.warn(f"The intervals are left empty. {error}", stacklevel=2)
        return None


def _results(
    predictor: Predictor, scores: np.ndarray, intervals: Intervals | None, coverage: float
) -> dict[str, list[Any]]:
    if not predictor.targets:
        names = (f"probability_{name}" for name in predictor.classes)
        probabilities = zip(names, predictor.probabilities(scores).T.tolist(), strict=True)
        return {"prediction": inert(pa.array(predictor.predictions(scores)))} | dict(probabilities)
    ends = intervals.around(scores, coverage) if intervals else np.full((*scores.shape, 2), None)
    results = {}
    for index, target in enumerate(predictor.targets):
        name = f"prediction_{target}" if predictor.targets[1:] else "prediction"
        results[name] = scores[:, index].tolist()
        results[f"{name}_low"], results[f"{name}_high"] = ends[:, index].T.tolist()
    return results


def _apart(names: Mapping[str, Any], results: Mapping[str, Any]) -> Iterator[str]:
    """The user's names, changed where the results have taken them."""
    for given in names:
        name = given
        while name in results or (name != given and name in names):
            name = f"input_{name}"
        if name != given:
            warnings.warn(
                f"Your column {quoted(given)} is written as {quoted(name)}.", stacklevel=2
            )
        yield name


def as_text(column: Any) -> Any:
    """Images and other bytes are left empty."""
    if column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.string())
        return pa.nulls(len(column), pa.string())
    if pa.types.is_floating(column.type):  # Arrow would write a long identifier with an exponent
        values = column.to_numpy(zero_copy_only=False)
        return pa.array([None if v != v else spell(v) for v in values], pa.string())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+(\D|$)", r"\1")
    with suppress(pa.ArrowException):
        return column.cast(pa.string())
    cells = column.to_pylist()
    return pa.array([c if c is None else json.dumps(c, default=str) for c in cells], pa.string())


def inert(texts: Any) -> list[str | None]:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    runs = pc.and_not(*(pc.match_substring_regex(texts, each) for each in (_FORMULA, _NUMBER)))
    return pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts).to_pylist()
