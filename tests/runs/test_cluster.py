"""Everything that needs a cluster, so that it starts once. Tests that break it come last."""

import json
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from itertools import count, islice

import numpy as np
import pytest
from torch import nn

import occamlab as ol
from occamlab import dfcn, gp
from occamlab.cli import main
from occamlab.counts.running import pickling
from occamlab.counts.running.cluster import TASKS_A_THREAD, connect
from occamlab.counts.running.cores import available_cores, one_core
from occamlab.counts.running.counting import count_functions
from occamlab.counts.running.pool import ordered_map
from occamlab.counts.space import Space
from occamlab.models.running.threads import single_threaded
from occamlab_experiments.harness.lab import Lab
from tests.experiments.sweeps import SWEEPS
from tests.runs.loopback import PATIENCE, free_address, loopback_cluster

pytestmark = pytest.mark.slow
pytest.importorskip("distributed", reason="needs occamlab[cluster]")

CUBE = ol.data.hypercube(4)
TARGET = "0000111100111111"
Y = np.array(list(TARGET), int)
MLP, INIT = "mlp:depth=1,width=8", ol.Gaussian(1.4, 0.3)
KERNEL = 0.5 + CUBE @ CUBE.T + np.eye(16)
CHAIN = {"train_indices": range(8), "width": 4, "kappa": 2.0, "weight_decay": 0.1, "steps": 200}
ROWS = np.random.default_rng(0).normal(size=(600, 4))
IMAGES = np.random.default_rng(0).normal(size=(40, 1, 4, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.fixture
def client(cluster):
    cluster.staff(2)
    return cluster.client


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def on_both(client, compute):
    """The results of one thread and of the cluster, which must have done several tasks."""
    with one_core(), single_threaded():
        local = compute(None)
    replies, real = [], pickling.Parcel.open
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pickling.Parcel, "open", lambda *a: replies.append(1) or real(*a))
        remote = compute(client)
    assert len(replies) > 1
    return local, remote


def prior(path, samples):
    return lambda e: ol.sample_prior(MLP, CUBE, samples, init=INIT, path=path, executor=e)


def trained(path, runs):
    options = {"train_size": 8, "lr": 0.1, "stop": "steps", "max_steps": 3, "path": path}
    return lambda e: ol.sample_trained(MLP, CUBE, Y, runs, executor=e, **options).counts


def finite(executor):
    posterior = ol.finite_posterior(MLP, CUBE[:6], Y[:6], init=INIT, executor=executor)
    return posterior.log_evidence, posterior.sample(CUBE, 500, executor=executor)


SAMPLERS = {
    "fused prior": prior("fused", 300_000),
    "batched prior": prior("batched", 300_000),
    "looped prior": prior("loop", 20_000),
    "process": lambda e: gp.prior(KERNEL).count(300_000, executor=e),
    "effective process": lambda e: gp.effective_prior(KERNEL, 20_000, kappa=2, executor=e),
    "discrete prior": lambda e: dfcn.sample_prior(4, 6, 300_000, executor=e),
    "discrete posterior": lambda e: dfcn.sample_posterior(TARGET, 200, executor=e, **CHAIN),
    "chains": lambda e: [
        fit.trace.norm.tolist()
        for fit in dfcn.run_chains(dfcn.metropolis, TARGET, 5, executor=e, **CHAIN)
    ],
    "fused ensemble": trained("fused", 600),
    "batched ensemble": trained("batched", 600),
    "looped ensemble": trained("loop", 20),
    "effective prior": lambda e: ol.effective_prior(MLP, CUBE[1:4], 300, lr=0.1, executor=e).counts,
    "finite posterior": finite,
}


@pytest.mark.filterwarnings("ignore:.*never fitted")
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_gives_what_one_thread_gives(client, name):
    local, remote = on_both(client, SAMPLERS[name])
    assert local == remote


def stack(*middle):
    return nn.Sequential(nn.Linear(4, 64), *middle, nn.Linear(64, 1))


def pooled():
    layers = nn.AvgPool2d(1), nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 1))


KERNELS = {
    "arc-cosine": (lambda: stack(nn.ReLU(), nn.LayerNorm(64)), ROWS, None, "closed form"),
    "quadrature": (lambda: stack(nn.Hardtanh()), 3 * ROWS[:5], 3 * ROWS[:20] + 1e-4, "each to"),
    "pooled": (pooled, IMAGES, None, "closed form"),
    "sampled": (lambda: stack(nn.Softmax(1)), ROWS[:5], ROWS[5:9], "Monte Carlo"),
}


@pytest.mark.filterwarnings("ignore:An activation is sharp")
@pytest.mark.parametrize("kernel", [ol.kernels.nngp, ol.kernels.ntk])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_the_same_to_the_last_bit(client, kernel, name):
    build, x, x2, method = KERNELS[name]
    local, remote = on_both(client, lambda e: kernel(build(), x, x2, init=INIT, executor=e))
    assert method in local.method
    assert remote.method == local.method
    np.testing.assert_array_equal(remote.matrix, local.matrix)
    np.testing.assert_array_equal(remote.stderr, local.stderr)


