"""The summary of a training run, beside its baselines."""

from dataclasses import asdict

from occamlab._core.formats import stamp
from occamlab.models.reading.model import Trainee
from occamlab.models.running.devices import device_of
from occamlab.report.section import Summary
from occamlab.training.courses import Trained
from occamlab.training.settings import Settings
from occamlab.workflows.problem import Problem
from occamlab.workflows.scorecard import scorecard
from occamlab.workflows.summaries import run_summary


def training_summary(
    problem: Problem, trainee: Trainee, settings: Settings, trained: Trained, choices: Summary
) -> Summary:
    (train, test), last, decision = problem.split, trained.last, trained.decision
    finish, task = trained.finish, problem.task.in_own_unit()
    card = scorecard(problem.split, task, *finish.tested, problem.seed) if finish.tested else {}
    # A text's neighbouring characters are not independent trials.
    stderr = None if train.kind == "text" else finish.test_error.stderr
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
            "test_log_loss": None if train.targets else finish.test_log_loss,
            "test_error": last.test_error,
            "test_error_stderr": stderr,
            **card.get("training", {}),
        },
        "baselines": card.get("baselines"),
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
