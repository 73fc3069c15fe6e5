import copy

import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.data.examples import Arrays
from occamlab.features import analyze
from occamlab.models.running.runner import Runner
from occamlab.training.settings import Settings
from occamlab.training.stages import fit_by

STEPS = 1875  # two epochs


def recipe(module):
    """The thesis's, with the rate's fall by 0.2 brought forward to fit a short run."""
    free = [parameter for parameter in module.parameters() if parameter.requires_grad]
    sgd = torch.optim.SGD(free, 0.05, momentum=0.9, weight_decay=1e-3, fused=True)
    return sgd, torch.optim.lr_scheduler.StepLR(sgd, 1500, 0.2)


@pytest.mark.slow
def test_on_mnist_a_trained_cnn_reaches_the_minimum_regime_and_its_frozen_twin_does_not(real_data):
    parts = ol.data.load(real_data / "mnist").split(0)
    train, test = (Arrays(part.x.reshape(-1, 1, 28, 28), part.y) for part in parts)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        start = nn.Sequential(
            *(nn.Conv2d(1, 16, 5, 3), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(288, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)),
        )
    found, errors = [], []
    for method in ("end-to-end", "frozen"):
        model, settings = copy.deepcopy(start), Settings(steps=STEPS, batch_size=64, loss="square")
        run = fit_by(method, model, recipe, train, settings, runner=Runner(), test=test)
        errors.append(run.history[-1].test_error)
        found.append(
            analyze(model, train.x[:5000], (test.x, test.y), initial=start, batch_size=500)
        )
    assert found[0].kappa_cka < 0.1 < found[1].kappa_cka
    assert [each.regime for each in found] == ["minimum", "coefficient learning"]
    assert errors[0] < 0.05 < errors[1]
