"""The few plain statements that lead the report."""

from collections.abc import Sequence

from occamlab.report.formatting import percent
from occamlab.report.results import ComplexityResult, Finding, Verdict, ZipfAtSize
from occamlab.workflows.bounding import BoundResult
from occamlab.workflows.rates import clearly_above
from occamlab.workflows.trial import Trial, Trials

_UNUSUAL = 0.01  # the share of random labellings that may be as simple as "simple" labels


def _error_name(classes: int) -> str:
    """With more classes, a bare "test error" would be read as the full task's, which is higher."""
    return "test error" if classes == 2 else "two-class test error"


def bound_finding(bound: BoundResult, trained: Trial, classes: int) -> Finding:
    error, majority = percent(bound.error), percent(bound.majority)
    detail = (
        f"Learning from m = {bound.m:,} rows, the approximate PAC-Bayes bound on the two-class "
        f"test error is {error}. Always answering the majority class has error {majority}."
    )
    if bound.evidence.conflicts:
        detail += (
            f" Equal inputs have different labels ({bound.evidence.conflicts:,} would have to "
            "change), so the bound includes a noise term."
        )
    if not (bound.evidence.converged and bound.evidence.stable):
        return Finding(
            "warning",
            f"The bound of about {bound.error.value:.0%} did not settle",
            f"{detail} {bound.error.warning}",
            "Treat it as a rough figure, and do not quote it or rank models by it.",
        )
    if bound.error.warning:
        detail += f" {bound.error.warning}"
    measured = trained.test_error
    if bound.informative and measured and clearly_above(measured, bound.error):
        return Finding(
            "neutral",
            f"The bound of about {bound.error.value:.0%} does not cover the trained network",
            detail,
            f"Go by the measured error on held-out rows, {percent(measured)}.",
        )
    if bound.informative and clearly_above(bound.majority, bound.error):
        return Finding(
            "good",
            f"The {_error_name(classes)} is bounded by about {bound.error.value:.0%}, "
            "before any training",
            detail,
            "It is an upper bound, often several times the real error, and not a forecast. Use it "
            "to shortlist models on this data at the same m, and confirm with occamlab compare "
            "--train.",
        )
    worth = "barely informative" if bound.informative else "uninformative"
    return Finding(
        "neutral",
        f"The bound of {bound.error.value:.0%} is {worth} here",
        detail,
        "This does not show that the model will fail: the bound is loose with few rows or noisy "
        f"labels. Go by the error on held-out rows{f', {percent(measured)}' if measured else ''}.",
    )


def training_finding(trials: Trials, bound: BoundResult, classes: int) -> Finding:
    trial, error = trials.binary, trials.binary.test_error
    full = "" if trials.full is trial else _full_task(trials.full, trial, classes)
    if error is None:
        return Finding(
            "neutral",
            "The model was not trained",
            f"{trial.reason}{full}",
            "The bound and the prior need no training, but no measured error stands beside them.",
        )
    detail = (
        f"After {trial.steps:,} steps on the bound's {trial.m:,} rows, with the same one output "
        f"and initialisation, the two-class error on {trial.test_rows:,} test rows is "
        f"{percent(error)}{_underfitting(trial)}. That is "
        f"{'above' if error.value > bound.error.value else 'within'} the bound of "
        f"{percent(bound.error)}.{full}"
    )
    name, longer = _error_name(classes), "For a longer run, use occamlab train."
    if clearly_above(error, bound.error):
        cause = (
            "This run did not fit its training rows, as the bound's learner does. "
            if trial.underfitted
            else "Check that the test rows come from the same source as the training rows. "
        )
        return Finding(
            "warning",
            f"The measured {name} of {error.value:.1%} exceeds the bound",
            detail,
            f"{cause}The bound is for a Bayesian learner; gradient training can do worse. {longer}",
        )
    if not clearly_above(bound.majority, error):
        return Finding(
            "neutral",
            f"Its {name} of {error.value:.1%} does not clearly beat the majority class",
            detail,
            f"There may be too few rows or steps, or little in the inputs to learn from. {longer}",
        )
    return Finding(
        "neutral" if trial.underfitted else "good",
        f"Trained on the same rows, its {name} is {error.value:.1%}",
        detail,
        f"This is one short run, and its ± counts only the choice of test rows. {longer}",
    )


