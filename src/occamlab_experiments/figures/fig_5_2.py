"""Fig. 5.2: chaos flattens the prior, and a flatter prior generalises worse."""

import math

import numpy as np

from occamlab import bounds, gp
from occamlab.gp import Placement, rank_curve
from occamlab.kernels import nngp
from occamlab.models import Gaussian
from occamlab_experiments.harness import (
    THIN,
    Claim,
    Lab,
    Line,
    Outcome,
    Panel,
    judge,
    judge_counted,
    other_seed,
    untested,
)
from occamlab_experiments.setups.bounds import Y_LABEL, Bench, BoundCase, BoundSweep
from occamlab_experiments.setups.zipf.ranks import (
    ZIPFIAN,
    correlations,
    counted_exponent,
    process_counts,
    rank_line,
    staircase_line,
)

SIZES = {
    "counted_inputs": (14, 20, 8),
    "counted_draws": (2**19, 10**8, 2**14),
    "rows": (128, 1000, 16),  # trained on, and ranked at every sigma_w
    "ranked_draws": (200, 2000, 100),
    "other_rows": ((32, 64, 256), (125, 250, 500, 2000), (8,)),  # ranked at the first sigma_w
    "width": (128, 1024, 16),
}
REPEATS = 3
MODEL = "mlp:depth=10,activation=tanh"
TRAIN_FRACTION = 0.5  # the lower bound is for as many test inputs as training inputs
_ASSUMED_BITS, _BIT = 278, math.log(2)


