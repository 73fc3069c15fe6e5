import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.workflows.audit import features
from occamlab.workflows.audit.auditing import audit_problem
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import full_trial


@pytest.fixture
def prepared(small_effort):
    split = ol.data.load("digits").split(0)
    return lambda model: Problem.prepare(model, split, effort=small_effort)


def summary_of(problem):
    return features.section(problem).summary["features"]


def test_the_section_is_about_the_run_on_all_classes(prepared):
    problem = prepared("mlp:depth=1,width=24")
    network, module = full_trial(problem).learned
    result = features.section(problem)
    section = result.summary["features"]
    for part, model in ((section, module), (section["before"], network.draw(0))):
        expected = ol.features.analyze(model, *problem.split)
        assert part["kappa_cka"] == pytest.approx(expected.kappa_cka, rel=1e-5)
        assert part["leading_quality"] == pytest.approx(expected.cumulative_quality[9], rel=1e-4)
    assert section["kappa_cka"] < section["before"]["kappa_cka"]
    assert 0.01 < section["kernel_drift"] < 1
    assert f"{section['leading_quality']:.0%}" in result.findings[0].detail


def test_frozen_layers_are_called_coefficient_learning(prepared):
    problem = prepared(
        lambda outputs: nn.Sequential(
            nn.Linear(64, 24).requires_grad_(False), nn.ReLU(), nn.Linear(24, outputs)
        )
    )
    assert summary_of(problem)["regime"] == "coefficient learning"


def own_loop(module, x, y):
    optimizer = torch.optim.SGD(module.parameters(), 0.01)
    for _ in range(50):
        optimizer.zero_grad()
        nn.functional.mse_loss(module(x), y).backward()
        optimizer.step()


@pytest.mark.parametrize("trainer", [None, own_loop])
def test_a_regression_is_told_as_explained_variance(small_effort, trainer):
    x = np.random.default_rng(0).normal(size=(200, 4))
    split = ol.data.load((x, 10 + x[:, 0])).split(0)
    problem = Problem.prepare("mlp:depth=1,width=8", split, effort=small_effort, trainer=trainer)
    result = features.section(problem)
    expected = ol.features.analyze(full_trial(problem).learned[1], *split).explained_variance[1]
    assert result.summary["features"]["leading_explained_variance"] == pytest.approx(expected, 1e-4)
    assert f"explain {expected:.0%} of the target's variance" in result.findings[0].detail


def test_a_model_without_a_linear_layer_gets_a_reason(prepared):
    class Product(nn.Module):
        def __init__(self, outputs):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(64, outputs) / 8)

        def forward(self, x):
            return x @ self.weight

    section = summary_of(prepared(Product))
    assert section["kappa_cka"] is None
    assert "no linear layer" in section["kappa_cka_reason"]


def test_a_checkpoint_leaves_the_callers_module_and_generator_alone(tmp_path):
    saved, model = (nn.Sequential(nn.Linear(64, 9), nn.ReLU(), nn.Linear(9, 10)) for _ in range(2))
    torch.save(saved.state_dict(), tmp_path / "a.pt")
    weight, state = model[0].weight.clone(), torch.get_rng_state()
    options = {"test": None, "seed": 0, "device": None, "effort": "quick"}
    section = summary_of(audit_problem(model, "digits", checkpoint=tmp_path / "a.pt", **options))
    assert model[0].weight.equal(weight)
    assert torch.get_rng_state().equal(state)
    expected = ol.features.analyze(saved, *ol.data.load("digits").split(0))
    assert section["kappa_cka"] == pytest.approx(expected.kappa_cka, rel=1e-5)
