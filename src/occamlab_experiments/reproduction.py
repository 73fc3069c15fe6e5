"""Running an experiment, and writing down what it found."""

import io
import math
import warnings
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from occamlab import __version__
from occamlab._core.arguments import one_of, seed_number
from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab._core.formats import stamp
from occamlab._core.text import without_paths
from occamlab.models.running.devices import checked_device
from occamlab.report.page import as_json
from occamlab.report.result_files import experiment_files
from occamlab.report.style import as_svg
from occamlab_experiments import EXPERIMENTS, SCALES, find
from occamlab_experiments.claims import Claim
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.panels import experiment_figure


@dataclass(frozen=True)
class Reproduction:
    summary: dict[str, Any]
    figure: Figure

    def save(self, folder: Path) -> list[Path]:
        png = io.BytesIO()
        self.figure.savefig(png, format="png", dpi=150)
        files = experiment_files(self.summary["name"])
        return files.write(folder, as_json(self.summary), as_svg(self.figure), png.getvalue())


def settings(lab: Lab) -> dict[str, Any]:
    """The options that decide a result."""
    folder = lab.data and lab.data.resolve()
    data = {"data": folder and folder.name, "data_fingerprint": folder and fingerprint(str(folder))}
    return {"scale": lab.scale, "seed": lab.seed, **data}


def migrated(summary: dict[str, Any]) -> dict[str, Any]:
    """A saved result as it is written today. The first release gave the data's whole path."""
    if "data_fingerprint" in summary:
        return summary
    path = summary["data"]
    data = {"data": path and Path(path).name, "data_fingerprint": path and fingerprint(path)}
    return without_paths(summary) | data


def check_options(lab: Lab) -> None:
    one_of("scale", lab.scale, SCALES)
    seed_number(lab.seed)
    checked_device(lab.device)
    if lab.data is not None and not lab.data.is_dir():
        raise InputError(f"The data folder {lab.data} does not exist, or is not a folder.")


def reproduce(name: str, lab: Lab, *, command: str | None = None) -> Reproduction:
    name = find(name)
    check_options(lab)
    module = import_module(f"{__package__}.figures.{name.replace('-', '_').replace('.', '_')}")
    outcome: Outcome = module.run(lab)
    if lab.workers is not None and not lab.used_workers:
        warnings.warn(f"{name} has no work to share out, so it ran on this machine.", stacklevel=2)
    summary = {
        **stamp("experiment"),
        "name": name,
        "title": EXPERIMENTS[name],
        **settings(lab),
        "device": lab.device,
        "command": command,
        "versions": {"occamlab": __version__, "torch": str(torch.__version__)},
        "notes": lab.notes,
        "stand_ins": sorted(set(lab.stand_ins)),
        "claims": [_row(claim) for claim in outcome.claims],
        "figure": [[asdict(panel) for panel in row] for row in outcome.figure],
        "runs": lab.runs,
    }
    title = f"{name} ({lab.scale}): {EXPERIMENTS[name]}"
    return Reproduction(without_paths(_plain(summary)), experiment_figure(title, outcome.figure))


def _row(claim: Claim) -> dict[str, Any]:
    return {
        "statement": claim.statement,
        "rule": claim.rule,
        "value": claim.measured and claim.measured.value,
        "stderr": claim.measured and claim.measured.stderr,
        "verdict": claim.verdict,
        "too_large": claim.too_large,
    }


def _plain(value: Any) -> Any:
    """JSON values. What is not finite, such as the loss of a run that diverged, is null."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
