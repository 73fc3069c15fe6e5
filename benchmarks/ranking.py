"""Does the evidence rank models as training does? python -m benchmarks.ranking DATA [DATA ...]"""

import argparse
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

import occamlab as ol
from benchmarks.timing import describe_machine
from occamlab.workflows.compare.candidates import Candidate, list_candidates
from occamlab.workflows.compare.comparing import comparison_report, shared_split

RESAMPLES = 10_000
HE = ol.Gaussian(1.41, 0.1)

# Fixed before any result was seen. A tanh network with these biases is chaotic from about 1.2.
# A name that states no scale has `HE`.
CANDIDATES: list[Candidate] = [
    *list_candidates([f"mlp:depth={depth}" for depth in (1, 3, 8)], HE),
    *list_candidates([f"mlp:depth={depth},activation=gelu" for depth in (2, 6)], HE),
    *list_candidates(
        [f"mlp:depth={depth},activation=tanh" for depth in (2, 5, 10)],
        [ol.Gaussian(sigma_w, 0.1) for sigma_w in (1.0, 2.0, 4.0)],
    ),
    *list_candidates(
        [
            f"cnn:width={width},pooling={pooling},activation={activation},hidden=64"
            for (width, pooling), activation in product([(8, "max"), (2, "none")], ["relu", "tanh"])
        ],
        HE,
    ),
]


def spearman(evidence: Sequence[float], error: Sequence[float]) -> str:
    """Of evidence with accuracy, and its 95% percentile interval from resampling the candidates."""
    pairs = np.array([evidence, np.negative(error)])
    if pairs.shape[1] < 5:
        return "too few candidates"
    chosen = np.random.default_rng(0).integers(pairs.shape[1], size=(RESAMPLES, pairs.shape[1]))
    ranks = stats.rankdata(pairs[:, chosen], axis=-1)
    low, high = np.nanquantile(stats.pearsonr(*ranks, axis=-1).statistic, [0.025, 0.975])
    return f"{stats.spearmanr(*pairs).statistic:.2f} ({low:.2f} to {high:.2f})"


def report(source: str, m: int, seed: int, out: Path | None) -> None:
    start = time.process_time()
    command = f"python -m benchmarks.ranking {source} --m {m} --seed {seed}"
    result = comparison_report(
        CANDIDATES,
        shared_split([], source, m=m, seed=seed),
        command,
        m=m,
        train=True,
        effort="standard",
        seed=seed,
        device="cpu",
    )
    summary = result.summary
    if out:
        result.save(out / summary["data"]["name"])
    print(result, end="\n\n")
    trained = [row for row in summary["ranking"] if row["training"]["test_error"] is not None]
    subsets = {
        "all candidates": trained,
        "those that fitted": [row for row in trained if not row["training"]["underfitted"]],
        "MLPs": [row for row in trained if row["name"].startswith("mlp")],
        "without tanh MLPs of sigma_w 2 or 4": [
            row for row in trained if row["init"]["sigma_w"] < 2
        ],
    }
    for name, rows in subsets.items():
        evidence = [row["bound"]["log_evidence"] for row in rows]
        error = [row["training"]["test_error"] for row in rows]
        print(f"Spearman, {name} ({len(rows)}): {spearman(evidence, error)}")
    errors = {row["rank"]: row["training"]["test_error"] for row in trained}
    for name, apart in (("told apart", True), ("tied", False)):
        agreed = [
            errors[pair["ranks"][0]] < errors[pair["ranks"][1]]
            for pair in summary["pairs"]
            if pair["distinguishable"] == apart and errors.keys() >= set(pair["ranks"])
        ]
        print(f"Pairs {name}: training agrees on {sum(agreed)} of {len(agreed)}")
    bounds = [row["bound"]["error"] for row in trained]
    for name, values in (("Bounds", bounds), ("Test errors", errors.values())):
        print(f"{name}: {min(values):.1%} to {max(values):.1%}")
    print(f"{time.process_time() - start:.0f} CPU seconds\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="image sets: names, or folders of their files")
    parser.add_argument("--m", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder for each data set's page and JSON")
    arguments = parser.parse_args()
    print(describe_machine())
    for source in arguments.data:
        report(source, arguments.m, arguments.seed, arguments.out)


if __name__ == "__main__":
    main()
