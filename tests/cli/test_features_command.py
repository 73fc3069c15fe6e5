import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import occamlab as ol

MODEL = "mlp:depth=1,width=24"


@pytest.fixture(scope="module")
def trained():
    return ol.train(MODEL, "digits", steps=80)


def features(run, arguments):
    status, out, err = run(f"occamlab features {arguments} --json")
    assert status == 0, err
    return json.loads(out)


def test_a_checkpoint_gives_what_analyze_gives(run, trained):
    trained.save("run")
    summary = features(run, f"digits --model {MODEL} --checkpoint run/weights.pt")
    expected = ol.features.analyze(trained.model, *ol.data.load("digits").split(0))
    section = summary["features"]
    assert section["kappa_cka"] == pytest.approx(expected.kappa_cka, rel=1e-5)
    assert section["test_error"] == pytest.approx(trained.summary["training"]["test_error"])
    assert section["before"]["leading_quality"] < section["leading_quality"]
    assert "divided by 16" in section["scaling"]
    assert summary == json.loads(Path("occamlab-features/summary.json").read_text())
    assert "data:image/svg" in Path("occamlab-features/report.html").read_text()
    status, _, err = run(f"occamlab features --model {MODEL} --checkpoint run --out run")
    assert (status, "another kind of result (training)" in err) == (2, True)


@pytest.mark.parametrize("file", ["run", "run/checkpoint.pt"])
def test_a_runs_own_split_and_scaling_are_used(run, file):
    options = f"digits --model {MODEL}"
    _, out, _ = run(
        f"occamlab train {options} --optimizer agd --seed 3 --steps 40 --out run --json"
    )
    section = features(run, f"{options} --checkpoint {file}")["features"]
    model, split = ol.models.mlp((64,), 10, depth=1, width=24), ol.data.load("digits").split(3)
    model.load_state_dict(torch.load("run/weights.pt"))
    parts = [(ol.optim.scale_inputs(part.x), part.y) for part in split]
    assert section["kappa_cka"] == pytest.approx(ol.features.analyze(model, *parts).kappa_cka, 1e-5)
    assert section["test_error"] == pytest.approx(json.loads(out)["training"]["test_error"])
    assert "scale_inputs" in section["scaling"]


def test_another_scaling_is_suspected_and_can_be_given(run, trained):
    # The same function, for inputs that come as (x - 50) / 2.
    state = trained.model.state_dict()
    weight, bias = state["1.weight"], state["1.bias"]
    state |= {"1.weight": 2 * weight, "1.bias": bias + 50 * weight.sum(dim=1)}
    torch.save({"model": state}, "other.pt")
    wrong = features(run, f"--model {MODEL} --checkpoint other.pt")
    assert wrong["findings"][0]["tone"] == "warning"
    assert "--mean" in wrong["findings"][0]["next_step"]
    assert "may have been trained on" in " ".join(wrong["features"]["notes"])
    right = features(run, f"--model {MODEL} --checkpoint other.pt --mean 50 --std 2")
    assert right["findings"][0]["tone"] == "neutral"
    assert right["features"]["test_error"] == pytest.approx(trained.history[-1]["test_error"])


def test_a_binary_checkpoint_may_have_one_output(run):
    torch.save(ol.models.mlp((7,), 1, depth=1, width=24).state_dict(), "one.pt")
    section = features(run, f"boolean:n=7 --model {MODEL} --checkpoint one.pt --layer 1")[
        "features"
    ]
    assert (section["classes"], section["layer"]) == (2, "the output of '1'")


def test_the_audit_takes_a_checkpoint(run, trained):
    trained.save("run")
    status, out, _ = run(f"occamlab audit --model {MODEL} --checkpoint run --effort quick --json")
    summary = json.loads(out)
    expected = ol.features.analyze(trained.model, *ol.data.load("digits").split(0))
    assert (status, summary["features"]["source"]) == (0, "checkpoint")
    assert summary["features"]["kappa_cka"] == pytest.approx(expected.kappa_cka, rel=1e-5)
    assert "--checkpoint run" in summary["run"]["command"]


def test_arrays_come_from_an_npz_file_or_a_folder(run):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    train, test = (np.eye(5)[labels] + 0.3 * rng.normal(size=(90, 5)) for _ in range(2))
    arrays = {"train_features": train, "test_features": test, "test_labels": labels}
    arrays |= {"test_outputs": test[:, :3], "initial_features": test}
    np.savez("saved.npz", **arrays)
    Path("saved").mkdir()
    for name, array in arrays.items():
        np.save(f"saved/{name}.npy", array)
    expected = ol.features.from_arrays(**arrays).kappa_cka
    for source in ("saved.npz", "saved"):
        section = features(run, source)["features"]
        assert section["kappa_cka"] == pytest.approx(expected)
        assert (section["regime"], section["kernel_drift"]) == ("coefficient learning", 0)
    assert "did not change its features" in run("occamlab features saved")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("features", "Without --checkpoint"),
        ("features run/weights.pt", "not an npz file"),
        ("features data.npz", "lacks 'train_features'"),
        ("features cut.npz", "truncated"),
        ("features objects.npz", "Python objects"),
        ("features data.npz --layer 1", "--layer needs --checkpoint"),
        ("features --checkpoint run", "does not fit the model"),
        ("audit --checkpoint run", "does not fit the model"),
        ("audit --mean 1", "--mean needs --checkpoint"),
        (f"features --checkpoint run --model {MODEL} --layer fc", "Its layers are"),
        (f"features --checkpoint run --model {MODEL} --std 0", "positive numbers"),
        (f"features --checkpoint run --model {MODEL} --mean 1,2", "one for each channel"),
    ],
)
def test_a_mistake_exits_with_status_2(run, trained, arguments, message):
    Path("run").mkdir()
    torch.save(trained.model.state_dict(), "run/weights.pt")
    np.savez("data.npz", x=np.ones(3))
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:100])
    names = "train_features", "test_features", "test_labels", "test_outputs"
    np.savez("objects.npz", **dict.fromkeys(names, np.array([{}, {}])))
    status, _, err = run(f"occamlab {arguments}")
    assert status == 2
    assert message in err
    assert not list(Path().glob("occamlab-*"))


