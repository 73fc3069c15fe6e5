"""Until workflows/format_1.py has moved to data/tabular.py."""

from dataclasses import replace

from occamlab.data.tabular import comparable  # noqa: F401


def encoded(data, rows):
    return replace(data.raw, columns=data._columns).encode(data, rows)
