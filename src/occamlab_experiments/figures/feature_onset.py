"""Section 6.5.4: the onset of feature learning on sparse parity, sampled and in theory."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from occamlab import two_layer
from occamlab_experiments.harness import Claim, Lab, Line, Outcome, Panel, averaged, judge, progress

ONSET_OVERLAP, ARD_SHAPE, REPEATS, TEST_ROWS = 0.25, 4.0, 3, 1000
NETWORK, PLAIN, ARD, ARD_NETWORK, FROZEN = range(5)
LABELS = "Langevin", "Plain theory", "ARD theory", "Langevin, ARD prior", "Frozen features"

_OCTAVES = [1.5, 1, 0.5, 0, -0.5, -1, -1.5, -2, -3]  # of κ², from its critical value
SIZES = {
    "dimensions": ((8, 32), (16, 36), (4, 6)),
    "k": (2, 4, 2),
    "width": (32, 256, 32),
    "rows": (256, 2048, 64),
    "copies": (8, 8, 2),
    "time": (10, 50, 2),
    "octaves": (_OCTAVES, _OCTAVES, [2, 1, -2, -3]),
}


def run(lab: Lab) -> Outcome:
    size = lab.sizes(SIZES)
    shape = len(size.dimensions), len(size.octaves), REPEATS
    overlaps, relevances = np.empty((2, len(LABELS), *shape))
    eigenvalues, drifting = np.empty((2, *shape)), np.zeros(len(LABELS), int)
    for case in progress(np.ndindex(shape), "Noise levels", math.prod(shape)):
        d, octave, repeat = size.dimensions[case[0]], size.octaves[case[1]], case[2]
        seeds = np.random.SeedSequence([lab.seed, d, repeat]).generate_state(3).tolist()
        test = two_layer.sparse_parity(TEST_ROWS, d, size.k, seed=seeds[2])
        found = _sample(size, d, _critical(size, d) * 2.0**octave, seeds[0], seeds[1])
        for kind, draws in enumerate(found):
            overlap = draws.overlap(*test)
            overlaps[kind, *case] = overlap.value
            relevances[kind, *case] = draws.relevance[: size.k].mean()
            drifting[kind] += overlap.warning is not None
        for mode, first in enumerate((0, d - size.k)):
            eigenvalues[mode, *case] = _eigenvalue(found[NETWORK], test[0], first, size.k)
    counts = "; ".join(f"{label} {count}" for label, count in zip(LABELS, drifting, strict=True))
    lab.note(f"{size.k}-parity, {size.rows:,} rows, width {size.width}, gamma = 1.")
    lab.note(f"Chains whose overlap still drifts, of {math.prod(shape)} each: {counts}.")
    claims = [*_overlap_claims(size, overlaps), *_onset_claims(size, overlaps)]
    growth = eigenvalues / eigenvalues[:, :, :1]
    return Outcome(
        claims + _kernel_claims(size, growth), _figure(size, overlaps, relevances, growth)
    )


def _critical(size: SimpleNamespace, d: int) -> float:
    network = two_layer.Network(size.width)
    return two_layer.critical_noise_variance(network, size.rows, d, size.k)


def _sample(
    size: SimpleNamespace, d: int, noise: float, data_seed: int, seed: int
) -> list[two_layer.Draws]:
    """One chain for each of LABELS."""
    x, y = two_layer.sparse_parity(size.rows, d, size.k, seed=data_seed)
    plain = two_layer.Network(size.width)
    ard = replace(plain, ard_shape=ARD_SHAPE)
    common: dict = {"noise_variance": noise, "burn_in": 2 * size.time, "seed": seed}
    short: dict = {"duration": size.time, "draws": 10, **common}
    long: dict = {"duration": 4 * size.time, "draws": 40, **common}
    return [
        two_layer.langevin(plain, x, y, **long),
        two_layer.single_neuron(plain, x, y, copies=size.copies, **short),
        two_layer.single_neuron(ard, x, y, copies=size.copies, **short),
        two_layer.langevin(ard, x, y, **short),
        two_layer.langevin(plain, x, y, frozen=True, **short),
    ]


def _eigenvalue(draws: two_layer.Draws, x: np.ndarray, first: int, k: int) -> float:
    """The kernel along the parity of k inputs from `first`, whose signs are summed exactly."""
    signs = np.array(list(itertools.product([-1, 1], repeat=k)))
    points = np.repeat(x[:32, None], len(signs), axis=1)
    points[:, :, first : first + k] = signs
    parity = np.tile(signs.prod(axis=1), len(points))
    return float(parity @ draws.kernel(np.concatenate(points)) @ parity) / len(parity) ** 2


def _overlap_claims(size: SimpleNamespace, overlaps: np.ndarray) -> list[Claim]:
    coldest = overlaps[:, :, -1]

    def agreement(statement: str, theory: int, network: int) -> Claim:
        gap = coldest[theory] - coldest[network]
        quantity = "its test overlap minus the network's, at κ_c²/8"
        return judge(statement, quantity, gap, within=0.05)

    return [
        judge(
            "Above the critical noise, the network does not learn the parity.",
            "test overlap at 2 κ_c²",
            overlaps[NETWORK][:, size.octaves.index(1)],
            below=0.1,
        ),
        judge(
            "Below it, the network learns what frozen features cannot.",
            "gain in test overlap at κ_c²/8",
            coldest[NETWORK] - coldest[FROZEN],
            above=0.5,
        ),
        judge(
            "The plain theory underestimates the gain after the transition.",
            "the network's test overlap minus its, at κ_c²/8",
            coldest[NETWORK] - coldest[PLAIN],
            above=0.05,
        ),
        agreement("With ARD, the theory matches it.", ARD, NETWORK),
        agreement("It also matches a network that has the ARD prior.", ARD, ARD_NETWORK),
    ]


def onset(overlaps: np.ndarray, octaves: Sequence[float]) -> float:
    """The octave at which the overlap first passes ONSET_OVERLAP, or NaN outside the grid."""
    after = int(np.argmax(overlaps > ONSET_OVERLAP))
    if after == 0:
        return math.nan
    pair = slice(after - 1, after + 1)
    return float(np.interp(ONSET_OVERLAP, overlaps[pair], octaves[pair]))


def _onset_claims(size: SimpleNamespace, overlaps: np.ndarray) -> list[Claim]:
    onsets = np.apply_along_axis(onset, 2, overlaps, size.octaves)
    low, high = size.dimensions
    exponents = (onsets[:, 1] - onsets[:, 0]) / math.log2(high / low) - 0.5  # κ_c² has -1/2

    def near(statement: str, quantity: str, values: np.ndarray, aim: float, reach: float) -> Claim:
        missing = "an onset lies outside the noise levels tried"
        return judge(
            statement, quantity, values, above=aim - reach, below=aim + reach, missing=missing
        )

    errors = {
        "The formula for κ_c²": math.log2(1 - ONSET_OVERLAP) - onsets[NETWORK],
        "The plain theory": onsets[PLAIN] - onsets[NETWORK],
        "The ARD theory": onsets[ARD] - onsets[NETWORK],
    }
    ratio = f"log2 of its κ² over the network's, at a test overlap of {ONSET_OVERLAP}"
    power = "the power of d in that κ²"
    return [
        *(near(f"{name} finds the onset.", ratio, error, 0, 1) for name, error in errors.items()),
        near("The plain theory's onset falls as 1/√d.", power, exponents[PLAIN], -0.5, 0.25),
        near("The ARD theory's does not depend on d.", power, exponents[ARD], 0, 0.25),
        near("Nor does the network's.", power, exponents[NETWORK], 0, 0.25),
    ]


def _kernel_claims(size: SimpleNamespace, growth: np.ndarray) -> list[Claim]:
    task, other = np.log2(growth[:, :, size.octaves.index(-2)])
    quantity = "log2 of its growth from the highest noise to κ_c²/4"
    return [
        judge("The kernel gains an outlier eigenvalue along the task.", quantity, task, above=2),
        judge("That of another parity barely moves.", quantity, other, within=1),
    ]


def _figure(
    size: SimpleNamespace, overlaps: np.ndarray, relevances: np.ndarray, growth: np.ndarray
) -> list[list[Panel]]:
    x_label, styles = "Noise, log2(κ²/κ_c²)", ("o", "-", "-", "s", ":")
    octaves = np.array(size.octaves, float)
    line = partial(averaged, octaves)

    def lines(values: np.ndarray, labeled: Sequence[int]) -> list[Line]:
        return [
            line(row, LABELS[kind] if kind in labeled else None, kind, styles[kind])
            for kind, row in enumerate(values)
        ]

    rows = []
    for at, d in enumerate(size.dimensions):
        # No panel has room for the whole legend, so the first column's two share it.
        labeled = (NETWORK, PLAIN, FROZEN) if at == 0 else (ARD, ARD_NETWORK)
        limit = Line(octaves, np.maximum(1 - 2**octaves, 0), "1 - κ²/κ_c²" if at else None, 5, "--")
        learned = [*lines(overlaps[:, at], labeled), limit]
        weights = lines(relevances[:, at], ())
        modes = [line(growth[0, at], "The task", 0, "o-"), line(growth[1, at], "Another", 5, "o-")]
        rows.append(
            [
                Panel(f"d = {d}: learning", x_label, "Test overlap", learned, "", (-0.05, 1.45)),
                Panel("The parity's inputs", x_label, "Relevance", weights, "y"),
                Panel("The network's kernel", x_label, "Growth along a parity", modes, "y"),
            ]
        )
    return rows