@pytest.mark.slow
def test_a_text_run_is_read_back_with_the_flags_that_trained_it(run):
    rows = "".join(f"a {'fine' if i % 2 else 'poor'} film number {i},{i % 2}\n" for i in range(60))
    Path("films.csv").write_text("review,liked\n" + rows)
    data = "films.csv --target liked --text review --max-tokens 4"
    trained = json.loads(run(f"occamlab train {data} --steps 5 --json")[1])
    section = features(run, f"{data} --checkpoint occamlab-train")["features"]
    assert section["test_error"] == pytest.approx(trained["training"]["test_error"])


@pytest.mark.parametrize("file", ["run", "run/checkpoint.pt"])
@pytest.mark.slow
def test_training_rows_are_never_scored_as_test_rows(run, file):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=[*"abc"]).assign(label=[0, 1] * 30)
    table.to_csv("t.csv", index=False)
    plain = "--steps 20 --no-calibrate"  # as a checkpoint's weights are
    _, out, _ = run(f"occamlab train t.csv --model {MODEL} {plain} --out run --json")
    section = features(run, options := f"t.csv --model {MODEL} --checkpoint {file}")["features"]
    assert section["test_error"] == pytest.approx(json.loads(out)["training"]["test_error"])
    table.sort_values("a").to_csv("t.csv", index=False)
    status, _, err = run(f"occamlab features {options}")
    assert (status, "had other test rows" in " ".join(err.split())) == (2, True)
    table.assign(a=rng.normal(size=60)).to_csv("new.csv", index=False)
    assert run(f"occamlab features {options} --test new.csv")[0] == 0


@pytest.fixture
def visits(run):
    """Two targets in unlike units, for patients who each come three times."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
    table = table.assign(cost=5e4 + 900 * table.a, dose=table.b / 10, patient=np.arange(90) // 3)
    table.to_csv("visits.csv", index=False)
    data = ol.data.load("visits.csv", target=["cost", "dose"], group="patient")
    result = ol.train(MODEL, data, steps=30, calibrate=False, checkpoint="run/checkpoint.pt")
    result.save("run")
    return data, result


@pytest.mark.parametrize("file", ["run", "run/checkpoint.pt"])
def test_a_regression_is_scored_in_its_unit_on_its_own_split_and_model(run, visits, file):
    (data, result), flags = visits, f"--target cost --target dose --checkpoint {file}"
    summary = features(run, f"visits.csv {flags} --group patient")
    section, (train, test) = summary["features"], data.split(0)
    assert section["test_error"] == pytest.approx(result.summary["training"]["test_error"], 1e-3)
    assert section["baselines"]["constant"]["error"] == pytest.approx(
        np.mean((test.y - train.y.mean(0)) ** 2) ** 0.5, 1e-4
    )
    with pytest.warns(ol.features.FiniteSizeWarning):
        expected = ol.features.analyze(result.model, train, test)
    assert section["leading_explained_variance"] == pytest.approx(expected.explained_variance[2])
    assert section["kappa_cka"] == pytest.approx(expected.kappa_cka, 1e-3)
    assert "for ridge regression" in summary["findings"][0]["detail"]
    assert summary["findings"][0]["tone"] == "neutral"
    status, _, err = run(f"occamlab features visits.csv {flags} --time patient")
    assert (status, "had other test rows" in " ".join(err.split())) == (2, True)


def test_outputs_in_another_unit_are_suspected(run, visits):
    torch.save(torch.load("run/checkpoint.pt")["model"], "standard.pt")
    flags = f"--target cost --target dose --group patient --model {MODEL}"
    finding = features(run, f"visits.csv {flags} --checkpoint standard.pt")["findings"][0]
    assert (finding["key"], "%" in finding["title"]) == ("checkpoint-misfit", False)


def test_a_file_that_a_summary_names_is_never_run(run, trained):
    trained.save("run")
    Path("mlp.py").write_text("open('ran', 'w')")
    Path("run/predictor.json").unlink()
    text = Path("run/summary.json").read_text()
    Path("run/summary.json").write_text(text.replace(MODEL, "mlp.py:build"))
    status, _, err = run("occamlab features digits --checkpoint run")
    assert (status, "mlp.py:build" in err, Path("ran").exists()) == (2, True, False)


@pytest.mark.filterwarnings("ignore")
def test_the_options_of_a_built_in_function_are_restored(run):
    model = partial(ol.models.mlp, depth=1, width=6, activation="tanh", bias=False)
    result = ol.train(model, "boolean:n=6", steps=5, calibrate=False)
    result.save("run")
    expected = ol.features.analyze(result.model, *ol.data.load("boolean:n=6").split(0))
    section = features(run, "boolean:n=6 --checkpoint run")["features"]
    assert section["kappa_cka"] == pytest.approx(expected.kappa_cka, rel=1e-5)


def test_an_earlier_releases_folder_names_its_model(run):
    folder = Path(__file__).parents[1] / "stored/format_1/training"
    section = features(run, f"{folder}/table.csv --target big --checkpoint {folder}")["features"]
    assert "of perceptron" in section["notes"][0]