def test_an_iterated_kernel_fit_is_the_same_to_the_last_bit(client):
    x = np.random.default_rng(0).normal(size=(280, 3))

    def predicted(executor):
        fit = ol.kernels.KernelRegressor(ridge=1e-3, memory="1MB", executor=executor)
        return fit.fit(x[:260], x[:260, 0]).predict(x[260:], return_std=True)

    np.testing.assert_array_equal(*on_both(client, predicted))


def test_suspect_rows_are_the_same(client, small_effort):
    x = np.random.default_rng(0).normal(size=(60, 1, 4, 4))
    data, effort = (x, x.sum((1, 2, 3)) > 0), replace(small_effort, work=1e-7)  # two blocks
    rank = partial(ol.suspect_rows, "mlp", data, effort=effort)
    local, remote = on_both(client, lambda e: rank(executor=e))
    np.testing.assert_allclose(remote.score, local.score, rtol=1e-4)


MODEL_FILE = """
import occamlab as ol
from torch import nn

class Square(nn.Module):
    def forward(self, x):
        return x * x

def square_rule(layer, k, t, left, right):
    return left * right + 2 * k**2, 4 * k * t

ol.kernels.register(Square, square_rule)

def build():
    return nn.Sequential(nn.Linear(4, 8), Square(), nn.Linear(8, 1))
"""
USES = {
    "prior": lambda m, e: ol.sample_prior(m, CUBE, 300, heads=1, path="loop", executor=e),
    "ensemble": lambda m, e: (
        ol.sample_trained(
            m, CUBE, Y, 20, train_size=8, stop="steps", max_steps=2, path="loop", executor=e
        ).counts
    ),
    "kernel": lambda m, e: ol.kernels.nngp(m, ROWS, init=INIT, executor=e).matrix.tobytes(),
}


@pytest.mark.parametrize("use", USES)
def test_a_model_file_reaches_workers_that_cannot_read_it(client, tmp_path, monkeypatch, use):
    file, real = tmp_path / "net.py", pickling.pack
    file.write_text(MODEL_FILE)
    monkeypatch.setattr(pickling, "pack", lambda value: file.unlink(True) or real(value))
    local, remote = on_both(client, lambda e: USES[use](f"{file}:build", e))
    assert local == remote
    assert not file.exists()


def test_a_class_from_main_reaches_the_workers(client, monkeypatch):
    script = {"__name__": "__main__", "nn": nn}
    exec("class Wave(nn.Module):\n def forward(self, x): return x.sin()", script)
    monkeypatch.setattr(sys.modules["__main__"], "Wave", script["Wave"], raising=False)
    local, remote = on_both(client, lambda e: USES["prior"](stack(script["Wave"]()), e))
    assert local == remote


class Unreachable(nn.SiLU):
    """This module is not on the workers' path."""


def test_a_module_that_the_workers_lack_is_named(client):
    with pytest.raises(ol.InputError, match=r"cannot load the model .*tests"):
        USES["prior"](stack(Unreachable()), client)


def test_the_function_is_unpacked_once_on_each_worker_and_tasks_get_one_core(client, tmp_path):
    log = tmp_path / "unpacked"

    def unpack():
        with log.open("a") as file:
            print(os.getpid(), file=file)
        return lambda _: (time.sleep(0.01), os.getpid(), available_cores())[1:]

    class Function:
        def __reduce__(self):
            return unpack, ()

    seen = set(ordered_map(Function(), range(60), client.get_executor()))
    assert sorted(seen) == [(pid, 1) for pid in sorted(map(int, log.read_text().split()))]
    assert len(seen) == 2


def test_work_in_flight_is_bounded_and_is_dropped_with_the_map(client):
    items = count()
    results = ordered_map(abs, items, client)
    assert list(islice(results, 30)) == list(range(30))
    assert next(items) <= 30 + 2 * TASKS_A_THREAD
    results.close()
    until(lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))


