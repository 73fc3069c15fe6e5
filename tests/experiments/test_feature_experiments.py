import copy
from functools import partial

import numpy as np
import pytest
import torch

from occamlab_experiments.data.images import Rows, for_features
from occamlab_experiments.harness import judge
from occamlab_experiments.harness.lab import Lab
from occamlab_experiments.setups.features.networks import fcn, stages, standard_resnet, standard_vgg
from occamlab_experiments.setups.features.recipe import LAST, FeatureRecipe
from occamlab_experiments.training.loop import Loop, mean_loss
from tests.experiments.running import tiny


def error_falls(better, worse):
    return lambda runs, _: runs[worse]["test_error"] - runs[better]["test_error"]


def worst(cases, **limits):
    """The mean of the case that a claim reports."""
    return judge("", "", cases, **limits).measured.value


def kappa(*places):
    return lambda runs, _: worst([runs[place]["kappa_cka"] for place in places], below=0.1)


def quality(runs, key, features=slice(10)):
    """The mean over the first recipe's two repeats."""
    return np.mean([sum(run.spectra[key].quality[features]) for run in runs[:2]])


def quality_gain(later, earlier, features=slice(10)):
    """Between two layers or moments."""
    return lambda _, runs: quality(runs, later, features) - quality(runs, earlier, features)


def early_lead(runs, results):
    first, second = (quality_gain(0.1, 0, slice(k, k + 3))(runs, results) for k in (1, 4))
    return (first - second) / 3


# A few steps settle no claim, so claims, by their place, are worked out again from the runs.
WORKED_OUT = {
    "fig-6.3b": {0: lambda runs, _: runs[0]["train_error"], 3: error_falls(3, 7)},
    "fig-6.5": {1: kappa(0), 2: kappa(3)},
    "fig-6.6": {0: kappa(0), 1: kappa(1, 2), 3: error_falls(1, 2), 6: kappa(3)},
    "fig-6.7": {0: error_falls(0, 1), 3: error_falls(2, 3)},
    "fig-6.8": {1: error_falls(0, 1)},
    "fig-6.9": {3: error_falls(0, 1), 4: kappa(0, 1)},
    "fig-6.10": {0: quality_gain(LAST, 0)},
    "fig-6.11": {1: quality_gain(LAST, "block2")},
    "fig-g.1": {
        2: lambda runs, _: worst([error_falls(at, at - 1)(runs, _) for at in (3, 7)], above=0)
    },
    "fig-g.2": {3: error_falls(3, 2), 7: error_falls(7, 6)},
    "fig-g.3": {2: error_falls(1, 0), 3: error_falls(3, 2)},
    "fig-g.6": {2: lambda _, results: quality(results, "block1", slice(None))},
    "feature-classes": {0: kappa(0, 1, 2)},
    "random-labels": {0: lambda runs, _: runs[1]["train_error"], 2: kappa(1)},
    "lazy-regime": {0: kappa(0), 1: kappa(1)},
    "matthew-effect": {0: early_lead},
}


@pytest.fixture
def results(monkeypatch):
    """Every run that an experiment makes."""
    real, results = FeatureRecipe.run, []

    def run(*arguments):
        results.append(real(*arguments))
        return results[-1]

    monkeypatch.setattr(FeatureRecipe, "run", run)
    return results


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKED_OUT)
def test_claims_follow_from_the_runs_on_the_embedded_digits(name, results):
    summary = tiny(name)
    assert "digits stand in" in summary["notes"][0]
    assert None not in [each["value"] for each in summary["claims"]]
    pairs = zip(summary["runs"][::2], summary["runs"][1::2], strict=True)
    runs = [
        {k: np.array([v, b[k]]) for k, v in a.items() if isinstance(v, float)} for a, b in pairs
    ]
    for place, work_out in WORKED_OUT[name].items():
        expected = np.mean(work_out(runs, results))
        assert summary["claims"][place]["value"] == pytest.approx(expected, abs=1e-6), place


