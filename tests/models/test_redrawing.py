"""The traps in drawing a user's model again."""

import copy
import math
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn.utils import parametrizations, prune

from occamlab import InputError
from occamlab.models import Gaussian
from occamlab.models.drawing.laws import Law
from occamlab.models.reading.network import read

X = np.random.default_rng(0).normal(size=(20, 16)).astype(np.float32)
TOKENS = np.random.default_rng(0).integers(30, size=(12, 5))

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def plain(width=64):
    return nn.Sequential(nn.Linear(16, width), nn.ReLU(), nn.Linear(width, 1))


def initialised(weight, bias=None):
    def build():
        model = plain()
        for layer in model[::2]:
            weight(layer.weight)
            if bias:
                bias(layer.bias)
        return model

    return build


def laws(network):
    return {row.name: row.law for row in network.parameters}


def assert_scale(tensor, std):
    # Five standard errors of a normal sample's root mean square; a uniform one's are smaller.
    measured = tensor.detach().square().mean().sqrt().item()
    assert measured == pytest.approx(std, rel=5 / math.sqrt(2 * tensor.numel()))


def assert_redrawn(network, x=X):
    first, again, other = (network.forward(network.draw(seed), x) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


class Bare(nn.Module):
    def __init__(self, values=torch.randn, requires_grad=True):
        super().__init__()
        self.scale = nn.Parameter(values(16), requires_grad)
        self.body = plain()

    def forward(self, x):
        return self.body(x * self.scale)


class Tied(nn.Module):
    def __init__(self, owner):
        super().__init__()
        self.embedding, self.out = nn.Embedding(30, 64), nn.Linear(64, 30)
        self.embedding.weight = self.out.weight = getattr(self, owner).weight

    def forward(self, x):
        return self.out(self.embedding(x).mean(1))


def test_default_laws_are_exact_and_draws_follow_them():
    network = read(plain(256), X)
    assert [(law.kind, round(law.scale, 9)) for law in laws(network).values()] == [
        *[("uniform", 1 / 4)] * 2,
        *[("uniform", 1 / 16)] * 2,
    ]
    weights = network.draw(3)[0].weight.detach().flatten()
    assert stats.kstest(weights, stats.uniform(-0.25, 0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (nn.init.kaiming_normal_, Law("normal", math.sqrt(2 / 16))),
        (nn.init.xavier_uniform_, Law("uniform", math.sqrt(6 / 80))),
        (lambda w: w.data.mul_(-3), Law("uniform", 0.75)),
        (lambda w: w.data.copy_(torch.randn(w.shape) / 4), Law("normal", 0.25)),
        (lambda w: setattr(w, "data", 2 * torch.rand(w.shape) - 1), Law("uniform", 1.0)),
        (lambda w: nn.init.constant_(w, 0.5), Law("constant", 0.5)),
        (nn.init.orthogonal_, None),
        (lambda w: nn.init.trunc_normal_(w, std=0.4), None),
        (lambda w: nn.init.normal_(w, mean=1), None),
        (lambda w: w.data[0].zero_(), None),
        (lambda w: w.data.copy_(torch.randn(w.shape[1])), None),
        (lambda w: w.data.div_(w.data.std()), None),
        (lambda w: w.data.numpy().__imul__(2), None),
        (lambda w: nn.init.normal_(w, std=1 + (random.random() < 1e-3)), None),
        (lambda w: nn.init.normal_(w, std=1 + bool(torch.rand(1) < 1e-3)), None),
    ],
)
def test_a_factorys_law_is_exact_or_unknown(change, expected):
    network = read(initialised(change), X)
    law = laws(network)["0.weight"]
    assert (network.mlp is None) == (expected is None)
    if expected is None:
        assert law is None
    else:
        assert (law.kind, law.scale) == (expected.kind, pytest.approx(expected.scale))
    assert_redrawn(network)


def test_unknown_laws_come_from_the_factory_itself():
    weight = read(initialised(nn.init.orthogonal_), X).draw(5)[0].weight
    torch.testing.assert_close(weight.T @ weight, torch.eye(16))


def test_cloned_layers_stay_equal_from_a_factory_and_are_noted_in_a_module():
    def build():
        layer = nn.Linear(16, 16)
        return nn.Sequential(layer, nn.Tanh(), copy.deepcopy(layer), nn.Linear(16, 1))

    drawn = read(build, X).draw(1)
    assert drawn[0].weight.equal(drawn[2].weight)
    assert any("copies of each other" in note for note in read(build(), X).notes)


def test_children_are_reset_before_parents():
    class Translator(nn.Module):
        def __init__(self):
            super().__init__()
            self.core = nn.Transformer(16, 2, 1, 1, 128, batch_first=True)

        def forward(self, x):
            return self.core(x[:, None], x[:, None])[:, 0]

    layer = read(Translator(), X).draw(1).core.encoder.layers[0]
    assert_scale(layer.linear2.weight, math.sqrt(2 / (16 + 128)))
    assert_scale(layer.self_attn.in_proj_weight, math.sqrt(2 / (16 + 48)))
    assert not layer.self_attn.out_proj.bias.any()


def test_a_bare_parameter_is_refused_unless_constant_frozen_or_from_a_factory():
    for init in (None, Gaussian()):
        with pytest.raises(InputError, match=r"'scale' \(a bare nn.Parameter\).*function"):
            read(Bare(), X, init=init)
    assert laws(read(Bare, X))["scale"] == Law("normal", 1.0)
    assert read(Bare(torch.ones), X).draw(1).scale.eq(1).all()
    frozen = Bare(requires_grad=False)
    network = read(frozen, X)
    assert network.draw(1).scale.equal(frozen.scale)
    assert_redrawn(network)
    with pytest.raises(InputError, match="bare"):
        read(Bare(lambda _: torch.randn(1)), X)


@pytest.mark.parametrize(
    "build",
    [
        initialised(nn.init.kaiming_normal_),
        initialised(nn.init.xavier_uniform_, nn.init.zeros_),
        initialised(nn.init.orthogonal_),
        initialised(lambda w: w, nn.init.zeros_),
        initialised(lambda w: nn.init.trunc_normal_(w, std=0.1, a=-0.2, b=0.2)),
        initialised(lambda w: nn.init.normal_(w, std=1 / math.sqrt(48))),
        initialised(lambda w: w.data.mul_(0.5)),
        initialised(
            lambda w: w.data.mul_(1.1 if len(w) > 1 else 1)
        ),  # just past the default's edge
        initialised(lambda w: nn.init.normal_(w, std=3), nn.init.normal_),
    ],
)
def test_a_custom_initialisation_is_refused_and_gaussian_then_works(build):
    model = build()
    with pytest.raises(InputError, match=r"custom initialisation.*function.*Gaussian"):
        read(model, X)
    assert read(model, X, init=Gaussian(2)).mlp[0].weight == Law("normal", 0.5)


@pytest.mark.parametrize(("steps", "reloaded"), [(20, False), (20, True), (300, True)])
def test_a_trained_module_gets_default_weights_and_a_warning(steps, reloaded):
    model, x = plain(), torch.from_numpy(X)
    optimizer = torch.optim.SGD(model.parameters(), 0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        (model(x)[:, 0] - 3 * x[:, 0]).square().mean().backward()
        optimizer.step()
    if reloaded:
        state, model = model.state_dict(), plain()
        model.load_state_dict(state)
    with pytest.warns(UserWarning, match="look trained"):
        network = read(model, X)
    assert any("look trained" in note for note in network.notes)
    assert network.fingerprint == read(plain(), X).fingerprint


@pytest.mark.slow
def test_tiny_stock_modules_are_never_refused():
    for _ in range(30):
        model = nn.Sequential(nn.Linear(1, 1), nn.PReLU(), nn.Linear(1, 2), nn.Linear(2, 1))
        assert len(read(model, X[:, :1]).notes) == 1


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize(("owner", "std"), [("embedding", 1), ("out", 1 / math.sqrt(3 * 64))])
def test_tied_weights_stay_tied_at_their_own_scale(owner, std, built):
    network = read(Tied(owner) if built else lambda: Tied(owner), TOKENS)
    drawn = network.draw(1)
    assert drawn.out.weight is drawn.embedding.weight
    assert_scale(drawn.out.weight, std)
    assert network.head is None


def test_a_meta_module_is_refused():
    with pytest.raises(InputError, match="meta device"):
        read(plain().to("meta"), X)


REPARAMETRIZATIONS = {
    "weight norm": parametrizations.weight_norm,
    "old weight norm": nn.utils.weight_norm,
    "spectral norm": parametrizations.spectral_norm,
    "old spectral norm": nn.utils.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "pruning": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("init", [None, Gaussian(2)])
@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("kind", REPARAMETRIZATIONS)
def test_computed_weights_are_really_redrawn(kind, built, init):
    def build():
        model = plain()
        REPARAMETRIZATIONS[kind](model[0])
        return model

    network = read(build() if built else build, X, init=init)
    modules = [network.draw(seed) for seed in (1, 2)]
    for module in modules:
        network.forward(module, X)
    first, second = (module[0].weight.detach() for module in modules)
    assert not torch.allclose(first, second, atol=1e-2)
    assert network.mlp is None
    if "weight norm" in kind:
        assert_scale(first, 0.5 if init else 1 / math.sqrt(48))
    elif kind == "pruning":
        assert (first == 0).sum() == 512
    else:
        assert torch.linalg.matrix_norm(first, 2) == pytest.approx(1, abs=0.05)
    assert_redrawn(network)


@pytest.mark.parametrize("built", [False, True])
def test_lazy_layers_take_their_shape_from_the_inputs(built):
    def build():
        return nn.Sequential(nn.LazyLinear(8), nn.ReLU(), nn.LazyLinear(1))

    model = build()
    network = read(model if built else build, X)
    assert [layer.fan_in for layer in network.mlp] == [16, 8]
    assert network.mlp[0].weight.scale == pytest.approx(0.25)
    assert model[0].has_uninitialized_params()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["Bert", "GPT2"])
def test_hugging_face_models_are_redrawn_with_their_own_initialisation(family):
    with warnings.catch_warnings(action="ignore"):
        import transformers
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokens = {"vocab_size": 30, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    config = getattr(transformers, f"{family}Config")(**sizes, **tokens, intermediate_size=32)
    model = getattr(transformers, f"{family}ForSequenceClassification")(config)
    network = read(model, TOKENS, outputs=1)
    first, second = network.draw(1), network.draw(2)
    for name, weight in first.named_parameters():
        if weight.numel() > 500:
            assert_scale(weight, model.get_parameter(name).square().mean().sqrt().item())
            assert not weight.equal(second.get_parameter(name))
    assert network.forward(first, TOKENS).shape == (12, 1)
    assert_redrawn(network, TOKENS)


def test_a_factory_that_seeds_itself_is_overruled_or_refused():
    def seeded(build):
        return lambda: (torch.manual_seed(0), np.random.seed(0), build())[-1]  # noqa: NPY002

    network = read(seeded(plain), X)
    assert any("seed is ignored" in note for note in network.notes)
    assert_redrawn(network)
    with pytest.raises(InputError, match="fixes its own random seed"):
        read(seeded(initialised(nn.init.orthogonal_)), X)


def test_a_factory_with_a_generator_of_its_own_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="generator of its own"):
        read(initialised(lambda w: w.data.copy_(torch.tensor(rng.normal(size=w.shape)))), X)


def test_a_factory_that_returns_one_module_leaves_it_alone():
    model = plain()
    before = model[0].weight.clone()
    assert_redrawn(read(lambda: model, X))
    assert model[0].weight.equal(before)
    assert model.training


def test_a_factory_that_loads_fixed_weights_is_not_taken_for_a_prior():
    state = plain().state_dict()

    def load():
        model = plain()
        model.load_state_dict(state)
        return model

    assert_redrawn(read(load, X))


def test_random_buffers_and_attributes_are_redrawn_by_a_factory():
    class Fourier(nn.Module):
        def __init__(self):
            super().__init__()
            self.frequencies = torch.randn(16, 8)
            self.out = nn.Linear(8, 1)

        def forward(self, x):
            return self.out(torch.sin(x @ self.frequencies))

    network = read(Fourier, X)
    assert not network.draw(1).frequencies.equal(network.draw(2).frequencies)


def test_a_random_buffer_on_a_branch_that_was_not_taken_is_redrawn():
    class Rare(nn.Linear):
        def __init__(self):
            super().__init__(16, 1)
            self.register_buffer("shift", torch.randn(16))

        def forward(self, x):
            return super().forward(x + self.shift if x.max() > 99 else x)

    network = read(Rare, X)
    assert not network.draw(1).shift.equal(network.draw(2).shift)


def test_layers_that_a_copy_would_miss_are_rebuilt_or_refused():
    class Closure(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = plain()
            self.call = lambda x: self.body(x)

        def forward(self, x):
            return self.call(x)

    assert_redrawn(read(Closure, X))
    with pytest.raises(InputError, match="lambda"):
        read(Closure(), X)


def test_draws_in_threads_equal_draws_in_turn():
    network = read(initialised(nn.init.orthogonal_), X)

    def outputs(seed):
        return network.forward(network.draw(seed), X)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(outputs, range(24))), list(map(outputs, range(24)))
        )


def test_torch_is_seeded_with_more_than_32_bits():
    from occamlab.models.drawing.randomness import _seed_torch

    words = np.random.default_rng(0).integers(2**32, size=(2, 624), dtype=np.uint32)
    words[1, 0] = words[0, 0]
    draws = [(_seed_torch(row), torch.rand(5000))[1] for row in words]
    assert not draws[0].equal(draws[1])
    assert stats.kstest(draws[0], "uniform").pvalue > 1e-3


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("built", [False, True])
def test_the_caller_is_left_as_it_was(built, fails):
    def build():
        random.random(), np.random.rand()  # noqa: NPY002
        return nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))

    def snapshot():
        return (
            [value.tolist() for value in model.state_dict().values()],
            [(m.training, list(m._forward_hooks), list(m._forward_pre_hooks)) for m in model],
            torch.get_rng_state().tolist(),
            str(np.random.get_state()),  # noqa: NPY002
            random.getstate(),
            torch.get_num_threads(),
            X.tolist(),
        )

    model = build()
    model[0].register_forward_pre_hook(lambda _, args: args[0].mul_(2))
    before = snapshot()
    if fails:
        with pytest.raises(InputError):
            read(model if built else build, X[:, :5])
    else:
        assert_redrawn(read(model if built else build, X, outputs=1))
    assert snapshot() == before


