"""Dates and times as numbers: when, and where in the year, the week and the day."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

ABSENT = " (no date)"  # "never" or "ongoing" is not the median date
_DAY = 86_400
CYCLES = {"year": 365.2425 * _DAY, "week": 7 * _DAY, "day": _DAY}
_YEAR_2040 = 25_567 * _DAY  # two digits stand for the years from 1940 to 2039
_SHORT = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<year>\d\d)"
# pandas would also make dates of "May", "1.2.3" and "7".
_SHAPE = re.compile(
    r"\d{4}([-/.]\d\d?[-/.]\d|-[01]\d$)|\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d\b"
    r"|\d\d?:\d\d[\d:.]* ?([ap]m|z)?$"
    r"|.{0,16}\b(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\b.*(\d{4}|-\d\d$)",
    re.IGNORECASE,
)


def is_date(text: str) -> bool:
    return _SHAPE.match(text) is not None


def orders(texts: pa.Array) -> set[bool] | None:
    """For dates such as 01/02/2024, whether the day comes first: the answers that some prove."""
    if not len(short := pc.extract_regex(texts, _SHORT).drop_null()):
        return None
    return {i == 0 for i in (0, 1) if pc.max(short.field(i).cast(pa.int8())).as_py() > 12}


def read(texts: pa.Array, day_first: bool) -> np.ndarray:
    """Seconds since 1970, or NaN for what is no date."""
    is_short_year = ~np.asarray(pc.match_substring_regex(texts, r"\d{4}"))
    rewrites = {
        _SHORT: r"\2/\1/\3" if day_first else r"\1/\2/\3",
        r"^\d\d?:": r"1970-01-01 \0",
        r" [A-Z]{2,3}T$": "",  # a zone's abbreviation is ambiguous
    }
    for pattern, replacement in rewrites.items():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    written = texts.to_pandas()
    with warnings.catch_warnings(action="ignore"):  # that no one format fits
        found = seconds(pa.array(pd.to_datetime(written, errors="coerce", utc=True)))
        rest = pd.to_datetime(written[np.isnan(found)], errors="coerce", utc=True, format="mixed")
    found[np.isnan(found)] = seconds(pa.array(rest))
    return found - 36_525 * _DAY * (is_short_year & (found >= _YEAR_2040))


def seconds(column: Any) -> np.ndarray:
    if pa.types.is_time(column.type):
        column = column.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(pa.duration("us"))
    times = column.to_numpy(zero_copy_only=False)
    return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")


def parts(seconds: np.ndarray, every_cycle: bool) -> dict[str, np.ndarray]:
    """Unless asked for, a cycle is left out if the times cover little of it."""
    found, span = {"": seconds}, np.fmax.reduce(seconds) - np.fmin.reduce(seconds)
    for cycle, period in CYCLES.items():
        if every_cycle or span > period / 4:
            angle = 2 * np.pi * (seconds / period - np.floor(seconds / period))
            found |= {f" ({cycle}, {f.__name__})": f(angle).round(9) for f in (np.sin, np.cos)}
    return found | {ABSENT: np.isnan(seconds).astype(float)}
