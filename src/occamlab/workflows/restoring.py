"""Putting a checkpoint back into its model, beside the rows that it was tested on."""

import math
import warnings
from dataclasses import replace
from typing import Any

import torch

from occamlab._core.errors import InputError
from occamlab.models.running.devices import Device, checked_device, device_of, moved, using
from occamlab.models.running.unpacking import as_given
from occamlab.training.measuring import measure
from occamlab.training.settings import Settings
from occamlab.training.weight_files import SavedWeights, read_weights
from occamlab.training.weight_names import load_weights
from occamlab.workflows.problem import Problem
from occamlab.workflows.saved_model import SavedModel, Standardization
from occamlab.workflows.splits import training_split
from occamlab.workflows.train import fitted_trainee

_ROUNDING = 3e-3  # how far another device may move a loss
_GIVE_TEST_ROWS = "with --test (test= in Python)."


def open_checkpoint(
    model: Any,
    data: Any,
    checkpoint: Any,
    test: Any = None,
    *,
    standardize: Standardization | None = None,
    image_size: int | None = None,
    seed: int = 0,
    device: Device = None,
) -> SavedModel:
    device, weights, refusals = checked_device(device), read_weights(checkpoint), []
    split_seed = weights.run.get("seed", seed)
    for format_1 in (False, True)[: 1 + bool(weights.run)]:
        split = training_split(
            model, data, test, split_seed, image_size=image_size, format_1=format_1
        )
        problem = Problem.prepare(model, split, seed=seed)
        if standardize and problem.split.train.indexed:
            raise InputError("--mean and --std do not apply to tokens, nodes or dictionaries.")
        # A function that takes `outputs` may have been given 1 for two classes.
        for outputs in [problem.task.outputs, *[1] * (problem.task.outputs == 2)]:
            offered = replace(problem, reading=replace(problem.reading, outputs=outputs))
            try:
                saved = _loaded(weights, offered, device)
            except InputError as refusal:
                refusals.append(refusal)
                continue
            if not _has_other_test_rows(saved):
                return _scaled(saved, standardize)
            refusal_of_rows = InputError(
                f"The run that saved {weights.path.name} had other test rows than "
                f"{split.train.name} gives now, or another model, so its training rows would be "
                "scored as new. Give the data as it was, in the same order, or rows that the run "
                f"never saw {_GIVE_TEST_ROWS}"
            )
            refusals.insert(0, refusal_of_rows)
    raise refusals[0]


def _loaded(weights: SavedWeights, problem: Problem, device: torch.device) -> SavedModel:
    with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
        trainee, fitted = fitted_trainee(problem, weights.run.get("optimizer", ""), None)
        notes = [*weights.notes, *load_weights(as_given(trainee.module), weights)]
        moved(trainee.module, device)
    split = fitted.split
    notes += split.train.notes[len(problem.split.train.notes) :]
    if split.test_origin == "random":
        notes.append(
            f"The rows were split with seed {weights.run['seed']}, as in the run that saved it."
            if weights.run
            else "The test rows are a random fifth, which the checkpoint may have been trained "
            f"on. Give rows that it never saw {_GIVE_TEST_ROWS}"
        )
    scaling = split.train.scaling
    return SavedModel(weights, problem.reading, trainee, split, fitted.task, scaling, tuple(notes))


def _has_other_test_rows(saved: SavedModel) -> bool:
    """A checkpoint knows its test rows by a digest, and finished weights by their loss on them."""
    run, trainee, test = saved.weights.run, saved.trainee, saved.split.test
    if not run or saved.split.test_origin != "random":
        return False
    if "test_data" in run:
        return test.fingerprint() != run["test_data"]
    settings = Settings(steps=1, task=saved.task, loss=run["loss"])
    with using(device_of(trainee.module)):
        loss, _ = measure(trainee.module, trainee.runner, test, None, settings)
    return not math.isclose(loss, run["test_loss"], rel_tol=_ROUNDING)


def _scaled(saved: SavedModel, standardize: Standardization | None) -> SavedModel:
    runner, steps = saved.trainee.runner, [saved.scaling, str(standardize or "")]
    if for_agd := runner.prepare:
        steps.append("Then each input went through optim.scale_inputs, as in its AGD run.")
    if standardize:
        standardize(torch.as_tensor(saved.reading.x[:1]))  # so that a bad one is refused now
        prepare = (lambda x: for_agd(standardize(x))) if for_agd else standardize
        runner = replace(runner, prepare=prepare)
    scaling = " ".join(filter(None, steps))
    return replace(saved, trainee=replace(saved.trainee, runner=runner), scaling=scaling)
