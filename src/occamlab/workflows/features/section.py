"""A survey of features as a section, for the audit and for `occamlab features`."""

from occamlab._core.estimate import percent
from occamlab.features import FeatureAnalysis
from occamlab.features.result import MINIMUM_REGIME
from occamlab.report.section import Block, Finding, Notes, Plot, Section, Summary, Table
from occamlab.report.spectra import spectrum_plot
from occamlab.workflows.features.survey import FeatureSurvey
from occamlab.workflows.summaries import measured

_LITTLE_DRIFT = 0.01
_RESCALE = "--mean and --std, or arrays that are scaled already"


def features_section(title: str, survey: FeatureSurvey, *, head_only: bool = False) -> Section:
    after, before, findings = survey.after, survey.before, [_finding(survey, head_only)]
    if after is None:
        summary = {"source": survey.source, **measured("kappa_cka", None, survey.reason)}
        return Section(title, {"features": summary}, findings, [str(survey.reason)])
    summary = {
        "source": survey.source,
        **_analysis(after),
        "before": before and _analysis(before),
        "kernel_drift": survey.kernel_drift,
        **measured("test_error", survey.test_error, "it is not measured for arrays"),
        "scaling": survey.scaling,
        "notes": list(survey.notes),
    }
    body: list[Block] = [
        "A layer's features define a kernel, whose eigenfunctions are ordered by eigenvalue. An "
        "eigenfunction's quality is its share of the target functions, and its utility is its "
        "share of the model's outputs, both on test rows. κ (CKA) is 0 where the features span the "
        f"outputs evenly and nothing else. Under {MINIMUM_REGIME} is the minimum regime.",
        Plot(
            lambda: spectrum_plot(after, before),
            "Cumulative quality, cumulative utility and eigenvalues, by eigenfunction",
        ),
        _table(summary),
        Notes([*survey.notes, survey.scaling, summary["method"], *after.warnings]),
    ]
    return Section(title, {"features": summary}, findings, body)


def _table(summary: Summary) -> Table:
    sides = [each for each in (summary["before"], summary) if each]
    values = [each | each["effective_dimensions"] for each in sides]
    measures = {
        "κ (CKA)": ("kappa_cka", ".3f"),
        f"Quality of the first {summary['leading']}": ("leading_quality", ".1%"),
        "Quality of all": ("total_quality", ".1%"),
        "Effective dimension of the eigenvalues": ("eigenvalues", ".1f"),
        "Effective dimension of the utility": ("utility", ".1f"),
        "First eigenfunction's overlap with a constant": ("constant_overlap", ".3f"),
        f"Rank, of {summary['width']:,} features": ("rank", ","),
    }
    rows = [
        [label, *("undefined" if one[key] is None else format(one[key], form) for one in values)]
        for label, (key, form) in measures.items()
    ]
    return Table(rows, ("", "Before training", "After training") if summary["before"] else ())


def _analysis(result: FeatureAnalysis) -> Summary:
    section = result.summary | {"kappa_cka_stderr": None}
    if section["kappa_cka"] is None:
        section["kappa_cka_reason"] = _why_undefined(result)
    count, quality = _leading(result)
    return section | {"leading": count, "leading_quality": quality}


def _leading(result: FeatureAnalysis) -> tuple[int, float]:
    """As many eigenfunctions as collapsed features would need, and their quality."""
    count = min(result.classes or 2, len(result.quality))
    return count, float(result.cumulative_quality[count - 1])


def _why_undefined(result: FeatureAnalysis) -> str:
    return next((note for note in result.warnings if "undefined" in note), "It is undefined.")


def _finding(survey: FeatureSurvey, head_only: bool) -> Finding:
    after = survey.after
    if after is None:
        next_step = "Analyse a layer of a trained model by name, with the features command."
        return Finding(
            "features-not-measured",
            "neutral",
            "Its features were not measured",
            f"{survey.reason}",
            next_step,
        )
    detail = " ".join(_sentences(survey, after))
    if survey.misfit:
        return Finding(
            "checkpoint-misfit",
            "warning",
            f"The checkpoint has {survey.misfit.value:.0%} error on the training rows",
            detail,
            "Either it learned little, or it was trained on other data, another order of classes "
            f"or another scaling. For a scaling, give {_RESCALE}.",
        )
    if after.regime == "undefined":
        next_step = "Check for dead units, and that the test set holds more than one class."
        return Finding(
            "features-undefined", "neutral", "No verdict on its features", detail, next_step
        )
    if head_only:
        key, title = "fixed-features", "Its features are those of the fixed body"
        next_step = "Only the head was trained. To choose between bodies, use the compare command."
    elif after.regime == "coefficient learning":
        key, title = "features-unchanged", "Training did not change its features"
        next_step = "Only the last layer learned. If that was not meant, look for frozen layers."
    elif after.regime == "minimum":
        key = "minimum-regime"
        title = f"Its features are in the minimum regime (kappa_CKA {after.kappa_cka:.2g})"
        next_step = (
            "The layer holds little beyond what the outputs use. Features for another task are "
            "more likely to be found in an earlier layer."
        )
    else:
        key = "extended-regime"
        title = f"Its features are in the extended regime (kappa_CKA {after.kappa_cka:.2g})"
        next_step = (
            "This is no fault: many networks that generalise well stay in this regime. "
            if survey.kernel_drift is None or survey.kernel_drift >= _LITTLE_DRIFT
            else "The kernel barely moved, so this run was close to a kernel method. "
        ) + (
            "A longer run may differ: give its weights to audit --checkpoint."
            if survey.source == "training"
            else "Compare checkpoints on the same data and layer."
        )
    return Finding(key, "neutral", title, detail, next_step)


def _sentences(survey: FeatureSurvey, after: FeatureAnalysis) -> list[str]:
    before, (count, quality) = survey.before, _leading(after)
    where = f" at {after.layer}" if after.layer else ""
    earlier = f", against {_leading(before)[1]:.0%} before training" if before else ""
    sentences = [
        f"There are {after.width:,} features{where}. On {after.test_rows:,} test rows, their first "
        f"{count:,} eigenfunctions hold {quality:.0%} of the target functions{earlier}."
    ]
    if after.regime == "undefined":
        sentences.append(_why_undefined(after))
    else:
        sentences.append(
            f"kappa_CKA is {after.kappa_cka:.2g}. It is 0 where the features span just the "
            f"outputs, evenly, and the minimum regime is below {MINIMUM_REGIME}."
        )
    if survey.kernel_drift is not None:
        sentences.append(
            f"Their kernel drifted by {survey.kernel_drift:.2g}, on a scale of 0 to 1."
        )
    if survey.source == "checkpoint" and survey.test_error:
        sentences += [
            f"The checkpoint's test error is {percent(survey.test_error)}.",
            f"{survey.scaling}",
        ]
        if not survey.scaling_known:
            sentences.append(
                f"The file does not say how its inputs were scaled; if otherwise, give {_RESCALE}."
            )
    return sentences
