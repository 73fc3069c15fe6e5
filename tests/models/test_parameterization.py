import copy
import io
import math
import pickle
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import occamlab as ol
from occamlab.models import cnn, lazy, mlp, parameterize, transformer
from occamlab.optim import AGD

D, OUT = 6, 3


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def network(width, scheme="mup", optimizer="sgd", **options):
    model = mlp(D, OUT, depth=2, width=width, **options).double()
    return parameterize(model, scheme, optimizer=optimizer)


def weights(model):
    return [layer.weight.detach().clone() for layer in model if isinstance(layer, nn.Linear)]


def step(model, optimizer, x):
    optimizer.zero_grad()
    (model(x) - 1).square().mean().backward()
    optimizer.step()


# Tables 2.1 and 7.1 for the input, hidden and readout layers, with the constants in D and OUT:
# the deviation of the effective weight, and its rate (multiplier squared times gradient factor).
def table(scheme, n):
    deviations = [D**-0.5, n**-0.5, 1 / n if scheme == "mup" else n**-0.5]
    rates = {"standard": [1 / n] * 3, "ntk": [1 / D, 1 / n, 1 / n]}
    return deviations, rates.get(scheme, [n / D, 1, OUT / n])


@pytest.mark.parametrize("n", [96, 384])
@pytest.mark.parametrize(
    ("scheme", "optimizer"),
    [(s, o) for s in ("standard", "mup", "spectral") for o in ("sgd", "adam")] + [("ntk", "sgd")],
)
def test_initial_scales_and_one_step_follow_the_tables(scheme, optimizer, n):
    model, x = network(n, scheme, optimizer, bias=False), torch.randn(5, D).double()
    before, (deviations, rates) = weights(model), table(scheme, n)
    for weight, deviation in zip(before, deviations, strict=True):
        if scheme == "spectral":
            scale = math.sqrt(weight.shape[0] / weight.shape[1])
            np.testing.assert_allclose(torch.linalg.svdvals(weight), scale)
        else:
            assert weight.std() == pytest.approx(deviation, rel=3 / weight.numel() ** 0.5)

    u, v, w = plain = [weight.clone().requires_grad_() for weight in before]
    gradients = torch.autograd.grad(
        (((x @ u.T).relu() @ v.T).relu() @ w.T - 1).square().mean(), plain
    )
    if optimizer == "sgd":
        step(model, torch.optim.SGD(model.parameters(), 0.1), x)
    else:
        step(model, torch.optim.Adam(model.parameters(), 0.1, eps=1e-30), x)
        gradients = [gradient.sign() for gradient in gradients]
        rates = [1] * 3 if scheme == "standard" else [128 / D, 128 / n, 128 / n]
    for new, old, rate, gradient in zip(weights(model), before, rates, gradients, strict=True):
        torch.testing.assert_close(new - old, -0.1 * rate * gradient, rtol=1e-7, atol=1e-13)


def test_vectors_start_as_they_should_and_frozen_weights_are_kept():
    layers = (
        nn.Embedding(9, 64, padding_idx=2),
        nn.LayerNorm(64),
        nn.Linear(64, 64),
        nn.Linear(64, 2),
    )
    frozen = layers[2].weight.requires_grad_(False).clone()
    model = parameterize(nn.Sequential(*layers), "mup", optimizer="sgd", sigma_w=2, readout="3")
    assert model[0].weight[3:].detach().std() == pytest.approx(1, rel=0.15)
    assert model[3].weight.detach().std() == pytest.approx(2 / 64, rel=0.25)
    assert not model[0].weight[2].any()
    assert not model[3].bias.any()
    torch.testing.assert_close(model[1].weight, torch.ones(64))
    assert torch.equal(model[2].weight, frozen)


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    other = network(32, optimizer="adam")
    other.load_state_dict(torch.load(file, weights_only=True))
    return other


