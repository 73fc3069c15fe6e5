from dataclasses import replace

import numpy as np
import pytest
import torch

from occamlab import InputError
from occamlab.optim import initialize
from occamlab_experiments import EXPERIMENTS
from occamlab_experiments.data import images
from occamlab_experiments.data.sources import mnist_or_digits
from occamlab_experiments.harness.lab import Lab
from occamlab_experiments.setups.optimizers.networks import NETWORKS
from occamlab_experiments.setups.optimizers.recipe import OptimizerRecipe, tuned
from occamlab_experiments.training.trainer import Trainer
from tests.experiments.running import panels, tiny


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [n for n in EXPERIMENTS if n.startswith(("fig-7", "fig-h", "mup"))]
)
def test_every_experiment_runs_at_both_scales(name, folder):
    if name == "fig-h.1":
        pytest.importorskip("prodigyopt")
    quick, full = tiny(name), tiny(name, "full", data=folder)
    assert "digits stand in" in quick["notes"][0]
    assert all(len(p["lines"][0]["x"]) > 1 for p in panels(quick) if "loss" in p["y_label"])
    assert "digits" not in {run["data"] for run in full["runs"]}
    statements = [[claim["statement"] for claim in s["claims"]] for s in (quick, full)]
    assert statements[0] == statements[1] != []
    for summary in (quick, full):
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


def digits_trainer(seed=0):
    lab = Lab(seed=seed)
    return Trainer(lab, replace(images.cifar(lab, "cifar-10"), passes=1))


def test_runs_learn_repeat_exactly_and_differ_by_seed():
    state = torch.get_rng_state()

    def losses(seed):
        return (
            digits_trainer(seed)
            .repeat([OptimizerRecipe("FCN", 2, 16, 2)], 2)[0]
            .values("train_loss")
        )

    first = losses(0)
    assert (first[:, -1] < 0.9 * first[:, 0]).all()
    assert len({*first[:, -1], *losses(1)[:, -1]}) == 4
    assert np.array_equal(first, losses(0))
    assert torch.equal(state, torch.get_rng_state())


def test_a_diverged_run_is_at_chance_and_loses_the_tuning():
    trainer = digits_trainer()
    recipe = OptimizerRecipe("FCN", 3, 16, 1, optimizer="SGD", track_updates=True)
    (wild,) = trainer.repeat([replace(recipe, rate=1e8)], 1)
    assert wild.final("train_loss")[0] == np.inf
    assert wild.final("test_accuracy")[0] == pytest.approx(100 * trainer.images.chance)
    assert tuned(trainer, recipe, [1e8, 1.0, 1e-6]).recipe.rate == 1.0


def test_the_recorded_update_is_what_agd_prescribes(folder):
    data = images.cifar(Lab(data=folder), "cifar-10")
    data = replace(data, passes=1)
    traces = OptimizerRecipe("FCN", 2, 16, 1, track_updates=True).run(Lab(), data, 0).traces
    # |ΔW| = s·η/L, and a semi-orthogonal W of rank r has |W| = s·√r.
    expected = traces["automatic_rate"]["mean"][0] / 2 * (16**-0.5 + 10**-0.5) / 2
    assert traces["update"]["mean"][0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_real_cifar_is_found_and_scaled(real_data):
    data = images.cifar(Lab(data=real_data), "cifar-100")
    assert (data.name, data.shape, data.outputs) == ("cifar-100", (3, 16, 16), 100)
    np.testing.assert_allclose(np.square(data.test.x).mean((1, 2, 3)), 1, rtol=1e-4)


def test_the_cache_is_used_and_a_missing_set_is_named(folder, monkeypatch):
    lab = Lab(data=folder / "cifar-10")
    assert [images.cifar(lab, n).name for n in ("cifar-10", "cifar-100")] == ["cifar-10", "digits"]
    with pytest.raises(InputError, match="no cifar-100 files"):
        images.cifar(Lab("full", folder / "cifar-10"), "cifar-100")
    monkeypatch.setenv("OCCAMLAB_CACHE", str(folder))
    assert images.cifar(Lab(), "cifar-100").name == "cifar-100"
