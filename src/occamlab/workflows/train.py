"""`train`: from a model and data to a trained copy."""

import os
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import one_of, seed_number, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab._core.text import without_paths
from occamlab.models import Gaussian
from occamlab.models.running.devices import checked_device
from occamlab.models.running.failures import ShapeError
from occamlab.models.running.unpacking import as_given
from occamlab.optim import scale_inputs
from occamlab.report.trained import TrainingResult, Uncalibrated, require_no_other_run
from occamlab.training.checkpoints import Checkpoint
from occamlab.training.course import Course, Trained
from occamlab.training.examples import Arrays, Examples
from occamlab.training.learners import Learner, make_learner
from occamlab.training.loop import MAX_STEPS, Settings, steps_for
from occamlab.training.optimizers import learning_rate
from occamlab.training.rehearsals import shorter_lengths
from occamlab.training.stages import METHODS
from occamlab.training.starts import training_signature, weight_sketch
from occamlab.workflows.format_1 import began_in_format_1
from occamlab.workflows.material import Material, read_material
from occamlab.workflows.rates import counted_rate
from occamlab.workflows.sections import environment

_EPOCHS, _FEWEST_STEPS = 10, 300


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
        seed: Fixes the split, fresh weights, the batches, augmentation and dropout.
        device: Where to train. By default, where the model is.
        checkpoint: A file to save to as training goes, and to resume from if it exists.

    >>> result = train("mlp:depth=1", "digits", steps=60)
    >>> result.summary["training"]["test_error"] < 0.2
    True
    """
    seed, lr = seed_number(seed), learning_rate(optimizer, lr)
    one_of("method", method, METHODS)
    calibrate = true_or_false("calibrate", calibrate)
    batch_size = whole_number("batch_size", batch_size, 1)
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be a file's path, not {checkpoint!r}.")
    device = None if device is None else checked_device(device)
    format_1 = checkpoint is not None and began_in_format_1(Path(checkpoint).expanduser())
    material = read_material(
        model,
        data,
        test=test,
        augment=augment,
        context=context,
        image_size=image_size,
        seed=seed,
        format_1=format_1,
    )
    lengths = _lengths(epochs, steps, material, batch_size)[: None if calibrate else 1]
    settings = Settings(
        steps=lengths[0],
        batch_size=batch_size,
        loss=loss if loss is not None else "square" if optimizer == "agd" else "cross-entropy",
        augment=material.augment,
        seed=seed,
    )
    with torch.inference_mode(False):
        learner, material = fitting_learner(material, optimizer, init, seed)

        def build() -> nn.Module:
            with warnings.catch_warnings(action="ignore"):  # the first build gave them
                return _learner(material, material.shapes[0], optimizer, init, seed).module

        saving = None
        if checkpoint is not None:
            chosen: dict[str, Any] = {
                "calibrate": calibrate,
                "length": "chosen" if lengths[1:] else "fixed",
            }
            chosen |= {"rows": "format 1"} if format_1 else {}
            saving = _checkpoint(checkpoint, learner, build(), material, settings, chosen)
        course = Course(
            build=build,
            scorer=learner.scorer,
            method=method,
            optimizer=optimizer,
            lr=lr,
            train=material.train,
            test=material.test,
            settings=settings,
            device=device or learner.home,
            checkpoint=saving,
        )
        trained = course.run(learner.module, lengths, calibrate=calibrate)
    choices = {"optimizer": optimizer, "lr": lr, "method": method, "augment": bool(augment)}
    summary = without_paths(_summary(learner, material, settings, trained, choices))
    uncalibrated = {
        name: trained.replaced[parameter]
        for name, parameter in as_given(learner.module).named_parameters(remove_duplicate=False)
        if parameter in trained.replaced
    }
    earlier = Uncalibrated([asdict(record) for record in trained.history], uncalibrated)
    return TrainingResult(as_given(learner.module), summary, earlier)


def _lengths(epochs: Any, steps: Any, material: Material, batch_size: int) -> list[int]:
    """The numbers of steps to choose from, longest first."""
    if epochs is not None and steps is not None:
        raise InputError("Give epochs or steps, not both.")
    if epochs is not None:
        steps = steps_for(whole_number("epochs", epochs, 1), len(material.train), batch_size)
    if steps is not None:
        return [whole_number("steps", steps, 1, MAX_STEPS)]
    steps = max(_FEWEST_STEPS, steps_for(_EPOCHS, len(material.train), batch_size))
    # Images and long texts are costly to rehearse, and their errors go on falling.
    is_long_text = material.kind == "text" and steps > _FEWEST_STEPS
    if is_long_text or material.kind in ("image", "image folder"):
        return [steps]
    return shorter_lengths(steps)


def _checkpoint(
    path: str | os.PathLike[str],
    learner: Learner,
    spare: nn.Module,
    material: Material,
    settings: Settings,
    chosen: dict[str, Any],
) -> Checkpoint:
    """All that the phases of a course share, so that they can take turns in one file."""
    path = Path(path).expanduser()
    require_no_other_run(path)
    start, sample = weight_sketch(learner.module, spare), _sample(material)
    fingerprints = {
        "training data": material.train.fingerprint(),
        "test data": material.test.fingerprint(),
        **learner.fingerprints,
        "operations in training mode": training_signature(spare, learner.scorer, sample),
    }
    shared = {"init": learner.start, "steps": settings.steps, "seed": settings.seed, **chosen}
    return Checkpoint(path, shared, fingerprints, start)


def fitting_learner(
    material: Material, optimizer: str, init: Gaussian | str | None, seed: int
) -> tuple[Learner, Material]:
    """The model on the first view of the inputs that it accepts, and the data in that view."""
    refusals = []
    for shape in material.shapes:
        try:
            learner = _learner(material, shape, optimizer, init, seed)
        except ShapeError as refusal:
            refusals.append(refusal)
            continue
        material = _for_outputs(replace(material, shapes=[shape]), learner.outputs)
        return _for_agd(learner, material) if optimizer == "agd" else learner, material
    raise refusals[0]


def _learner(
    material: Material,
    shape: tuple[int, ...],
    optimizer: str,
    init: Gaussian | str | None,
    seed: int,
) -> Learner:
    return make_learner(
        material.model,
        _sample(material).reshape(-1, *shape),
        len(material.classes),
        init=init,
        fresh_init="spectral" if optimizer == "agd" else None,
        per_position=material.kind == "text",
        seed=seed,
    )


def _sample(material: Material) -> np.ndarray:
    return material.train.take(np.arange(min(len(material.train), 8)))[0]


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
    learner: Learner,
    material: Material,
    settings: Settings,
    trained: Trained,
    choices: dict[str, Any],
) -> dict[str, Any]:
    last, rows, plan = trained.last, len(material.test), trained.plan
    assert last.test_error is not None
    # A text's neighbouring characters are not independent trials.
    stderr = None if material.kind == "text" else counted_rate(last.test_error, rows, "").stderr
    return {
        **stamp("training"),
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
            "notes": [*learner.notes, *trained.notes],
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
            "test_log_loss": trained.test_log_loss,
            "test_error": last.test_error,
            "test_error_stderr": stderr,
        },
        "calibration": plan.calibration
        and {
            "scale": plan.calibration.scale,
            "shift": list(plan.calibration.shift),
            "held_out": plan.held_out,
            "held_out_log_loss": plan.log_loss,
            "reserved": plan.reserve,
        },
        "history": [asdict(record) for record in (*trained.history[:-1], last)],
        "run": {
            "seed": settings.seed,
            "device": str(next(learner.module.parameters()).device),
            **environment(),
        },
    }
