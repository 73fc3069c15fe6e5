import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

import occamlab as ol
from occamlab.models.reading.network import read
from occamlab.training.ensembles.jobs import TrainingSets
from occamlab.training.ensembles.recipe import ADAM, ADVSGD, Recipe
from occamlab.training.ensembles.schedule import new_schedule, next_batch, record_losses
from tests.statistics import SIGNIFICANCE

X = ol.data.hypercube(4)
Y = X[:, 0].astype(int)
SMALL = "mlp:depth=1,width=8"
TEN = [9, 15, 28, 64, 89, 93, 100, 113, 123, 125]


def train(model=SMALL, x=X, y=Y, runs=3, **options):
    return ol.sample_trained(model, x, y, runs, **{"train_size": 8, "lr": 0.05, **options})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ones", "published"),
    [
        ([9, 125], {1: 0.026, 8: 0.350}),
        (TEN, {1: 0.139, 8: 0.368}),
        ([*TEN, 0, 8, 29, 36, 40, 73, 106, 112, 118, 122], {1: 0.245, 8: 0.406}),
    ],
)
@pytest.mark.parametrize("sigma_w", [1, 8])
def test_the_published_errors_of_advsgd(ones, published, sigma_w):
    """Mingard, Rees, Valle-Pérez and Louis (2025), at m = 64."""
    y = np.isin(np.arange(128), ones)
    options = {"train_size": 64, "optimizer": "advsgd", "batch_size": 10}
    model, x = "mlp:depth=10,width=40,activation=tanh", ol.data.hypercube(7)
    result = ol.sample_trained(model, x, y, 50, init=ol.Gaussian(sigma_w), **options)
    assert result.unfitted == 0
    assert result.mean_test_error().value == pytest.approx(published[sigma_w], abs=0.04)


@pytest.mark.slow
def test_a_wide_last_layer_has_the_marginals_of_its_gaussian_process():
    x, rows, runs = 2 * X - 1.0, [0, 3, 5, 9, 14], 300
    y, init = (x[:, 0] * x[:, 1] < 0) | (x[:, 2] > 0), ol.Gaussian(1.5, [0.3, 0])
    model = "mlp:depth=1,width=1024"
    options = {"optimizer": "sgd", "lr": 5e-4, "momentum": 0.5, "loss": "mse", "stop": "converged"}
    options |= {"last_layer_only": True, "keep_outputs": True, "tolerance": 1e-7}
    result = ol.sample_trained(model, x, y, runs, train_indices=rows, init=init, **options)
    assert result.warning is None

    kernel = np.asarray(ol.kernels.nngp(model, x, init=init))
    test = np.delete(np.arange(16), rows)
    gain = np.linalg.solve(kernel[np.ix_(rows, rows)], kernel[np.ix_(rows, test)]).T
    mean = gain @ (2.0 * y[rows] - 1)
    spread = np.sqrt(np.diag(kernel[np.ix_(test, test)] - gain @ kernel[np.ix_(rows, test)]))
    standard = (result.outputs[:, test, 0] - mean) / spread
    assert np.abs(standard.mean(0)).max() < 4 / runs**0.5
    assert np.abs(standard.std(0) - 1).max() < 4 / (2 * runs) ** 0.5
    expected, seen = stats.norm.cdf(mean / spread), result.functions[:, test].mean(0)
    assert (np.abs(seen - expected) < 4 * np.sqrt(expected * (1 - expected) / runs)).all()


def recipe(optimizer, batch_size):
    return Recipe(optimizer, 0.0, 0.0, 0.0, 0.0, batch_size, False, 0, 0.0, 0)


def test_each_epoch_is_a_fresh_uniform_shuffle():
    schedule = new_schedule(np.random.default_rng(0), 4)
    batches = [next_batch(schedule, recipe(ADAM, 3), step).tolist() for step in range(6000)]
    assert {len(batch) for batch in batches[1::2]} == {1}
    epochs = np.reshape([example for batch in batches for example in batch], (-1, 4))
    moves = Counter(map(tuple, np.take_along_axis(epochs[:-1].argsort(1), epochs[1:], 1)))
    assert moves.keys() == set(permutations(range(4)))
    assert stats.chisquare(list(moves.values())).pvalue > SIGNIFICANCE


def test_advsgd_draws_by_the_softmax_of_the_last_three_losses():
    schedule, draws = new_schedule(np.random.default_rng(0), 4), 10_000
    for losses in ([9.0, 0.1], [1.0, 0.2], [0.7, 0.1], [0.6, 0.0]):
        record_losses(schedule, np.array([2, 0]), np.array(losses))
    record_losses(schedule, np.array([1]), np.array([0.0]))
    p = np.exp([0.3, 1.0, 2.3, 1.5])
    p /= p.sum()
    seen = Counter(tuple(next_batch(schedule, recipe(ADVSGD, 2), step)) for step in range(draws))
    pairs = list(permutations(range(4), 2))
    expected = [draws * p[i] * p[j] / (1 - p[i]) for i, j in pairs]
    assert stats.chisquare([seen[pair] for pair in pairs], expected).pvalue > SIGNIFICANCE


