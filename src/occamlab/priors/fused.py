"""The prior of an MLP, drawn in compiled vector code."""

from collections.abc import Sequence

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import first_equal_rows
from occamlab._simd.activations import CODES
from occamlab._simd.convnet.machine import padded
from occamlab._simd.gram import gram_root
from occamlab._simd.lanes import LANES
from occamlab._simd.random import generator_state
from occamlab.counts.space import Space
from occamlab.models.drawing.laws import DenseLayer
from occamlab.models.reading.layer_graph import UnfusableError
from occamlab.priors.fused_kernel import CONSTANT, LAYER, NORMAL, UNIFORM, draw_labels

_MAX_ACTIVATIONS = 2**27  # a thread holds two buffers of this size
KINDS = {"normal": NORMAL, "uniform": UNIFORM, "constant": CONSTANT}
# Costs, in float32 multiply-adds.
NORMAL_COST = 24
_COUNTING_COST = 4_000
_CHUNK_COST = 2**29
MAX_CHUNK_WORDS = 2**16
_PERCEPTRONS_AT_ONCE = 40
OVERFLOW = (
    "The network's outputs overflow float32 at initialisation. "
    "Lower sigma_w or the depth, or scale the inputs."
)


class FusedSampler:
    """Draws an MLP whose layers have known laws.

    A Gaussian layer's outputs depend on its inputs H only through HᵀH. Where there are fewer inputs
    than features, such a layer is drawn from a root of that matrix, which is exact at any width.
    """

    method = "fused"

    def __init__(self, layers: Sequence[DenseLayer], x: np.ndarray, heads: int) -> None:
        if len(x) * max(layer.fan_out for layer in layers) > _MAX_ACTIVATIONS:
            raise UnfusableError(
                f"its widest layer has more than {_MAX_ACTIVATIONS:,} activations on these inputs"
            )
        x = np.asarray(x, np.float32).reshape(len(x), -1)
        m, outputs = len(x), layers[-1].fan_out
        self.space = Space(m, max(2, outputs))
        has_body = len(layers) > 1
        self.heads = heads if has_body else 1  # with no body to share, heads are independent
        self._heads_drawn = heads if has_body else _PERCEPTRONS_AT_ONCE

        units = [layer.fan_out for layer in layers[:-1]] + [self._heads_drawn * outputs]
        self._layers = np.zeros(len(layers), LAYER)
        self.body_cost = self._heads_drawn * _COUNTING_COST
        for index, layer in enumerate(layers):
            from_gram, cost = _cheaper_route(layer, units[index], m, root_is_ready=index == 0)
            self._layers[index] = _record(layer, from_gram)
            self.body_cost += cost
        most_bodies = MAX_CHUNK_WORDS // (self._heads_drawn * self.space.words)
        bodies = max(1, min(_CHUNK_COST // self.body_cost, most_bodies))
        self.chunk_size = bodies * self._heads_drawn

        self._twins = first_equal_rows(x)
        self._inputs = _in_panels(x)
        if self._layers[0]["from_gram"]:
            root = np.empty(padded(m) * m, np.float32)
            gram_root(self._inputs, x.shape[1] * LANES, x.shape[1], self._twins, root)
            self._inputs = root

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        words = np.zeros((count, self.space.words), np.uint64)
        state = generator_state(seed, chunk)
        if not draw_labels(
            state, self._layers, self._inputs, self._twins, self._heads_drawn, words
        ):
            raise InputError(OVERFLOW)
        return words


def _cheaper_route(layer: DenseLayer, units: int, m: int, root_is_ready: bool) -> tuple[bool, int]:
    """Whether to draw the layer from a Gram root, and what the layer then costs."""
    lanes = padded(m)
    direct = units * layer.fan_in * (lanes + NORMAL_COST)
    by_root = units * m * ((lanes + LANES) // 2 + NORMAL_COST)
    if not root_is_ready:
        by_root += 2 * layer.fan_in * lanes**2 + 3 * m**3
    from_gram = layer.weight.kind == "normal" and m < layer.fan_in and by_root < direct
    return from_gram, by_root if from_gram else direct


def _record(layer: DenseLayer, from_gram: bool) -> tuple[float, ...]:
    laws = KINDS[layer.weight.kind], KINDS[layer.bias.kind]
    scales = layer.weight.scale, layer.bias.scale
    return layer.fan_in, layer.fan_out, *laws, CODES[layer.activation], *scales, from_gram


def _in_panels(x: np.ndarray) -> np.ndarray:
    rows = np.pad(x, ((0, padded(len(x)) - len(x)), (0, 0)))
    return rows.reshape(-1, LANES, x.shape[1]).transpose(0, 2, 1).flatten()
