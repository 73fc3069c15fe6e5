"""Where a network's weights and activations lie, for the compiled run."""

from typing import Protocol

import numpy as np
import torch
from torch import nn
from torch.autograd.function import BackwardCFunction

from occamlab._core.seeds import generator
from occamlab._simd.activations import CODES
from occamlab._simd.backprop import TILE
from occamlab._simd.convnet import machine as convnet
from occamlab._simd.convnet.machine import MEASURING, Machine, aligned_zeros, as_rows, padded
from occamlab._simd.convnet.program import Program
from occamlab._simd.lanes import LANES
from occamlab.models.reading.layer_graph import UnfusableError, read_layers
from occamlab.models.reading.network import Network
from occamlab.models.reading.probing import close
from occamlab.models.running.threads import isolated
from occamlab.priors.convnet import require_room, set_weights, trial_draws
from occamlab.training.ensembles.fused_passes import LAYER, Workspace
from occamlab.training.ensembles.fused_run import (
    FIXED_STATISTICS,
    MOVING_STATISTICS,
    NO_STATISTICS,
    Net,
)
from occamlab.training.ensembles.torch_trainer import Logits

# A ReLU that rounding turns on moves a gradient by far less than the first share of itself. The
# second, of the largest one, is for those that are only rounding, such as a bias's before a norm.
_OWN_SHARE, _LARGEST_SHARE = 0.05, 1e-4
_WEIGHT_COPIES = 8  # with their gradient, moments, drafts and places


class FusedLayout(Protocol):
    """`inputs` has the padded rows of x, and `cost` the multiply-adds of one's forward pass."""

    inputs: np.ndarray
    cost: int

    def net(self) -> Net:
        """Memory for one thread. The named parameters are still to be set."""

    def places(self) -> dict[str, np.ndarray]:
        """Of each parameter's entries among the weights, in torch's order."""


class MLPLayout:
    def __init__(self, network: Network, x: np.ndarray, trained: tuple[str, ...]) -> None:
        assert network.mlp is not None
        self._mlp = network.mlp
        names = [{name for name in layer.names if name} for layer in self._mlp]
        firsts = [i for i in range(len(names)) if set(trained) == set().union(*names[i:])]
        if not firsts:
            raise UnfusableError("the parameters to train are not those of its last layers")
        self._first, self._layers = firsts[0], np.zeros(len(names), LAYER)
        self.cost = panel_at = 0
        for index, layer in enumerate(self._mlp):
            rows, stride = padded(layer.fan_out, TILE), padded(layer.fan_in + 1)
            panels = panel_at, panel_at + stride * LANES
            shape = layer.fan_in, layer.fan_out, rows, stride
            code, has_bias = CODES[layer.activation], layer.names[1] is not None
            self._layers[index] = (*shape, self.cost, *panels, code, has_bias)
            self.cost, panel_at = self.cost + rows * stride, panels[1]
        self.inputs = as_rows(x, spare=1)

    def net(self) -> Net:
        layers, last = self._layers, self._layers[-1]
        outputs_at, start = int(last["outputs_at"]), int(layers[self._first]["at"])
        size = outputs_at + (last["rows"] + 1) * LANES
        weights, gradient, values, deltas = map(aligned_zeros, (self.cost, self.cost, size, size))
        no_program, starts = np.empty(0, np.int32), np.zeros(LANES, np.int64)
        machine = Machine(
            no_program, weights, gradient, values, deltas, starts, outputs_at=outputs_at
        )
        outputs = self._mlp[-1].fan_out
        return Net(layers, _workspace(machine), machine, outputs, self._first, start, NO_STATISTICS)

    def places(self) -> dict[str, np.ndarray]:
        found = {}
        for layer, room in zip(self._mlp, self._layers, strict=True):
            weight, bias = layer.names
            rows = room["at"] + room["stride"] * np.arange(layer.fan_out)
            found[weight] = np.add.outer(rows, np.arange(layer.fan_in)).ravel()
            if bias:
                found[bias] = rows + layer.fan_in
        return found


