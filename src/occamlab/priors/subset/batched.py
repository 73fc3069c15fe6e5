"""Particles that are any module, run in stacks by vmap or one at a time."""

import math

import numpy as np
import torch

from occamlab._core.errors import InputError
from occamlab.models.drawing.drawers import DirectDrawer
from occamlab.models.reading.network import Network, as_numpy
from occamlab.models.running.runner import require_finite
from occamlab.models.running.threads import single_threaded
from occamlab.priors.batched import STACK_WORK, Stacked, stack_states
from occamlab.priors.fused_kernel import CONSTANT, NORMAL
from occamlab.priors.subset.particles import Goal, WeightPrior
from occamlab.priors.torch_sampler import arithmetic_work, calling_work

_PAIRS = 3  # a sweep is this many moves of each kind


class TorchMover:
    """Takes turns to move every weight a little, and a few weights a long way."""

    step_count = 2

    def __init__(self, network: Network, x: np.ndarray, method: str) -> None:
        laws = [row.law for row in network.parameters if row.law]
        if not isinstance(network.drawer, DirectDrawer):
            unknown = [row.name for row in network.parameters if row.law is None]
            raise InputError(
                "Moving weights needs independent Gaussian, uniform or constant initialisations, "
                f"and that of {', '.join(unknown[:3]) or 'a buffer'} is not known to be one. "
                "For linear and convolutional layers, pass init=Gaussian(...)."
            )
        self.method, self._network, self._x = method, network, x
        self._sizes = [math.prod(row.shape) for row in network.parameters]
        self.prior = WeightPrior.of(laws, np.repeat(np.arange(len(laws)), self._sizes))
        self._free = np.flatnonzero(self.prior.kinds != CONSTANT)

    def work(self, particles: int) -> int:
        calls = -(-particles // self._stack(len(self._x)))
        arithmetic = particles * arithmetic_work(self._network, len(self._x))
        return 2 * _PAIRS * (arithmetic + calls * calling_work(self._network))

    def outputs(self, particles: np.ndarray, x: np.ndarray) -> np.ndarray:
        with single_threaded():
            return self._run(self._host(x), particles, len(x))

    def move(
        self,
        particles: np.ndarray,
        goal: Goal,
        level: float,
        steps: np.ndarray,
        sweeps: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        accepted, m = np.zeros(2), len(self._x)
        with single_threaded():
            host = self._host(self._x)
            scores = goal.scores(self._run(host, particles, m))
            for sparse in [0, 1] * (_PAIRS * sweeps if len(self._free) else 0):
                proposals = self._propose(particles, steps[sparse], bool(sparse), rng)
                proposed = goal.scores(self._run(host, proposals, m))
                kept = proposed <= level
                particles[kept], scores[kept] = proposals[kept], proposed[kept]
                accepted[sparse] += kept.mean() / (_PAIRS * sweeps)
        return scores, accepted

    def _propose(
        self, particles: np.ndarray, step: float, sparse: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Crank-Nicolson for a normal weight, and a reflected walk for a uniform one."""
        columns = self._free
        if sparse:  # the same distance in all, on as few weights as can travel it
            reach = step**2 * len(columns)
            columns = rng.choice(columns, math.ceil(reach), replace=False)
            step = math.sqrt(reach / len(columns))
        scales, normal = self.prior.scales[columns], self.prior.kinds[columns] == NORMAL
        units = particles[:, columns] / scales
        noise = float(step) * rng.standard_normal(units.shape, np.float32)
        moved = math.sqrt(1 - step**2) * units + noise
        if not normal.all():
            turns = (units + noise - 1) / 4
            moved = np.where(normal, moved, 4 * np.abs(turns - np.floor(turns) - 0.5) - 1)
        proposals = particles.copy()
        proposals[:, columns] = moved * scales
        return proposals

    def _stack(self, m: int) -> int:
        if self.method == "loop":
            return 1
        return max(1, STACK_WORK // arithmetic_work(self._network, m))

    def _host(self, x: np.ndarray) -> Stacked:
        network = self._network
        return Stacked(network.runner, network.draw(0), network.arrange(x), features=False)

    def _run(self, host: Stacked, particles: np.ndarray, m: int) -> np.ndarray:
        own, parts = stack_states([host.module]), []
        for rows in torch.from_numpy(particles).split(self._stack(m)):
            state = {name: one.repeat_interleave(len(rows), 0) for name, one in own.items()}
            for row, flat in zip(self._network.parameters, rows.split(self._sizes, 1), strict=True):
                state[row.name].copy_(flat.reshape(-1, *row.shape))
            if self.method == "loop":
                for name, parameter in host.module.named_parameters():
                    parameter.detach().copy_(state[name][0])
                parts.append(host()[None])
            else:
                parts.append(host.run(state))
        return as_numpy(require_finite(torch.cat(parts)).mT)