@pytest.mark.parametrize(
    "transform",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        saved_and_loaded,
        lambda model: copy.deepcopy(model).to(torch.float32).to(torch.float64),
        lambda model: nn.Sequential(copy.deepcopy(model)),
        lambda model: nn.DataParallel(copy.deepcopy(model), []).module,
        lambda model: nn.DataParallel(copy.deepcopy(model), []),
    ],
)
def test_scaling_and_guard_survive_copies_wrappers_and_schedulers(transform):
    model, x = network(32, optimizer="adam"), torch.randn(5, D).double()
    model(x).sum().backward()
    other = transform(model)
    with pytest.raises(ol.InputError, match="optimizer='adam', but SGD"):
        step(other, torch.optim.SGD(other.parameters(), 0.1), x)

    # The reference has plain layers, and a rate for each parameter that follows the schedule.
    plain = mlp(D, OUT, depth=2, width=32).double()
    groups = []
    for name, parameter in plain.named_parameters():
        index, attribute = name.split(".")
        parameter.data.copy_(getattr(model[int(index)], attribute))
        factor = 128 / parameter.shape[1] if attribute == "weight" else 1
        groups.append({"params": [parameter], "factor": factor})
    reference = torch.optim.Adam(groups, eps=1e-16)
    optimizer = torch.optim.Adam(other.parameters(), eps=1e-16)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, 10, cycle_momentum=False)
    start = model(x)
    for _ in range(4):
        for group in reference.param_groups:
            group["lr"] = group["factor"] * schedule.get_last_lr()[0]
        step(plain, reference, x)
        step(other, optimizer, x)
        schedule.step()
    torch.testing.assert_close(other(x), plain(x), rtol=1e-4, atol=1e-6)
    assert torch.equal(model(x), start)


def test_weights_of_another_scheme_are_refused():
    state = network(32, "ntk").state_dict()
    with pytest.raises(ol.InputError, match="saved with a multiplier"):
        network(32).load_state_dict(state)
    with pytest.raises(RuntimeError, match="Missing key"):
        mlp(D, OUT, depth=2, width=32).load_state_dict(state)


def test_optimizers_that_would_break_the_scaling_are_noticed():
    x, model = torch.randn(5, D).double(), network(32)
    before = weights(model)
    for optimizer in (torch.optim.AdamW(model.parameters()), AGD(model)):
        with pytest.raises(ol.InputError, match="optimizer='sgd'"):
            step(model, optimizer, x)
    assert all(map(torch.equal, before, weights(model)))
    with pytest.warns(UserWarning, match="Rprop"):
        step(model, torch.optim.Rprop(model.parameters()), x)

    model = network(32, optimizer="adam")
    with pytest.warns(UserWarning, match="Use AdamW"):
        step(model, torch.optim.Adam(model.parameters(), weight_decay=0.01), x)
    with pytest.warns(UserWarning, match="eps=0.01"):
        step(model, torch.optim.Adam(model.parameters(), eps=0.01), x)
    with warnings.catch_warnings(action="error"):
        step(model, torch.optim.AdamW(model.parameters()), x)
        for other in (nn.Linear(D, 1).double(), network(32, "spectral", "agd")):
            step(other, AGD(other), x)


def test_an_optimizer_that_has_stepped_before_is_still_checked():
    x, plain = torch.randn(5, D).double(), mlp(D, OUT, width=8).double()
    wide = network(8, optimizer="adam")
    grown, kept = (torch.optim.SGD(plain.parameters(), 0.1) for _ in range(2))
    for optimizer in (grown, kept):
        step(plain, optimizer, x)
    grown.add_param_group({"params": wide.parameters()})
    with pytest.raises(ol.InputError, match="optimizer='adam', but SGD"):
        step(wide, grown, x)
    with pytest.raises(ol.InputError, match="optimizer='adam', but SGD"):
        step(parameterize(plain, "mup", optimizer="adam"), kept, x)


def test_attention_scores_are_divided_by_the_size_of_a_head():
    model = nn.ModuleList([nn.MultiheadAttention(32, 2, batch_first=True), nn.Linear(32, 1)])
    attention, x = parameterize(model, "mup", optimizer="adam")[0], torch.randn(1, 5, 32)
    q, k, _ = (x @ (4 * attention.parametrizations.in_proj_weight.original).T).chunk(3, -1)
    expected = (q[..., :16] @ k[..., :16].mT / 16).softmax(-1)
    torch.testing.assert_close(attention(x, x, x, average_attn_weights=False)[1][:, 0], expected)

    model = parameterize(transformer(4, 7, depth=1, width=32, heads=2), "mup", optimizer="adam")
    query = pickle.loads(pickle.dumps(model)).blocks[0].query
    torch.testing.assert_close(query(x), x @ query.weight.T / 4)


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["mup", "ntk"])
def test_the_prior_of_a_factory_is_that_of_its_builds(scheme):
    def build():
        model = parameterize(
            mlp(2, 1, depth=1, width=4, activation="tanh"), scheme, optimizer="sgd"
        )
        nn.init.normal_(model[-1].parametrizations.bias.original)  # so that the scales matter
        return model

    x = torch.tensor([[2.0, 0.0], [-2.0, 0.0]])
    counts = ol.sample_prior(build, x, 2000, heads=1)
    u, v, b = torch.randn(10**5, 4) / 2**0.5, torch.randn(10**5, 4), torch.randn(10**5)
    signal = ((2 * u).tanh() * v).sum(1) / {"mup": 4, "ntk": 2}[scheme]
    expected = float((signal.abs() > b.abs()).float().mean())
    measured = counts.probability("01").value + counts.probability("10").value
    assert measured == pytest.approx(expected, abs=0.04)


