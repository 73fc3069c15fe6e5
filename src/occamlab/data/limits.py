"""The sizes past which data is refused."""

from occamlab.errors import InputError

MAX_VALUES = 500_000_000  # 2 GB of float32
MAX_TABLE_CELLS = 50_000_000
MAX_TEXT_BYTES = 500_000_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 1_000
MAX_HYPERCUBE_BITS = 20


def check_values(what: str, count: int) -> None:
    if count > MAX_VALUES:
        raise InputError(
            f"{what} would hold {count:,} numbers, past the limit of {MAX_VALUES:,}. "
            "Use fewer rows or features."
        )


def check_cells(what: str, count: int) -> None:
    if count > MAX_TABLE_CELLS:
        raise InputError(
            f"{what} is past the limit of {MAX_TABLE_CELLS:,} cells for a table. "
            "Use fewer rows, or save arrays x and y in an .npz file."
        )
