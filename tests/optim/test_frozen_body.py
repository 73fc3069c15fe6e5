import copy
import math
from functools import partial

import pytest
import torch
from torch import nn

from occamlab.optim import AGD, Modular
from tests.optim.adapters import ADAPT, LowRank, adapted, pretrained
from tests.optim.zoo import train, weights

STEPS = 60
FIRST_RATE = 0.12 / 20
FIRST_ENTRY = FIRST_RATE / 80


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def errors(name, make, move=lambda x: x):
    """On the test rows, after every few steps."""
    model, (x, y), (test, labels) = adapted(ADAPT[name]), pretrained().train, pretrained().test
    optimizer, x, test, found = make(model), move(x), move(test), []
    batches = torch.randint(len(x), (STEPS, 32), generator=torch.Generator().manual_seed(0))
    for step, rows in enumerate(batches, 1):
        train(model, optimizer, x[rows], y[rows], 1)
        if step % 3 == 0:
            found.append((model(test).argmax(1) != labels).float().mean().item())
    return found


def adamw(model):
    return torch.optim.AdamW(model.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("name", ADAPT)
def test_tuning_is_as_steady_as_adamw(name):
    worst = max(errors(name, adamw))
    stderr = math.sqrt(worst * (1 - worst) / len(pretrained().test[1]))
    for make in (partial(Modular, steps=STEPS), Modular, AGD):
        assert max(errors(name, make)) < worst + 3 * stderr


@pytest.mark.slow
def test_adapters_still_learn_a_new_task_as_fast_as_adamw():
    shifted = partial(torch.roll, shifts=1, dims=1)
    modular = errors("low rank", partial(Modular, steps=STEPS), shifted)
    assert modular[-1] < errors("low rank", adamw, shifted)[-1] < modular[0]


def first_steps(model, **options):
    """The size of each parameter's first step, under gradients of ones.

    Those have rank one, so a matrix's is given over the largest that its shape allows.
    """
    before = copy.deepcopy(model.double())
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    Modular(model, weight_decay=0, **options).step()
    pairs = zip(model.named_parameters(), before.parameters(), strict=True)
    return {
        name: (new - old).norm().item() / (min(3**2, *new.shape[:2]) ** 0.5 if new.ndim > 1 else 1)
        for (name, new), old in pairs
    }


@pytest.mark.parametrize("width", [32, 512])
@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize("frozen_by", ["requires_grad", "params"])
def test_an_adapters_product_moves_alike_from_any_start(width, size, frozen_by):
    model = nn.Sequential(LowRank(nn.Linear(width, width), rank=4), nn.Linear(width, 4)).double()
    adapter, head = model
    nn.init.orthogonal_(adapter.down.weight, size)
    adapter.base.requires_grad_(frozen_by == "params")
    params = [adapter.up.weight, adapter.down.weight, *head.parameters()]
    down = adapter.down.weight.detach().clone()
    steps = first_steps(model, params=params)
    expected = 2 * FIRST_ENTRY * math.sqrt(4 * width)
    assert (adapter.up.weight @ down).norm().item() == pytest.approx(expected, rel=1e-4)
    # The head has the shape of a factor, and is none.
    assert steps["1.weight"] == pytest.approx(FIRST_RATE * math.sqrt(4 / width), rel=1e-4)


def test_an_adapter_is_found_on_weights_that_are_packed_into_bytes():
    model = LowRank(nn.Linear(64, 64, bias=False))
    model.base.weight = nn.Parameter(torch.zeros(2048, 1, dtype=torch.uint8), requires_grad=False)
    model.up.weight.grad = torch.ones(64, 4)
    Modular(model).step()
    assert model.up.weight.norm().item() == pytest.approx(FIRST_ENTRY * math.sqrt(256), rel=1e-4)


def test_a_bottleneck_after_a_frozen_layer_is_an_adapter_unless_the_body_has_its_like():
    def bottleneck():
        return nn.Sequential(nn.Conv1d(64, 8, 1), nn.ReLU(), nn.Conv1d(8, 64, 1))

    body = nn.Conv1d(100, 64, 1).requires_grad_(False)
    rate = FIRST_RATE / math.sqrt(2)
    steps = first_steps(nn.Sequential(body, bottleneck()))
    assert steps["1.2.weight"] == pytest.approx(FIRST_ENTRY * math.sqrt(64), rel=1e-4)
    steps = first_steps(nn.Sequential(body, bottleneck().requires_grad_(False), bottleneck()))
    assert steps["2.2.weight"] == pytest.approx(rate * math.sqrt(8), rel=1e-4)


def test_tuned_biases_count_the_frozen_layers_in_their_depth():
    model = nn.Sequential(*(nn.Linear(8, 8) for _ in range(24)))
    ADAPT["biases"](model)
    assert first_steps(model)["3.bias"] == pytest.approx(0.19 * FIRST_RATE / 10 * math.sqrt(8 / 25))


def test_a_body_that_is_unfrozen_later_takes_small_steps():
    def moved(head_first):
        model = adapted(lambda model: model[4].reset_parameters()).requires_grad_(True)
        optimizer, before = Modular(model), weights(model[2])
        model[:4].requires_grad_(not head_first)
        train(model, optimizer, *pretrained().train, 1)
        model.requires_grad_(True)
        train(model, optimizer, *pretrained().train, 10)
        return (weights(model[2]) - before).norm().item()

    assert moved(head_first=True) == pytest.approx(moved(head_first=False), rel=0.2)


@pytest.mark.parametrize("make", [AGD, Modular])
def test_a_new_network_trains_on_or_beside_a_frozen_one_as_it_does_alone(make):
    body, (x, y) = adapted(lambda model: None)[:4], pretrained().train
    head = nn.Sequential(nn.Linear(192, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 10))
    nn.init.zeros_(head[3].weight)
    alone, whole = copy.deepcopy(head), nn.Sequential(body, head)
    train(alone, make(alone), body(x), y, 5)
    train(whole, make(whole), x, y, 5)
    assert torch.equal(weights(head), weights(alone))
