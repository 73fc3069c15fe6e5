"""From labels as people write them to class indices."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from occamlab._core.arguments import numeric_array
from occamlab._core.errors import InputError
from occamlab._core.messages import listing, quoted
from occamlab.data import limits
from occamlab.data.examples import Arrays

CONVENTIONAL_NAMES = ("label", "labels", "class", "target", "y")
FEW_CLASSES = 20
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", re.ASCII)
# 1.000 and 1,000 may be a thousand.
_FLOAT = re.compile(r"[+-]?((0|[1-9]\d*)[.,](?!000$)0+|\d(\.\d+)?[eE]\+\d\d)", re.ASCII)


def spell(value: Any) -> str:
    """A cell as text. Whole floats lose their `.0`, which often only shows how they were stored."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if is_whole and abs(float(value)) < 1e15 else str(value).strip()


def plain_whole(text: str) -> str:
    """A whole number as it was before NumPy, R or a spreadsheet wrote it. Other text is kept.

    >>> [plain_whole(text) for text in ("3,0", "3.000e+00", "1e+05", "1,000", "1.2E+11", "007")]
    ['3', '3', '100000', '1,000', '1.2E+11', '007']
    """
    if not _FLOAT.fullmatch(text):
        return text
    value = Decimal(text.replace(",", "."))
    is_rounded = "E" in text and int(value.as_tuple().exponent) > 0  # as Excel shows long numbers
    return text if is_rounded or value != int(value) else str(int(value))


def read_labels(y: Any, rows: int) -> Arrays:
    """Rows that have these labels, and as yet no inputs."""
    try:
        labels = numeric_array("y", y) if hasattr(y, "detach") else np.asarray(y)
    except (TypeError, ValueError) as error:
        raise InputError(f"y is not an array of labels: {error}") from None
    if labels.dtype.kind in "US" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, dtype=object)  # NumPy would spell a NaN among text as "nan"
    if labels.dtype.kind not in "OUST":
        labels = numeric_array("y", labels)
    notes = []
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
        notes.append("The labels were one-hot; each class is named by its position.")
    if labels.ndim != 1:
        raise InputError(f"y must hold one label per row, but has shape {labels.shape}.")
    if len(labels) != rows:
        raise InputError(f"x has {rows:,} rows but y has {len(labels):,} labels.")
    try:
        codes, distinct = pd.factorize(labels.astype(object))
    except TypeError:
        raise InputError("y must hold one number or name per row.") from None
    if (codes < 0).any():
        raise InputError(f"y has a missing label (NaN or None) at index {codes.argmin()}.")
    if labels.dtype.kind == "f":
        distinct = distinct.astype(labels.dtype)  # float32's 0.1 is spelled 0.1
    return labelled(codes, [spell(label) for label in distinct]).noted(*notes)


def _is_one_hot(labels: np.ndarray) -> bool:
    is_binary = labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
    return bool(is_binary and (labels.sum(axis=1) == 1).all())


def labelled(codes: np.ndarray, names: Sequence[str], *, declared: bool = False) -> Arrays:
    """Rows labelled `names[codes]`. Unless `declared`, the classes are those in use, sorted."""
    y, classes = (codes.astype(np.int64), tuple(names)) if declared else _sorted(codes, names)
    alike = listing(lookalikes(classes))
    notes = (f"These labels look alike, but are separate classes: {alike}.",) if alike else ()
    return Arrays(np.empty((len(y), 0)), y, classes=classes, notes=notes)


def _sorted(codes: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    rows, used = pd.factorize(codes)
    spelled = [names[code] for code in used]
    finite = [name for name in spelled if name.lower().lstrip("+-") not in ("inf", "infinity")]
    if len(finite) < len(spelled) and _values(finite) is not None:
        raise InputError("The labels hold an infinite value.")
    if (values := _values(spelled)) is None:
        classes = sorted(set(spelled))
    else:
        if all(value.is_integer() for value in values):  # 1.0 is the class 1, but 007 is not 7
            spelled = list(map(plain_whole, spelled))
        classes = [name for _, name in sorted(set(zip(values, spelled, strict=True)))]
    index = {name: i for i, name in enumerate(classes)}
    return np.array([index[name] for name in spelled], dtype=np.int64)[rows], tuple(classes)


def lookalikes(names: Iterable[str]) -> list[str]:
    """The names that differ from another only in case, spacing, width, a full stop or a plus."""
    groups = defaultdict(list)
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold()
        groups[" ".join(folded.split()).rstrip(".").removeprefix("+")].append(name)
    return [name for group in groups.values() if len(group) > 1 for name in group]


def is_continuous(classes: Sequence[str], rows: int) -> bool:
    """Whether these distinct labels are measurements rather than classes."""
    values, count = _values(classes), len(classes)
    if values is None or count <= 2:
        return False
    if not all(value.is_integer() for value in values):
        return count > 10 or count > rows / 2
    # Many whole numbers are classes only if they run from about 0, as indices do, and repeat.
    like_indices = abs(min(values)) <= count / 10 and max(values) < 3 * count
    return count > FEW_CLASSES and (not like_indices or count > 0.9 * rows)


def require_classes(data: Arrays) -> None:
    """Refuse labels that do not make a classification problem."""
    labels = f"The target {quoted(data.target)}" if data.target else f"The target of {data.name}"
    count = len(data.classes)
    if data.y.min() == data.y.max():
        raise InputError(
            f"{labels} has only one class, {quoted(data.classes[data.y[0]])}; "
            "at least two are needed."
        )
    guessed = len(np.unique(data.y)) == count  # else a file format declared the classes
    if guessed and is_continuous(data.classes, len(data)):
        raise InputError(
            f"{labels} looks continuous: {count:,} different numbers from {data.classes[0]} to "
            f"{data.classes[-1]} in {len(data):,} rows. Only classification is supported: bin the "
            "values or choose another target. If they are classes, number them from 0 or name them."
        )
    seldom_repeats = count > len(data) / 2 if data.kind == "table" else count == len(data)
    if guessed and count > FEW_CLASSES and seldom_repeats:
        raise InputError(
            f"{labels} has {count:,} different values in {len(data):,} rows, "
            "like an identifier or free text rather than classes."
        )
    if count > limits.MAX_CLASSES:
        raise InputError(
            f"{labels} has {count:,} classes, past the limit of {limits.MAX_CLASSES:,}."
        )


def _values(names: Sequence[str]) -> list[float] | None:
    if not all(map(_NUMBER.fullmatch, names)):
        return None
    return [float(name.replace(",", ".")) for name in names]
