"""How often the audit's certificate fails on simulated problems, and its size on real ones.

Each predictor of the window is fitted again here, by plain formulas, and tried on fresh rows whose
classes' chances are known.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import softmax

import occamlab as ol
from benchmarks.timing import cores
from occamlab.workflows.audit.certificate import Certificate, certificate
from occamlab.workflows.problem import Problem

DELTAS, FRESH_ROWS = (0.01, 0.2, 0.9), 1000
KINDS = ("arrays", "no signal", "copies", "repeats", "table", "rare classes")
Draw = Callable[[int], tuple[np.ndarray | pd.DataFrame, np.ndarray]]


def simulated(kind: str, rng: np.random.Generator) -> Draw:
    """A distribution: it gives some inputs, and each one's chances of the classes."""
    columns, classes = rng.integers(4, 9), 12 if kind == "rare classes" else rng.integers(2, 5)
    weights = rng.normal(size=(columns, classes)) * (kind != "no signal") * rng.choice([1, 3, 10])
    shifts = -np.arange(classes) * (kind == "rare classes") * np.abs(weights).mean()

    def draw(rows: int) -> tuple[np.ndarray | pd.DataFrame, np.ndarray]:
        x = rng.normal(size=(rows, columns)).astype(np.float32)
        x = np.sign(x) if kind == "repeats" else x
        chances = softmax(x @ weights + shifts, axis=1)
        if kind != "table":
            return x, chances
        kinds = [f"kind {number}" for number in np.round(2 * x[:, 0]).astype(int)]
        return pd.DataFrame(np.exp(x[:, 1:])).add_prefix("size ").assign(kind=kinds), chances

    return draw


def relu_kernel(x: np.ndarray, others: np.ndarray) -> np.ndarray:
    """That of "mlp:depth=1", up to a factor and a constant."""
    x, others = (np.column_stack([each, np.ones(len(each))]) for each in (x, others))
    lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(others, axis=1))
    angles = np.arccos((x @ others.T / lengths).clip(-1, 1))
    return lengths * (np.sin(angles) + (np.pi - angles) * np.cos(angles))


def risk(train: ol.data.Dataset, found: Certificate, draw: Draw) -> tuple[float, float]:
    """The window's mean error on fresh rows, and the share of its guesses that are reproduced."""
    start, (fresh, chances) = len(found.rows) - len(found.guesses), draw(FRESH_ROWS)
    rows = train.select(found.rows)
    if rows.raw:
        early = rows.select(slice(start))
        early = early.raw.encode(early, "")
        rows, fresh = rows.raw.encode(rows, "", early.raw), early.encoding.apply(fresh)
    if "no copies" in found.assumes:
        is_new = ~(fresh[:, None] == rows.x).all(2).any(1)
        fresh, chances = fresh[is_new], chances[is_new]
    count, kernel = len(rows), relu_kernel(rows.x, np.concatenate([rows.x, fresh]))
    kernel -= kernel[:start].mean(0)
    kernel -= kernel[:, :start].mean(1, keepdims=True)
    kernel = kernel / kernel.diagonal()[:start].mean() + 1
    lower = np.linalg.cholesky(kernel[:, :count] + found.noise * np.eye(count))
    labels = np.eye(len(train.classes))[rows.y]
    left, right = (solve_triangular(lower, each, lower=True) for each in (kernel, labels))
    scores = np.cumsum(left[:, :, None] * right[:, None], axis=0)  # by prefix, row and class
    guesses = np.where(labels.cumsum(0)[:, None] > 0, scores, -np.inf).argmax(2)[start - 1 : -1]
    named = np.array(train.classes, int)[guesses[:, count:]]
    agreement = np.mean(guesses[:, start:count].diagonal() == found.guesses)
    return 1 - chances[np.arange(len(fresh)), named].mean(), agreement


def trial(kind: str, seed: int) -> list[float] | None:
    """The risk, the agreement, and the bound at each delta. None where there is no certificate."""
    draw = simulated(kind, rng := np.random.default_rng(seed))
    x, chances = draw(int(rng.integers(60, 300)))
    y = rng.multinomial(1, chances).argmax(1)
    if kind == "copies":
        x, y = x[rows := np.arange(len(y)).repeat(rng.integers(1, 4, len(y)))], y[rows]
    try:
        split = ol.data.load((x, y), task="classification").split(seed)
    except ol.InputError:
        return None
    if isinstance(found := certificate(Problem.prepare("mlp:depth=1", split)), str):
        return None
    counts = found.mistakes, len(found.guesses)
    looser = [ol.bounds.prequential(*counts, delta=delta) for delta in DELTAS[1:]]
    return [*risk(split.train, found, draw), found.error, *looser]


def coverage(problems: int) -> None:
    results, seed = defaultdict(list), 0
    while len(results["all"]) < problems:
        if found := trial(kind := KINDS[seed % len(KINDS)], seed):
            results["all"].append(found)
            results[kind].append(found)
        seed += 1
    print(f"Failures at delta {DELTAS}; {seed - problems} more problems had no certificate")
    for kind, rows in results.items():
        risks, agreement, *bounds = np.transpose(rows)
        print(
            f"{kind}: {(risks > bounds).sum(1)} of {len(rows)}; mean risk {risks.mean():.3f}, "
            f"bound {bounds[0].mean():.3f}; guesses reproduced {agreement.mean():.2%}"
        )


def sizes(data: Path) -> None:
    cases = [("mlp", "digits", "quick"), ("mlp", "digits", "standard")]
    cases += [("mlp", data / "mnist", "standard"), ("cnn", data / "mnist", "standard")]
    for model, source, effort in cases:
        rows = ol.data.load(source)
        seeds = range(5 if source == "digits" else 1)
        problems = (Problem.prepare(model, rows.split(s), seed=s, effort=effort) for s in seeds)
        bounds = ", ".join(f"{certificate(problem).error:.1%}" for problem in problems)
        print(f"{model} on {rows.name}, {effort}: {bounds}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--problems", type=int, default=1000)
    arguments = parser.parse_args()
    with cores(1):
        sizes(arguments.data)
        coverage(arguments.problems)
