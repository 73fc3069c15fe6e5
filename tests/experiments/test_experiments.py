import json
import pkgutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from occamlab import InputError
from occamlab.optim import initialize
from occamlab_experiments import EXPERIMENTS, figures, find, images, recipes, reproduction
from occamlab_experiments.datasets import mnist_or_digits
from occamlab_experiments.lab import Lab
from occamlab_experiments.networks import NETWORKS
from occamlab_experiments.recipes import Recipe
from occamlab_experiments.reproduction import reproduce
from occamlab_experiments.trials import Trainer


@pytest.mark.parametrize(
    "name", [n for n in EXPERIMENTS if n.startswith(("fig-7", "fig-h", "mup"))]
)
def test_every_experiment_runs_at_both_scales(name, tiny, folder, monkeypatch):
    if name == "fig-h.1":
        pytest.importorskip("prodigyopt")
    quick = reproduce(name, Lab())
    assert "digits stand in" in quick.summary["notes"][0]
    for axes in quick.figure.axes:
        assert axes.lines
        assert "loss" not in axes.get_ylabel() or len(axes.lines[0].get_xdata()) > 1

    monkeypatch.setattr(reproduction, "experiment_figure", lambda *_: None)
    full = reproduce(name, Lab("full", folder)).summary
    assert "digits" not in {run["data"] for run in full["runs"]}
    statements = [[claim["statement"] for claim in s["claims"]] for s in (quick.summary, full)]
    assert statements[0] == statements[1] != []
    for summary in (quick.summary, full):
        json.dumps(summary, allow_nan=False)
        assert all(run["traces"]["train_loss"]["mean"][-1] for run in summary["runs"][:1])
    if name in ("fig-7.3", "fig-7.4"):
        large = [run for run in full["runs"] if run["data"] == "image folder"]
        assert {(run["depth"], run["batch_size"], run["optimizer"]) for run in large} == {
            (50, 1024, "AGD"),
            (50, 1024, "SGD"),
        }
        published = [claim for claim in full["claims"] if "65.5%" in claim["statement"]]
        assert [claim["value"] for claim in published] == [None]  # this folder is not ImageNet


@pytest.mark.parametrize(
    ("network", "depth", "width", "side", "classes", "parameters"),
    [
        # torchvision's counts, less BatchNorm's gains and all biases.
        ("ResNet", 18, 64, 32, 1000, 11_689_512 - 9_600 - 1_000 - 3 * 64 * (49 - 9)),  # a 3x3 stem
        ("ResNet", 50, 64, 224, 1000, 25_557_032 - 53_120 - 1_000),
        ("VGG", 16, 64, 32, 100, 14_714_688 - 4_224 + 512 * 100),
        ("FCN", 16, 512, 32, 10, 3072 * 512 + 14 * 512**2 + 5120),
    ],
)
def test_networks_have_their_published_sizes(network, depth, width, side, classes, parameters):
    with torch.device("meta"):
        model = NETWORKS[network]((3, side, side), classes, depth, width)
    assert sum(p.numel() for p in model.parameters()) == parameters


def test_a_stand_in_advises_a_download_only_where_it_would_be_found(tmp_path):
    cached, given = Lab(), Lab(data=tmp_path)
    for lab in cached, given:
        assert mnist_or_digits(lab, "fashion-mnist").name == "digits"
    assert "download it once" in cached.notes[0]
    assert "Add it to the folder of --data." in given.notes[0]


def test_a_signal_gets_through_the_deep_fcn():
    model = initialize(NETWORKS["FCN"]((128,), 10, 32, 128))
    x = torch.randn(16, 128, generator=torch.Generator().manual_seed(0))
    assert 0.1 < model[:-1](x).square().mean().sqrt() < 10  # 2**-15.5 with a plain ReLU


def test_runs_learn_repeat_exactly_and_differ_by_seed(monkeypatch):
    monkeypatch.setattr(images, "QUICK_ROWS", 1000)
    state = torch.get_rng_state()

    def losses(seed):
        lab = Lab(seed=seed)
        trainer = Trainer(lab, images.cifar(lab, "cifar-10"))
        return trainer.trial(Recipe("FCN", 2, 16, 3), 2).values("train_loss")

    first = losses(0)
    assert (first[:, -1] < 0.9 * first[:, 0]).all()
    assert len({*first[:, -1], *losses(1)[:, -1]}) == 4
    assert np.array_equal(first, losses(0))
    assert torch.equal(state, torch.get_rng_state())


