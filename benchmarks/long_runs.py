"""Long runs: memory and time of `occamlab prior` as it spills, and the coordinator's cost.

The larger run takes a few minutes and about 8 GB of temporary disk.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import occamlab as ol
from benchmarks.timing import (
    chosen_parts,
    cores,
    peak_bytes,
    show,
)
from occamlab.counts.budget import DEFAULT_MEMORY
from occamlab.counts.replicates import group_numbers
from occamlab.counts.running.checkpointing import Pace, Writer
from occamlab.counts.running.counting import TASK_BYTES
from occamlab.counts.space import Space
from occamlab.counts.storage.folder import RunFolder
from occamlab.counts.storage.plan import WHOLE, RunPlan
from occamlab.counts.tally import Accumulator, row_bytes, tally

SAMPLES = 205_000_000  # 99 in 100 give a new function
# A bias makes the nearly constant functions repeat, so that there is something to fit.
MODEL = ["--model", "perceptron", "--sigma-w", "1", "--sigma-b", "0.6"]
SPACE = Space(100)
MERGED_ROWS = 20_000_000


def run(data: Path, samples: int) -> tuple[dict, float, float]:
    """The summary, the seconds and the peak resident bytes of a fresh process."""
    command = [sys.executable, "-m", "occamlab", "prior", str(data), *MODEL, "--json"]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--samples", str(samples), "--memory", "2GB", "--out", folder]
        start = time.perf_counter()
        with subprocess.Popen(command + options, stdout=subprocess.PIPE) as process:
            summary = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - start
    return summary, seconds, peak_bytes(usage)


def spilling(samples: int = SAMPLES) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "points.npz")
        x = np.random.default_rng(0).standard_normal((200, 24))
        np.savez(data, x=x, y=x[:, 0] > 0)
        run(data, 1)  # compiles
        start_up = run(data, 1)[1]
        _, short, _ = run(data, samples // 10)
        summary, long, peak = run(data, samples)
    alpha = ol.Estimate(summary["zipf_alpha"], summary["zipf_alpha_stderr"], "")
    detail = f"{summary['distinct']:,} distinct functions of {samples:,}; alpha {alpha}"
    show("Peak memory under a 2 GB budget", f"{peak / 1e9:.2f} GB", detail)
    show("Time for ten times the samples", f"{long / short:.1f}x", f"{long:.0f} s, {short:.1f} s")
    net = (long - start_up) / (short - start_up)
    show("  without the start-up", f"{net:.1f}x", f"{start_up:.1f} s for one sample")


def coordinator() -> None:
    """Unpickling and adding what workers send, when every function is new."""
    rows = TASK_BYTES // row_bytes(SPACE.words)
    rng, messages = np.random.default_rng(0), []
    for first in range(0, MERGED_ROWS, rows):
        words = rng.integers(2**64, size=(rows, 2), dtype=np.uint64) >> np.array([0, 28], np.uint64)
        messages.append(pickle.dumps(tally(words, group_numbers(0, first, rows, 1)), protocol=5))
    total = rows * len(messages)

    def report(what: str, start: float) -> float:
        cost = (time.perf_counter() - start) / total
        show(what, f"{cost * 1e9:.0f} ns", f"a function of {SPACE.m} labels")
        return time.perf_counter()

    start, accumulator = time.perf_counter(), Accumulator(SPACE.words)
    for message in messages:
        accumulator.add(pickle.loads(message))
    accumulator.finish()
    start = report("Coordinator, in memory", start)
    plan = RunPlan(SPACE.m, 2, "", "", 0, "uniform", 1, rows, total, WHOLE, {})
    with tempfile.TemporaryDirectory() as folder:
        writer = Writer(RunFolder(folder), plan, [], DEFAULT_MEMORY, Pace())
        for task, message in enumerate(messages):
            writer.add(range(task * rows, (task + 1) * rows), pickle.loads(message))
        writer.rescue()
        start = report("Coordinator, with checkpoints", start)
        writer.finish()
        report("  and the last merge, after the workers are done", start)


if __name__ == "__main__":
    with cores(1):
        for part in chosen_parts(__doc__, spilling, coordinator):
            part()