class Ranker:
    """Kernels on random rows, and the rank of those rows' true labels."""

    def __init__(self, bench: Bench, draws: int) -> None:
        self.bench, self.lab, self.draws = bench, bench.lab, draws
        self.scales = self.lab.choose(quick=(1.0, 2.0, 3.0, 4.0), tiny=(1.0, 4.0))

    def problem(self, scale: float, m: int, repeat: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.lab.rng(self.bench.repeats + repeat).permutation(len(self.bench.y))[:m]
        return nngp(MODEL, self.bench.x[rows], init=Gaussian(scale)).matrix, self.bench.y[rows]

    def place(self, scale: float, m: int, repeat: int) -> Placement:
        kernel, y = self.problem(scale, m, repeat)
        curve = rank_curve(kernel, samples=self.draws, seed=other_seed(self.lab.seed, repeat))
        place = curve.locate(y)
        found = place.log_rank
        self.lab.runs.append(
            {"sweep": "Rank", "sigma_w": scale, "m": len(y), "repeat": repeat}
            | {"log_probability": place.log_probability, "log_rank": found.value}
            | {"stderr": found.stderr, "warning": found.warning or curve.warning}
        )
        return place


def run(lab: Lab) -> Outcome:
    sizes, bench = lab.sizes(SIZES), Bench(lab, repeats=REPEATS)
    ranker, m = Ranker(bench, sizes.ranked_draws), sizes.rows
    scales, repeats = ranker.scales, bench.repeats
    lab.note(
        f"10 tanh layers without biases. Exponents are counted on {sizes.counted_inputs} inputs "
        f"and ranks measured on {m:,}, both at infinite width. Networks of width {sizes.width:,} "
        f"train on {m:,} rows."
    )
    alpha, prior_claims, prior_panel = _priors(ranker, sizes.counted_inputs, sizes.counted_draws)
    spectrum_claim, spectrum_panel = _spectra(ranker, m)
    places = [[ranker.place(w, m, repeat) for repeat in range(repeats)] for w in scales]
    ranks = np.array([[place.log_rank.value for place in row] for row in places])
    by_size = {rows: ranker.place(scales[0], rows, 0) for rows in sizes.other_rows}
    if rough := sum(bool(run["warning"]) for run in lab.runs):
        lab.note(f"{rough} of {len(lab.runs)} ranks carry a warning, which `runs` gives.")
    model = f"{MODEL},width={sizes.width}"
    sweep = bench.sweep("Chaos", [BoundCase(model, m, Gaussian(scale)) for scale in scales])
    bound_claims, bound_panel = _between_bounds(alpha, ranks, sweep, m)
    claims = [
        *prior_claims,
        spectrum_claim,
        judge("The test error rises.", "its rise", sweep.error[-1] - sweep.error[0], above=0),
        *bound_claims,
        judge(
            "The PAC-Bayes bound is tight at σ_w = 1, as the thesis assumes.",
            "bound less error",
            sweep.bound[0] - sweep.error[0],
            below=0.05,
        ),
        judge(
            "The true labelling's rank does not depend on σ_w, as it also assumes.",
            f"ln rank at σ_w = {scales[-1]:g} less that at {scales[0]:g}",
            ranks[-1] - ranks[0],
            within=0.1 * m * _BIT,
        ),
    ]
    by_size = dict(sorted((by_size | {m: places[0][0]}).items()))
    rank_panel = _rank_panel(by_size, ranks[-1], m, scales)
    return Outcome(claims, [[prior_panel, spectrum_panel], [bound_panel, rank_panel]])


def _priors(ranker: Ranker, m: int, draws: int) -> tuple[np.ndarray, list[Claim], Panel]:
    lab, scales, repeats = ranker.lab, ranker.scales, ranker.bench.repeats
    alpha, equal, lines = np.empty((len(scales), repeats)), np.empty(repeats), []
    for number, (case, repeat) in enumerate(np.ndindex(alpha.shape)):
        kernel, _ = ranker.problem(scales[case], m, repeat)
        rho, seed = max(correlations(kernel).mean(), 0), other_seed(lab.seed, number)
        counts = process_counts(lab, kernel, draws, seed)
        alpha[case, repeat] = counted_exponent(counts)
        if case == len(scales) - 1:
            stand_in = process_counts(lab, gp.equicorrelated(m, rho), draws, other_seed(seed, 0))
            equal[repeat] = counted_exponent(stand_in)
        if repeat == 0:
            steps = staircase_line(m, rho, None, case, ":")
            lines.append(rank_line(counts, f"σ_w = {scales[case]:g}", case))
            lines.append(Line(np.power(10, steps.x), np.power(10, steps.y), None, case, ":"))
    claims = [
        judge_counted("At σ_w = 1 the prior is near Zipf's law.", "alpha", alpha[0], **ZIPFIAN),
        judge_counted(
            "alpha shrinks as σ_w grows.", "fall in one step", -np.diff(alpha, axis=0), above=0
        ),
        judge_counted(
            "An equicorrelated kernel approximates the chaotic prior.",
            f"its alpha less the network's at σ_w = {scales[-1]:g}",
            equal - alpha[-1],
            within=0.1,
        ),
    ]
    return alpha, claims, Panel(f"m = {m}; dotted: equicorrelated", "Rank", "P(f)", lines, "xy")


def _spectra(ranker: Ranker, m: int) -> tuple[Claim, Panel]:
    scales, repeats = ranker.scales, ranker.bench.repeats
    values = np.array(
        [[np.linalg.eigvalsh(ranker.problem(w, m, r)[0]) for r in range(repeats)] for w in scales]
    )
    shares = values[..., ::-1] / values.sum(axis=2, keepdims=True)
    claim = judge(
        "The spectrum flattens with it.",
        "fall in one step of the share that the top tenth of the eigenvalues hold",
        -np.diff(shares[..., : shares.shape[2] // 10].sum(axis=2), axis=0),
        above=0,
    )
    lines = [Line(np.arange(len(s)) + 1, s, color=case) for case, s in enumerate(shares[:, 0])]
    return claim, Panel(f"m = {m:,}", "Eigenvalue", "Share of the trace", lines, "xy")


def _between_bounds(
    alpha: np.ndarray, ranks: np.ndarray, sweep: BoundSweep, m: int
) -> tuple[list[Claim], Panel]:
    over = "The error is above the lower bound for its alpha (Eq. 5.3)."
    under = "It is below the bound from alpha and the measured rank."
    lines = []
    if np.isnan(alpha).any():
        claims = [untested(statement, THIN) for statement in (over, under)]
    else:
        alpha = alpha.clip(0)
        lower = np.vectorize(lambda a: bounds.flat_prior(a, TRAIN_FRACTION).test)(alpha)
        upper = np.vectorize(lambda a, rank: bounds.power_law(a, rank, m))(alpha, ranks)
        claims = [
            judge(over, "error less bound", sweep.error - lower, above=0),
            judge(under, "bound less error", upper - sweep.error, above=0),
        ]
        lines = [
            Line(alpha.mean(1), upper.mean(1), "From α and rank", 2, "--"),
            Line(alpha.mean(1), lower.mean(1), "Lower bound", 3, "--"),
        ]
    lines = [*sweep.lines(alpha.mean(1)), *lines]
    return claims, Panel(f"m = {m:,}", "Exponent α", Y_LABEL, lines, y_limits=(0, 0.6))


def _rank_panel(
    by_size: dict[int, Placement], chaotic: np.ndarray, m: int, scales: tuple[float, ...]
) -> Panel:
    rows, last = np.array(list(by_size)), len(scales) - 1
    # A rank that rests on few draws errs low, and none exceeds 1 / P.
    bits = np.array([place.log_rank.value for place in by_size.values()]) / _BIT
    limit = np.minimum([-place.log_probability / _BIT for place in by_size.values()], rows)
    lines = [
        Line(rows, bits, "σ_w = 1, shaded up to 1 / P", 0, "o-", (bits, limit)),
        Line([m], [chaotic.mean() / _BIT], f"σ_w = {scales[-1]:g}", last, "s"),
        Line(rows, rows, "The last rank", 1, ":"),
        Line(rows, np.full(len(rows), _ASSUMED_BITS), "Assumed for m = 10,000", 2, "--"),
    ]
    top = 2 * max(_ASSUMED_BITS, rows[-1])  # leaves room for the legend
    return Panel("The true labelling", "Inputs m", "log2 rank", lines, y_limits=(0, top))