def test_a_diverged_run_is_at_chance_and_loses_the_tuning(monkeypatch):
    monkeypatch.setattr(images, "QUICK_ROWS", 500)
    trainer = Trainer(Lab(), images.cifar(Lab(), "cifar-10"))
    recipe = Recipe("FCN", 3, 16, 3, optimizer="SGD", track_updates=True)
    (wild,) = trainer.sweep(recipe, [1e8], 1)
    assert wild.final("train_loss")[0] == np.inf
    assert wild.final("test_accuracy")[0] == pytest.approx(100 * trainer.images.chance)
    assert trainer.tuned(recipe, [1e8, 1.0, 1e-6]).recipe.rate == 1.0


def test_the_recorded_update_is_what_agd_prescribes(folder):
    data = images.cifar(Lab(data=folder), "cifar-10")
    data = replace(data, passes=1)
    traces = recipes.train(Recipe("FCN", 2, 16, 1, track_updates=True), data, 0, "cpu")
    # |ΔW| = s·η/L, and a semi-orthogonal W of rank r has |W| = s·√r.
    expected = traces["automatic_rate"]["mean"][0] / 2 * (16**-0.5 + 10**-0.5) / 2
    assert traces["update"]["mean"][0] == pytest.approx(expected, rel=1e-4)


def test_real_cifar_is_found_and_scaled(real_data):
    data = images.cifar(Lab(data=real_data), "cifar-100")
    assert (data.name, data.shape, data.classes) == ("cifar-100", (3, 16, 16), 100)
    np.testing.assert_allclose(np.square(data.test.x).mean((1, 2, 3)), 1, rtol=1e-4)


def test_the_cache_is_used_and_a_missing_set_is_named(folder, monkeypatch):
    lab = Lab(data=folder / "cifar-10")
    assert [images.cifar(lab, n).name for n in ("cifar-10", "cifar-100")] == ["cifar-10", "digits"]
    with pytest.raises(InputError, match="no cifar-100 files"):
        images.cifar(Lab("full", folder / "cifar-10"), "cifar-100")
    monkeypatch.setenv("OCCAMLAB_CACHE", str(folder))
    assert images.cifar(Lab(), "cifar-100").name == "cifar-100"


def test_the_command_writes_its_files_and_prints_the_claims(run, tiny, tmp_path):
    status, out, _ = run("mup_transfer", "--out", "here", "--json")
    assert status == 0
    assert json.loads(out) == json.loads((tmp_path / "here/mup-transfer.json").read_text())
    assert json.loads(out)["format"] == 1
    assert (tmp_path / "here/mup-transfer.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in (tmp_path / "here/mup-transfer.svg").read_text()
    status, out, _ = run("7.7")
    assert status == 0
    assert all(word in out for word in ("Verdict", "every batch size", "digits", "fig-7.7.json"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Name an experiment"),
        (["7.9"], "no experiment '7.9'"),
        (["7.3", "--scale", "huge"], "--scale must be"),
        (["7.3", "--data", "nowhere"], "does not exist"),
        (["7.3", "--data", "."], "holds no cifar-10"),
        (["7.3", "--seed", "-1"], "seed must be"),
        (["7.3", "--device", "abacus"], "abacus"),
        (["h.1"], "occamlab[experiments]"),
    ],
)
def test_mistakes_name_their_cause(run, words, cause, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "prodigyopt", None)
    status, out, err = run(*words)
    assert (status, out) == (2, "")
    assert cause in err
    assert not list(tmp_path.iterdir())


def test_every_module_of_figures_is_listed():
    modules = [module.name for module in pkgutil.iter_modules(figures.__path__)]
    assert sorted(map(find, modules)) == sorted(EXPERIMENTS)


def test_listing_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from occamlab.cli import main; main()"
    command = [sys.executable, "-c", code, "reproduce", "--list"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [line.split()[0] for line in out.splitlines()] == list(EXPERIMENTS)
