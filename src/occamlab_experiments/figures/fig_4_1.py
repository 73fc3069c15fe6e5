"""Fig. 4.1: priors over functions and complexity, and the test errors that follow from them."""

import numpy as np

from occamlab.occam import JointLaw
from occamlab_experiments.harness import Claim, Lab, Line, Outcome, Panel, judge
from occamlab_experiments.setups.occam import caps, priors
from occamlab_experiments.setups.occam import learning as runs
from occamlab_experiments.setups.occam.priors import CHAOTIC, COLORS, ORDERED, Net, Prior

Laws = dict[float, dict[float, JointLaw]]  # by the target's complexity, then by σ_w


def run(lab: Lab) -> Outcome:
    tanh = [Prior.of(lab, Net(sigma_w), share=0.5) for sigma_w in COLORS]
    relu, sizes = Prior.of(lab, Net(2**0.5, "relu"), share=0.5), priors.uniform(lab)
    study = runs.TanhNetworks(lab)
    curves = [study.curve(sigma_w, share=0.25) for sigma_w in runs.SIGMAS]
    laws = {
        level: {s: study.law(s, target, study.count(), train_size=runs.M) for s in runs.SIGMAS}
        for level, target in study.near(runs.LEVELS).items()
    }
    capped = caps.compare(study, caps.SIMPLE_7, caps.M_7, share=0.25)
    claims = [
        priors.follows_zipf("At σ_w=1 the prior follows Zipf's law.", tanh[0]),
        priors.grows_more_complex("The bias to simple functions weakens as σ_w grows.", tanh),
        priors.is_flat(tanh[0]),
        priors.is_complex(tanh[-1]),
        judge(
            "On the most complex target both networks do poorly.",
            "test error",
            [runs.by_repeat(curve.errors[-1]) for curve in curves],
            above=0.4,
        ),
        *_learned_claims(laws),
        *_capped_claims(capped),
    ]
    ranks = [prior.rank_line(legend=prior is relu) for prior in (*tanh, relu)]
    ranks.append(priors.zipf_line(relu.ranks[0][-1]))
    clouds = [prior.cloud_line(legend=True) for prior in tanh]
    doubling = 2.0 ** (sizes.complexity - sizes.complexity[-1] - 1)
    ideal = Line(sizes.complexity, doubling, "Ideal compressor", 1, "--")
    ends = tanh[0], tanh[-1]
    figure = [
        [
            Panel("(a) By rank", "Rank", "P(f)", ranks, "xy"),
            Panel("(b) By complexity", "K", "P(f)", clouds, "y"),
            runs.error_panel("(c) Trained on 64 inputs", curves),
        ],
        [_joint(letter, level, laws[level]) for letter, level in zip("def", laws, strict=True)],
        [_complexities(pair) for pair in laws.values()],
        [_errors(pair) for pair in laws.values()],
        [
            Panel("(g) Random functions", "K", "P(K)", [priors.uniform_line(sizes), ideal], "y"),
            Panel("(h) Networks", "K", "P(K)", [prior.law_line() for prior in ends], "y"),
            capped[0].panel("(i) Capped learners", legend=True, bounds=False),
        ],
    ]
    return Outcome(claims, figure)


def _learned_claims(laws: Laws) -> list[Claim]:
    gaps = [
        runs.by_repeat(pair[CHAOTIC].error) - runs.by_repeat(pair[ORDERED].error)
        for pair in laws.values()
    ]

    def excess(sigma_w: float) -> list[np.ndarray]:
        return [runs.by_repeat(pair[sigma_w].complexity) - level for level, pair in laws.items()]

    learned = "mean K learned less the target's"
    return [
        judge("The chaotic network generalises worse.", "gap in test error", gaps, above=0),
        judge(
            "The gap narrows as the target grows more complex.",
            "change in the gap from the first target to the third",
            gaps[-1] - gaps[0],
            below=0,
        ),
        judge("σ_w=1 learns functions simpler than the target.", learned, excess(ORDERED), below=0),
        judge("σ_w=8 learns more complex ones.", learned, excess(CHAOTIC), above=0),
    ]


def _capped_claims(capped: list[caps.Comparison]) -> list[Claim]:
    def straightness(each: caps.Comparison) -> float:
        rising = (each.unbiased.cap >= each.complexity) & (each.unbiased.cap <= priors.INPUTS)
        return np.corrcoef(each.unbiased.cap[rising], each.unbiased.test_error[rising])[0, 1]

    return [
        judge(
            "The unbiased learner does best with the cap at the target's complexity.",
            "its test error there, less its least",
            [each.at_target - each.unbiased.test_error.min() for each in capped],
            below=0.02,
        ),
        judge(
            "Above that, its error grows linearly with the cap.",
            f"correlation of cap and error, up to K={priors.INPUTS}",
            [straightness(each) for each in capped],
            above=0.98,
        ),
        judge(
            "At σ_w=1 the cap hardly matters.",
            "range of the test error over the caps",
            [np.ptp(each.networks[ORDERED].capped().mean.tolist() or np.nan) for each in capped],
            below=0.1,
        ),
    ]


def _joint(letter: str, level: float, pair: dict[float, JointLaw]) -> Panel:
    lines = [Line(law.complexity, law.error, None, COLORS[s], ".") for s, law in pair.items()]
    for law in pair.values():
        levels, errors, shares = law.table()
        rows, columns = np.nonzero(shares == shares.max(initial=0))
        lines.append(Line(levels[rows[:1]], errors[columns[:1]], None, 1, "X"))
    lines.append(Line([level, level], [0, 0.6], None, 5, "--"))
    return Panel(f"({letter}) Target of K={level:g}", "K learned", runs.ERROR, lines)


def _complexities(pair: dict[float, JointLaw]) -> Panel:
    lines = [
        runs.histogram_line(law.complexity, np.ones(len(law.error)), None, sigma_w, "-")
        for sigma_w, law in pair.items()
    ]
    return Panel("", "K learned", "Share of runs", lines)


def _errors(pair: dict[float, JointLaw]) -> Panel:
    edges, lines = np.linspace(0, 1, 33), []
    for sigma_w, law in pair.items():
        shares = np.histogram(law.error, edges)[0] / max(len(law.error), 1)
        lines.append(Line((edges[:-1] + edges[1:]) / 2, shares, None, COLORS[sigma_w]))
    return Panel("", runs.ERROR, "Share of runs", lines)
