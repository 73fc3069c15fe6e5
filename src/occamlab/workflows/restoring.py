"""Putting a checkpoint back into its model, beside the rows that it was tested on."""

import inspect
import json
import math
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from occamlab._core.errors import InputError
from occamlab._core.formats import require_known_format
from occamlab.data.examples import Examples, Split
from occamlab.data.readers.opening import reading
from occamlab.data.readers.text import is_text_file
from occamlab.data.sources import is_image_source
from occamlab.data.tasks import Regression, Task
from occamlab.models.reading.model import REFERENCE_ROWS, SAMPLE_ROWS, Trainee
from occamlab.models.running.copying import private_copy
from occamlab.models.running.devices import CPU, Device, checked_device, device_of, moved, using
from occamlab.models.running.unpacking import as_given
from occamlab.models.zoo.architectures import BUILT_IN
from occamlab.report.result_files import PREDICTOR, read_json
from occamlab.training.measuring import measure
from occamlab.training.output_layer import find_output_layer
from occamlab.training.settings import Settings
from occamlab.training.units import learnable
from occamlab.training.weight_files import SavedWeights, read_weights
from occamlab.training.weight_names import load_weights
from occamlab.workflows.problem import Problem
from occamlab.workflows.saved_model import SavedModel, Standardization, scores_on
from occamlab.workflows.splits import require_classifier, training_split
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
    group: Any = None,
    time: Any = None,
    image_size: int | None = None,
    seed: int = 0,
    device: Device = None,
) -> SavedModel:
    """Without a `model`, it is the built-in one that the run's folder names, or the default."""
    device, weights, refusals = checked_device(device), read_weights(checkpoint), []
    split_seed, summary = weights.run.get("seed", seed), _summary_beside(weights)
    if model is None and summary:
        model = _built_in_model(weights.path.parent, summary)
    if is_text_file(data):  # before it is read as a language model's
        require_classifier(model)
    if image_size is None and summary and is_image_source(data):
        image_size = summary["data"]["input_shape"][-1]
    rows = {"group": group, "time": time, "image_size": image_size}
    for format_1 in (False, True)[: 1 + bool(weights.run)]:
        split = training_split(model, data, test, split_seed, **rows, format_1=format_1)
        if summary and (task := summary["data"].get("task", "classification")) != split.train.task:
            raise InputError(
                f"The run that saved {weights.path.name} was a {task}, but {split.train.name} is "
                f"read as a {split.train.task}. Give the --target and --task that it had."
            )
        problem = Problem.prepare(model, split, seed=seed)
        if standardize and problem.split.train.indexed:
            raise InputError("--mean and --std do not apply to tokens, nodes or dictionaries.")
        # A function that takes `outputs` may have been given 1 for two classes.
        for outputs in [problem.task.outputs, *[1] * (len(split.train.classes) == 2)]:
            offered = replace(problem, reading=replace(problem.reading, outputs=outputs))
            try:
                saved = _loaded(weights, offered, device)
            except InputError as refusal:
                if model is None and summary:
                    name = summary["model"]["description"]
                    refusal = InputError(f"{refusal} The run trained {name}: give it as the model.")
                refusals.append(refusal)
                continue
            if not _has_other_test_rows(saved, summary):
                return _scaled(saved, standardize)
            refusal_of_rows = InputError(
                f"The run that saved {weights.path.name} had other test rows than "
                f"{split.train.name} gives now, or another model, so its training rows would be "
                "scored as new. Give the data as it was, in the same order and with the same "
                f"--group and --time, or rows that the run never saw {_GIVE_TEST_ROWS}"
            )
            refusals.insert(0, refusal_of_rows)
    raise refusals[0]


def _summary_beside(weights: SavedWeights) -> dict[str, Any] | None:
    """That of the finished run of `train` which these weights are from, if there is one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads(weights.path.with_name("summary.json").read_bytes())
        if weights.run and summary["kind"] == "training":
            return dict(summary)
    return None


def _built_in_model(folder: Path, summary: dict[str, Any]) -> str | None:
    """The name of the run's model. Never a file that its folder names, whose code would run."""
    name = str(summary["model"]["description"]).rpartition(" (")[0]
    if (file := folder / PREDICTOR).exists():  # a function's options are in no description
        with reading(file, "a saved predictor"):
            require_known_format("predictor", (saved := read_json(file))["format"], file)
            if (key := saved["model"]["built_in"]) is None:
                return None
            usual, options = inspect.signature(BUILT_IN[key]).parameters, saved["model"]["options"]
            chosen = [f"{k}={value}" for k, value in options.items() if value != usual[k].default]
            name = f"{key}:{','.join(chosen)}".removesuffix(":")
    is_built_in = name.partition(":")[0].lower() in BUILT_IN and ".py" not in name.lower()
    return name if is_built_in else None


def _loaded(weights: SavedWeights, problem: Problem, device: torch.device) -> SavedModel:
    with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
        trainee = fitted_trainee(problem, weights.run.get("optimizer", ""), None)
        notes = [*weights.notes, *load_weights(as_given(trainee.module), weights)]
        moved(trainee.module, device)
        split, task = problem.split, problem.task
        if isinstance(task, Regression):
            is_unfinished = "test_data" in weights.run
            task = _as_learned(task, trainee, split.train) if is_unfinished else task.in_own_unit()
    if _is_own_split(split):
        notes.append(
            f"The rows were split with seed {weights.run['seed']}, as in the run that saved it."
            if weights.run
            else "The test rows are a part of the data, which the checkpoint may have been trained "
            f"on. Give rows that it never saw {_GIVE_TEST_ROWS}"
        )
    scaling = split.train.scaling
    return SavedModel(weights, problem.reading, trainee, split, task, scaling, tuple(notes))


def _as_learned(task: Regression, trainee: Trainee, train: Examples) -> Task:
    """A run's checkpoint may give standard scores: only its end turns those into the unit."""
    module, runner = trainee.module, trainee.runner
    x = train.take(np.arange(min(len(train), SAMPLE_ROWS)))[0]
    scores, targets = scores_on(module, runner, train, REFERENCE_ROWS)
    return learnable(task, find_output_layer(private_copy(module, CPU), runner, x), scores, targets)


def _is_own_split(split: Split) -> bool:
    return split.test_origin not in ("given", "official")


def _has_other_test_rows(saved: SavedModel, summary: dict[str, Any] | None) -> bool:
    """A checkpoint knows its test rows by a digest, and finished weights by their loss on them."""
    run, trainee, test = saved.weights.run, saved.trainee, saved.split.test
    if not run or not _is_own_split(saved.split):
        return False
    if "test_data" in run:
        return test.fingerprint() != run["test_data"]
    assert summary is not None  # the run was read from it
    if len(test) != summary["data"]["test_rows"]:
        return True
    settings = Settings(steps=1, task=saved.task, loss=None if test.targets else run["loss"])
    with using(device_of(trainee.module)):
        loss, error = measure(trainee.module, trainee.runner, test, None, settings)
    if test.targets:
        return not math.isclose(
            error.value, summary["training"]["test_error"], rel_tol=_ROUNDING / 2
        )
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
