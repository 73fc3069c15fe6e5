"""What a ranking by evidence allows one to say. Candidates go by their rank, as #1."""

from collections.abc import Callable, Sequence

from occamlab._core.estimate import Estimate
from occamlab.report.formatting import estimate_in
from occamlab.report.ranking import is_regression, numbered, shown
from occamlab.report.section import Finding, Summary
from occamlab.workflows.margins import clearly_above


def evidence_findings(results: Summary, next_steps: Sequence[str]) -> list[Finding]:
    """`next_steps` say how to train each candidate, in the order of the ranking."""
    checks = _leader, _trained, _unsettled, _noise, _identical, _uninformative, _sampled
    findings = [finding for check in checks if (finding := check(results))]
    return [*findings, _choice(results, next_steps)]


def _choice(results: Summary, next_steps: Sequence[str]) -> Finding:
    """Measured errors decide where there are any, since the evidence ranks only loosely."""
    rows, errors = results["ranking"], _test_errors(results)
    if len(errors) > 1:
        rank = min(errors, key=lambda each: errors[each].value)
        detail = f"It had the lowest test error, {shown(results, errors[rank])}."
        close = [each for each in errors if not clearly_above(errors[each], errors[rank])]
        if others := [each for each in close if each != rank]:
            detail += f" {numbered(others)} came within chance of that."
        detail += " Being picked on the test rows, its error there is a little optimistic."
    elif rows[0]["bound"]["informative"] or results["trained"] or is_regression(results):
        rank, detail = 1, "No evidence is higher, but no measured errors back the choice."
    else:
        return Finding(
            "no-choice",
            "neutral",
            "No candidate can be chosen yet",
            "The evidence is no guide where the bounds are uninformative, and nothing was trained.",
            "Compare by error, which is the default, or with --train (in Python, train=True).",
        )
    step = next_steps[rank - 1]
    return Finding(
        "choice", "neutral", f"The one to train is #{rank}, {rows[rank - 1]['name']}", detail, step
    )


def _test_errors(results: Summary) -> dict[int, Estimate]:
    return {
        row["rank"]: estimate_in(run, "test_error")
        for row in results["ranking"]
        if (run := row["training"]) and run["test_error"] is not None
    }


def _leader(results: Summary) -> Finding | None:
    first, *others = results["ranking"]
    if not others:
        return None
    error = first["bound"]["error"]
    bound = "" if error is None else f" Its approximate bound on the test error is {error:.1%}."
    behind = others[0]["behind_first"]
    lead = f"{behind['gap']:.1f} ± {behind['gap_stderr']:.1f} nats"
    detail = f"On m = {results['m']:,} rows, {first['name']} leads #2 by {lead}.{bound}"
    if first["tied_with"]:
        more_rows = ", or compare them on more rows" * (
            results["m"] < results["data"]["train_rows"]
        )
        return Finding(
            "tied-leaders",
            "neutral",
            f"The evidence cannot tell #1 from {numbered(first['tied_with'])}",
            detail,
            f"Choose among them by cost or by measured error{more_rows}.",
        )
    check = "Train the leaders too: the evidence describes the prior, not what training does."
    return Finding(
        "leader",
        "good" if first["bound"]["informative"] else "neutral",
        f"{first['name']} has the highest evidence",
        detail,
        "Check it against the measured errors." if results["trained"] else check,
    )


def _trained(results: Summary) -> Finding | None:
    if not results["trained"]:
        return None
    rows, errors = results["ranking"], _test_errors(results)
    caveats = ""
    if untrained := [row["rank"] for row in rows if row["rank"] not in errors]:
        caveats += f" Training failed or was too costly for {numbered(untrained)}."
    if underfitted := [row["rank"] for row in rows if row["training"]["underfitted"]]:
        caveats += (
            f" {numbered(underfitted)} ended with training errors, where the bound assumes none."
        )
    if len({rows[rank - 1]["training"]["steps"] for rank in errors}) > 1:
        caveats += " Costlier models got fewer steps."
    advice = "Each error is from one short run. Use occamlab train before deciding a close call."
    if 1 not in errors or len(errors) < 2:
        return Finding(
            "leader-not-trained",
            "warning",
            "Training could not check the leader",
            caveats.strip(),
            advice,
        )
    best = min(errors, key=lambda rank: errors[rank].value)
    detail = f"After training, #1 has a test error of {shown(results, errors[1])}"
    lowest = shown(results, errors[best])
    detail += ", the lowest." if best == 1 else f", and #{best} the lowest, {lowest}."
    if clearly_above(errors[1], errors[best]):
        return Finding(
            "training-disagrees",
            "neutral",
            f"Training favours #{best} over #1",
            detail + caveats,
            advice,
        )
    return Finding(
        "training-agrees",
        "good",
        "No candidate trained clearly better than #1",
        detail + caveats,
        advice,
    )


