"""`Modular` in an ensemble. The paths step with the optimiser itself, so its rule has one home."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._simd.convnet.machine import Machine
from occamlab.optim import Modular
from occamlab.training.ensembles.recipe import AT_LIMIT, OWN_DECAY, Recipe

_STEP = ctypes.CFUNCTYPE(ctypes.c_int64)


def modular_for(module: nn.Module, parameters: list[Any], recipe: Recipe) -> Modular:
    """It is told the length of the run only where that is fixed."""
    steps = recipe.max_steps if recipe.stop == AT_LIMIT and recipe.max_steps else None
    decay = {} if recipe.weight_decay == OWN_DECAY else {"weight_decay": recipe.weight_decay}
    return Modular(module, steps=steps, lr=recipe.lr, params=parameters, **decay)


class ModularCallback:
    """Steps a module on a compiled run's gradient, and gives the run the new weights."""

    def __init__(
        self,
        module: nn.Module,
        trained: tuple[str, ...],
        recipe: Recipe,
        machine: Machine,
        places: dict[str, np.ndarray],
    ) -> None:
        for name, where in places.items():
            machine.weights[where] = module.get_parameter(name).detach().numpy().ravel()
        module.requires_grad_(False)
        parameters = [module.get_parameter(name).requires_grad_() for name in trained]
        self._optimizer, self._machine = modular_for(module, parameters, recipe), machine
        self._parts = [(each, places[name]) for each, name in zip(parameters, trained, strict=True)]
        self._error: BaseException | None = None

    def run(self, compiled: Callable[[int], tuple[int, int]]) -> tuple[int, int]:
        """`compiled` gets the address of a step, and ends as diverged if that returns 1."""
        next(steps := self._steps())
        step = _STEP(steps.__next__)
        result = compiled(ctypes.cast(step, ctypes.c_void_p).value or 0)
        if self._error and not isinstance(self._error, FloatingPointError):
            raise self._error
        return result

    def _steps(self) -> Iterator[int]:
        """A generator, since a function would meet a waiting Ctrl-C before its `try`."""
        try:
            while True:
                yield 0
                self._step()
        except GeneratorExit:
            raise
        except BaseException as error:  # which cannot pass through compiled code
            self._error = error
        yield 1

    def _step(self) -> None:
        for parameter, places in self._parts:
            parameter.grad = torch.from_numpy(self._machine.gradient[places]).view_as(parameter)
        self._optimizer.step()
        for parameter, places in self._parts:
            self._machine.weights[places] = parameter.detach().numpy().ravel()
