"""Does the audit's advice lower the test error? python -m benchmarks.advice DATA [DATA ...]"""

import argparse

import occamlab as ol
from benchmarks.timing import describe_machine
from occamlab.report.formatting import estimate_in, percent

# Fixed before any result was seen: one network deep in chaos, and one deep in order.
CASES = {
    "10 tanh layers, sigma_w = 4": ("mlp:depth=10,activation=tanh", ol.Gaussian(4.0)),
    "20 ReLU layers, torch's default": ("mlp:depth=20,width=64", None),
}


def advised(model: str, data: ol.data.Dataset, init: ol.Gaussian | None, seed: int) -> dict | None:
    """The audit's check of another scale, if the report recommends that scale."""
    check = ol.audit(model, data, init=init, seed=seed).summary["phase"]["check"]
    return check if check and check["helps"] else None


def report(source: str, steps: int, seed: int) -> None:
    data = ol.data.load(source)
    for name, (model, init) in CASES.items():
        if (check := advised(model, data, init, seed)) is None:
            print(f"{data.name}, {name}: no advice", flush=True)
            continue
        starts = init, ol.Gaussian(check["sigma_w"], check["sigma_b"])
        runs = [ol.train(model, data, init=start, steps=steps, seed=seed) for start in starts]
        before, after = (
            percent(estimate_in(run.summary["training"], "test_error")) for run in runs
        )
        print(f"{data.name}, {name}: {before} before, {after} with {check['flags']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="names, tables, or folders of image files")
    parser.add_argument("--steps", type=int, default=500, help="in each training run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(describe_machine())
    for source in arguments.data:
        report(source, arguments.steps, arguments.seed)


if __name__ == "__main__":
    main()
