"""What `train` returns, and the files that it is saved as."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.files import as_path
from occamlab.data.readers.opening import reading
from occamlab.models.reading.tape import digest
from occamlab.report.page import as_json
from occamlab.report.result_files import TRAINING
from occamlab.report.style import BLUE, ORANGE, as_svg, panels
from occamlab.report.terminal import training_text
from occamlab.training.checkpoints import read_checkpoint
from occamlab.training.courses import Trained
from occamlab.training.tensor_files import load_tensors, save_tensors

CHECKPOINT_NAME = "checkpoint.pt"
_ONE_RUN = "A folder holds one run. Choose another, or move that file."


class TrainingResult:
    """A trained model, and how it got there.

    Attributes:
        model: The trained and calibrated module, in eval mode.
        summary: The settings and the final numbers, as nested dictionaries of JSON values.
        history: A dictionary for each evaluation, with `step`, `epoch`, `train_loss`,
            `train_error`, `test_loss` and `test_error`.
    """

    def __init__(self, model: nn.Module, summary: dict[str, Any], trained: Trained) -> None:
        self.model = model
        self.summary = summary
        self.history: list[dict[str, Any]] = summary["history"]
        # The run as its checkpoint holds it, before calibration.
        self._run_history = [asdict(record) for record in trained.history]
        self._uncalibrated = trained.uncalibrated

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `weights.pt`, `summary.json` and `curves.svg`, and return the weights' path.

        A folder with another run in it, or other files of those names, is refused.
        """
        folder = as_path("The folder", folder)
        state = self.model.state_dict()
        state.update({name: value.cpu() for name, value in state.items() if hasattr(value, "cpu")})
        self._require_own(folder, state)
        with TRAINING.writing(folder) as (weights, summary, curves):
            save_tensors(state, weights)
            summary.write_text(as_json(self.summary), encoding="utf-8")
            curves.write_bytes(as_svg(_curves(self.history, self.summary["training"]["loss"])))
        return folder / "weights.pt"

    def _require_own(self, folder: Path, state: dict[str, Any]) -> None:
        """A run is known by its history, whose losses follow from all its settings and data."""
        earlier, history = TRAINING.require_replaceable(folder), self._run_history
        if earlier and earlier.get("history") not in (self.history, history):
            raise InputError(f"{folder / 'summary.json'} is from another training run. {_ONE_RUN}")
        if (path := folder / CHECKPOINT_NAME).exists():
            try:
                so_far = read_checkpoint(path)["history"]
            except InputError:
                so_far = []
            if not so_far or so_far != history[: len(so_far)]:
                raise InputError(f"{path} is from another training run. {_ONE_RUN}")
        if (path := folder / "weights.pt").exists():
            with reading(path, "this run's weights"):
                saved = load_tensors(path)
            if not (_holds(saved, state) or _holds(saved, {**state, **self._uncalibrated})):
                raise InputError(f"{path} holds other weights, which would be lost. {_ONE_RUN}")

    def __str__(self) -> str:
        return training_text(self.summary)

    def __repr__(self) -> str:
        training = self.summary["training"]
        return f"<TrainingResult: test error {training['test_error']:.1%}>"


def require_no_other_run(checkpoint: Path) -> None:
    """Refuse to start a folder's checkpoint beside the results of a run that kept none."""
    earlier = None
    if checkpoint.name == CHECKPOINT_NAME and not checkpoint.exists():
        with suppress(InputError):  # other files there are at risk only from `save`
            earlier = TRAINING.require_replaceable(checkpoint.parent)
    if earlier:
        raise InputError(
            f"{checkpoint.parent} already holds a training run, and no checkpoint to resume. "
            "Choose another folder, or move it."
        )


def _holds(saved: Any, state: Mapping[str, Any]) -> bool:
    if not isinstance(saved, Mapping) or saved.keys() != state.keys():
        return False
    return all(
        torch.is_tensor(saved[name]) and digest(saved[name]) == digest(value)
        for name, value in state.items()
        if torch.is_tensor(value)
    )


def _curves(history: Sequence[Mapping[str, Any]], loss: str) -> Figure:
    """Loss and error against the step. A loss that falls tenfold gets a logarithmic axis."""
    steps = [record["step"] for record in history]
    titles = {"loss": f"{loss.capitalize()} loss", "error": "Error"}
    with panels(2) as (figure, all_axes):
        for axes, (measure, title) in zip(all_axes, titles.items(), strict=True):
            for part, name, color in (("train", "Training", BLUE), ("test", "Test", ORANGE)):
                values = [record[f"{part}_{measure}"] for record in history]
                last = f"{values[-1]:.1%}" if measure == "error" else f"{values[-1]:.3g}"
                axes.plot(steps, values, ".-", color=color, label=f"{name}: {last}")
            axes.set(title=title, xlabel="Step")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.legend(loc="upper right")
        losses, rates = all_axes
        if 0 < 10 * losses.dataLim.ymin < losses.dataLim.ymax:
            losses.set_yscale("log")
        rates.set_ylim(bottom=0)
        rates.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
