"""A checkpoint, in its model, with the data as it was trained on it."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab._core.seeds import generator
from occamlab.data.splitting import RANDOM_TEST_SET
from occamlab.models import Gaussian
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.network import read
from occamlab.models.reading.probing import input_tensor
from occamlab.models.running.devices import CPU, device_of, moved, using
from occamlab.models.running.threads import single_threaded
from occamlab.models.running.unpacking import as_given
from occamlab.report.results import FeatureSurvey
from occamlab.training.learners import Learner
from occamlab.training.loop import Settings, measure
from occamlab.training.weight_files import SavedWeights, read_weights
from occamlab.training.weight_names import load_weights
from occamlab.workflows.feature_survey import (
    AUDIT_ROWS,
    Rows,
    audit_options,
    quiet_analysis,
    some_rows,
)
from occamlab.workflows.material import Material, read_material
from occamlab.workflows.rates import counted_rate
from occamlab.workflows.task import REFERENCE_ROWS
from occamlab.workflows.train import fitting_learner

# Shares of the majority class's error. A file that records no scaling is doubted sooner.
_SUSPECT, _NO_BETTER = 0.5, 0.9
_ROUNDING = 3e-3  # how far another device may move a loss


@dataclass(frozen=True)
class Standardization:
    """What torchvision's Normalize does: one number for all inputs, or one for each channel."""

    mean: Sequence[float]
    std: Sequence[float]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        channels = x.shape[1] if x.ndim == 4 else 1
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise InputError(
                "--mean and --std take one number, or one for each channel of an image, but the "
                f"model's inputs have shape {x.shape[1:]}."
            )
        mean, std = (np.reshape(each, (-1, *[1] * (x.ndim - 2))) for each in (self.mean, self.std))
        return ((x - mean) / std).astype(np.float32)

    def __str__(self) -> str:
        mean, std = (", ".join(f"{value:g}" for value in each) for each in (self.mean, self.std))
        return f"Then {mean} was subtracted, and they were divided by {std}."


@dataclass(frozen=True)
class SavedModel:
    weights: SavedWeights
    learner: Learner
    material: Material
    standardize: Standardization | None
    notes: tuple[str, ...]

    def prepare(self, x: np.ndarray) -> torch.Tensor:
        scorer = self.learner.scorer
        x = self.standardize(x) if self.standardize else x
        x = scorer.prepare(torch.as_tensor(x)).numpy() if scorer.prepare else x
        return input_tensor(x, scorer.dtype or torch.float32)

    def rows(self, most: int | None, seed: int) -> tuple[Rows, Rows]:
        train, test = (
            Rows(part, some_rows(len(part), most, seed), self.prepare)
            for part in (self.material.train, self.material.test)
        )
        return train, test

    @property
    def scaling(self) -> str:
        steps = [self.material.scaling, str(self.standardize or "")]
        if self.learner.scorer.prepare:
            steps.append("Then each input went through optim.scale_inputs, as in its AGD run.")
        return " ".join(filter(None, steps))


def open_checkpoint(
    model: Any,
    data: Any,
    checkpoint: Any,
    *,
    test: Any,
    standardize: Standardization | None = None,
    image_size: int | None = None,
    seed: int,
    device: torch.device = CPU,
) -> SavedModel:
    weights, refusals = read_weights(checkpoint), []
    for format_1 in (False, True)[: 1 + bool(weights.run)]:
        material = read_material(
            model,
            data,
            test=test,
            augment=False,
            context=None,
            image_size=image_size,
            seed=weights.run.get("seed", seed),
            format_1=format_1,
        )
        if standardize and material.indexed:
            raise InputError("--mean and --std do not apply to tokens, nodes or dictionaries.")
        # A function that takes `outputs` may have been given 1 for two classes.
        for outputs in [len(material.classes), *[1] * (len(material.classes) == 2)]:
            try:
                saved = _loaded(weights, material, outputs, seed, device)
            except InputError as refusal:
                refusals.append(refusal)
                continue
            if not _has_other_test_rows(saved):
                saved = replace(saved, standardize=standardize)
                saved.prepare(saved.material.train.take(np.arange(1))[0])  # to refuse a bad scaling
                return saved
            refusal_of_rows = InputError(
                f"The run that saved {weights.path.name} had other test rows than {material.name} "
                "gives now, or another model, so its training rows would be scored as new. Give "
                "the data as it was, in the same order, or rows that the run never saw with --test "
                "(test= in Python)."
            )
            refusals.insert(0, refusal_of_rows)
    raise refusals[0]


