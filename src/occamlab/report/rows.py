"""Training rows in the forms that a page shows: small pictures, short texts and a few cells."""

import base64
import io
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from occamlab.report.section import Rows

_LARGEST_SIDE, _LONGEST_TEXT, _LONGEST_CELL, _MOST_CELLS = 192, 280, 40, 12


class ShownRow(NamedTuple):
    """Only one of `image`, which is an address, `text` and `cells` is set."""

    caption: str
    image: str = ""
    text: str = ""
    cells: tuple[tuple[str, str], ...] = ()


def shown_rows(rows: Rows) -> list[ShownRow]:
    shown = []
    for content, caption in zip(rows.contents, rows.captions, strict=True):
        if isinstance(content, str):
            shown.append(ShownRow(caption, text=_cut(content, _LONGEST_TEXT)))
        elif isinstance(content, Mapping):
            first = islice(content.items(), _MOST_CELLS)
            cells = [(_cut(name, _LONGEST_CELL), _cut(cell, _LONGEST_CELL)) for name, cell in first]
            more = [("…", "")] * (len(content) > _MOST_CELLS)
            shown.append(ShownRow(caption, cells=(*cells, *more)))
        else:
            shown.append(ShownRow(caption, image=_address(content)))
    return shown


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _address(image: np.ndarray) -> str:
    """Stretched to the full range of tones, since the inputs may have been standardised."""
    values = np.asarray(image, np.float64)
    values = np.moveaxis(values, 0, -1) if len(values) == 3 else values.mean(0)
    tones = (values - values.min()) / (np.ptp(values) or 1)
    picture, buffer = Image.fromarray(np.round(255 * tones).astype(np.uint8)), io.BytesIO()
    picture.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    picture.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
