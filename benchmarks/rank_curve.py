"""The cost of a rank curve, and the errors of EP and of its correction as tilting measures them.

python -m benchmarks.rank_curve [speed | accuracy]
"""

import argparse
import itertools
import time

import numpy as np

import occamlab as ol
from benchmarks.timing import cores, describe_machine, show, side_by_side
from occamlab.gp.labellings import Labellings
from occamlab.gp.problem import read_problem

CUBE = np.array(list(itertools.product([0.0, 1.0], repeat=7)))
TARGET = 100  # in units U
RELU = ol.Gaussian(1.41, 0.3)


def cube_kernels() -> dict[str, np.ndarray]:
    deep = "mlp:depth=10,activation=tanh"
    return {
        "2 ReLU layers": ol.kernels.nngp("mlp:depth=2", CUBE, init=RELU).matrix,
        "10 ordered tanh layers": ol.kernels.nngp(deep, CUBE, init=ol.Gaussian(1.0, 0.2)).matrix,
        "10 chaotic tanh layers": ol.kernels.nngp(deep, CUBE, init=ol.Gaussian(8.0)).matrix,
    }


def speed() -> None:
    rng = np.random.default_rng(0)
    left, right = rng.random((2000, 784)), rng.random((784, 2000))
    kernels = cube_kernels() | {"equicorrelated, 0.5": ol.gp.equicorrelated(128, 0.5)}
    for name, kernel in kernels.items():
        jobs = {"U": lambda: left @ right, "curve": lambda k=kernel: ol.rank_curve(k)}
        seconds = side_by_side(jobs, rounds=1)
        show(
            f"2,000 draws at m = 128: {name}",
            f"{seconds['curve'] / seconds['U']:.0f} U",
            f"{seconds['curve']:.2f} s; U is {1e3 * seconds['U']:.0f} ms; target {TARGET} U",
        )


def accuracy() -> None:
    targets = {"constant": 0 * CUBE[:, 0], "x1": CUBE[:, 0], "3-parity": CUBE[:, :3].sum(1) % 2}
    problems = {
        f"{name}, {target}": (kernel, y)
        for name, kernel in cube_kernels().items()
        for target, y in targets.items()
    }
    problems["perceptron, x1"] = CUBE @ CUBE.T + 1, CUBE[:, 0]
    digits = ol.data.load("digits")
    for m in (128, 500, 1000, 1797):
        kernel = ol.kernels.nngp("mlp:depth=2", digits.x[:m], init=RELU).matrix
        problems[f"2 ReLU layers, {m:,} digits"] = kernel, digits.y[:m] >= 5
    for name, (kernel, y) in problems.items():
        start = time.process_time()
        sampled = ol.gp.log_evidence(kernel, y, method="tilting")
        middle = time.process_time()
        error = ol.gp.log_evidence(kernel, y).value - sampled.value
        seconds = f"tilting {middle - start:.2f} s, EP {time.process_time() - middle:.3f} s"
        show(f"EP's error: {name}", f"{error:+.2f}", f"ln P {sampled}; {seconds}")
    for name, kernel in cube_kernels().items():
        draws = np.unique(ol.gp.prior(kernel).sample(20, seed=1) > 0, axis=0)
        problems_drawn = [read_problem(kernel, y) for y in draws]
        signs = np.array([np.where(each.positives, 1, -1) for each in problems_drawn])
        errors = Labellings(problems_drawn[0].correlation).score(signs)[0]
        errors -= [ol.gp.log_evidence(kernel, y, method="tilting").value for y in draws]
        show(f"A rank curve's worst ln P: {name}", f"{max(errors, key=abs):+.2f}", "of 20 draws")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", default="speed", choices=["speed", "accuracy"])
    part = {"speed": speed, "accuracy": accuracy}[parser.parse_args().part]
    print(describe_machine())
    with cores(1):
        part()
