"""A real `dask scheduler` and `dask worker` processes, which listen on 127.0.0.1 only."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

from occamlab.counts.running.cluster import connect

PATIENCE = 600  # seconds; a busy machine is no failure
# Even with no dashboard, each process serves a status page, by default on every interface.
_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


class Loopback:
    def __init__(self, folder):
        self.folder, self.address, self.processes = folder, free_address(), []
        self.scheduler = self._start("scheduler", "--port", self.address.rpartition(":")[2])

    @property
    def workers(self):
        return [process for process in self.processes[1:] if process.poll() is None]

    def add_worker(self):
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny")

    def staff(self, count):
        for _ in range(count - len(self.workers)):
            self.add_worker()
        self.client.wait_for_workers(count, timeout=PATIENCE)

    def _start(self, *words):
        # What a nanny would set for its worker.
        threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        environment = os.environ | threads | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        command = [sys.executable, "-m", "dask", *words, *_PRIVATE]
        with (self.folder / f"{words[0]}-{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log
            )
        self.processes.append(process)
        return process


@contextmanager
def loopback_cluster(folder, workers=2):
    cluster = Loopback(folder)
    try:
        with connect(cluster.address, timeout=PATIENCE) as cluster.client:
            cluster.staff(workers)
            yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()
