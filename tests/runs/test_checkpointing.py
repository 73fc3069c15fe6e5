import json
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest

import occamlab as ol
from occamlab._core.formats import NEWEST
from occamlab.counts import spans
from occamlab.counts.running import checkpointing
from occamlab.counts.running.checkpointing import Pace
from occamlab.counts.storage.folder import RunFolder
from tests.runs.toys import Zipfian, in_folder, in_memory, interrupting_on, plan_of

FINISHED = {".occamlab.lock", "counts.parquet", "inputs.npy", "run.json"}
EVERY_CHUNK, EVERY_CHUNK_MERGING = Pace(first_seconds=0), Pace(first_seconds=0, small_parts=3)


def names(folder):
    return set(os.listdir(folder))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def interrupted(folder, samples, chunk, pace=None):
    with pytest.raises(KeyboardInterrupt):
        in_folder(folder, samples, Zipfian(fail_at=chunk), pace=pace)


@pytest.mark.slow
def test_a_run_resumes_from_the_state_before_every_rename_and_deletion(tmp_path, monkeypatch):
    folder, states = tmp_path / "run", []

    def after_a_snapshot(operation):
        def wrapped(path, *arguments):
            if path.exists():
                states.append(shutil.copytree(folder, tmp_path / str(len(states))))
            return operation(path, *arguments)

        return wrapped

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", after_a_snapshot(Path.replace))
        patch.setattr(Path, "unlink", after_a_snapshot(Path.unlink))
        in_folder(folder, 451, pace=EVERY_CHUNK_MERGING)
        in_folder(folder, 777, pace=EVERY_CHUNK_MERGING)
    assert len(states) > 20
    expected, saved = in_memory(777), 0
    for state in states:
        if (state / "run.json").exists():
            counts = ol.load(state)
            assert counts.total >= saved
            saved = counts.total
            assert not saved or counts == in_memory(saved)
        assert in_folder(state, 777, pace=EVERY_CHUNK_MERGING) == expected
        assert names(state) == FINISHED


def test_an_interrupt_loses_nothing_and_nothing_is_drawn_twice(tmp_path):
    interrupted(tmp_path, 1000, chunk=7)
    assert ol.load(tmp_path) == in_memory(700)
    for drawn in (300, 0):
        sampler = Zipfian()
        assert in_folder(tmp_path, 1000, sampler) == in_memory(1000)
        assert sampler.drawn == drawn


@pytest.mark.slow
def test_ctrl_c_at_any_line_leaves_a_run_that_resumes(tmp_path):
    expected, seen = in_memory(300), set()

    def at_a_new_line(frame, event, _):
        if frame.f_code.co_filename != checkpointing.__file__:
            return None
        if event == "line" and (line := (frame.f_code, frame.f_lineno)) not in seen:
            seen.add(line)
            signal.raise_signal(signal.SIGINT)
        return at_a_new_line

    tracer = sys.gettrace()
    for attempt in range(1000):
        folder = tmp_path / str(attempt)
        with interrupting_on(signal.SIGINT):
            sys.settrace(at_a_new_line)
            try:
                in_folder(folder, 300, pace=EVERY_CHUNK_MERGING)
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(tracer)
        assert in_folder(folder, 300, pace=EVERY_CHUNK_MERGING) == expected
        assert names(folder) == FINISHED
    assert 50 < attempt < 999


@pytest.mark.slow
def test_checkpoints_write_no_more_as_the_run_grows(tmp_path, monkeypatch):
    written, save = [], ol.FunctionCounts.save
    monkeypatch.setattr(
        ol.FunctionCounts, "save", lambda c, path: (written.append(c.total), save(c, path))
    )
    in_folder(tmp_path, 20_000, memory=8 * 25 * 2000, pace=EVERY_CHUNK)  # room for 2,000 rows
    assert written.pop() == 20_000
    assert max(written) < 4000
    assert sum(written) < 3 * 20_000


