"""Training an MLP in compiled vector code, one network at a time so that it stays in cache."""

import numpy as np
import torch

from occamlab._simd.activations import CODES
from occamlab._simd.backprop import TILE
from occamlab._simd.lanes import LANES
from occamlab.models.drawing.randomness import fill
from occamlab.models.reading.network import Network
from occamlab.training.ensembles.fused_passes import LAYER, zeros
from occamlab.training.ensembles.fused_run import run
from occamlab.training.ensembles.jobs import Job, RunEnd
from occamlab.training.ensembles.recipe import SGLD, Recipe

_CHUNK_WORK, _MAX_CHUNK = 2**34, 64  # about a second, if every run takes all its steps
# Both tasks pass arrays of the same types, so that the run is compiled once.
_NO_LABELS, _NO_NUMBERS = np.empty(0, np.int64), np.empty((0, 0), np.float32)


class FusedTrainer:
    """Check `why_not_fused` first."""

    method = "fused"

    def __init__(
        self, network: Network, x: np.ndarray, recipe: Recipe, trained: tuple[str, ...]
    ) -> None:
        assert network.mlp is not None
        self._recipe = recipe
        self._first = next(i for i, layer in enumerate(network.mlp) if layer.names[0] in trained)
        self._layers = np.zeros(len(network.mlp), LAYER)
        places = {}
        self._size = panel_at = 0
        for index, layer in enumerate(network.mlp):
            rows, stride = _padded(layer.fan_out, TILE), _padded(layer.fan_in + 1, LANES)
            weight, bias = layer.names
            panels = panel_at, panel_at + stride * LANES
            shape = layer.fan_in, layer.fan_out, rows, stride
            code = CODES[layer.activation]
            self._layers[index] = (*shape, self._size, *panels, code, bias is not None)
            places[weight] = index, layer.weight, 0, layer.fan_in
            if bias:
                places[bias] = index, layer.bias, layer.fan_in, 1
            self._size, panel_at = self._size + rows * stride, panels[1]
        # In the module's order, which is the order in which the other paths draw them.
        self._places = [places[row.name] for row in network.parameters if row.name in places]
        examples = recipe.max_steps * _padded(recipe.batch_size, LANES) + len(x)
        self.chunk_size = max(1, min(_MAX_CHUNK, _CHUNK_WORK // (self._size * examples)))

        entry = self._layers[0]
        self._inputs = np.zeros((len(x), entry["stride"]), np.float32)
        self._inputs[:, : entry["fan_in"]] = x.reshape(len(x), -1)

    def train(self, jobs: list[Job]) -> list[RunEnd]:
        weights = zeros(self._size)
        shapes = self._layers[["at", "rows", "stride", "fan_out"]].tolist()
        matrices = [
            weights[at : at + rows * stride].reshape(rows, stride)[:fan_out]
            for at, rows, stride, fan_out in shapes
        ]
        blocks = [
            (matrices[index][:, first : first + columns], law)
            for index, law, first, columns in self._places
        ]
        drafts = [torch.from_numpy(np.empty(block.shape, np.float32)) for block, _ in blocks]
        noise = np.zeros(4 * LANES, np.uint32)
        finishes = []
        for job in jobs:
            weights[:] = 0  # a run that diverges leaves NaN in the padding
            for (block, law), draft in zip(blocks, drafts, strict=True):
                block[:] = fill(draft, law, job.rng).numpy()
            if self._recipe.optimizer == SGLD:
                noise = job.rng.integers(2**32, size=len(noise), dtype=np.uint32)
            outputs = np.empty((len(self._inputs), len(matrices[-1])), np.float32)
            network = self._layers, self._first, weights
            targets = (
                (job.labels, _NO_NUMBERS) if job.labels.ndim == 1 else (_NO_LABELS, job.labels)
            )
            task = self._inputs, job.train, *targets
            ending, steps = run(*network, *task, self._recipe, job.schedule, noise, outputs)
            finishes.append(RunEnd(ending, steps, outputs))
        return finishes


def why_not_fused(network: Network, trained: tuple[str, ...]) -> str | None:
    if network.mlp is None:
        return (
            "it is not a plain MLP with ReLU, tanh, erf or GELU activations and Gaussian or "
            "uniform weights"
        )
    if network.runner.dtype != torch.float32:
        return "its weights are not float32"
    names = [{name for name in layer.names if name} for layer in network.mlp]
    if not any(set(trained) == set().union(*names[first:]) for first in range(len(names))):
        return "the parameters to train are not those of its last layers"
    return None


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
