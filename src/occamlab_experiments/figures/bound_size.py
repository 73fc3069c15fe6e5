"""The bound's learning curve beside a trained network's (after arXiv:2012.04115)."""

from occamlab_experiments.harness import Lab, Outcome, Panel, judge
from occamlab_experiments.setups.bounds import Y_LABEL, Bench, BoundCase, curve_exponents

SAME_EXPONENT = 0.1


def run(lab: Lab) -> Outcome:
    bench = Bench(lab, repeats=5)
    sizes = lab.choose(
        quick=(64, 128, 256, 512, 1024), full=(100, 300, 1000, 3000, 10_000), tiny=(12, 24)
    )
    model = f"mlp:depth=2,width={lab.choose(quick=128, full=1024)}"
    sweep = bench.sweep("MLP", [BoundCase(model, m) for m in sizes])
    bound, error = (curve_exponents(sizes, values) for values in (sweep.bound, sweep.error))
    claims = [
        sweep.covers("The bound is above the error at every m."),
        judge("The bound falls as a power of m.", "its exponent", bound, above=0),
        judge("So does the error.", "its exponent", error, above=0),
        judge(
            "The two fall at the same rate.",
            "the bound's exponent less the error's",
            bound - error,
            within=SAME_EXPONENT,
        ),
    ]
    title = f"Two hidden ReLU layers on {bench.name}"
    return Outcome(claims, [[Panel(title, "Training rows, m", Y_LABEL, sweep.lines(sizes), "xy")]])
