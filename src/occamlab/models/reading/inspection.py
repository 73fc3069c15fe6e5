"""Working out, from one draw of a model, how to run every draw of it."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab._core.seeds import generator
from occamlab.models.drawing.drawers import Drawer
from occamlab.models.drawing.laws import DenseLayer
from occamlab.models.reading import probing
from occamlab.models.reading.graph_models import graphs_of
from occamlab.models.reading.structure import Ending, read_ending, read_mlp
from occamlab.models.reading.tape import Tape, record
from occamlab.models.running.runner import DROPOUTS, Runner, require_finite

BATCH_NORM_ROWS = 128
PIECE_ELEMENTS = 2**20  # of the widest layer; larger pieces fall out of the processor's cache
MIN_PIECE_ROWS = 16
ONE_SIDED = (
    "The model's output stays on one side of 0 in every draw tried. If it ends in a probability, "
    "a ReLU or the like, let it return its logits."
)
_SIDE_DRAWS = 32  # a symmetric output keeps one sign through these once in two billion times

_READS = ("__bool__", "__int__", "__float__", "__contains__", "item", "tolist", "numpy", "equal")
_FUNCTIONS = {
    "identity": lambda h: h,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "gelu": nn.functional.gelu,
}


@dataclass(frozen=True)
class Specimen:
    """One draw of a model, and the tape of its forward pass."""

    drawer: Drawer
    module: nn.Module
    tape: Tape
    ending: Ending

    @classmethod
    def of(cls, drawer: Drawer, probe: probing.Probe) -> "Specimen":
        module = drawer.draw(generator(0))
        probe.run(module)
        tape = record(module, probe.tensor)
        if tape.strays:
            raise InputError(
                "The forward pass uses weights that cannot be drawn again. Keep layers in an "
                "nn.ModuleList, not a list; if a lambda refers to them, pass a function that "
                "builds the model."
            )
        ending = read_ending(tape)
        if ending.head:
            layer = module.get_submodule(ending.head.weight.rpartition(".")[0])
            ending = replace(ending, head=None) if _is_tied(module, layer, ending) else ending
        return cls(drawer, module, tape, ending)

    @property
    def outputs(self) -> int:
        return math.prod(self.tape.output.shape[1:])


def keep_one_output(specimen: Specimen, probe: probing.Probe) -> tuple[Specimen, str]:
    if specimen.ending.head:
        try:
            cut = Specimen.of(specimen.drawer.with_one_output(specimen.ending.head), probe)
        except InputError:  # the forward pass has the number of classes written into it
            pass
        else:
            if cut.outputs == 1:
                return cut, (
                    f"The last layer is cut from {specimen.outputs} outputs to one, drawn as each "
                    "of them is."
                )
    return specimen, (
        f"The model has no last linear layer that can be cut, so the first of its "
        f"{specimen.outputs} outputs is used as the one output."
    )


def make_runner(
    specimen: Specimen, probe: probing.Probe, x: np.ndarray, outputs: int
) -> tuple[Runner, list[str]]:
    module, tape, ending = specimen.module, specimen.tape, specimen.ending
    dtype = probe.tensor.dtype
    rows = probing.input_tensor(x[:BATCH_NORM_ROWS], dtype).clone()
    batch = _batch_norm_batch(tape, rows)
    head = ending.head.weight if ending.head else None
    runner = Runner(dtype, outputs, ending.squash, head, batch, branches=bool(tape.calls(*_READS)))
    notes = []
    if ending.squash:
        notes.append(f"The final {ending.squash_name} is removed: labels come from the logits.")
    if batch is not None:
        notes.append(
            f"BatchNorm takes its statistics, in each draw, from the first {len(batch)} inputs."
        )
    if tape.calls(*DROPOUTS):
        notes.append("Dropout is off.")
    runner.calibrate(module)
    plain = require_finite(runner.evaluate(module, [probe.tensor]))
    if not plain.any() and _always_zero(specimen.drawer, runner, rows) and rows.any():
        notes.append(
            "The model's output is exactly 0 in every draw tried, so it labels all inputs alike. "
            "Its last layer may start at zero, or the signal may underflow."
        )
        warnings.warn(notes[-1], stacklevel=4)
    has_known_head = ending.head is not None and ending.head.dense(specimen.drawer.laws)
    if outputs == 1 and not has_known_head and _one_sided(specimen.drawer, runner, rows):
        runner = replace(runner, one_sided=True)
        notes.append(f"{ONE_SIDED} The label is `output > 0`.")
        warnings.warn(notes[-1], stacklevel=4)
    uses_generators = probing.consumes_randomness(runner, module, probe.tensor)
    probing.require_no_memory(runner, module, probe.tensor)
    if probing.mixes_inputs(runner, module, probe.tensor):
        runner = replace(runner, mixes_inputs=True)
        notes.append(
            "The model's output for one input depends on the other inputs in the batch, so all "
            "are run as one batch. Check batch_first in attention and recurrent layers."
        )
        warnings.warn(notes[-1], stacklevel=4)
    elif not graphs_of(module):  # a graph model would repeat most of its work for every piece
        fitting = PIECE_ELEMENTS * probing.PROBE_ROWS // tape.widest
        runner = replace(runner, piece_rows=max(MIN_PIECE_ROWS, fitting))
    if probe.tensor.ndim == 4 and tape.calls("conv2d"):
        runner = _try_channels_last(runner, module, probe.tensor, plain)
    return replace(runner, uses_generators=uses_generators), notes


def as_mlp(specimen: Specimen, runner: Runner, x: np.ndarray) -> tuple[DenseLayer, ...] | None:
    """The layers, if the tape shows an MLP and computing that MLP gives the model's outputs."""
    module = specimen.module
    layers = read_mlp(specimen.tape, specimen.ending, specimen.drawer.laws)
    hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in module.modules())
    if not layers or hooked or runner.dtype not in (torch.float32, torch.float64):
        return None
    rows = probing.input_tensor(x[:BATCH_NORM_ROWS], runner.dtype)
    h = rows.flatten(1)
    for linear, dense in layers:
        weight = module.get_parameter(linear.weight).detach()
        bias = module.get_parameter(linear.bias).detach() if linear.bias else None
        h = _FUNCTIONS[dense.activation](nn.functional.linear(h.to(weight.dtype), weight, bias))
    if not probing.close(h[:, : runner.outputs], runner.evaluate(module, [rows])):
        return None
    *hidden, last = (dense for _, dense in layers)
    return (*hidden, replace(last, fan_out=runner.outputs))


