"""Run folders and files of counts under other systems' rules, and with several writers."""

import errno
import fcntl
import multiprocessing
import os
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import occamlab as ol
from occamlab.counts.pooling import Pooled
from occamlab.counts.storage import loading
from occamlab.counts.storage.folder import RunFolder
from occamlab.counts.storage.merging import merge
from tests.runs.toys import Zipfian, in_folder, in_memory

MEMORY = 10**6


@pytest.fixture
def windows(monkeypatch, unavailable):
    """No file that is open can be replaced, renamed or deleted."""
    if not Path("/proc/self/fd").is_dir():
        unavailable("needs /proc to list open files")

    def is_open(path, folder):
        for descriptor in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                if os.path.samestat(os.fstat(int(descriptor)), os.stat(path, dir_fd=folder)):
                    return True
        return False

    def sparing_open_files(operation):
        def checked(*paths, **options):
            if any(is_open(path, options.get("dir_fd")) for path in paths):
                raise PermissionError(errno.EACCES, "The file is in use")
            return operation(*paths, **options)

        return checked

    for name in ("replace", "rename", "unlink", "remove"):
        monkeypatch.setattr(os, name, sparing_open_files(getattr(os, name)))


def large(folder, samples, **options):
    counts = in_folder(folder, samples, Zipfian(2000), memory=MEMORY, **options)
    assert isinstance(counts.tallies, Pooled)
    return counts


def expected(samples, seed=0):
    return in_memory(samples, Zipfian(2000), seed)


def parquet_files(folder):
    return [path.name for path in folder.glob("*.parquet")]


def test_windows_extends_a_large_run(windows, tmp_path):
    large(tmp_path, 20_000)
    assert large(tmp_path, 30_000) == expected(30_000)
    assert parquet_files(tmp_path) == ["counts.parquet"]


def test_windows_extends_a_run_that_is_being_read_and_tidies_up_later(windows, tmp_path):
    held = [large(tmp_path, samples) for samples in (20_000, 30_000, 30_000, 40_000)]
    assert held == [expected(samples) for samples in (20_000, 30_000, 30_000, 40_000)]
    assert ol.load(tmp_path) == expected(40_000)
    held.clear()
    assert large(tmp_path, 40_000) == expected(40_000)
    assert parquet_files(tmp_path) == ["counts.parquet"]


@pytest.mark.parametrize("name", ["sum", "sum.parquet"])
def test_windows_merges_into_a_source(windows, tmp_path, name):
    for seed in (0, 1):
        large(tmp_path / str(seed), 20_000, seed=seed)
    merge([tmp_path / "0/counts.parquet"], tmp_path / name, MEMORY)
    merge([tmp_path / name, tmp_path / "1"], tmp_path / name, MEMORY)
    assert ol.load(tmp_path / name) == expected(20_000) + expected(20_000, seed=1)


def test_windows_saves_over_the_file_that_counts_are_read_from(windows, tmp_path):
    path = tmp_path / "c.parquet"
    expected(20_000).save(path)
    first = ol.load(path, memory=MEMORY)
    (first + expected(100, seed=1)).save(path)
    assert ol.load(path) == expected(20_000) + expected(100, seed=1)
    assert first == expected(20_000)


def test_windows_is_left_no_temporary_files(windows, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(loading, "MOST_OPEN_FILES", 2)
    assert large(None, 30_000) == expected(30_000)
    assert not list(tmp_path.iterdir())


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    with suppress(ImportError):
        monkeypatch.setattr("occamlab.counts.storage.locking.LEASE_SECONDS", 1.0)


def _die_with_the_lock(folder, host):
    socket.gethostname = lambda: host
    with RunFolder(folder).locked():
        os._exit(9)


@pytest.mark.slow
@pytest.mark.parametrize("host", [socket.gethostname(), "another-node"], ids=["here", "elsewhere"])
def test_without_flock_a_killed_run_resumes(no_flock, tmp_path, host):
    in_folder(tmp_path, 100)
    writer = multiprocessing.get_context("fork").Process(
        target=_die_with_the_lock, args=(tmp_path, host)
    )
    writer.start()
    writer.join()
    assert writer.exitcode == 9
    assert in_folder(tmp_path, 200) == in_memory(200)


@pytest.mark.slow
@pytest.mark.parametrize("no_flock", [errno.ENOSYS], indirect=True)
def test_without_flock_a_live_run_keeps_its_folder(no_flock, tmp_path):
    with RunFolder(tmp_path).locked(), ThreadPoolExecutor(1) as other:
        with pytest.raises(ol.InputError, match="Another run is writing"):
            other.submit(in_folder, tmp_path, 100).result()
        assert not parquet_files(tmp_path)


@pytest.mark.parametrize("no_flock", [errno.ENOSYS], indirect=True)
def test_a_run_that_has_lost_its_lease_writes_no_more(no_flock, tmp_path):
    class Suspended(Zipfian):
        def draw(self, *arguments):
            (tmp_path / ".occamlab.lease").unlink(missing_ok=True)
            return super().draw(*arguments)

    with pytest.raises(ol.InputError, match="took over"):
        in_folder(tmp_path, 100, Suspended())
    assert not parquet_files(tmp_path)


@pytest.mark.parametrize("adding", [True, False])
def test_two_merges_into_one_file_lose_nothing(tmp_path, monkeypatch, adding):
    parts = [in_memory(100, seed=seed) for seed in range(3)]
    out, *sources = (tmp_path / f"{seed}.parquet" for seed in range(3))
    for path, part in list(zip((out, *sources), parts, strict=True))[0 if adding else 1 :]:
        part.save(path)
    both_ready, save = threading.Barrier(2), ol.FunctionCounts.save

    def save_together(counts, path):
        with suppress(threading.BrokenBarrierError):  # under a lock, the other never comes
            both_ready.wait(0.5)
        save(counts, path)

    monkeypatch.setattr(ol.FunctionCounts, "save", save_together)
    with ThreadPoolExecutor(2) as pool:
        merges = [pool.submit(merge, [out] * adding + [one], out, 10**9) for one in sources]
    done = [part for part, one in zip(parts[1:], merges, strict=True) if not one.exception()]
    assert ol.load(out) == sum(parts[:adding] + done)
    assert len(done) == 1 + adding