def _loaded(
    weights: SavedWeights, material: Material, outputs: int, seed: int, device: torch.device
) -> SavedModel:
    with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
        offered = replace(material, classes=material.classes[:outputs])
        learner, fitted = fitting_learner(offered, weights.run.get("optimizer", ""), None, seed)
        notes = (*weights.notes, *load_weights(as_given(learner.module), weights))
        moved(learner.module, device)
    notes += fitted.notes[len(material.notes) :] + _on_rows(weights, material)
    return SavedModel(weights, learner, replace(fitted, classes=material.classes), None, notes)


def _has_other_test_rows(saved: SavedModel) -> bool:
    """A checkpoint knows its test rows by a digest, and finished weights by their loss on them."""
    run, learner, test = saved.weights.run, saved.learner, saved.material.test
    if not run or not _is_split_here(saved.material):
        return False
    if "test_data" in run:
        return test.fingerprint() != run["test_data"]
    settings = Settings(steps=1, batch_size=128, loss=run["loss"])
    with borrowed_generators(generator(0)), using(device_of(learner.module)):
        loss, _ = measure(learner.module, learner.scorer, test, None, settings)
    return not math.isclose(loss, run["test_loss"], rel_tol=_ROUNDING)


def survey_checkpoint(
    saved: SavedModel, *, most: int | None, init: Gaussian | None, seed: int, **options: Any
) -> FeatureSurvey:
    """`options` are `analyze`'s. Before training means a fresh draw, since the start is lost."""
    train, test = saved.rows(most, seed)
    after = quiet_analysis(saved.learner.module, train, test, seed=seed, **options)
    before, notes = None, [f"The weights are those in {saved.weights.path.name}.", *saved.notes]
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        reference = next(iter(train.first(REFERENCE_ROWS)))[0]
        network = read(saved.material.model, reference, init=init, outputs=saved.learner.outputs)
        before = quiet_analysis(network.draw(seed), train, test, seed=seed, **options)
    notes.append(
        "Before training means freshly drawn weights, not those that the run started from."
        if before
        else "The model could not be drawn afresh, so nothing is shown for before training."
    )
    train_error, majority = _error(saved.learner, train.first(AUDIT_ROWS), "training rows")
    return FeatureSurvey(
        "checkpoint",
        after,
        before,
        test_error=_error(saved.learner, test, "test rows")[0],
        train_error=train_error,
        misfit=train_error.value > majority * (_NO_BETTER if saved.weights.run else _SUSPECT),
        scaling=saved.scaling,
        scaling_known=bool(saved.weights.run),
        notes=tuple(notes),
    )


def audit_checkpoint(saved: SavedModel, init: Gaussian | None, seed: int) -> FeatureSurvey:
    """`survey_checkpoint` with an audit's effort. A layer that cannot be read stops no audit."""
    try:
        with single_threaded(), threadpool_limits(1):
            options = audit_options(saved.learner.module, saved.rows(2, seed)[1])
            return survey_checkpoint(saved, most=AUDIT_ROWS, init=init, seed=seed, **options)
    except InputError as error:
        return FeatureSurvey("checkpoint", reason=str(error))


def _is_split_here(material: Material) -> bool:
    return any(note.startswith(RANDOM_TEST_SET) for note in material.notes)


def _on_rows(weights: SavedWeights, material: Material) -> tuple[str, ...]:
    if not _is_split_here(material):
        return ()
    if weights.run:
        return (
            f"The rows were split with seed {weights.run['seed']}, as in the run that saved it.",
        )
    return (
        "The test rows are a random fifth, which the checkpoint may have been trained on. Give "
        "rows that it never saw with --test (test= in Python).",
    )


def _error(learner: Learner, rows: Rows, name: str) -> tuple[Estimate, float]:
    """The model's error, and that of always answering the commonest label."""
    scorer, answers, labels = replace(learner.scorer, prepare=None), [], []
    device = device_of(learner.module)
    with torch.no_grad(), borrowed_generators(generator(0)), using(device):
        for x, y in rows:
            inputs = (x.float() if x.dtype == torch.bfloat16 else x).numpy()
            scores = scorer(learner.module, inputs, device).cpu().reshape(len(y), -1)
            answers.append((scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(1)).numpy())
            labels.append(y)
    y = np.concatenate(labels)
    error = counted_rate(float((np.concatenate(answers) != y).mean()), len(y), name)
    return error, 1 - np.bincount(y).max() / len(y)