@pytest.mark.parametrize("keep", [nn.Module.register_buffer, setattr])
def test_a_tensor_that_a_reset_draws_is_drawn_again(keep):
    class Shifted(nn.Linear):
        def reset_parameters(self):
            super().reset_parameters()
            keep(self, "shift", torch.randn(16))

        def forward(self, x):
            return super().forward(x + self.shift)

    network = read(Shifted(16, 1), X)
    assert not network.draw(1).shift.equal(network.draw(2).shift)
    assert not any("shift" in note for note in network.notes)


def test_a_buffer_that_no_reset_draws_is_kept_with_a_note():
    model = plain()
    model[0].register_buffer("shift", torch.randn(16))
    network = read(model, X)
    assert network.draw(1)[0].shift.equal(model[0].shift)
    assert any("'0.shift' are not drawn again" in note for note in network.notes)


def test_a_reset_that_seeds_itself_is_refused():
    class Seeded(nn.Linear):
        def reset_parameters(self):
            nn.init.orthogonal_(self.weight, generator=torch.Generator().manual_seed(0))

    with pytest.raises(InputError, match="reset_parameters method fixes its own random seed"):
        read(Seeded(16, 2, bias=False), X)


def test_an_output_that_is_always_zero_is_pointed_out():
    with pytest.warns(UserWarning, match="exactly 0.*underflow"):
        read("mlp:depth=10,width=8,activation=tanh,bias=false", X, init=Gaussian(1e-6))


def test_weights_that_the_forward_pass_caches_are_rebuilt_or_pointed_out():
    class Cached(nn.Linear):
        def __init__(self):
            super().__init__(16, 1)
            self.cache = None

        def forward(self, x):
            if self.cache is None:
                self.cache = 2 * self.weight
            self.last_output = x @ self.cache.T + self.bias
            return self.last_output

    assert_redrawn(read(Cached, X))
    with pytest.warns(UserWarning, match="tensors 'cache' are not drawn again"):
        read(Cached(), X)


def test_a_reset_that_uses_numpy_leaves_the_other_layers_their_laws():
    class Layer(nn.Linear):
        def reset_parameters(self):
            self.weight.data.copy_(torch.tensor(np.random.randn(*self.weight.shape)))  # noqa: NPY002

    model = nn.Sequential(Layer(8, 16, bias=False), nn.ReLU(), nn.Linear(16, 1))
    network = read(model, np.eye(8))
    assert [row.law is None for row in network.parameters] == [True, False, False]
    assert network.head is not None