def test_the_prior_of_a_built_model_is_refused_by_name():
    with pytest.raises(ol.InputError, match=r"parameterize.*function that builds"):
        ol.sample_prior(network(8), np.eye(D), 100)


def tied():
    model = nn.Sequential(nn.Embedding(5, 8), nn.Linear(8, 5))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize(
    ("build", "options", "cause"),
    [
        (lambda: "mlp", {}, "nn.Module"),
        (lambda: mlp(2, 1), {"scheme": "muP2"}, "scheme must be"),
        (lambda: mlp(2, 1), {"scheme": "ntk", "optimizer": "adam"}, "ntk scheme"),
        (lambda: mlp(2, 1), {"sigma_w": 0}, "sigma_w"),
        (lambda: cnn((1, 8, 8), 1), {"readout": "head"}, "readout must name"),
        (lambda: network(4), {}, "earlier parameterize"),
        (lambda: nn.LazyLinear(2), {}, "no shape yet"),
        (lambda: nn.ModuleList([nn.GRU(2, 2), nn.Linear(2, 1)]), {}, "recurrent"),
        (lambda: nn.Bilinear(2, 2, 2), {}, "unknown use"),
        (lambda: nn.Linear(2, 2, dtype=torch.cfloat), {}, "weight is complex"),
        (tied, {"scheme": "standard"}, "tied"),
    ],
)
def test_bad_input_is_named(build, options, cause):
    with pytest.raises(ol.InputError, match=cause):
        parameterize(build(), **{"scheme": "mup", "optimizer": "sgd", **options})


def test_a_large_alpha_stays_near_the_linearized_model():
    model = mlp(D, 1, depth=2, width=16, activation="tanh").double()
    x, y, test = torch.randn(8, D).double(), torch.randn(8).double(), torch.randn(8, D).double()

    def jacobian(inputs):
        rows = (torch.autograd.grad(model(row[None]), list(model.parameters())) for row in inputs)
        return torch.stack([torch.cat([part.flatten() for part in row]) for row in rows])

    features = jacobian(x)
    change = torch.zeros(features.shape[1], dtype=torch.float64)
    for _ in range(30):
        change -= 0.2 * features.T @ (features @ change - y) / 8
    gaps = []
    for alpha in (1, 100, 10_000):
        scaled = pickle.loads(pickle.dumps(lazy(model, alpha=alpha)))
        optimizer = torch.optim.SGD(scaled.parameters(), 0.2)
        for _ in range(30):
            optimizer.zero_grad()
            ((scaled(x)[:, 0] - y).square().mean() / 2).backward()
            optimizer.step()
        gaps.append(float((scaled(test)[:, 0].detach() - jacobian(test) @ change).norm()))
    assert gaps[0] > 0.02
    assert gaps[2] < 1e-3
    assert gaps[1] / gaps[2] == pytest.approx(100, rel=0.1)  # the gap falls as 1 / alpha


def test_lazy_starts_at_zero_with_dropout_norms_and_a_scheme():
    inner = nn.Sequential(nn.Linear(D, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    model, x = lazy(parameterize(inner, "ntk", optimizer="sgd"), alpha=50), torch.randn(9, D)
    assert not model(x).any()
    assert not model.eval()(x).any()
    step(model, torch.optim.SGD(model.parameters(), 0.1), x)
    other = lazy(inner, alpha=1).eval()
    other.load_state_dict(model.state_dict())
    assert model(x).any()
    assert torch.equal(other(x), model(x))
    with pytest.raises(ol.InputError, match="but Adam"):
        step(model, torch.optim.Adam(model.parameters()), x)
    with pytest.raises(ol.InputError, match="alpha"):
        lazy(inner, alpha=0)


def test_lazy_takes_the_scores_out_of_a_result():
    inner, x = nn.Linear(D, OUT), torch.randn(5, D)
    inner.register_forward_hook(lambda layer, inputs, y: {"features": inputs[0], "logits": y})
    model = lazy(inner, alpha=10)
    model.trained.bias.data += 1
    torch.testing.assert_close(model(x), torch.ones(5, OUT), atol=1e-4, rtol=0)
