"""Running a stack of networks in one pass, with vmap."""

import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.models.reading.network import Network
from occamlab.models.reading.probing import close
from occamlab.models.running.failures import explain
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import single_threaded

State = dict[str, torch.Tensor]


def why_not_batched(network: Network, x: Any) -> str | None:
    """The reason that the model cannot be stacked, or None if a trial matched the plain pass."""
    if {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell"} & set(network.operations):
        return "vmap cannot run recurrent layers"
    if {"multi_head_attention_forward", "scaled_dot_product_attention"} & set(network.operations):
        return "vmap cannot run torch's fused attention"
    pieces = network.arrange(x)[:2]
    with single_threaded(), warnings.catch_warnings():
        warnings.filterwarnings("error", "There is a performance drop")  # vmap's own slow loop
        rng = generator(0)
        host, *modules = (network.drawer.draw(rng) for _ in range(3))
        state = stack_states(modules)
        plain = [network.evaluate(module, pieces, calibrate=True) for module in modules]
        try:
            together = Stacked(network.runner, host, pieces, features=False).run(state)
        except InputError:
            raise
        except UserWarning:
            return "vmap would run one of the model's operations a network at a time"
        except Exception as error:
            if "data-dependent" in str(error) or ".item()" in str(error):
                return "vmap cannot run a forward pass that branches on its data"
            return f"vmap cannot run the model ({explain(error)})"
    if not close(together, torch.stack(plain)):
        return "under vmap the model's outputs differ from those of its plain forward pass"
    return None


class Stacked(nn.Module):
    """Runs one private module with each of a stack of states."""

    def __init__(
        self, runner: Runner, module: nn.Module, pieces: list[torch.Tensor], features: bool
    ) -> None:
        super().__init__()
        self.module = module
        if features and runner.branches:  # vmap cannot check the head, and all take one path
            runner.evaluate(module, pieces, features=True, calibrate=True)
        self.runner = replace(runner, channels_last=False, branches=False)
        self.pieces = pieces
        self.features = features

    def forward(self) -> torch.Tensor:
        return self.runner.evaluate(
            self.module, self.pieces, features=self.features, calibrate=True
        )

    def run(self, state: State) -> torch.Tensor:
        def one(state: State) -> torch.Tensor:
            return torch.func.functional_call(self, state, strict=True)

        return torch.vmap(one)({f"module.{name}": tensor for name, tensor in state.items()})


def stack_states(modules: list[nn.Module]) -> State:
    """Buffers are stacked too: each network has its own BatchNorm statistics."""
    states = [dict([*module.named_parameters(), *module.named_buffers()]) for module in modules]
    return {name: torch.stack([state[name].detach() for state in states]) for name in states[0]}