def _full_task(full: Trial, binary: Trial, classes: int) -> str:
    if full.test_error is None:
        repeated = full.reason == binary.reason
        return "" if repeated else f" The full task was not trained. {full.reason}"
    task = f"On all {classes:,} classes" if classes > 2 else "With more rows"
    return (
        f" {task}, {full.steps:,} steps on {full.m:,} rows give {percent(full.test_error)}"
        f"{_underfitting(full)}."
    )


def _underfitting(trial: Trial) -> str:
    return (
        f" (underfitted: the training error is {trial.train_error:.1%})"
        if trial.underfitted
        else ""
    )


def prior_finding(sizes: Sequence[ZipfAtSize], verdict: Verdict, scale_advice: str) -> Finding:
    fits = [f"{size.alpha} at m = {size.m}" for size in sizes if size.alpha is not None]
    large = sizes[-1]
    detail = (
        f"Probability falls with rank as 1/rank^alpha, with alpha = {' and '.join(fits)}. "
        if fits
        else ""
    ) + (
        f"{verdict.reason} At m = {large.m}, the two constant functions hold "
        f"{percent(large.constant_mass)} of the probability, and functions never drawn hold "
        f"{percent(large.unseen_mass)}."
    )
    if verdict.name == "zipfian":
        return Finding(
            "good",
            "The prior follows Zipf's law",
            detail,
            "Nothing to change. A Zipfian prior is necessary for learning well, not sufficient: "
            "the bound says whether it favours these labels.",
        )
    if verdict.name == "flatter":
        return Finding(
            "warning",
            "The prior is flatter than Zipf's law",
            detail,
            f"A flat prior generalises poorly. {scale_advice}",
        )
    if verdict.name == "steeper":
        return Finding(
            "neutral",
            "The prior is steeper than Zipf's law",
            detail,
            "A few functions dominate. Many such networks train well, so act only if the bound "
            "is worse than another model's.",
        )
    return Finding(
        "neutral",
        "No verdict on Zipf's law",
        detail,
        "Do not quote one exponent for this model: where the rank plot bends, alpha also changes "
        "with the number of draws. The bound does not depend on it.",
    )


def complexity_finding(result: ComplexityResult, scale_advice: str) -> Finding:
    prior, random = result.prior, result.random
    as_simple = random.probability[random.complexity <= result.true_labels + 1e-9].sum()
    share = f"{as_simple:.1%}" if as_simple >= 0.001 else "under 0.1%"
    detail = (
        f"On {result.m} inputs, the network's functions have a mean Lempel-Ziv complexity of "
        f"{prior.mean} bits, against {random.mean} for coin flips. The true labels have "
        f"{result.true_labels:.1f}, and {share} of coin-flip labellings are as simple."
    )
    spread = (random.probability @ (random.complexity - random.mean.value) ** 2) ** 0.5
    if prior.mean.value >= random.mean.value - spread:
        return Finding(
            "neutral",
            "The network's functions are about as complex as coin flips",
            detail,
            f"It shows little preference for simple functions by this measure. {scale_advice}",
        )
    if as_simple <= _UNUSUAL:
        return Finding(
            "good",
            "The network favours simple functions, and the true labels are simple",
            detail,
            "Nothing to change. Complexity depends on the order of the inputs, so compare it "
            "only between audits of the same data and seed.",
        )
    return Finding(
        "neutral",
        "The network favours simple functions; these labels do not look simple",
        detail,
        f"{result.m} inputs may be too few to show the labels' structure. The measured error and "
        "the bound do not depend on an order of the inputs.",
    )
