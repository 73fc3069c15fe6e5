"""Training in compiled vector code, one network at a time so that it stays in cache."""

from functools import partial

import numpy as np
import torch

from occamlab._simd.convnet.machine import padded
from occamlab._simd.lanes import LANES
from occamlab.models.drawing.randomness import fill
from occamlab.models.reading.layer_graph import UnfusableError
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import CPU
from occamlab.models.running.threads import single_threaded
from occamlab.models.scaling import spectral
from occamlab.priors.convnet import fusing_pays
from occamlab.training.ensembles.fused_layouts import ConvnetLayout, FusedLayout, MLPLayout
from occamlab.training.ensembles.fused_run import Net, run
from occamlab.training.ensembles.fused_updates import Blocks
from occamlab.training.ensembles.jobs import Job, RunEnd
from occamlab.training.ensembles.modular import ModularCallback
from occamlab.training.ensembles.recipe import AGD, MODULAR, SGLD, Recipe

_CHUNK_WORK, _MAX_CHUNK = 2**34, 64  # about a second, if every run takes all its steps
# Both tasks pass arrays of the same types, so that the run is compiled once.
_NO_LABELS, _NO_NUMBERS = np.empty(0, np.int64), np.empty((0, 0), np.float32)


class FusedTrainer:
    method = "fused"

    def __init__(
        self,
        network: Network,
        trained: tuple[str, ...],
        layout: FusedLayout,
        blocks: Blocks,
        recipe: Recipe,
    ) -> None:
        self._trained, self._layout, self._blocks, self._recipe = trained, layout, blocks, recipe
        self._drawer = network.drawer if recipe.optimizer == MODULAR else None
        # In the module's order, which is the order in which the other paths draw them.
        self._laws = {row.name: row.law for row in network.parameters if row.law}
        # BatchNorm may be measured on the whole training set at every step.
        rows = recipe.batch_size if network.runner.batch is None else len(layout.inputs)
        examples = recipe.max_steps * padded(rows) + len(layout.inputs)
        most = 1 if recipe.optimizer == MODULAR else _MAX_CHUNK
        self.chunk_size = max(1, min(most, _CHUNK_WORK // (layout.cost * examples)))

    def train(self, jobs: list[Job]) -> list[RunEnd]:
        net, places = self._layout.net(), self._layout.places()
        machine, blank = net.machine, net.machine.weights.copy()
        drawn = [(places[name], law) for name, law in self._laws.items() if name in places]
        drafts = [torch.from_numpy(np.empty(len(where), np.float32)) for where, _ in drawn]
        finishes = []
        for job in jobs:
            machine.weights[:] = blank  # a run that diverges leaves NaN in the padding
            machine.gradient[:] = machine.values[:] = machine.deltas[:] = 0
            outputs = np.empty((len(self._layout.inputs), net.outputs), np.float32)
            descend = partial(self._descend, net, job, outputs)
            if self._drawer:
                with single_threaded(), torch.inference_mode(False):
                    module = self._drawer.draw(job.rng)
                    steps = ModularCallback(module, self._trained, self._recipe, machine, places)
                    finishes.append(RunEnd(*steps.run(descend), outputs))
                continue
            for (where, law), draft in zip(drawn, drafts, strict=True):
                machine.weights[where] = fill(draft, law, job.rng).numpy()
            finishes.append(RunEnd(*descend(), outputs))
        return finishes

    def _descend(
        self, net: Net, job: Job, outputs: np.ndarray, callback: int = 0
    ) -> tuple[int, int]:
        noise = np.zeros(4 * LANES, np.uint32)
        if self._recipe.optimizer == SGLD:
            noise = job.rng.integers(2**32, size=len(noise), dtype=np.uint32)
        targets = (job.labels, _NO_NUMBERS) if job.labels.ndim == 1 else (_NO_LABELS, job.labels)
        task = self._layout.inputs, job.train, *targets
        return run(net, self._blocks, *task, self._recipe, job.schedule, noise, outputs, callback)


def fused_trainers(
    network: Network,
    x: np.ndarray,
    recipes: list[Recipe],
    trained: tuple[str, ...],
    train_size: int,
    only_if_faster: bool,
) -> list[FusedTrainer]:
    """One for each recipe, or else `UnfusableError`. The recipes have one optimiser."""
    if network.device != CPU:
        raise UnfusableError(f"it does not run on {network.device}")
    if {network.runner.dtype, *(row.dtype for row in network.parameters)} != {torch.float32}:
        raise UnfusableError("its weights are not float32")
    if network.mlp:
        layout: FusedLayout = MLPLayout(network, x, trained)
    elif only_if_faster and not fusing_pays(network, recipes[-1].batch_size):
        raise UnfusableError("torch is faster")
    elif network.runner.batch is not None and min(each.batch_size for each in recipes) == 1:
        raise UnfusableError("BatchNorm needs batches of two or more")
    else:
        layout = ConvnetLayout(network, x, trained, train_size)
    blocks = _blocks(network, layout, trained, recipes[-1].optimizer)
    return [FusedTrainer(network, trained, layout, blocks, recipe) for recipe in recipes]


def _blocks(
    network: Network, layout: FusedLayout, trained: tuple[str, ...], optimizer: int
) -> Blocks:
    if optimizer not in (AGD, SGLD):
        return Blocks(np.empty((0, 3), np.int64), np.empty(0), 1)
    net, places = layout.net(), layout.places()
    owners, depth = np.full(len(net.machine.weights) + 1, -1), 0
    scales: list[float] = []
    if optimizer == SGLD:
        owners[np.concatenate([places[name] for name in trained])] = 0
    else:
        module = network.draw(0)
        cuts = spectral.layouts(module)
        for name in trained:
            cut = cuts[parameter := module.get_parameter(name)]
            where = torch.from_numpy(places[name]).view(parameter.shape)
            for block in [where] if cut.kind == "vector" else cut.stack(where):
                owners[block.numpy()] = len(scales)
                scales.append(cut.scale)
            depth += cut.layers
    owners = owners[net.first_trained :]
    edges = np.flatnonzero(np.diff(owners, prepend=-1))
    stretches = np.column_stack([edges[:-1], np.diff(edges), owners[edges[:-1]]])
    return Blocks(stretches[stretches[:, 2] >= 0], np.array(scales, float), max(1, depth))