@pytest.mark.parametrize("limit", [100, 1000, 6000])
def test_a_full_disk_is_reported_and_the_run_resumes(tmp_path, limit):
    expected, before = in_memory(3000), resource.getrlimit(resource.RLIMIT_FSIZE)
    in_folder(tmp_path / "warm", 300)  # Numba writes its cache
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        with pytest.raises(ol.InputError, match=r"Cannot write .* too large"):
            in_folder(tmp_path / "run", 3000, pace=EVERY_CHUNK_MERGING)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert limit < 6000 or ol.load(tmp_path / "run").total > 0
    assert in_folder(tmp_path / "run", 3000, pace=EVERY_CHUNK_MERGING) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "its seed is 0, not 1"),
        ({"sampler": Zipfian(heads=4)}, "heads=2, not 4"),
        ({"sampler": Zipfian(chunk_size=50)}, "chunks hold 100 draws, not 50"),
        ({"shard": (1, 2)}, "shard 1/1, not 1/2"),
        ({"samples": 499}, "reached 500 samples already"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(tmp_path, change, cause):
    in_folder(tmp_path, 500)
    before = contents(tmp_path)
    with pytest.raises(ol.InputError, match=cause):
        in_folder(tmp_path, **{"samples": 600} | change)
    assert contents(tmp_path) == before


def test_an_unfinished_run_may_lower_its_aim(tmp_path):
    interrupted(tmp_path, 10**9, chunk=3)
    assert in_folder(tmp_path, 350) == in_memory(350)


@pytest.mark.parametrize("name", ["notes.txt", "counts.parquet", "run.json", "inputs.npy"])
def test_a_folder_of_other_things_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ol.InputError, match=name):
        in_folder(tmp_path, 100)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_folder_has_one_writer(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(ol.InputError, match="Another run is writing"):
        in_folder(tmp_path, 100)
    assert in_folder(tmp_path, 100).total == 100


def test_a_damaged_part_is_named_and_drawn_again_once_deleted(tmp_path):
    interrupted(tmp_path, 1000, chunk=5, pace=EVERY_CHUNK)
    part = tmp_path / "part-200-100.parquet"
    damaged = bytearray(part.read_bytes())
    damaged[100] ^= 1
    part.write_bytes(damaged)
    for use in (lambda: ol.load(tmp_path), lambda: in_folder(tmp_path, 1000)):
        with pytest.raises(ol.InputError, match=f"{part.name} is damaged"):
            use()
    part.unlink()
    assert in_folder(tmp_path, 1000) == in_memory(1000)


def test_a_newer_part_is_not_offered_for_deletion(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(NEWEST, "function counts", 2)
        interrupted(tmp_path, 1000, chunk=5)
    with pytest.raises(ol.InputError, match=r"Upgrade occamlab\.$"):
        in_folder(tmp_path, 1000)


def test_counts_outlive_their_plan(tmp_path):
    in_folder(tmp_path, 200)
    interrupted(tmp_path, 1000, chunk=5)
    (tmp_path / "run.json").write_text("")
    with pytest.raises(ol.InputError, match=r"run.json is damaged.* If that file is deleted"):
        in_folder(tmp_path, 1000)
    (tmp_path / "run.json").unlink()
    assert ol.load(tmp_path) == in_memory(500)
    before, sampler = contents(tmp_path), Zipfian()
    for change, cause in [({"seed": 1}, "another run"), ({"shard": (1, 2)}, "another shard")]:
        with pytest.raises(ol.InputError, match=cause):
            in_folder(tmp_path, 1000, **change)
    assert contents(tmp_path) == before
    assert in_folder(tmp_path, 1000, sampler) == in_memory(1000)
    assert (sampler.drawn, names(tmp_path)) == (500, FINISHED)


def test_files_that_share_only_some_draws_are_refused(tmp_path):
    in_folder(tmp_path / "run", 300)
    in_folder(tmp_path / "half", 400, shard=(2, 2)).save(tmp_path / "run/part-100-200.parquet")
    with pytest.raises(ol.InputError, match=r"part-100-200\.parquet .* count twice"):
        ol.load(tmp_path / "run")


def test_a_part_of_another_run_is_refused(tmp_path):
    interrupted(tmp_path, 1000, chunk=5)
    in_memory(100, seed=1).save(tmp_path / "part-0-100.parquet")
    with pytest.raises(ol.InputError, match="from another run"):
        ol.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2}, "Upgrade"), ({"seed": 1}, "checksum"), ({"kind": 1}, "run")],
)
def test_a_changed_plan_is_refused(tmp_path, change, cause):
    in_folder(tmp_path, 100)
    plan = tmp_path / "run.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | change))
    with pytest.raises(ol.InputError, match=cause):
        ol.load(tmp_path)


@pytest.mark.parametrize("shards", [2, 7, 100])
def test_shards_divide_a_run_evenly_and_can_be_extended(shards):
    samples = 12_345_678
    shares = [plan_of(samples, shard=(i + 1, shards)).wanted() for i in range(shards)]
    sizes = [sum(map(len, share)) for share in shares]
    assert spans.united(span for share in shares for span in share) == [range(samples)]
    assert sum(sizes) == samples
    assert max(sizes) < 1.07 * samples / shards
    longer = plan_of(2 * samples, shard=(1, shards)).wanted()
    assert spans.without(longer, [range(samples, 2 * samples)]) == shares[0]


def test_loading_tries_again_if_a_live_run_merges_its_files_meanwhile(tmp_path, monkeypatch):
    with pytest.raises(ol.InputError, match="holds no function counts"):
        ol.load(tmp_path)
    interrupted(tmp_path, 1000, chunk=5, pace=EVERY_CHUNK)
    parts = RunFolder.parts

    def listed_and_then_merged(folder):
        listed = parts(folder)
        monkeypatch.undo()
        in_folder(tmp_path, 1000)
        return listed

    monkeypatch.setattr(RunFolder, "parts", listed_and_then_merged)
    assert ol.load(tmp_path) == in_memory(1000)