def test_untrained_runs_are_the_prior_and_training_sets_are_uniform():
    x, options = ol.data.hypercube(2), {"train_size": 2, "stop": "steps", "max_steps": 0}
    result = ol.sample_trained("perceptron:bias=false", x, "0110", 3000, **options)
    assert result.counts.probability("0000").value == pytest.approx(0.25, abs=4 * 0.0079)
    sets = Counter(map(tuple, result.train_indices))
    assert sets.keys() == set(combinations(range(4), 2))
    assert stats.chisquare(list(sets.values())).pvalue > SIGNIFICANCE


def test_a_built_in_model_gets_an_output_for_each_class():
    y = 2 * X[:, 0] + X[:, 1]
    result = train(y=torch.tensor(y), runs=20, train_size=12)
    assert result.counts.classes == 4
    assert (np.take_along_axis(result.functions == y, result.train_indices, 1)).all()
    np.testing.assert_allclose(result.test_errors, (result.functions != y).sum(1) / 4)
    assert dict(result.counts.most_common()) == Counter(
        "".join(map(str, labels)) for labels in result.functions
    )


class Pickling(ThreadPoolExecutor):
    """Sends work as a process pool does, without the seconds that starting one takes."""

    def submit(self, *work):
        return super().submit(*pickle.loads(pickle.dumps(work)))


@pytest.mark.slow
@pytest.mark.parametrize(("path", "runs"), [("fused", 70), ("batched", 3), ("loop", 2)])
def test_a_longer_ensemble_on_other_workers_starts_with_the_shorter(path, runs):
    with Pickling(2) as pool:
        longer = train(runs=2 * runs, keep_outputs=True, executor=pool, path=path)
    shorter = train(runs=runs, keep_outputs=True, path=path)
    np.testing.assert_allclose(shorter.outputs, longer.outputs[:runs], atol=1e-5)


def test_counts_pool_only_across_seeds_of_one_experiment(tmp_path):
    counts = train().counts
    (counts + train(seed=1).counts).save(tmp_path / "counts.parquet")
    assert ol.load(tmp_path / "counts.parquet").total == 6
    with pytest.raises(ol.InputError, match="overlap"):
        counts + counts
    for change in ({"lr": 0.04}, {"y": 1 - Y}, {"train_size": 9}):
        with pytest.raises(ol.InputError, match="different"):
            counts + train(seed=1, **change).counts


def test_an_ensemble_with_no_fitted_run_can_be_read():
    with pytest.warns(RuntimeWarning, match="3 of 3 runs diverged"):
        result = train(
            "perceptron", y=X.sum(1) % 2, optimizer="sgd", lr=1e3, loss="mse", train_size=16
        )
    assert (result.counts.total, result.counts.most_common(), len(result.steps)) == (0, [], 0)
    assert "3 unfitted (3 diverged)" in repr(result)
    assert np.isnan(result.mean_test_error().value)
    with pytest.raises(ol.InputError, match="no draws"):
        result.counts.probability(Y)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.cell = nn.Embedding(2, 4), nn.GRU(4, 6, batch_first=True)
        self.out = nn.Linear(6, 2)

    def forward(self, x):
        return self.out(self.cell(self.embed(x))[0][:, -1]).log_softmax(1)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.out = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.out(self.second(self.first(x).relu_()))


def sparse():
    return nn.Sequential(nn.Embedding(2, 3, sparse=True), nn.Flatten(), nn.Linear(12, 1))


def normalised():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "x", "method"),
    [
        (SMALL, X, "fused"),
        (nn.Linear(4, 1).double(), X, "batched"),
        (Tied, X, "batched"),
        (Recurrent, X.astype(np.int64), "loop"),
        (normalised, X, "fused"),
        (sparse, X.astype(np.int64), "loop"),
    ],
)
def test_auto_finds_a_path_that_trains_the_model_as_the_loop_does(model, x, method):
    result, loop = (train(model, x, keep_outputs=True, path=path) for path in ("auto", "loop"))
    assert (result.method, result.unfitted) == (method, 0)
    assert result.steps.max() > 0
    np.testing.assert_allclose(result.outputs, loop.outputs, atol=1e-4)


class TwoParts(nn.Linear):
    def forward(self, first, rest):
        return super().forward(torch.cat([first[:, None].float(), rest], 1))


@pytest.mark.slow
@pytest.mark.parametrize("path", ["batched", "loop"])
def test_a_dictionary_trains_as_the_array_that_it_was_cut_from(path):
    parts = {"first": X[:, 0].astype(np.int64), "rest": X[:, 1:].astype(np.float32)}
    options = {"keep_outputs": True, "path": path, "init": ol.Gaussian(1.0, 0.1)}
    cut, whole = train(TwoParts(4, 1), parts, **options), train(nn.Linear(4, 1), **options)
    assert cut.steps.max() > 0
    np.testing.assert_allclose(cut.outputs, whole.outputs, atol=1e-5)