class ConvnetLayout:
    """It is refused unless the compiled passes give torch's outputs and gradient on trial draws.

    A tape does not show where the forward pass stops a gradient, or replaces it.
    """

    def __init__(
        self, network: Network, x: np.ndarray, trained: tuple[str, ...], train_size: int
    ) -> None:
        self._program = program = Program(read_layers(network, x), trained)
        self._outputs, self._rows, self._statistics = network.outputs, LANES, NO_STATISTICS
        if program.spans_batch:
            is_fixed = network.head and set(trained) <= set(network.head.names)
            self._statistics = FIXED_STATISTICS if is_fixed else MOVING_STATISTICS
            self._rows = max(LANES, train_size)
        require_room(_WEIGHT_COPIES * program.size + program.floats(self._rows))
        self.inputs, self.cost = as_rows(x), program.cost
        with isolated(), torch.enable_grad():
            for module in trial_draws(network):
                self._require_agreement(network, module, x[:LANES], trained)

    def net(self) -> Net:
        machine, start = self._program.machine(self._rows), self._program.first_trained
        no_layers, work = np.zeros(0, LAYER), _workspace(machine)
        return Net(no_layers, work, machine, self._outputs, 0, start, self._statistics)

    def places(self) -> dict[str, np.ndarray]:
        return {name: slot.places() for name, slot in self._program.slots.items()}

    def _require_agreement(
        self, network: Network, module: nn.Module, x: np.ndarray, trained: tuple[str, ...]
    ) -> None:
        machine = self._program.machine()
        set_weights(machine, self._program, module)
        slopes = generator(0).standard_normal((len(x), network.outputs), np.float32)
        values, deltas = (
            each[machine.outputs_at :][: network.outputs * LANES].reshape(-1, LANES).T[: len(x)]
            for each in (machine.values, machine.deltas)
        )
        convnet.refresh(machine)
        convnet.forward(machine, self.inputs.ravel(), np.arange(len(x)), MEASURING)
        deltas[:] = slopes
        convnet.backward(machine, len(x))
        parameters = [module.get_parameter(name).requires_grad_() for name in trained]
        scores = Logits(module, network.runner)(network.inputs(x).clone(), batch_statistics=True)
        if not (scores.requires_grad and close(torch.from_numpy(values), scores.detach())):
            raise UnfusableError("in compiled code its outputs differ from its own")
        if _has_own_backward(scores):
            raise UnfusableError("it has a backward pass of its own, or a hook on one")
        gradient = torch.autograd.grad(
            scores, parameters, torch.from_numpy(slopes), allow_unused=True
        )
        if stopped := [name for name, each in zip(trained, gradient, strict=True) if each is None]:
            raise UnfusableError(f"its forward pass stops the gradient of {stopped[0]}")
        sizes, places = [float(each.norm()) for each in gradient], self.places()
        for name, theirs, size in zip(trained, gradient, sizes, strict=True):
            miss = np.linalg.norm(machine.gradient[places[name]] - theirs.numpy().ravel())
            if not miss <= _OWN_SHARE * size + _LARGEST_SHARE * max(sizes):
                raise UnfusableError(
                    f"in compiled code the gradient of {name} differs from its own"
                )


def _has_own_backward(scores: torch.Tensor) -> bool:
    """A surrogate or clipped gradient may stray from the true one only a little, or only later."""
    seen, waiting = set(), {scores.grad_fn}
    while waiting:
        seen |= waiting
        waiting = {source for node in waiting if node for source, _ in node.next_functions} - seen
    return any(isinstance(node, BackwardCFunction) for node in seen)


def _workspace(machine: Machine) -> Workspace:
    rows = np.arange(0, LANES * LANES, LANES)
    tile = aligned_zeros(LANES * LANES)
    return Workspace(machine.values, machine.deltas, tile, machine.starts, rows)
