"""torch.distributed.checkpoint fills only the state that a fresh optimiser already has."""

from functools import partial

import pytest
import torch
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_state_dict,
    set_state_dict,
)

from occamlab.optim import AGD, Modular
from tests.optim.adapters import ADAPT, adapted, pretrained
from tests.optim.zoo import loss_of, problem, train, weights

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:torch.distributed is")]
each_optimizer = pytest.mark.parametrize("make", [AGD, partial(Modular, steps=12)])


def half_precision():
    model, x, y = problem("attention")
    return model.bfloat16(), x, y


def low_rank():
    return adapted(ADAPT["low rank"]), *pretrained().train


PROBLEMS = {
    "tied": partial(problem, "tied"),
    "unused parameters": partial(problem, "bare parameters"),
    "half precision": half_precision,
    "adapters": low_rank,
}


def states(model, optimizer, options=None):
    found = get_state_dict(model, optimizer, options=options)
    return dict(zip(["model_state_dict", "optim_state_dict"], found, strict=True))


def resume(make, build, folder, *, steps=4, options=None, stale=False):
    model, x, y = build()
    optimizer = make(model)
    train(model, optimizer, x, y, steps)
    optimizer.zero_grad()
    checkpoint.save(states(model, optimizer, options), checkpoint_id=folder)
    fresh = build()[0]
    if stale:
        loss_of(fresh, x, y).backward()
    resumed = make(fresh)
    loaded = states(fresh, resumed, options)
    checkpoint.load(loaded, checkpoint_id=folder)
    set_state_dict(fresh, resumed, **loaded, options=options)
    unbroken = build()[0]
    train(unbroken, make(unbroken), x, y, steps + 4)
    for pair in ((model, optimizer), (fresh, resumed)):  # saving must not disturb a run either
        train(*pair, x, y, 4)
        assert torch.equal(weights(pair[0]), weights(unbroken))


@each_optimizer
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_run_resumes_exactly(make, name, tmp_path):
    resume(make, PROBLEMS[name], tmp_path)


@each_optimizer
@pytest.mark.parametrize(
    "case",
    [
        {"steps": 0},
        {"stale": True},
        {"options": StateDictOptions(flatten_optimizer_state_dict=True)},
    ],
    ids=["before the first step", "with gradients left over", "flattened"],
)
def test_other_moments_and_forms_resume_exactly(make, case, tmp_path):
    resume(make, problem, tmp_path, **case)


def test_saving_keeps_the_last_step_size_of_agd():
    model, x, y = problem()
    optimizer = AGD(model)
    train(model, optimizer, x, y, 1)
    optimizer.zero_grad()
    summary = optimizer.gradient_summary
    assert get_state_dict(model, optimizer)[1]["param_groups"][0]["gradient_summary"] == summary > 0


def test_weights_that_are_loaded_after_a_look_at_the_state_count_as_pretrained():
    model = pretrained().untrained()
    optimizer = Modular(model)
    get_state_dict(model, optimizer)
    model.load_state_dict(pretrained().model.state_dict())
    train(model, optimizer, *pretrained().train, 1)
    assert optimizer.fine_tuning