def _unsettled(results: Summary) -> Finding | None:
    if not (ranks := _ranks(results, lambda bound: not (bound["stable"] and bound["converged"]))):
        return None
    return Finding(
        "evidence-unsettled",
        "warning",
        f"The evidence of {numbered(ranks)} did not settle",
        "A Monte Carlo kernel ran out of work while the evidence was still moving, or EP did not "
        "converge. Such a candidate is not told apart from any other, whatever the gap.",
        "Do not rely on its rank. A smaller m needs less work.",
    )


def _noise(results: Summary) -> Finding | None:
    noisy = _ranks(results, lambda bound: bound["noise"] > 0)
    if not noisy or is_regression(results):  # where all have noise, as part of the model
        return None
    conflicts = min(row["bound"]["conflicts"] for row in results["ranking"])
    cause = "The labels are impossible under those kernels, or too improbable to resolve."
    if conflicts:
        cause = f"Equal inputs have different labels: {conflicts:,} would have to change."
    if len(noisy) == len(results["ranking"]):
        return Finding(
            "noise-in-all",
            "neutral",
            "Every evidence includes a noise term",
            f"{cause} Each candidate has the noise level that suits it best, and pays the same "
            "price for the choice.",
            "Read the ranking as one of noisy classifiers.",
        )
    return Finding(
        "noise-in-some",
        "warning",
        f"A noise term makes {numbered(noisy)} hard to compare with the rest",
        f"{cause} Noise can raise P a great deal, and the others have none.",
        "Take those ranks as generous: without noise the evidence would be far lower.",
    )


def _identical(results: Summary) -> Finding | None:
    groups: dict[int, list[int]] = {}
    for upper, lower in (pair["ranks"] for pair in results["pairs"] if pair["identical"]):
        if not any(lower in group for group in groups.values()):
            groups.setdefault(upper, [upper]).append(lower)
    if not groups:
        return None
    return Finding(
        "equal-evidence",
        "neutral",
        "Some candidates have the same evidence",
        f"These are equal: {'; '.join(map(numbered, groups.values()))}. The evidence ignores a "
        "kernel's scale, which is all that sigma_w changes in a ReLU network without biases. At "
        "infinite width it also ignores the width.",
        "Only training can tell them apart.",
    )


def _uninformative(results: Summary) -> Finding | None:
    if is_regression(results) or _ranks(results, lambda bound: bound["informative"]):
        return None
    return Finding(
        "bounds-uninformative",
        "neutral",
        "No bound is informative",
        f"Always answering the majority class has error {results['baseline']['majority_error']:.1%}"
        ", and no bound is below that.",
        "Do not rely on this ranking, which then need not follow the error. Compare on more rows, "
        "or go by measured errors.",
    )


def _sampled(results: Summary) -> Finding | None:
    if not (sampled := _ranks(results, lambda bound: bound["monte_carlo"])):
        return None
    mixed = len(sampled) < len(results["ranking"])
    return Finding(
        "sampled-kernel",
        "neutral",
        f"The kernel of {numbered(sampled)} is a Monte Carlo estimate",
        "It is averaged over draws at the model's own width, and its error is part of each gap's."
        + " The others are closed forms at infinite width." * mixed,
        "Treat a gap of a few nats with care: a sampled kernel also has a small bias.",
    )


def _ranks(results: Summary, chosen: Callable[[Summary], bool]) -> list[int]:
    return [row["rank"] for row in results["ranking"] if chosen(row["bound"])]
