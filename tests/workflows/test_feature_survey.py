import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.workflows.feature_findings import features_finding, features_section
from occamlab.workflows.feature_survey import survey_trial
from occamlab.workflows.saved_model import audit_checkpoint, open_checkpoint
from occamlab.workflows.task import fit_task
from occamlab.workflows.trial import run_trials

pytestmark = pytest.mark.usefixtures("small_effort")


def surveyed(model):
    task = fit_task(model, ol.data.load("digits").split(0), None)
    trials = run_trials(model, task, 200, None, 0)
    return task, trials, survey_trial(task, trials, 0)


def test_the_section_is_about_the_run_on_all_classes():
    task, trials, survey = surveyed("mlp:depth=1,width=24")
    network, module = trials.full.learned
    section = features_section(survey)
    for part, model in ((section, module), (section["before"], network.draw(0))):
        expected = ol.features.analyze(model, *task.split)
        assert part["kappa_cka"] == pytest.approx(expected.kappa_cka, rel=1e-5)
        assert part["leading_quality"] == pytest.approx(expected.cumulative_quality[9], rel=1e-4)
    assert section["kappa_cka"] < section["before"]["kappa_cka"]
    assert 0.01 < section["kernel_drift"] < 1
    assert f"{section['leading_quality']:.0%}" in features_finding(survey).detail


def test_frozen_layers_are_called_coefficient_learning():
    survey = surveyed(
        lambda outputs: nn.Sequential(
            nn.Linear(64, 24).requires_grad_(False), nn.ReLU(), nn.Linear(24, outputs)
        )
    )[2]
    assert features_section(survey)["regime"] == "coefficient learning"


def test_a_model_with_one_output_is_analysed_on_two_classes():
    survey = surveyed(nn.Sequential(nn.Linear(64, 24), nn.ReLU(), nn.Linear(24, 1)))[2]
    assert survey.after.classes == 2
    assert "two-class task" in survey.notes[0]


def test_a_model_without_a_linear_layer_gets_a_reason():
    class Product(nn.Module):
        def __init__(self, outputs):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(64, outputs) / 8)

        def forward(self, x):
            return x @ self.weight

    section = features_section(surveyed(Product)[2])
    assert section["kappa_cka"] is None
    assert "no linear layer" in section["kappa_cka_reason"]


def test_a_checkpoint_leaves_the_callers_module_and_generator_alone(tmp_path):
    saved, model = (nn.Sequential(nn.Linear(64, 9), nn.ReLU(), nn.Linear(9, 10)) for _ in range(2))
    torch.save(saved.state_dict(), tmp_path / "a.pt")
    weight, state = model[0].weight.clone(), torch.get_rng_state()
    opened = open_checkpoint(model, "digits", tmp_path / "a.pt", test=None, seed=0)
    survey = audit_checkpoint(opened, None, 0)
    assert model[0].weight.equal(weight)
    assert torch.get_rng_state().equal(state)
    expected = ol.features.analyze(saved, *ol.data.load("digits").split(0))
    assert survey.after.kappa_cka == pytest.approx(expected.kappa_cka, rel=1e-5)
