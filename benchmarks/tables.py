"""The cost of `data.load` on CSV files, against `pandas.read_csv`.

    python -m benchmarks.tables [long] [scaling] [shapes]

Each figure is the median of five fresh processes that have done their imports. Memory is what
the call adds to the peak resident size.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import chosen_parts, in_fresh_process, peak_bytes, show
from occamlab.data import load


def mixed(rows: int, hard: bool = False) -> pd.DataFrame:
    """Twenty columns: numbers with and without gaps, counts, categories, flags and a label."""
    rng = np.random.default_rng(0)
    columns = {f"size {i}": rng.normal(size=rows).round(4) for i in range(8)}
    columns |= {f"count {i}": rng.integers(1000, size=rows) for i in range(4)}
    places = ["north", "south", "east, far", "west", ""]
    columns |= {f"place {i}": rng.choice(places, rows) for i in range(6)}
    columns |= {"flag": rng.random(rows) < 0.3, "label": rng.choice(["keep", "scrap"], rows)}
    for name in ("size 0", "size 1"):
        columns[name][rng.random(rows) < 0.05] = np.nan
    if hard:
        times = np.datetime64("2020-01-01") + rng.integers(10**8, size=rows).astype("m8[s]")
        columns |= {
            "place 0": times,
            "place 1": [f"user_{row}" for row in rng.permutation(rows)],
            "place 2": [f"town {town}" for town in rng.integers(900, size=rows)],
            "place 3": [f"{mass} kg" for mass in rng.integers(200, size=rows)],
        }
    return pd.DataFrame(columns)


def wide() -> pd.DataFrame:
    values = np.random.default_rng(0).normal(size=(100, 20_000)).round(4)
    return pd.DataFrame(values).add_prefix("gene ").assign(label=["a", "b"] * 50)


def towns() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), 200_000
    names = [f"t{town}" for town in rng.integers(900, size=rows)]
    return pd.DataFrame(
        {"size": rng.normal(size=rows), "town": names, "label": rng.random(rows) < 0.5}
    )


def long() -> None:
    against_pandas("1,000,000 rows, 20 mixed columns", partial(mixed, 10**6))
    against_pandas("The same with times, names, units and towns", partial(mixed, 10**6, True))


def scaling() -> None:
    (small,), (large,) = (costs(partial(mixed, rows), load) for rows in (10**5, 10**6))
    for what, unit, one, ten in zip(("time", "memory"), ("s", "MB"), small, large, strict=True):
        detail = f"{ten:.2f} {unit} against {one:.2f} {unit}"
        show(f"1,000,000 against 100,000 rows: {what}", f"{ten / one:.1f}x", detail)


def shapes() -> None:
    against_pandas("100 rows, 20,000 columns", wide)
    against_pandas("200,000 rows, 900 categories", towns)


def against_pandas(name: str, make: Callable[[], pd.DataFrame]) -> None:
    results = costs(make, load, pd.read_csv)
    for what, unit, ours, theirs in zip(("time", "memory"), ("s", "MB"), *results, strict=True):
        detail = f"{ours:.2f} {unit} against {theirs:.2f} {unit}"
        show(f"{name}: {what}", f"{ours / theirs:.1f}x", detail)


def costs(make: Callable[[], pd.DataFrame], *readers: Callable[[Path], object]) -> np.ndarray:
    """Seconds and megabytes for each reader."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        in_fresh_process(partial(write, make, path))
        runs = [[in_fresh_process(partial(cost, read, path)) for read in readers] for _ in range(5)]
    return np.median(runs, axis=0)


def write(make: Callable[[], pd.DataFrame], path: Path) -> None:
    make().to_csv(path, index=False)


def cost(read: Callable[[Path], object], path: Path) -> tuple[float, float]:
    before, start = peak_bytes(), time.perf_counter()
    read(path)
    return time.perf_counter() - start, (peak_bytes() - before) / 1e6


if __name__ == "__main__":
    for part in chosen_parts(__doc__, long, scaling, shapes):
        part()
