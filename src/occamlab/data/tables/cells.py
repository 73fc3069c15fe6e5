"""What one cell says: nothing, a number in either decimal convention, or a date."""

import datetime
import numbers
import re
import unicodedata
from typing import Any, Literal

import numpy as np

DecimalMark = Literal[".", ","]

# Missing wherever they stand.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "<na>", "null", "(null)", "nat", "?", "\\n"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# Missing among numbers, but among words these are categories: no debtors, a negative test.
MISSING_NUMBER = MISSING | {
    *("none", "nil", "missing", "unknown", "not available", "nd", "n.d.", "n/d", "k.a.", "tbd"),
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "*"),
}
INFINITE = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)

_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
# The minus sign, and the full-width digits and punctuation of East Asian keyboards.
_TO_ASCII = {0x2212: ord("-")} | {code + 0xFEE0: code for code in range(ord("+"), ord("9") + 1)}
_UNIT = r"(?:[$€£¥₹%]|US\$|R\$|USD|EUR|GBP|CHF)"
_UNITS = re.compile(rf"^([+(-]?){_UNIT}\s*|\s*{_UNIT}(\)?)$")


def _written_number(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(
        rf"([+-]?)(?=[{mark}]?\d)({grouped}|\d*)(?:[{mark}](\d*))?([eE][+-]?\d+)?", re.ASCII
    )


_WRITTEN = {".": _written_number(".", ","), ",": _written_number(",", ".")}
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)?\s?(z|utc|gmt|[+-]\d\d:?(\d\d)?)?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATE = re.compile(
    rf"([a-z]{{3,9}},? )?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d)?\d\d"
    rf"|{_DAY}\.?[- ]{_MONTH},?[- ](\d\d)?\d\d|{_MONTH} {_DAY},? \d{{4}})(,?[t ]{_TIME})?|{_TIME}",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", text)).replace("\xa0", " ")
    return text.strip()


def number(text: str, mark: DecimalMark) -> float | None:
    """The value of `text` if `mark` is the decimal mark, or None if it is then no number.

    >>> number("1.234,5 €", ","), number("1,234", "."), number("1,23", ".")
    (1234.5, 1234.0, None)
    """
    text = _UNITS.sub(r"\1\2", text.translate(_TO_ASCII).removeprefix("'"))
    if text.startswith("(") and text.endswith(")"):  # an accountant's negative
        text = "-" + text[1:-1]
    elif text.endswith("-") and not text[:-1].isdigit():
        text = "-" + text[:-1]
    if not (match := _WRITTEN[mark].fullmatch(text)):
        return None
    sign, whole, fraction, exponent = match.groups("")
    return float(f"{sign}0{''.join(filter(str.isdigit, whole))}.{fraction}{exponent}")


def unit(text: str) -> str:
    """The currency or percent sign that a number is written with."""
    match = re.search(_UNIT, text)
    return match[0] if match else ""


def all_plain_numbers(texts: np.ndarray) -> bool:
    """Whether all cells are text such as -1.5e3: the usual case, which needs no look at each."""
    try:
        if re.search(r"[^0-9eE.+-]", "".join(texts)):
            return False
        texts.astype(np.float64)
    except (TypeError, ValueError):
        return False
    return True


def is_number(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, numbers.Number) and not isinstance(cell, bool | complex)
    if PLAIN_NUMBER.fullmatch(cell) or INFINITE.fullmatch(cell):
        return True
    return number(cell, ".") is not None or number(cell, ",") is not None


def is_missing(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() in MISSING_NUMBER


def is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell) is not None
    return isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
