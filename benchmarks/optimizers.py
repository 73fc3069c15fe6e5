"""AGD and Modular against other optimisers: python -m benchmarks.optimizers --help"""

import argparse
import json
import math
import statistics
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.timing import cores, describe_machine, side_by_side
from benchmarks.training_runs import ADAM_RATES, EXTRA_RATE, OPTIMIZERS, Run
from benchmarks.training_tasks import TASKS

SEEDS = (0, 1, 2)
CONTENDERS = ("Adam", "Prodigy", "Schedule-free", "AGD", "Modular")


def scores(task: str, optimizer: str, data: Path, store: Path) -> list[float]:
    """The test score for each seed. Runs are kept in `store`, so the work can be split up."""
    results = []
    for seed in SEEDS:
        path = store / f"{task} {optimizer} {seed}.json"
        if not path.exists():
            run = Run.start(TASKS[task], optimizer, data, seed)
            run.train(TASKS[task].steps)
            path.write_text(json.dumps(run.score()))
        results.append(json.loads(path.read_text())[TASKS[task].metric])
    return results


def quality_row(task: str, data: Path, store: Path) -> list[str]:
    results = partial(scores, task, data=data, store=store)
    is_loss = TASKS[task].metric == "loss"
    digits = 3 if is_loss else 1

    def merit(rate: float) -> float:
        mean = statistics.fmean(results(f"Adam {rate:g}"))
        return -math.inf if math.isnan(mean) else -mean if is_loss else mean

    rate = max(ADAM_RATES, key=merit)
    if rate == ADAM_RATES[-1]:
        rate = max(rate, EXTRA_RATE, key=merit)
    best = results(f"Adam {rate:g}")
    leads = [
        100 * (1 - ours / theirs) if is_loss else ours - theirs
        for ours, theirs in zip(results("Modular"), best, strict=True)
    ]
    error = statistics.stdev(leads) / math.sqrt(len(leads))
    return [
        f"{task} ({TASKS[task].metric}{', unseen' if TASKS[task].unseen else ''})",
        f"{statistics.fmean(best):.{digits}f} at {rate:g}",
        *(f"{statistics.fmean(results(name)):.{digits}f}" for name in CONTENDERS),
        f"{statistics.fmean(leads):+.1f} ± {error:.1f}{'%' if is_loss else ''}",
    ]


def time_row(task: str, data: Path) -> list[str]:
    steps = max(10, TASKS[task].steps // 30)
    runs = {name: Run.start(TASKS[task], name, data, seed=0) for name in CONTENDERS}
    seconds = side_by_side({name: partial(run.train, steps) for name, run in runs.items()}, 9)
    adam = seconds.pop("Adam")
    return [task, f"{1e3 * adam / steps:.1f} ms", *(f"{t / adam:.2f}x" for t in seconds.values())]


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["quality", "time", "run"], help="run only fills the store")
    parser.add_argument("data", type=Path, help="see docs/benchmarks.md")
    parser.add_argument("--store", type=Path, default=Path("build/optimizer-runs"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=OPTIMIZERS)
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    print(describe_machine())
    with cores(1):
        if options.part == "run":
            for task, name in product(options.tasks, options.optimizers):
                print(task, name, scores(task, name, options.data, options.store), flush=True)
        elif options.part == "quality":
            print_row(["Task", "Best Adam", *CONTENDERS, "Modular's lead"])
            for task in options.tasks:
                print_row(quality_row(task, options.data, options.store))
        else:
            print_row(["Task", *CONTENDERS])
            for task in options.tasks:
                print_row(time_row(task, options.data))


if __name__ == "__main__":
    main()
