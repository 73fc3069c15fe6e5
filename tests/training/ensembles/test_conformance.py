"""What the `Sampler` protocol promises, for the trained samplers beside the prior's."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import occamlab as ol
from occamlab.counts.running.counting import count_functions
from occamlab.models.reading.network import read
from occamlab.priors.sampling import choose_sampler
from occamlab.training.ensembles.jobs import TrainingSets, make_recipe
from occamlab.training.ensembles.samplers import EffectiveSampler, TrainedSampler
from tests.training.marks import quick

X = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)
Y = X[:, 0] > 0
MODEL = "mlp:depth=1,width=4"
OPTIONS = {"optimizer": "adam", "lr": 0.1, "batch_size": 2, "loss": "bce", "max_steps": 2}
KINDS = ["prior", "effective", "fused", "batched", "loop"]


def make(kind):
    network = read(MODEL, X)
    if kind == "prior":
        return choose_sampler(network, X, heads=1, path="loop")
    if kind == "effective":
        recipes = [make_recipe(max(k, 1), **OPTIONS) for k in range(len(X))]
        return EffectiveSampler(network, X, recipes, shuffle=True)
    sets, recipe = TrainingSets(Y, len(X), 1, size=3), make_recipe(3, stop="steps", **OPTIONS)
    return TrainedSampler(network, X, sets, recipe, path=kind)


def counted(sampler, draws, seed, executor=None):
    marks = {"inputs_fingerprint": "x", "sampler_fingerprint": "sampler"}
    return count_functions(sampler, draws, seed=seed, executor=executor, **marks)


@pytest.mark.parametrize("kind", quick(KINDS, "effective", "fused"))
def test_a_seed_and_a_chunk_name_the_draws(kind):
    sampler = make(kind)
    count = min(sampler.chunk_size, 8 * sampler.heads)

    def draws(seed, first_chunk, source=sampler):
        chunks = range(first_chunk, first_chunk + 8 * sampler.heads // count)
        return np.concatenate([source.draw(seed, chunk, count) for chunk in chunks])

    words = draws(0, 0)
    assert sampler.chunk_size % sampler.heads == 0
    assert sampler.space.unpack(words).shape == (8 * sampler.heads, len(X))
    np.testing.assert_array_equal(sampler.draw(0, 0, 1), words[:1])
    np.testing.assert_array_equal(draws(0, 0, pickle.loads(pickle.dumps(sampler))), words)
    assert not np.array_equal(draws(1, 0), words)
    assert not np.array_equal(draws(0, 8), words)


@pytest.mark.parametrize(
    ("path", "runs"), quick([("fused", 1500), ("batched", 5), ("loop", 5)], ("fused", 1500))
)
def test_counting_a_trained_sampler_gives_its_ensemble(path, runs):
    with ThreadPoolExecutor(2) as pool:
        counts = counted(make(path), runs, seed=4, executor=pool)
        options = {"train_size": 3, "stop": "steps", "seed": 4, "path": path, **OPTIONS}
        ensemble = ol.sample_trained(MODEL, X, Y, runs, executor=pool, **options)
    assert counts.total == runs
    assert dict(counts.most_common()) == dict(ensemble.counts.most_common())
