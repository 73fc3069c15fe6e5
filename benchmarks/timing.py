"""Timing and reporting that the benchmarks share."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Hold occamlab, torch and BLAS to this many threads."""
    before, torch_threads = os.environ.get("OMP_NUM_THREADS", ""), torch.get_num_threads()
    os.environ["OMP_NUM_THREADS"] = str(count)
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        os.environ["OMP_NUM_THREADS"] = before
        if not before:
            del os.environ["OMP_NUM_THREADS"]
        torch.set_num_threads(torch_threads)


def side_by_side(jobs: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """The median seconds of each job. Jobs take turns, after one round to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return f"{processor}, {os.cpu_count()} cores; torch {torch.__version__}"


def show(what: str, figure: str, detail: str) -> None:
    print(f"{what:<58}{figure:>9}   {detail}", flush=True)
