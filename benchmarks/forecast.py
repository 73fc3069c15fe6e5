"""Forecasts against the errors that `train` then reports, on pairs of real data and a model.

The audit's forecast, at seed 0, is set against `train` at seeds 0 and 1. The learning curve gets a
tenth of the training rows, and is set against the mean of those two errors.
"""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

import occamlab as ol
from benchmarks.forecast_pairs import SEEN, UNSEEN, Pair
from benchmarks.timing import cores, show
from occamlab.data import Dataset
from occamlab.workflows.audit.auditing import audit_problem
from occamlab.workflows.forecasting.forecast import forecast

SEEDS, EFFORTS = (0, 1), ("standard", "quick")
Scores = dict[str, list[float]]


def truth(name: str, pair: Pair, data: Dataset, seed: int, store: Path) -> float:
    file = store / f"{name}, train {seed}.json"
    if not file.exists():
        error = ol.train(pair.model, data, seed=seed).summary["training"]["test_error"]
        file.write_text(json.dumps(error))
    return json.loads(file.read_text())


def power_law(curve: ol.LearningCurve, rows: int) -> float:
    """Through the curve's own trained runs, so at the same cost. It may not rise."""
    large, small = curve.found.anchor, curve.found.smaller
    slope = math.log(small.error.value / large.error.value) / math.log(large.rows / small.rows)
    return large.error.value * (rows / large.rows) ** -max(0, slope)


def measure(pair: Pair, data: Dataset, errors: list[float], scores: Scores) -> list[str]:
    def record(key: str, found: ol.Forecast, error: float) -> None:
        scores[f"{key}: covered"].append(found.low <= error <= found.high)
        scores[f"{key}: miss"].append(abs(found.value / error - 1))
        scores[f"{key}: width"].append((found.high - found.low) / error)

    cells = []
    for effort in EFFORTS:
        problem = audit_problem(pair.model, data, test=None, seed=0, device="cpu", effort=effort)
        cells.append(f"{effort} {spelled(found := forecast(problem))}")
        for seed, error in zip(SEEDS, errors, strict=True):
            record(f"Audit, {effort}, against seed {seed}", found, error)
        if found.method != "measured":
            record("Audits that cut the run short, against seed 0", found, errors[0])
    rows, error = data.split(0).train.source_rows, float(np.mean(errors))
    tenth = data.select(np.flatnonzero(np.isin(data.source_rows, rows[: len(rows) // 10])))
    curve = ol.learning_curve(pair.model, tenth)
    record("From a tenth", found := curve.at(len(rows)), error)
    rivals = {"no change": curve.at(len(tenth)).value, "power law": power_law(curve, len(rows))}
    for rival, value in rivals.items():
        scores[f"From a tenth, by {rival}: miss"].append(abs(value / error - 1))
    return [*cells, f"tenth {spelled(found)}", *(f"{k} {v:.4g}" for k, v in rivals.items())]


def spelled(found: ol.Forecast) -> str:
    return f"{found.value:.4g} ({found.low:.4g} to {found.high:.4g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("pairs", nargs="*", default=list(UNSEEN))
    parser.add_argument("--store", type=Path, required=True, help="keeps the trained errors")
    arguments, scores = parser.parse_args(), defaultdict(list)
    arguments.store.mkdir(parents=True, exist_ok=True)
    with cores(1):
        for name in arguments.pairs:
            data = (pair := (UNSEEN | SEEN)[name]).data(arguments.data)
            errors = [truth(name, pair, data, seed, arguments.store) for seed in SEEDS]
            cells = "; ".join(measure(pair, data, errors, scores))
            print(f"{name}: train {errors[0]:.4g} and {errors[1]:.4g}; {cells}", flush=True)
    for key, values in sorted(scores.items()):
        if key.endswith("covered"):
            show(key, f"{sum(values)} of {len(values)}", "")
        else:
            show(key, f"{np.median(values):.1%}", f"median; the mean is {np.mean(values):.1%}")


if __name__ == "__main__":
    main()