def test_a_head_alone_trains_on_the_fixed_bodys_features():
    model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 1))
    features = model[:2](torch.tensor(X).float()).detach()
    options = {"keep_outputs": True, "init": ol.Gaussian(), "stop": "steps", "max_steps": 5}
    head, plain = train(ol.models.head_only(model), **options), train(model[2], features, **options)
    np.testing.assert_allclose(head.outputs, plain.outputs, atol=1e-5)


@pytest.mark.slow
def test_texts_are_learned():
    texts = 4 * ["good film", "good book", "bad film", "bad book"]
    labels = [text.startswith("good") for text in texts]
    result = train("lstm:width=4,hidden=8", texts, labels, runs=1, train_size=16)
    assert result.functions.tolist() == [labels]


@pytest.mark.parametrize("size", [8, 9])  # 9 leaves a last row on its own
def test_batch_norm_trains_on_the_batch_and_is_tested_on_the_training_sets_statistics(size):
    options = {"optimizer": "sgd", "lr": 0.3, "batch_size": 4, "stop": "steps", "max_steps": 6}
    result = train(normalised, runs=1, train_size=size, keep_outputs=True, **options)
    job = TrainingSets(Y, 16, 1, size).job(0, 0)
    module = read(normalised, X).drawer.draw(job.rng).train()
    optimizer = torch.optim.SGD(module.parameters(), 0.3)
    x, y = torch.tensor(X).float(), torch.tensor(Y).float()
    for step in range(6):
        batch = next_batch(job.schedule, recipe(ADAM, 4), step)
        rows = job.train[batch if len(batch) > 1 else job.schedule.order[5:]]
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(module(x[rows])[:, 0], y[rows]).backward()
        optimizer.step()
    with torch.no_grad():
        seen = module[0](x[job.train])
        module[1].running_mean, module[1].running_var = seen.mean(0), seen.var(0, correction=0)
        np.testing.assert_allclose(result.outputs[0], module.eval()(x), atol=1e-5)


def test_batch_norm_on_batches_of_one_sees_every_example():
    seen = set()

    class Watched(nn.Conv1d):
        def forward(self, x):
            seen.update([x[0, 0, 0].item()] if len(x) == 1 and torch.is_grad_enabled() else [])
            return super().forward(x)

    model = nn.Sequential(Watched(1, 2, 1), nn.BatchNorm1d(2), nn.Flatten(), nn.Linear(8, 1))
    x = np.arange(64.0).reshape(16, 1, 4)
    result = train(model, x, runs=1, batch_size=1, stop="steps", max_steps=8)
    assert seen >= set(4.0 * result.train_indices[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runs": 0}, "runs must be at least 1"),
        ({"y": Y[:5]}, "a label for each of the 16 inputs"),
        ({"y": 2 * Y - 1}, "class indices"),
        ({"y": ["no", "yes"] * 8}, "y must hold a class index"),
        ({"keep_outputs": "no"}, "keep_outputs must be True or False"),
        ({"runs": 10**8, "x": np.tile(X, (1000, 1)), "y": np.tile(Y, 1000)}, "limit of 100 GB"),
        ({"y": np.full(16, np.nan)}, "y holds NaN"),
        ({"y": 2 * Y, "model": nn.Linear(4, 2)}, "only 2 classes"),
        ({"y": 2 * Y, "model": nn.Linear(4, 1)}, "only 2 classes"),
        ({"train_size": None}, "either train_size"),
        ({"train_indices": [0]}, "either train_size"),
        ({"train_size": 17}, "past the limit of 16"),
        ({"train_size": None, "train_indices": []}, "empty"),
        ({"train_size": None, "train_indices": [0, 16]}, "rows 0 to 15"),
        ({"train_size": None, "train_indices": [1, 2, 1]}, "twice"),
        ({"train_size": None, "train_indices": Y > 0}, "row numbers"),
        ({"train_size": None, "train_indices": [[0], [1]]}, "each of the 3 runs"),
        ({"optimizer": "lion"}, "optimizer must be one of"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"stop": "never"}, "stop must be one of"),
        ({"lr": 0}, "lr must be above 0"),
        ({"momentum": 0.9}, "momentum is for sgd"),
        ({"temperature": 1}, "temperature is for sgld"),
        ({"batch_size": 0}, "batch_size"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"device": "abacus"}, "device 'abacus' cannot be used"),
        ({"executor": 4}, "executor"),
        ({"model": Tied, "path": "fused"}, "exactly once"),
        ({"optimizer": "modular", "path": "batched"}, "one network at a time"),
        ({"model": normalised, "path": "batched"}, "BatchNorm"),
        ({"model": normalised, "batch_size": 1}, "failed on a batch of 1 "),
        ({"model": nn.Linear(4, 1).requires_grad_(False)}, "no parameters to train"),
        ({"model": nn.Sequential(nn.Linear(4, 1), nn.Tanh()), "last_layer_only": True}, "linear"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ol.InputError, match=message):
        train(**change)
