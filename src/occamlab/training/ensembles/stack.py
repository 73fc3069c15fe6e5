"""A stack of networks and their optimisers, with a row of each tensor for each network."""

import math

import numpy as np
import torch
from torch import nn

from occamlab.models.running.devices import has_float64, moved
from occamlab.models.scaling.spectral import layouts
from occamlab.training.ensembles.recipe import ADAM, ADVSGD, AGD, BETAS, EPSILON, SMALLEST_NORM
from occamlab.training.ensembles.torch_trainer import PIECE_ACTIVATIONS, Logits, TorchTrainer


class Stack:
    """The trained parameters lie end to end in `theta`; the others, and buffers, are `fixed`."""

    def __init__(self, trainer: TorchTrainer, host: nn.Module, size: int) -> None:
        self._trainer, self._recipe = trainer, trainer.recipe
        self._logits = Logits(moved(host, trainer.device), trainer.network.runner)
        state = _state(host)
        # Looking for shared tensors at every call is slow, so it is done only if there are some.
        self._tied = len(_state(host, once=False)) > len(state)
        trained = [state.pop(name) for name in trainer.trained]
        self._shapes = [parameter.shape for parameter in trained]
        self._sizes = [parameter.numel() for parameter in trained]
        if self._recipe.optimizer == AGD:
            found = layouts(host)
            self._layouts = [found[host.get_parameter(name)] for name in trainer.trained]
        self.theta = trained[0].new_zeros(size, sum(self._sizes))
        self._mean, self._square = torch.zeros_like(self.theta), torch.zeros_like(self.theta)
        self._fixed = {name: value.new_empty(size, *value.shape) for name, value in state.items()}

    @torch.no_grad()
    def put(self, slot: int, module: nn.Module) -> None:
        state = _state(module)
        self.theta[slot] = torch.cat([state[name].flatten() for name in self._trainer.trained])
        self._mean[slot] = self._square[slot] = 0
        for name, values in self._fixed.items():
            values[slot] = state[name]

    def keep(self, slots: list[int]) -> None:
        self.theta, self._mean, self._square = (
            values[slots] for values in (self.theta, self._mean, self._square)
        )
        self._fixed = {name: values[slots] for name, values in self._fixed.items()}

    def scores(
        self, theta: torch.Tensor, rows: torch.Tensor, slots: list[int] | slice = slice(None)
    ) -> torch.Tensor:
        """Logits (networks, rows, outputs), each network on its own rows of x."""
        state = dict(zip(self._trainer.trained, self._split(theta), strict=True))
        state |= {name: values[slots] for name, values in self._fixed.items()}

        def one(state: dict[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
            return torch.func.functional_call(self._logits, state, x, tie_weights=self._tied)

        named = {f"module.{name}": values for name, values in state.items()}
        return torch.vmap(one)(named, self._trainer.x[rows])

    @torch.no_grad()
    def evaluate(self, rows: torch.Tensor, slots: list[int] | slice = slice(None)) -> torch.Tensor:
        piece = max(1, PIECE_ACTIVATIONS // (len(rows) * self._trainer.network.activations))
        theta = self.theta[slots]
        return torch.cat([self.scores(theta, part, slots) for part in rows.split(piece, 1)], 1)

    def update(self, gradient: torch.Tensor, steps: np.ndarray) -> None:
        """Each network makes its own update number `steps`, counted from 1."""
        recipe = self._recipe
        if recipe.weight_decay:
            gradient.add_(self.theta, alpha=recipe.weight_decay)
        if recipe.optimizer == AGD:
            self._agd(gradient)
        elif recipe.optimizer in (ADAM, ADVSGD):
            correction = np.sqrt(1 - BETAS[1] ** steps)
            size, epsilon = (
                torch.from_numpy(values[:, None]).to(self.theta)
                for values in (
                    recipe.lr * correction / (1 - BETAS[0] ** steps),
                    EPSILON * correction,
                )
            )
            self._mean.lerp_(gradient, 1 - BETAS[0])
            self._square.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
            divisor = torch.sqrt(self._square, out=gradient).add_(epsilon)
            self.theta.addcmul_(torch.div(self._mean, divisor, out=divisor), size, value=-1)
        else:
            self.theta.sub_(self._mean.mul_(recipe.momentum).add_(gradient), alpha=recipe.lr)

    def _agd(self, gradient: torch.Tensor) -> None:
        """As `optim.AGD`, with a step size for each network."""
        depth = max(1, sum(layout.layers for layout in self._layouts))
        wide = torch.float64 if has_float64(gradient.device) else torch.float32
        summary = gradient.new_zeros(len(gradient), 1, dtype=wide)
        for layout, slopes in zip(self._layouts, self._split(gradient), strict=True):
            norms = torch.vmap(layout.norms)(slopes.to(wide))
            summary += layout.scale / depth * norms.reshape(len(norms), -1).sum(1, keepdim=True)
            blocks = slopes if layout.kind == "vector" else slopes.unflatten(1, (layout.blocks, -1))
            blocks.mul_(layout.scale / norms.clamp(min=SMALLEST_NORM))
        rate = torch.log1p(2 * summary / (1 + torch.sqrt(1 + 4 * summary))) / depth
        self.theta.addcmul_(gradient, rate.to(gradient.dtype), value=-1)

    def add_noise(self, generators: list[np.random.Generator]) -> None:
        noise = [rng.standard_normal(self.theta.shape[1], np.float32) for rng in generators]
        spread = math.sqrt(2 * self._recipe.lr * self._recipe.temperature)
        self.theta.add_(self._trainer.tensor(noise), alpha=spread)

    def _split(self, flat: torch.Tensor) -> list[torch.Tensor]:
        parts = zip(flat.split(self._sizes, 1), self._shapes, strict=True)
        return [part.view(len(flat), *shape) for part, shape in parts]


def _state(module: nn.Module, once: bool = True) -> dict[str, torch.Tensor]:
    parameters = module.named_parameters(remove_duplicate=once)
    return dict([*parameters, *module.named_buffers(remove_duplicate=once)])