def test_an_error_comes_after_the_results_before_it(client):
    results = ordered_map(lambda item: 1 / item, [2, 1, 0, 1], client)
    assert list(islice(results, 2)) == [0.5, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_another_version_is_refused_and_another_processor_is_reported(client, monkeypatch):
    here = pickling._machine()
    monkeypatch.setattr(pickling, "_machine", lambda: ("processor z80", *here[1:]))
    with pytest.warns(RuntimeWarning, match=r"processor .* \(here processor z80\)\. ") as caught:
        assert list(ordered_map(abs, [-1, -2], client)) == [1, 2]
    assert len(caught) == 1
    monkeypatch.setattr(pickling, "VERSION", "0.0.0")
    with pytest.raises(ol.InputError, match=r"this process has occamlab 0\.0\.0"):
        list(ordered_map(abs, [1], client))


@pytest.mark.parametrize("sweep", SWEEPS)
def test_a_sweep_records_what_one_thread_records(client, sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("OCCAMLAB_CACHE", str(tmp_path))

    def run(executor):
        lab = Lab("tiny", seed=3, workers=executor)
        return sweep(lab), lab.notes, lab.runs

    local, remote = on_both(client, run)
    assert len(local[2]) >= 4
    np.testing.assert_equal(remote, local)


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(words, address):
        flags = ["--scheduler", address, "--out", "there"] if address else ["--out", "here"]
        monkeypatch.setattr(sys, "argv", ["occamlab", *words.split(), "--json", *flags])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


COMMANDS = {
    f"posterior --model {MLP} --m 10 --test-size 6 --runs 16 --lr 0.02": ["samplers", "against"],
    "reproduce best-width --scale tiny": ["claims", "figure"],
}


@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_gives_the_same_results(cluster, client, command, words):
    local, remote = on_both(client, lambda e: command(words, e and cluster.address))
    assert local[0] == remote[0] == 0
    for key in COMMANDS[words]:
        assert json.loads(remote[1])[key] == json.loads(local[1])[key]


def test_the_prior_command_writes_the_same_counts(cluster, client, command):
    words = f"prior boolean:n=4 --model {MLP} --samples 3e5"
    local, remote = on_both(client, lambda e: command(words, e and cluster.address))
    assert local[0] == remote[0] == 0
    assert ol.load("there").total == 300_000
    assert ol.load("there") == ol.load("here")


@pytest.mark.parametrize(
    ("address", "cause"),
    [("", "looks like"), ("127.0.0.1", "looks like"), ("gopher://127.0.0.1:1", "Cannot connect")],
)
def test_a_bad_address_is_a_users_mistake(address, cause):
    with pytest.raises(ol.InputError, match=cause), connect(address):
        pass


def test_a_silent_address_and_a_missing_dask_are_explained(command, monkeypatch):
    silent = free_address()
    with pytest.raises(ol.InputError, match="No Dask scheduler"), connect(silent, timeout=0.2):
        pass
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, error = command("posterior", silent)
    assert status == 2
    assert "occamlab[cluster]" in error


def test_killing_a_worker_in_mid_run_loses_and_doubles_nothing(cluster, client, tmp_path):
    class Sampler:
        """Each draw is its own number, so a lost or doubled one cannot hide."""

        space, method, heads, chunk_size = Space(16), "numbers", 1, 100

        def draw(self, seed, chunk, count):
            with (tmp_path / f"chunk-{chunk}").open("a") as file:
                print(os.getpid(), file=file)
                first_time = file.tell() == len(f"{os.getpid()}\n")
            if chunk == 30 and first_time:
                os.kill(os.getpid(), signal.SIGKILL)
            numbers = 100 * chunk + np.arange(count)
            return self.space.pack(numbers[:, None] >> np.arange(16) & 1)

    def counted():
        names = {"inputs_fingerprint": "x", "sampler_fingerprint": "numbers"}
        return count_functions(Sampler(), 10_000, seed=0, executor=client, **names)

    workers = {process.pid: process for process in cluster.workers}
    counts = counted()
    victim, survivor = map(int, (tmp_path / "chunk-30").read_text().split())
    assert workers[victim].wait(PATIENCE) == -signal.SIGKILL
    assert workers[survivor].poll() is None
    assert counts.total == counts.distinct == 10_000
    assert counts == counted()


def test_a_run_outlives_every_worker_and_widens_as_others_join(cluster, tmp_path):
    gate, pulled, results = tmp_path / "gate", [], []

    def held(item):
        (tmp_path / "begun").touch()
        while not gate.exists():
            time.sleep(0.02)
        return item

    cluster.staff(1)
    for spare in cluster.workers[1:]:
        spare.kill()
    until(lambda: len(cluster.client.nthreads()) == 1)
    items = (pulled.append(item) or item for item in range(20))
    mapped = ordered_map(held, items, cluster.client)
    run = threading.Thread(target=results.extend, args=[mapped], daemon=True)
    run.start()
    until((tmp_path / "begun").exists)
    assert len(pulled) == TASKS_A_THREAD
    for process in cluster.workers:
        process.kill()
        process.wait()
    cluster.staff(2)
    until(lambda: len(pulled) == 2 * TASKS_A_THREAD)
    gate.touch()
    run.join(PATIENCE)
    assert results == list(range(20))


def test_a_lost_scheduler_is_an_error_and_no_hang(cluster, client):
    results = ordered_map(abs, count(), client)
    assert next(results) == 0
    cluster.scheduler.kill()
    with pytest.raises(ol.InputError, match="scheduler was lost"):
        list(results)
