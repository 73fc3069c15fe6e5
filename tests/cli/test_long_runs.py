import json
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import occamlab as ol
from occamlab.counts.running.checkpointing import Writer
from tests.runs.toys import in_folder, in_memory, interrupting_on

MODEL = "mlp:depth=2,width=32"
PRIOR = f"occamlab prior boolean:n=5 --model {MODEL} --heads 4 --seed 3"


def summary_of(run, command):
    status, out, err = run(command + " --json")
    assert status == 0, err
    return json.loads(out)


def refusal(run, command):
    status, out, err = run(command)
    assert (status, out) == (2, "")
    return err


def direct(samples, **options):
    return ol.sample_prior(MODEL, ol.data.hypercube(5), samples, heads=4, seed=3, **options)


def saved(folder):
    with suppress(ol.InputError):
        return ol.load(folder).total
    return 0


@pytest.mark.slow
def test_threads_shards_and_a_killed_run_give_identical_counts(run):
    command = [sys.executable, "-m", *shlex.split(f"{PRIOR} --samples 1e11 --out killed")]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            while not saved("killed"):
                assert process.poll() is None
                time.sleep(0.2)
            process.send_signal(signal.SIGSTOP)
            assert "Another run is writing" in refusal(run, f"{PRIOR} --out killed")
        finally:
            process.kill()
    reached = saved("killed")
    assert summary_of(run, "occamlab show killed")["missing_samples"] == 10**11 - reached
    samples = reached + 30_001
    for aim in (reached + 9_999, samples):  # resumed, then extended from inside a chunk and a body
        assert summary_of(run, f"{PRIOR} --samples {aim} --out killed")["samples"] == aim
    for index in range(2):
        summary_of(run, f"{PRIOR} --samples {samples} --shard {index}/2 --out s{index}")
    assert summary_of(run, "occamlab merge s0 s1 --out merged")["gaps"] == []
    with ThreadPoolExecutor(1) as one:
        assert ol.load("killed") == ol.load("merged") == direct(samples, executor=one)
    assert np.array_equal(np.load("merged/inputs.npy"), ol.data.hypercube(5))


@pytest.mark.slow
def test_ctrl_c_stops_a_run_that_the_same_command_resumes(run, monkeypatch):
    add, command = Writer.add, f"{PRIOR} --samples 1e6 --out run"

    def add_and_interrupt(writer, draws, tally):
        add(writer, draws, tally)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, interrupting_on(signal.SIGINT):
        patch.setattr(Writer, "add", add_and_interrupt)
        status, out, err = run(command)
    assert (status, out) == (130, "")
    assert "The same command resumes run." in err
    assert 0 < saved("run") < 10**6
    assert summary_of(run, command)["samples"] == 10**6
    assert ol.load("run") == direct(10**6)


@pytest.mark.parametrize("path", ["fused", "batched", "loop"])
def test_sample_prior_extends_a_folder_on_every_path(tmp_path, path):
    direct(37, folder=tmp_path, path=path)
    assert direct(101, folder=tmp_path, path=path) == ol.load(tmp_path) == direct(101, path=path)


def test_sample_prior_spills_without_a_folder():
    assert direct(50_000, memory="1MB") == direct(50_000)


def test_another_model_or_data_is_refused(run):
    base = "occamlab prior digits --m 20 --samples 1e3 --model mlp:width=8"
    assert "1,000 draws" in run(base)[1]
    for change, cause in [
        ("--model mlp:width=9", "different model"),
        ("--sigma-w 2", "different model or initialisation"),
        ("--m 21", "20 inputs, not 21"),
        ("--heads 2", "heads=64, not 2"),
        ("--seed 1", "seed is 0, not 1"),
        ("--samples 10", "cannot be cut back"),
    ]:
        assert cause in refusal(run, f"{base} {change}")
    assert "different data" in refusal(run, base.replace("digits", "boolean"))
    run(f"{base} --seed 1 --out second")
    both = summary_of(run, "occamlab merge occamlab-prior second --out both.parquet")
    assert (both["samples"], both["seeds"]) == (2000, [0, 1])


@pytest.mark.parametrize(
    "words",
    [
        *(f"--samples {n}" for n in ("0", "1.5", "many", "nan", "inf", "1e13", "1e999999999")),
        *(f"--shard {shard}" for shard in ("3/2", "1/0", "1", "-1/2")),
        "--heads x",
        "--memory 2",
        "--m 33",
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(run, words):
    assert words.split()[0][2:] in refusal(run, f"{PRIOR} {words}")
    assert not os.listdir()


def test_merge_reports_gaps_and_its_folder_can_be_completed(run):
    for index in (1, 3):
        in_folder(f"s{index}", 20_000, shard=(index, 3))
    summary = summary_of(run, "occamlab merge s1 s3 --out all")
    assert summary["missing_shards"] == ["2/3"]
    assert summary["samples"] + summary["missing_samples"] == 20_000
    assert "shard 2/3" in run("occamlab merge s1 s3 --out some.parquet")[1]
    assert "Unfinished" in run("occamlab show some.parquet")[1]
    assert in_folder("all", 20_000) == in_memory(20_000)
    in_folder("s2", 20_000, shard=(2, 3))
    summary_of(run, "occamlab merge some.parquet s2 --out some.parquet --memory 1MB")
    assert ol.load("some.parquet") == in_memory(20_000)


def test_a_shard_with_no_share_merges_too(run):
    assert [in_folder(f"s{i}", 50, shard=(i, 2)).total for i in (1, 2)] == [50, 0]
    assert "0 draws" in run("occamlab show s2")[1]
    summary_of(run, "occamlab merge s2 s1 --out all")
    assert ol.load("all") == in_memory(50)


def test_merge_neither_counts_twice_nor_loses_anything(run):
    in_folder("a", 500)
    in_folder("half", 500, shard=(2, 2))
    in_folder("b", 500, seed=1)
    ol.FunctionCounts.from_labels(np.ones((1, 70), int)).save("given.parquet")
    Path("notes").mkdir()
    Path("notes/mine.parquet").write_text("mine")
    for words, cause in [
        ("b a half --out new", "a and half do not merge"),
        ("a a/counts.parquet --out new", "count twice"),
        ("a given.parquet --out new", "different models"),
        ("a missing --out new", "no file"),
        ("a notes --out new", "no function counts"),
        ("a --out b", "would lose"),
        ("half --out a", "would lose"),
        ("a b --out b", "another run"),
        ("a b --out b/counts.parquet", "belongs to a run"),
        ("a --out given.parquet", "would lose"),
        ("a --out notes", "other things"),
        ("a --out notes/mine.parquet", "not a file of function counts"),
    ]:
        assert cause in refusal(run, f"occamlab merge {words}")
    assert not Path("new").exists()
    assert Path("notes/mine.parquet").read_text() == "mine"
    assert ol.load("b") == in_memory(500, seed=1)


@pytest.mark.slow
def test_merge_and_show_never_import_torch_and_help_not_numba(tmp_path):
    in_folder(tmp_path / "a", 500)
    script = """
import sys
from occamlab.cli import app
app(["--help"], standalone_mode=False)
assert "numba" not in sys.modules
app(["merge", "a", "--out", "b"], standalone_mode=False)
app(["show", "b"], standalone_mode=False)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(b"500 draws of") == 2
