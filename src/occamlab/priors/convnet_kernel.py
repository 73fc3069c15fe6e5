"""The compiled loop that draws convolutional networks and labels inputs with them."""

from typing import NamedTuple

import numpy as np

from occamlab._simd.caching import cached_jit
from occamlab._simd.convnet.machine import AS_MEASURED, MEASURING, Machine, forward, refresh
from occamlab._simd.lanes import LANES
from occamlab.priors.fused_kernel import fill_by_law, pack_labels

DRAWN = np.dtype([("at", np.int64), ("size", np.int64), ("law", np.int64), ("scale", np.float32)])


class Inputs(NamedTuple):
    """Flat padded rows: those that are `labelled`, and BatchNorm's `reference`, which may be none.

    The first `shared` rows are in both, and are run only once.
    """

    rows: np.ndarray
    labelled: np.ndarray
    reference: np.ndarray
    shared: int


@cached_jit
def draw_labels(
    state: np.ndarray,
    machine: Machine,
    drawn: np.ndarray,
    inputs: Inputs,
    scores: np.ndarray,
    heads: int,
    outputs: int,
    words: np.ndarray,
) -> bool:
    """Fill the zeroed `words` with packed functions, `heads` to a body. False if one overflowed.

    `scores` is left with the last network's outputs, in panels. Only `drawn` weights are drawn.
    """
    m, size = len(inputs.labelled), machine.output_size
    for head in range(0, len(words), heads):
        for each in drawn:
            fill_by_law(state, machine.weights[each.at :], each.size, each.law, each.scale)
        refresh(machine)
        if len(inputs.reference):
            forward(machine, inputs.rows, inputs.reference, MEASURING)
        for first in range(0, m, LANES):
            source, target = machine.outputs_at, first // LANES * size
            if first < inputs.shared:
                source += first // LANES * machine.panel_size
            else:
                forward(machine, inputs.rows, inputs.labelled[first : first + LANES], AS_MEASURED)
            for i in range(size):
                scores[np.uint64(target + i)] = machine.values[np.uint64(source + i)]
        if not pack_labels(scores, size, m, outputs, words[head : head + heads]):
            return False
    return True
