"""`train`: from a model and data to a trained copy."""

import os
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from occamlab._core.arguments import one_of, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab._core.messages import counted
from occamlab._core.text import without_paths
from occamlab.data.examples import Arrays, Examples
from occamlab.models import Gaussian
from occamlab.models.reading.model import Trainee
from occamlab.models.running.devices import checked_device, device_of
from occamlab.optim import scale_inputs
from occamlab.report.section import Summary
from occamlab.report.trained import TrainingResult, require_no_other_run
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.courses import Course, Trained, run_length
from occamlab.training.optimizers import learning_rate
from occamlab.training.settings import Settings
from occamlab.training.stages import METHODS
from occamlab.workflows.effort import Effort, checked_effort
from occamlab.workflows.predict.assembling import training_result
from occamlab.workflows.problem import Problem, too_few_outputs
from occamlab.workflows.splits import training_split
from occamlab.workflows.summaries import run_summary


def train(
    model: Any,
    data: Any,
    *,
    optimizer: str = "modular",
    lr: float | None = None,
    loss: str | None = None,
    method: str = "end-to-end",
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int = 128,
    augment: bool = False,
    calibrate: bool = True,
    test: Any = None,
    init: Gaussian | str | None = None,
    context: int | None = None,
    image_size: int | None = None,
    effort: Effort | str = "standard",
    seed: int = 0,
    device: torch.device | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> TrainingResult:
    """Train a copy of the model. The model and the global random state are left as they were.

    A built module starts from the weights that it holds. A function or a name is built afresh
    from `seed`, for "agd" with the spectral initialisation. A run that diverges raises InputError.

    Args:
        model: An `nn.Module`, a function that builds one, or a name such as "mlp:depth=2".
        data: What `audit` takes; or a folder with `train/` and `val/`, each with a folder of
            images for each class; or a text file, for the "transformer" or with `context`.
        optimizer: "modular", "agd", "adam" or "sgd".
        lr: The starting rate of "adam" (0.001) or "sgd" (0.05). It falls linearly to zero.
        loss: "cross-entropy" or "square". By default the first, and for "agd" the second.
        method: "end-to-end"; "frozen", for the last linear layer alone; or "layerwise", for one
            block after another, each for all the epochs.
        epochs, steps: How long to train; give at most one. By default up to 10 epochs, or 300
            steps if that is more: held-out training rows decide.
        batch_size: Rows in a step.
        augment: Crop and flip the training images at random.
        calibrate: Rehearse with training rows held out, to choose the default length and to scale
            the last layer so that its probabilities can be believed. False gives one plain run.
        test: Held-out data. By default, the official test set or a random fifth.
        init: "spectral" or a `Gaussian`, to draw the weights again from that.
        context: The characters of text that the model sees at once (64).
        image_size: The side that a folder's images are brought to (224).
        effort: "quick" has a third of the default length, and "thorough" three times it.
        seed: Fixes the split, fresh weights, the batches, augmentation and dropout.
        device: Where to train. By default, where the model is.
        checkpoint: A file to save to as training goes, and to resume from if it exists.

    >>> result = train("mlp:depth=1", "digits", steps=60)
    >>> result.summary["training"]["test_error"] < 0.2
    True
    """
    lr, effort = learning_rate(optimizer, lr), checked_effort(effort)
    one_of("method", method, METHODS)
    calibrate, augment = true_or_false("calibrate", calibrate), true_or_false("augment", augment)
    batch_size = whole_number("batch_size", batch_size, 1)
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be a file's path, not {checkpoint!r}.")
    device = None if device is None else checked_device(device)
    saving = None if checkpoint is None else Checkpoint(Path(checkpoint).expanduser())
    if saving:
        require_no_other_run(saving.path)
    options: dict[str, Any] = {"augment": augment, "context": context, "image_size": image_size}
    format_1 = bool(saving and saving.began_in_format_1)
    split = training_split(model, data, test, seed, **options, format_1=format_1)
    usual = effort.epochs, effort.steps
    steps, may_shorten = run_length(epochs, steps, split.train, batch_size, usual)
    with torch.inference_mode(False):
        # On the CPU, so that a fixed body gives the same rows wherever the run resumes.
        unfitted = Problem.prepare(model, split, seed=seed, effort=effort)
        has_body = unfitted.split.train.kind == "features"
        image = (
            _image_to_augment((unfitted.split if has_body else split).train) if augment else None
        )
        trainee, problem = fitted_trainee(unfitted, optimizer, init)

        def build() -> nn.Module:
            with warnings.catch_warnings(action="ignore"):  # the first build gave them
                return fitted_trainee(unfitted, optimizer, init)[0].module

        settings = Settings(
            steps=steps,
            batch_size=batch_size,
            task=problem.task,
            loss="square" if loss is None and optimizer == "agd" else loss,
            augment=image,
            seed=problem.seed,
        )
        choices: dict[str, Any] = {"optimizer": optimizer, "lr": lr, "method": method}
        course = Course(
            trainee,
            build,
            *problem.split,
            settings,
            **choices,
            calibrate=calibrate,
            may_shorten=may_shorten,
            device=device,
            checkpoint=saving,
        )
        trained = course.run()
    summary = _summary(problem, trainee, settings, trained, choices | {"augment": augment})
    return training_result(problem, trainee, model, split, trained, without_paths(summary))


def fitted_trainee(
    problem: Problem, optimizer: str, init: Gaussian | str | None
) -> tuple[Trainee, Problem]:
    """A module to train, and the problem with the labels that its outputs can learn."""
    fresh_init = "spectral" if optimizer == "agd" else None
    trainee = problem.reading.trainee(problem.seed, init=init, fresh_init=fresh_init)
    task, train = problem.task, problem.split.train
    if train.targets and trainee.outputs != task.outputs:
        raise InputError(
            f"The model has {counted(trainee.outputs, 'output')}, but the data has "
            f"{train.labels_in_words}."
        )
    if max(trainee.outputs, 2) < task.outputs:
        raise too_few_outputs(trainee.outputs, task)
    if train.targets:  # a final sigmoid is then part of the model
        runner = replace(trainee.runner, squash=0)
        trainee = replace(trainee, runner=runner, notes=problem.reading.model.notes)
    return _for_agd(trainee, train) if optimizer == "agd" else trainee, problem


def _for_agd(trainee: Trainee, train: Examples) -> Trainee:
    runner, notes = trainee.runner, trainee.notes
    if runner.dtype is not None and runner.dtype.is_floating_point and not train.indexed:
        runner = replace(runner, prepare=scale_inputs)
        notes += ("For AGD, inputs go through optim.scale_inputs. Do the same to new ones.",)
    if trainee.start != "spectral":
        notes += ("AGD's step size is derived for init='spectral', which was not used.",)
    return replace(trainee, runner=runner, notes=notes)


def _image_to_augment(train: Examples) -> tuple[int, ...] | None:
    if not isinstance(train, Arrays):  # a folder augments its images as it reads them
        return None
    if train.image_shape is None and len(train.input_shape) != 3:
        raise InputError(
            "augment crops and flips images of shape (channels, height, width), but each input "
            f"of {train.name} has shape {train.input_shape}."
        )
    return train.image_shape or train.input_shape


def _summary(
    problem: Problem, trainee: Trainee, settings: Settings, trained: Trained, choices: Summary
) -> Summary:
    (train, test), last, decision = problem.split, trained.last, trained.decision
    # A text's neighbouring characters are not independent trials.
    stderr = None if train.kind == "text" else trained.test_error.stderr
    return {
        **stamp("training"),
        "data": {
            "name": train.name,
            "kind": train.kind,
            "task": train.task,
            "targets": list(train.targets),
            "train_rows": len(train),
            "test_rows": len(test),
            "input_shape": list(problem.reading.input_shape),
            "classes": len(train.classes),
            "class_names": list(train.classes),
            "scaling": train.scaling,
            "notes": list(train.notes),
        },
        "model": {
            "description": trainee.description,
            "outputs": trainee.outputs,
            "init": trainee.start,
            "notes": [*trainee.notes, *trained.notes],
        },
        "training": {
            **choices,
            "loss": settings.loss,
            "batch_size": settings.batch_size,
            "steps": last.step,
            "epochs": last.epoch,
            "train_loss": last.train_loss,
            "train_error": last.train_error,
            "test_loss": last.test_loss,
            "test_log_loss": None if train.targets else trained.test_log_loss,
            "test_error": last.test_error,
            "test_error_stderr": stderr,
        },
        "calibration": decision.calibration
        and {
            "scale": decision.calibration.scale,
            "shift": list(decision.calibration.shift),
            "held_out": decision.held_out,
            "held_out_log_loss": decision.log_loss,
            "reserved": decision.reserve,
        },
        "history": [asdict(record) for record in (*trained.history[:-1], last)],
        "run": run_summary(settings.seed, device_of(trainee.module), effort=problem.effort.name),
    }
