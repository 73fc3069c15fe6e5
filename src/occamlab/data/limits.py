"""The sizes past which data is refused."""

from occamlab._core.errors import InputError

MAX_TABLE_CELLS = 50_000_000
MAX_FILE_BYTES = 500_000_000  # decompressed
MAX_CLASSES = 1_000
MAX_TOKENS = 1_000_000
MAX_HYPERCUBE_BITS = 20


def check_bytes(what: object, count: int, limit: int = MAX_FILE_BYTES) -> None:
    if count > limit:
        raise InputError(f"{what} is past the limit of {limit:,} bytes, when not compressed.")


def check_cells(what: str, count: int) -> None:
    if count > MAX_TABLE_CELLS:
        raise InputError(
            f"{what} is past the limit of {MAX_TABLE_CELLS:,} cells for a table. "
            "Use fewer rows, or save arrays x and y in an .npz file."
        )
