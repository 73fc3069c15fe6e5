"""`train`: from a model and data to a trained copy."""

import math
import os
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from occamlab.arguments import one_of, seed_number, whole_number
from occamlab.errors import InputError
from occamlab.models import Gaussian
from occamlab.models.devices import checked_device, moved
from occamlab.models.failures import ShapeError
from occamlab.models.unpacking import as_given
from occamlab.optim import scale_inputs
from occamlab.report.trained import TrainingResult
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.examples import Arrays, Examples
from occamlab.training.learners import Learner, make_learner
from occamlab.training.loop import MAX_STEPS, Run, Settings, steps_for
from occamlab.training.optimizers import learning_rate, make_optimizer
from occamlab.training.stages import METHODS, fit_by
from occamlab.workflows.material import Material, read_material
from occamlab.workflows.rates import counted_rate
from occamlab.workflows.sections import environment

FORMAT = 1
_EPOCHS, _FEWEST_STEPS = 10, 300
_FEWEST_RECORDS, _MOST_RECORDS = 5, 20
_TRAIN_ROWS = 2000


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
    test: Any = None,
    init: Gaussian | str | None = None,
    context: int | None = None,
    image_size: int | None = None,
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
        epochs, steps: How long to train; give at most one. By default 10 epochs, or 300 steps
            if that is more.
        batch_size: Rows in a step.
        augment: Crop and flip the training images at random.
        test: Held-out data. By default, the official test set or a random fifth.
        init: "spectral" or a `Gaussian`, to draw the weights again from that.
        context: The characters of text that the model sees at once (64).
        image_size: The side that a folder's images are brought to (224).
        seed: Fixes the split, fresh weights, the batches, augmentation and dropout.
        device: Where to train. By default, where the model is.
        checkpoint: A file to save to as training goes, and to resume from if it exists.

    >>> result = train("mlp:depth=1", "digits", steps=60)
    >>> result.summary["training"]["test_error"] < 0.2
    True
    """
    seed, lr = seed_number(seed), learning_rate(optimizer, lr)
    one_of("method", method, METHODS)
    batch_size = whole_number("batch_size", batch_size, 1)
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be a file's path, not {checkpoint!r}.")
    device = None if device is None else checked_device(device)
    material = read_material(
        model, data, test=test, augment=augment, context=context, image_size=image_size, seed=seed
    )
    steps = _step_count(epochs, steps, len(material.train), batch_size)
    settings = Settings(
        steps=steps,
        batch_size=batch_size,
        loss=loss if loss is not None else "square" if optimizer == "agd" else "cross-entropy",
        augment=material.augment,
        evaluate_every=_record_interval(steps, batch_size, material),
        train_rows=_TRAIN_ROWS,
        seed=seed,
    )
    with torch.inference_mode(False):
        learner, material = fitting_learner(material, optimizer, init, seed)
        module = moved(learner.module, device or learner.home)
        saving = None
        if checkpoint is not None:
            path = Path(checkpoint).expanduser()
            saving = Checkpoint(path, {"init": learner.start}, learner.fingerprints)
        run = fit_by(
            method,
            module,
            lambda part: make_optimizer(optimizer, part, steps, lr),
            material.train,
            settings,
            test=material.test,
            scorer=learner.scorer,
            checkpoint=saving,
        )
    if run.diverged:
        advice = "Lower lr." if lr else "Check the scale of the inputs and of the starting weights."
        raise InputError(f"{run.diverged} {advice}")
    choices = {"optimizer": optimizer, "lr": lr, "method": method, "augment": bool(augment)}
    return TrainingResult(as_given(module), _summary(learner, material, settings, run, choices))


def _step_count(epochs: Any, steps: Any, rows: int, batch_size: int) -> int:
    if epochs is not None and steps is not None:
        raise InputError("Give epochs or steps, not both.")
    if epochs is not None:
        steps = steps_for(whole_number("epochs", epochs, 1), rows, batch_size)
    elif steps is None:
        steps = max(_FEWEST_STEPS, steps_for(_EPOCHS, rows, batch_size))
    return whole_number("steps", steps, 1, MAX_STEPS)


def _record_interval(steps: int, batch_size: int, material: Material) -> int:
    # Measuring a row costs about a third of training on one, so this adds about a sixth.
    cheap = 2 * (min(len(material.train), _TRAIN_ROWS) + len(material.test)) / batch_size
    return math.ceil(np.clip(cheap, steps / _MOST_RECORDS, steps / _FEWEST_RECORDS))


def fitting_learner(
    material: Material, optimizer: str, init: Gaussian | str | None, seed: int
) -> tuple[Learner, Material]:
    """The model on the first view of the inputs that it accepts, and the data in that view."""
    sample, _ = material.train.take(np.arange(min(len(material.train), 8)))
    refusals = []
    for shape in material.shapes:
        try:
            learner = make_learner(
                material.model,
                sample.reshape(-1, *shape),
                len(material.classes),
                init=init,
                fresh_init="spectral" if optimizer == "agd" else None,
                per_position=material.kind == "text",
                seed=seed,
            )
        except ShapeError as refusal:
            refusals.append(refusal)
            continue
        material = _for_outputs(replace(material, shapes=[shape]), learner.outputs)
        return _for_agd(learner, material) if optimizer == "agd" else learner, material
    raise refusals[0]


def _for_outputs(material: Material, outputs: int) -> Material:
    classes = len(material.classes)
    halved = outputs == 1 and classes > 2 and isinstance(material.train, Arrays)
    if max(outputs, 2) < classes and not halved:
        raise InputError(f"The model has {outputs} outputs, but the data has {classes} classes.")

    def view(part: Examples) -> Examples:
        if not isinstance(part, Arrays):
            return part
        labels = (part.y >= classes // 2).astype(np.int64) if halved else part.y
        return Arrays(part.x.reshape(len(part), *material.shapes[0]), labels)

    notes = material.notes
    if halved:
        notes += (
            f"The model has one output, so it learns the audit's two-class task: the first "
            f"{classes // 2} of the {classes} classes against the rest.",
        )
        warnings.warn(notes[-1], stacklevel=4)
    return replace(material, train=view(material.train), test=view(material.test), notes=notes)


def _for_agd(learner: Learner, material: Material) -> Learner:
    scorer, notes = learner.scorer, learner.notes
    if scorer.dtype is not None and scorer.dtype.is_floating_point and not material.indexed:
        scorer = replace(scorer, prepare=scale_inputs)
        notes += ("For AGD, inputs go through optim.scale_inputs. Do the same to new ones.",)
    if learner.start != "spectral":
        notes += ("AGD's step size is derived for init='spectral', which was not used.",)
    return replace(learner, scorer=scorer, notes=notes)


def _summary(
    learner: Learner, material: Material, settings: Settings, run: Run, choices: dict[str, Any]
) -> dict[str, Any]:
    last, rows = run.history[-1], len(material.test)
    assert last.test_error is not None
    # A text's neighbouring characters are not independent trials.
    stderr = None if material.kind == "text" else counted_rate(last.test_error, rows, "").stderr
    return {
        "kind": "training",
        "format": FORMAT,
        "data": {
            "name": material.name,
            "kind": material.kind,
            "train_rows": len(material.train),
            "test_rows": rows,
            "input_shape": list(material.shapes[0]),
            "classes": len(material.classes),
            "class_names": list(material.classes),
            "scaling": material.scaling,
            "notes": list(material.notes),
        },
        "model": {
            "description": learner.description,
            "outputs": learner.outputs,
            "init": learner.start,
            "notes": list(learner.notes),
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
            "test_error": last.test_error,
            "test_error_stderr": stderr,
        },
        "history": [asdict(record) for record in run.history],
        "run": {
            "seed": settings.seed,
            "device": str(next(learner.module.parameters()).device),
            **environment(),
        },
    }