@pytest.mark.slow
def test_the_first_features_quality_is_its_squared_cosine_with_the_step(results):
    held, fall, *_ = tiny("fig-6.4")["claims"]
    x, cosines = torch.linspace(-1, 1, 3001)[:, None], []
    for run in results:
        features = run.module[:-2](x).detach().double().numpy()
        first, step = np.linalg.svd(features, full_matrices=False)[0][:, 0], x[:, 0].numpy() > 0
        cosines.append((first @ step) ** 2 / step.sum())
    assert held["value"] == pytest.approx(np.mean(cosines), abs=0.005)
    assert fall["verdict"] == "holds"


def test_estimated_eigenvalues_err_as_sample_variances_do():
    errors = [tiny("fig-g.4", resized={"rows": n})["claims"][0]["value"] for n in (100, 1600)]
    assert errors == pytest.approx(np.sqrt(2 / np.array([100, 1600])), rel=0.5)


@pytest.mark.parametrize("method", ["frozen", "layerwise"])
def test_a_stage_changes_only_its_own_part(method):
    network, shape = standard_resnet(Lab())((1, 8, 8), 2), (1, 8, 8)
    rows = Rows(np.random.default_rng(0).normal(size=(6, *shape)), np.arange(6) % 2)
    changed = []
    for stage in stages(network, method, shape):
        before = copy.deepcopy(network.state_dict())
        optimizer = torch.optim.SGD(stage.parameters(), 0.01)
        Loop(steps=1, batch_size=6, loss="square", seed=0).run(stage, optimizer, rows)
        after = network.state_dict()
        changed.append({key.split(".")[0] for key in after if not after[key].equal(before[key])})
    blocks = [{"block1"}, {"block2"}, {"block3"}, {"block4", "head"}]
    assert changed == (blocks if method == "layerwise" else [{"head"}])


def test_the_full_networks_have_the_thesiss_widths():
    widths = {standard_resnet: [65536, 32768, 16384, 8192, 512, 10]}
    widths[standard_vgg] = [16384, 8192, 4096, 2048, 512, 4096, 10]
    for network, expected in widths.items():
        with torch.device("meta"):
            x, parts = torch.zeros(1, 3, 32, 32), network(Lab("full"))((3, 32, 32), 10)
            assert [(x := part(x)).numel() for part in parts] == expected


@pytest.mark.parametrize("rows", [10, 100])
def test_the_frozen_head_is_where_sgd_would_stop(rows):
    lab, network = Lab(), partial(fcn, width=16)
    trial = FeatureRecipe(
        name="", network=network, quick_steps=1, rows=rows, method="frozen", analyse=False
    )
    result = trial.run(lab, for_features(lab, "mnist"), 0)
    x, y = torch.tensor(result.train.x), torch.tensor(result.train.y)
    mean_loss("square", result.module(x), y).backward()
    for parameter in result.module.head.parameters():
        torch.testing.assert_close(parameter.grad, -1e-3 * parameter, atol=1e-6, rtol=0)


def test_at_the_full_scale_sgd_trains_a_frozen_networks_head_on_augmented_images(folder):
    lab = Lab("full", folder, tiny=True)
    data = for_features(lab, "cifar-10")
    recipe = FeatureRecipe(
        name="",
        network=partial(fcn, width=4),
        quick_steps=1,
        method="frozen",
        analyse=False,
        moments=(0,),
    )
    run = recipe.run(lab, data, 0)
    before, after = run.copies[0].state_dict(), run.module.state_dict()
    assert data.augment
    assert {key for key in after if not after[key].equal(before[key])} == {
        "head.weight",
        "head.bias",
    }


def test_a_run_that_diverges_is_redone_with_adam_and_says_so():
    lab = Lab()
    trial = FeatureRecipe(
        name="Wild", network=partial(fcn, width=8), quick_steps=20, lr=1e9, analyse=False
    )
    result = trial.run(lab, for_features(lab, "mnist"), 0)
    assert np.isfinite(result.traces["test_loss"]["mean"][-1])
    assert lab.runs[0]["optimizer"] == "adam"
    assert "SGD diverged" in lab.notes[-1]