def _always_zero(drawer: Drawer, runner: Runner, x: torch.Tensor) -> bool:
    draws = (drawer.draw(generator(seed)) for seed in range(1, 17))
    return not any(runner.evaluate(module, [x], calibrate=True).any() for module in draws)


def _one_sided(drawer: Drawer, runner: Runner, x: torch.Tensor) -> bool:
    above = below = False
    for seed in range(1, _SIDE_DRAWS + 1):
        values = runner.evaluate(drawer.draw(generator(seed)), [x], calibrate=True)
        above, below = above or bool((values > 0).any()), below or bool((values < 0).any())
        if above and below:
            break
    return above != below


def _is_tied(module: nn.Module, layer: nn.Module, ending: Ending) -> bool:
    assert ending.head is not None
    weight = module.get_parameter(ending.head.weight)
    others = (other for other in module.modules() if other is not layer)
    return any(p is weight for other in others for p in other.parameters(recurse=False))


def _batch_norm_batch(tape: Tape, rows: torch.Tensor) -> torch.Tensor | None:
    statistics = [step.argument(1, "running_mean") for step in tape.calls("batch_norm")]
    layers = [str(value.key) for value in statistics if value and value.origin == "statistic"]
    if not layers:
        return None
    if reused := [name for name in dict.fromkeys(layers) if layers.count(name) > 1]:
        raise InputError(
            f"The BatchNorm {listing(reused)} is used more than once in a forward pass, so it has "
            "no one set of statistics. Give each use its own layer."
        )
    if len(rows) < 2:
        raise InputError("The model has BatchNorm, which needs at least two inputs, but x has one.")
    return rows


def _try_channels_last(
    runner: Runner, module: nn.Module, x: torch.Tensor, plain: torch.Tensor
) -> Runner:
    """Convolutions and pooling run much faster on the CPU with channels innermost."""
    faster = replace(runner, channels_last=True)
    try:
        return faster if probing.close(faster.evaluate(module, [x]), plain) else runner
    except RuntimeError:
        return runner
