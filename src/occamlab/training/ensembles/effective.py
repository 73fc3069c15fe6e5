"""The effective prior of a network and its optimiser."""

from typing import Any

import numpy as np

from occamlab._core.arguments import numeric_array, seed_number, true_or_false, whole_number
from occamlab._core.fingerprints import fingerprint
from occamlab._core.seeds import generator
from occamlab.counts.running.pool import AnyExecutor
from occamlab.models import Gaussian
from occamlab.models.reading.adapting import adapt
from occamlab.models.reading.network import Network, read
from occamlab.models.running.devices import Device, checked_device
from occamlab.training.ensembles.jobs import TASK, Job, make_recipe
from occamlab.training.ensembles.paths import choose_trainer, trained_parameters
from occamlab.training.ensembles.recipe import DIVERGED, FINISHED, UNFITTED, Recipe
from occamlab.training.ensembles.result import Ensemble, Runs, with_warning
from occamlab.training.ensembles.sampler import RunSampler
from occamlab.training.ensembles.sampling import MAX_RUNS
from occamlab.training.ensembles.schedule import new_schedule

MAX_INPUTS = 200
_STREAM = 11


class EffectiveSampler(RunSampler):
    """`recipes[k]` is for k labelled inputs. The first makes no update."""

    label = "Sampling the effective prior"

    def __init__(
        self, network: Network, x: np.ndarray, recipes: list[Recipe], shuffle: bool
    ) -> None:
        super().__init__(network, x)
        trained = trained_parameters(network, last_layer_only=False)
        self.trainers = [choose_trainer(network, x, each, trained, path="auto") for each in recipes]
        self.shuffle, self.method = shuffle, f"effective prior, {self.trainers[-1].method}"
        self.chunk_size = min(trainer.chunk_size for trainer in self.trainers)
        self.fingerprint = fingerprint(
            network.fingerprint, repr(recipes[-1]), f"effective {shuffle}"
        )

    def runs(self, seed: int, numbers: range) -> Runs:
        m, count = self.space.m, len(numbers)
        rngs = [generator(seed, _STREAM, number) for number in numbers]
        orders = np.array([rng.permutation(m) if self.shuffle else np.arange(m) for rng in rngs])
        labels = np.zeros((count, m), np.int64)
        codes, steps = np.full(count, FINISHED, np.uint8), np.zeros(count, np.int64)
        for k, trainer in enumerate(self.trainers):
            alive = np.flatnonzero(codes == FINISHED)
            if not len(alive):
                break
            rows = orders[alive, : max(k, 1)]
            taught = labels[alive[:, None], rows]
            jobs = [
                Job(train, known, new_schedule(rngs[run], len(train)), rngs[run])
                for run, train, known in zip(alive, rows, taught, strict=True)
            ]
            _, updates, outputs = map(np.array, zip(*trainer.train(jobs), strict=True))
            learned = np.take_along_axis(TASK.predictions(outputs), orders[alive, : k + 1], axis=1)
            labels[alive, orders[alive, k]] = learned[:, k]
            codes[alive[(learned[:, :k] != taught[:, :k]).any(axis=1)]] = UNFITTED
            codes[alive[~np.isfinite(outputs).all(axis=(1, 2))]] = DIVERGED
            steps[alive] += updates
        words, unknown = self.space.pack(labels), np.full(count, np.nan)
        return Runs(self.space, words, codes, steps, unknown, unknown, orders.astype(np.int16))


def effective_prior(
    model: Any,
    x: Any,
    runs: int,
    *,
    init: Gaussian | None = None,
    optimizer: str = "adam",
    lr: float = 1e-3,
    batch_size: int | None = 16,
    loss: str = "bce",
    max_steps: int = 4000,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    shuffle: bool = True,
    seed: int = 0,
    executor: AnyExecutor | None = None,
    device: Device = "cpu",
) -> Ensemble:
    """Count the functions that training makes up when it is taught its own answers.

    An untrained network labels the first input. Each later one is labelled by a fresh network,
    trained until it fits the labels so far (Mingard, 2025, Algorithm 11 and section F.3.3). For a
    Bayesian learner with the 0-1 likelihood this gives back its prior.

    A run makes one function from m networks. If one of them diverges or never fits, the run is left
    out of `.counts`, with a warning. `.steps` adds up a run's updates, `.train_indices` is its
    order of the inputs, and its errors are NaN. The arguments are `sample_trained`'s, and:

    Args:
        x: Up to 200 inputs.
        shuffle: Give each run its own order of the inputs. Otherwise it is that of `x`.

    >>> made = effective_prior("mlp:depth=1,width=16", [[1.0], [1.0], [-1.0]], 50, lr=0.1)
    >>> sorted(f for f, _ in made.counts.most_common())  # equal inputs get equal labels
    ['000', '001', '110', '111']
    """
    runs, seed = whole_number("runs", runs, 1, MAX_RUNS), seed_number(seed)
    device = checked_device(device)
    shuffle = true_or_false("shuffle", shuffle)
    model, x, _ = adapt(model, x, device=device)
    x = numeric_array("x", x)
    m = whole_number("The number of inputs in x", len(x) if x.ndim else 0, 2, MAX_INPUTS)
    recipes = [
        make_recipe(
            max(k, 1),
            optimizer=optimizer,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            batch_size=batch_size,
            loss=loss,
            max_steps=max_steps if k else 0,
        )
        for k in range(m)
    ]
    sampler = EffectiveSampler(read(model, x, init=init, device=device), x, recipes, shuffle)
    return with_warning(sampler.ensemble(runs, seed, executor))
