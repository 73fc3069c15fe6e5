"""The bound beside the error of a network trained to fit, for the experiments on the bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.bounds import pac_bayes
from occamlab.kernels.evidence import model_evidence
from occamlab.models import Gaussian
from occamlab.models.reading.network import Network, read
from occamlab.models.running.threads import single_threaded
from occamlab.training.examples import Arrays
from occamlab.training.loop import Settings, fit, steps_for
from occamlab.training.scoring import Scorer
from occamlab_experiments.claims import Claim, judge
from occamlab_experiments.datasets import mnist_or_digits
from occamlab_experiments.lab import Lab
from occamlab_experiments.lines import averaged
from occamlab_experiments.panels import Line
from occamlab_experiments.pixels import as_images, shrunk

HE = Gaussian(2**0.5, 0.1)
Y_LABEL = "Two-class test error"
_EPOCHS_A_ROUND = 4


@dataclass(frozen=True)
class Setting:
    """`corruption` is the share of labels, for training and testing, redrawn by a fair coin."""

    model: Any
    m: int
    init: Gaussian = HE
    corruption: float = 0.0
    trained: bool = True


@dataclass(frozen=True)
class Sweep:
    """Arrays of shape (settings, repeats). An error is NaN where no network was trained."""

    log_evidence: np.ndarray
    bound: np.ndarray
    error: np.ndarray

    def lines(self, x: ArrayLike) -> list[Line]:
        curves = {"PAC-Bayes bound": self.bound, "Trained": self.error}
        return [
            averaged(x, values, label, color)
            for color, (label, values) in enumerate(curves.items())
        ]

    def covers(self, statement: str) -> Claim:
        return judge(statement, "bound less error", self.bound - self.error, above=0)

    def tracks(self, statement: str) -> Claim:
        with np.errstate(invalid="ignore"):
            correlations = np.corrcoef(self.bound.T, self.error.T).diagonal(self.bound.shape[1])
        quantity = "correlation of bound and error over the settings"
        return judge(statement, quantity, np.nan_to_num(correlations), above=0)


class Bench:
    """Digits 0 to 4 against 5 to 9. Each repeat draws rows of its own, shared by all settings."""

    def __init__(self, lab: Lab, *, repeats: int, shrink: bool = False) -> None:
        data = mnist_or_digits(lab)
        self.lab, self.name, self.repeats = lab, data.name, repeats
        self.x, self.y = as_images(data), (data.y >= 5).astype(np.int64)
        if shrink:
            self.x = shrunk(self.x, 8)
        self.test_rows = min(lab.choose(quick=2000, full=10_000), len(self.y) // 3)
        self.most_epochs = lab.choose(quick=200, full=2000)
        side, optimizer = self.x.shape[2], lab.choose(quick="Adam", full="SGD")
        lab.note(
            f"{data.name} at {side} x {side} pixels, digits 0 to 4 against 5 to 9. Each of "
            f"{repeats} repeats draws its own training rows and {self.test_rows:,} test rows. "
            f"{optimizer} trains until no training label is wrong, or for {self.most_epochs:,} "
            "epochs."
        )

    def sweep(self, label: str, settings: Sequence[Setting]) -> Sweep:
        networks = [
            read(setting.model, self.x[: min(setting.m, 128)], init=setting.init, outputs=1)
            for setting in settings
        ]

        def run_one(_: Lab, case: tuple[int, ...]) -> dict[str, Any]:
            number, repeat = case
            return {"sweep": label, **self._run(networks[number], settings[number], repeat)}

        runs = self.lab.map(run_one, list(np.ndindex(len(settings), self.repeats)), label)
        self.lab.runs.extend(runs)
        if unfitted := sum(run["train_error"] > 0 for run in runs):
            self.lab.note(f"{label}: {unfitted} runs ended with training errors.")
        for warning in filter(None, (run["warning"] for run in runs)):
            self.lab.note(f"{label}: {warning}")
        keys = "log_evidence", "bound", "test_error"
        return Sweep(*(np.reshape([run[key] for run in runs], (-1, self.repeats)) for key in keys))

    def _run(self, network: Network, setting: Setting, repeat: int) -> dict[str, Any]:
        m, rng = setting.m, generator(self.lab.seed, repeat)
        if self.test_rows + m > len(self.y):
            raise InputError(f"{self.name} has too few rows to train on {m:,} and test on others.")
        seed, order = int(rng.integers(2**62)), rng.permutation(len(self.y))
        redrawn, coins = (
            rng.random(len(order)) < setting.corruption,
            rng.integers(2, size=len(order)),
        )
        y = np.where(redrawn, coins, self.y)
        test, train = (
            Arrays(self.x[rows], y[rows])
            for rows in np.split(order[: self.test_rows + m], [self.test_rows])
        )
        evidence = model_evidence(network, train.x, train.y, seed=seed)
        errors = self._train(network, train, test, seed) if setting.trained else (np.nan, np.nan)
        return {
            "data": self.name,
            "model": network.description,
            "init": repr(setting.init),
            "m": m,
            "corruption": setting.corruption,
            "repeat": repeat,
            "kernel": evidence.kernel_method,
            "log_evidence": evidence.log_evidence.value,
            "warning": evidence.log_evidence.warning,
            "bound": pac_bayes(evidence.log_evidence, m),
            "train_error": errors[0],
            "test_error": errors[1],
        }

    def _train(
        self, network: Network, train: Arrays, test: Arrays, seed: int
    ) -> tuple[float, float]:
        """The training and test errors, or NaN if the run diverged."""
        module, error = fit_labels(self.lab, network, train, seed, self.most_epochs)
        if np.isnan(error):
            return error, error
        with single_threaded():
            labels = network.forward(module, test.x)[:, 0] > 0
        return error, float((labels != test.y).mean())


def fit_labels(
    lab: Lab, network: Network, train: Arrays, seed: int, most_epochs: int
) -> tuple[nn.Module, float]:
    """A draw trained until no label is wrong, and its training error: NaN if it diverged."""
    module, runner = network.draw(seed).to(lab.device), network.runner
    scorer = Scorer(runner.squash, True, runner.dtype, runner.channels_last)
    kind, rate = lab.choose(quick=(torch.optim.Adam, 3e-3), full=(torch.optim.SGD, 1e-2))
    optimizer = kind(module.parameters(), lr=rate, fused=True)
    batch_size = lab.choose(quick=64, full=32)
    steps = steps_for(_EPOCHS_A_ROUND, len(train), batch_size)
    with single_threaded():
        for round_ in range(most_epochs // _EPOCHS_A_ROUND):
            settings = Settings(
                steps=steps, batch_size=batch_size, train_rows=None, seed=seed + round_
            )
            run = fit(module, optimizer, train, settings, scorer=scorer)
            if run.diverged or run.history[-1].train_error == 0:
                break
    return module.cpu(), np.nan if run.diverged else run.history[-1].train_error


def curve_exponents(sizes: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    """For each repeat, the least-squares a in values = c m^-a; not finite if a value is 0."""
    centered = np.log(sizes) - np.log(sizes).mean()
    with np.errstate(divide="ignore", invalid="ignore"):
        return -(centered @ np.log(values)) / (centered @ centered)


def convolutions(input_shape: Sequence[int], *, depth: int, width: int) -> nn.Module:
    """`depth` padded 3x3 convolutions with ReLUs and no pooling, then one linear layer."""
    channels, rows, columns = input_shape
    layers: list[nn.Module] = []
    for fan_in in [channels, *[width] * (depth - 1)]:
        layers += [nn.Conv2d(fan_in, width, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * rows * columns, 1))
