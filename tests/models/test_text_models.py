"""Token and dictionary inputs, against plain loops over the model as its author would call it."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency
from torch import nn

import occamlab as ol

TOKENS = torch.tensor([[3, 4, 2, 5], [3, 2, 0, 0], [5, 0, 0, 0]])
INPUTS = {
    "ids": TOKENS,
    "mask": TOKENS > 0,
    "extra": torch.tensor([[[0.5, -1.0]], [[2.0, 0.25]], [[-1.5, 0.0]]]),
}


class Keywords(nn.Module):
    def __init__(self, outputs=1):
        super().__init__()
        self.tokens, self.side = nn.Embedding(6, 4), nn.Linear(2, 4)
        self.head = nn.Linear(4, outputs)

    def forward(self, mask, ids, extra):
        pooled = self.tokens(ids).masked_fill(~mask[..., None], 0).sum(1)
        return self.head((pooled + self.side(extra[:, 0, :])).relu())


class Batch(Keywords):
    def forward(self, batch):
        return super().forward(**batch)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def assert_same_law(counts, outputs):
    plain = Counter("".join(str(int(value > 0)) for value in row.ravel()) for row in outputs)
    drawn = dict(counts.most_common(2**counts.m))
    table = np.array([[each.get(f, 0) for f in plain | drawn] for each in (plain, drawn)])
    assert chi2_contingency(table[:, table.sum(0) >= 10]).pvalue > 1e-3


@pytest.mark.parametrize("build", [ol.models.bag, ol.models.lstm, ol.models.transformer])
@pytest.mark.parametrize("padding", [0, 6])
def test_padding_changes_nothing(build, padding):
    model = build(4, 3, vocabulary_size=7, padding_token=padding, width=8).double()
    texts = [[3, 4, 2, 5], [3, 2], [5]]
    alone = torch.cat([model(torch.tensor([text])) for text in texts])
    right = torch.tensor([text + [padding] * (9 - len(text)) for text in texts])
    for x in (right, right.roll(2, 1), right.roll(5, 1)):
        torch.testing.assert_close(model(x), alone)
    assert model(torch.full((1, 4), padding)).isfinite().all()
    reversed_text = model(torch.tensor([texts[0][::-1]]))[0]
    assert torch.allclose(reversed_text, alone[0]) == (build is ol.models.bag)


def test_the_lstm_is_torchs_bidirectional_one_on_packed_sequences():
    model = ol.models.lstm(4, 2, vocabulary_size=6, width=5)
    both = nn.LSTM(5, 5, batch_first=True, bidirectional=True)
    backwards = {f"{name}_reverse": value for name, value in model.backwards.state_dict().items()}
    both.load_state_dict(model.forwards.state_dict() | backwards)
    packed = nn.utils.rnn.pack_padded_sequence(model.tokens(TOKENS), [4, 2, 1], batch_first=True)
    states, _ = nn.utils.rnn.pad_packed_sequence(both(packed)[0], True, -torch.inf)
    torch.testing.assert_close(model(TOKENS), model.top(states.amax(1)))


@pytest.mark.slow
def test_the_prior_on_texts_is_that_of_a_plain_loop():
    counts = ol.sample_prior("bag:width=4", ["a a b c", "b a", "c"], 3000, heads=1)
    tokens = torch.tensor([[2, 2, 3, 4], [3, 2, 0, 0], [4, 0, 0, 0]])
    outputs = []
    for _ in range(1500):
        embedded = nn.Embedding(5, 4)(tokens)
        pooled = torch.stack([embedded[i, :n].sum(0) / n**0.5 for i, n in enumerate([4, 2, 1])])
        outputs.append(nn.Linear(4, 1)(nn.Linear(4, 4)(pooled).relu()))
    assert_same_law(counts, outputs)


@pytest.fixture(scope="module")
def plain_draws():
    """Outputs, and the products of their gradients."""
    outputs, products = [], []
    with torch.random.fork_rng():
        torch.manual_seed(1)
        for _ in range(1000):
            model = Keywords()
            scores = model(**INPUTS)[:, 0]
            parts = torch.autograd.grad(
                scores, list(model.parameters()), torch.eye(3), is_grads_batched=True
            )
            jacobian = torch.cat([part.flatten(1) for part in parts], dim=1)
            outputs.append(scores.detach().numpy())
            products.append((jacobian @ jacobian.T).numpy())
    return np.array(outputs), np.array(products)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "path"), [(Keywords, "batched"), (Batch(), "loop")])
def test_the_prior_on_a_dictionary_is_that_of_a_plain_loop(model, path, plain_draws):
    assert_same_law(ol.sample_prior(model, INPUTS, 2000, heads=1, path=path), plain_draws[0])


@pytest.mark.slow
def test_kernels_on_a_dictionary_are_those_of_a_plain_loop(plain_draws):
    outputs, products = plain_draws
    last = {key: value[1:] for key, value in INPUTS.items()}
    for kernel, samples in (
        (ol.kernels.nngp(Keywords, INPUTS, last), outputs[:, :, None] * outputs[:, None, 1:]),
        (ol.kernels.ntk(Batch, INPUTS, parameterization="standard"), products),
    ):
        error = np.hypot(kernel.stderr, samples.std(0) / np.sqrt(len(samples)))
        assert (abs(np.asarray(kernel) - samples.mean(0)) < 4 * error).all()


def test_entries_reach_the_model_exactly():
    seen = []

    class Spy(nn.Linear):
        def forward(self, **entries):
            seen.append(entries)
            return super().forward(entries["size"][:, None])

    x = {"big": np.array([2**40 + 1, 3]), "size": np.array([0.1, 2.0]), "flag": [True, False]}
    ol.sample_prior(lambda: Spy(1, 1), x, 1, path="loop")
    assert seen[-1]["big"].tolist() == [2**40 + 1, 3]
    assert [seen[-1][key].dtype for key in x] == [torch.int64, torch.float32, torch.bool]


def test_head_only_is_the_gaussian_process_on_the_bodys_features():
    model = Keywords()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    seen = []
    with model.head.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        model(**INPUTS)
    features = seen[0].detach().double().numpy()
    fixed, init = ol.models.head_only(model), ol.Gaussian(2.0, 0.5)
    kernel = features @ features.T + 0.25
    np.testing.assert_allclose(ol.kernels.nngp(fixed, INPUTS, init=init), kernel, rtol=1e-5)
    process = np.random.default_rng(0).multivariate_normal(np.zeros(3), kernel, 20_000)
    assert_same_law(ol.sample_prior(fixed, INPUTS, 20_000, init=init, heads=1), process)
    # torch's own law is uniform on ±1/2 here.
    own = (features @ features.T + 1) / 12
    np.testing.assert_allclose(ol.kernels.nngp(fixed, INPUTS), own, rtol=1e-5)
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())


def test_a_fixed_body_keeps_its_batch_norm_statistics():
    body = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout())
    x = torch.randn(5, 2)
    body(10 + torch.randn(9, 2))
    fixed = ol.models.head_only(nn.Sequential(body, nn.Linear(3, 4, bias=False), nn.Softmax(1)))
    kernel = ol.kernels.nngp(fixed, x)
    assert body.training
    features = body.eval()(x).detach().numpy()
    np.testing.assert_allclose(kernel, features @ features.T / 9, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (Keywords, {"ids": TOKENS}, "forward takes 'mask', 'ids', 'extra'"),
        (Keywords, INPUTS | {"more": TOKENS}, "unexpected keyword argument 'more'"),
        ("mlp", INPUTS, "the inputs are a dictionary"),
        ("mlp", ["a b", "b"], "Choose from bag, lstm, transformer"),
        ("lstm", TOKENS, "lstm:vocabulary_size=N"),
        ("lstm:vocabulary_size=4", TOKENS, "outside the model's embedding"),
        ("pretrained:name=any", TOKENS, "needs texts"),
        ("pretrained:name=./absent", ["a"], "no folder"),
        ("pretrained:any", ["a"], "pretrained:name=NAME"),
        ("pretrained:name=any,redraw=body", ["a"], "head, all"),
        (ol.models.head_only(nn.Sequential(nn.Linear(4, 1), nn.Tanh())), TOKENS, "straight from"),
    ],
)
def test_bad_input(model, x, message):
    with pytest.raises(ol.InputError, match=message):
        ol.sample_prior(model, x, 1)


def test_two_dictionaries_must_be_padded_alike():
    with pytest.raises(ol.InputError, match="padded to the same length"):
        ol.kernels.nngp(Keywords, INPUTS, INPUTS | {"ids": TOKENS[:, :2]})
