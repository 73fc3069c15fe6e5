"""What `occamlab features` does: a report on a checkpoint, or on saved arrays."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

from occamlab._core.arguments import seed_number, whole_number
from occamlab._core.formats import stamp
from occamlab.features import FiniteSizeWarning, from_arrays
from occamlab.features.array_files import read_arrays
from occamlab.features.drift import ROWS, kernel_drift
from occamlab.models.running.devices import Device, checked_device
from occamlab.report.reports import FeatureReport
from occamlab.report.results import FeatureSurvey
from occamlab.report.spectra import spectrum_plot
from occamlab.workflows.feature_findings import features_finding, features_section
from occamlab.workflows.feature_survey import some_rows
from occamlab.workflows.saved_model import Standardization, open_checkpoint, survey_checkpoint
from occamlab.workflows.sections import Section, run_section
from occamlab.workflows.task import classifier_data, is_transformer


def checkpoint_report(
    model: Any,
    data: Any,
    checkpoint: Any,
    *,
    test: Any,
    layer: str | None,
    pool: str,
    rows: int | None,
    standardize: Standardization | None,
    image_size: int | None,
    seed: int,
    command: str,
    device: Device = None,
) -> FeatureReport:
    seed, rows = seed_number(seed), None if rows is None else whole_number("rows", rows, 2)
    device = checked_device(device)
    if is_transformer(model):
        data = classifier_data(model, data)
    saved = open_checkpoint(
        model,
        data,
        checkpoint,
        test=test,
        standardize=standardize,
        image_size=image_size,
        seed=seed,
        device=device,
    )
    survey = survey_checkpoint(saved, most=rows, init=None, seed=seed, layer=layer, pool=pool)
    title = f"{saved.learner.description} on {saved.material.name}"
    return _report(title, survey, saved.material.notes, run_section(seed, command, device))


def arrays_report(path: str, *, seed: int, command: str) -> FeatureReport:
    arrays, drift = read_arrays(path), None
    with warnings.catch_warnings(action="ignore", category=FiniteSizeWarning):
        after = from_arrays(**arrays, seed=seed)
    if "initial_features" in arrays:
        rows = some_rows(after.test_rows, ROWS, seed)
        pair = (arrays[name][rows] for name in ("initial_features", "test_features"))
        drift = kernel_drift(*(each.reshape(len(rows), -1) for each in pair))
    survey = FeatureSurvey("arrays", after, kernel_drift=drift)
    return _report(Path(path).expanduser().resolve().name, survey, (), run_section(seed, command))


def _report(
    title: str, survey: FeatureSurvey, data_notes: tuple[str, ...], run: Section
) -> FeatureReport:
    assert survey.after is not None
    sections = {
        **stamp("features"),
        "title": title,
        "findings": [asdict(features_finding(survey))],
        "features": features_section(survey),
        "data": {"notes": list(data_notes)},
        "run": run,
    }
    return FeatureReport(sections, {"features": spectrum_plot(survey.after, survey.before)})
