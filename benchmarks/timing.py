"""Timing and reporting that the benchmarks share."""

import argparse
import multiprocessing
import os
import platform
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
Part = TypeVar("Part", bound=Callable[..., None])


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


def core_speedup(job: Callable[[], object], rounds: int = 5) -> tuple[str, str]:
    """Two cores against one, as the figure and the detail for `show`."""

    def on(count: int) -> None:
        with cores(count):
            job()

    one, two = side_by_side({"one": partial(on, 1), "two": partial(on, 2)}, rounds).values()
    return f"{one / two:.2f}x", f"{two:.2f} s against {one:.2f} s"


def cpu_time(job: Callable[[], Result]) -> tuple[Result, float]:
    """The job's result, and its seconds of processor time."""
    start = time.process_time()
    return job(), time.process_time() - start


def peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    """The peak resident size, by default of this process."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def in_fresh_process(job: Callable[[], Result]) -> Result:
    """A process that is spawned would inherit this one's peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(job).result()


def chosen_parts(description: str | None, *parts: Part) -> list[Part]:
    """The parts named on the command line, or else all. Prints the machine."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(named)}")
    chosen = parser.parse_args().parts or list(named)
    if unknown := set(chosen) - set(named):
        parser.error(f"there is no part called {unknown.pop()}")
    print(describe_machine())
    return [named[name] for name in chosen]


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    return f"{processor}, {os.cpu_count()} cores; torch {torch.__version__}"


def show(what: str, figure: str, detail: str) -> None:
    print(f"{what:<58}{figure:>9}   {detail}", flush=True)
