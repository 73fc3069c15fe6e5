"""A survey of features as a section, for the audit and for `occamlab features`."""

from occamlab.features import FeatureAnalysis
from occamlab.features.measuring import CROWDED
from occamlab.features.result import MINIMUM_REGIME
from occamlab.report.formatting import estimate_in
from occamlab.report.section import Block, Finding, Notes, Plot, Section, Summary, Table
from occamlab.report.spectra import spectrum_plot
from occamlab.workflows.features.survey import FeatureSurvey
from occamlab.workflows.summaries import measured

_LITTLE_DRIFT = 0.01
_RESCALE = "--mean and --std, or arrays that are scaled already"
_KAPPA = (
    "κ (CKA) is 0 where the features span the outputs evenly and nothing else. Under "
    f"{MINIMUM_REGIME} is the minimum regime."
)
_OF_CLASSES = (
    "An eigenfunction's quality is its share of the target functions, and its utility is its "
    "share of the model's outputs, both on test rows."
)
_OF_NUMBERS = (
    "The curves show how much of the variance of the targets, and of the model's outputs, least "
    "squares on the first k explains on test rows."
)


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
        "baselines": survey.baselines,
        "scaling": survey.scaling,
        "notes": list(survey.notes),
    }
    curves = "Explained variances" if after.targets else "Cumulative quality, cumulative utility"
    body: list[Block] = [
        "A layer's features define a kernel, whose eigenfunctions are ordered by eigenvalue. "
        f"{_OF_NUMBERS if after.targets else _OF_CLASSES} {_KAPPA}",
        Plot(
            lambda: spectrum_plot(after, before),
            f"{curves} and eigenvalues, by eigenfunction",
        ),
        _table(summary),
        Notes([*survey.notes, survey.scaling, summary["method"], *after.warnings]),
    ]
    return Section(title, {"features": summary}, findings, body)


def _table(summary: Summary) -> Table:
    sides = [each for each in (summary["before"], summary) if each]
    values = [each | each["effective_dimensions"] for each in sides]
    name, key = ("Quality of", "quality")
    utility = {"Effective dimension of the utility": ("utility", ".1f")}
    if summary["targets"]:
        name, key, utility = "Variance explained by", "explained_variance", {}
    measures = {
        "κ (CKA)": ("kappa_cka", ".3f"),
        f"{name} the first {summary['leading']}": (f"leading_{key}", ".1%"),
        f"{name} all": (f"total_{key}", ".1%"),
        "Effective dimension of the eigenvalues": ("eigenvalues", ".1f"),
        **utility,
        "First eigenfunction's overlap with a constant": ("constant_overlap", ".3f"),
        f"Rank, of {summary['width']:,} features": ("rank", ","),
    }
    if summary["targets"] and summary["rank"] >= CROWDED * summary["test_rows"]:
        del measures[f"{name} all"]  # so many would fit noise too
    rows = [
        [label, *("undefined" if one[key] is None else format(one[key], form) for one in values)]
        for label, (key, form) in measures.items()
    ]
    return Table(rows, ("", "Before training", "After training") if summary["before"] else ())


def _analysis(result: FeatureAnalysis) -> Summary:
    section = result.summary | {"kappa_cka_stderr": None}
    if section["kappa_cka"] is None:
        section["kappa_cka_reason"] = _why_undefined(result)
    count, share = _leading(result)
    return section | {
        "leading": count,
        "leading_quality": float(result.cumulative_quality[count - 1]),
        "leading_explained_variance": share if result.targets else None,
    }


def _leading(result: FeatureAnalysis) -> tuple[int, float]:
    """As many eigenfunctions as collapsed features would need, and their share of the targets.

    In a regression those are one for each target and a constant, and it is a share of variance.
    """
    count = min(result.classes or (result.targets or 0) + 1, len(result.quality))
    explained = result.explained_variance
    return count, float((result.cumulative_quality if explained is None else explained)[count - 1])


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
        error = survey.task.show(survey.misfit.value)
        other = "another unit of the target" if after.targets else "another order of classes"
        return Finding(
            "checkpoint-misfit",
            "warning",
            f"The checkpoint has an error of {error} on the training rows",
            detail,
            f"Either it learned little, or it was trained on other data, {other} or another "
            f"scaling. For a scaling, give {_RESCALE}.",
        )
    if after.regime == "undefined":
        next_step = "Check for dead units, and that the test rows' labels are not all the same."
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
    held = f"hold {quality:.0%} of the target functions"
    if after.targets:
        whose = "target's" if after.targets == 1 else "targets'"
        held = f"explain {quality:.0%} of the {whose} variance"
    sentences = [
        f"There are {after.width:,} features{where}. On {after.test_rows:,} test rows, their first "
        f"{count:,} eigenfunctions {held}{earlier}."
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
        show = survey.task.show
        others = " and ".join(
            f"{show(estimate_in(each, 'error'))} for {each['name']}"
            for each in (survey.baselines or {}).values()
            if each
        )
        beside = f" (root mean square, in the target's unit), against {others}" * bool(others)
        sentences += [
            f"The checkpoint's test error is {show(survey.test_error)}{beside}.",
            f"{survey.scaling}",
        ]
        if not survey.scaling_known:
            sentences.append(
                f"The file does not say how its inputs were scaled; if otherwise, give {_RESCALE}."
            )
    return sentences
