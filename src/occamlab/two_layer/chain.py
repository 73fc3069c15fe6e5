"""A Langevin chain that finds a stable step size."""

import math

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab._simd.random import generator_state
from occamlab.two_layer.steps import Energy, advance, input_precisions

SMALLEST_STEP = 1e-7  # below this, float32 rounds a step's drift away
FIRST_ITERATIONS, LATER_ITERATIONS = 20, 2
_WORK_A_CALL = 2**31  # multiplications in compiled code, where Ctrl-C goes unheard


class LangevinChain:
    """Neurons that start from the plain prior.

    Steps are unstable once their size times the energy's curvature passes 2. A stretch that ends
    with it above 1 is taken again with a smaller step. The step never grows, so it settles.
    """

    def __init__(self, energy: Energy, neurons: int, largest_step: float, seed: int) -> None:
        rng, d = generator(seed, 1), energy.x.shape[1]
        self.energy, self.steps = energy, 0
        self.a = rng.standard_normal(neurons, np.float32)
        self.w = rng.standard_normal((neurons, d), np.float32)
        self._kicks = rng.standard_normal(neurons * (d + 1), np.float32)
        self._random_state = generator_state(seed, 0)
        self._stiffest = rng.standard_normal((neurons, d + 1), np.float32)
        self.step_size = min(largest_step, 0.8 / self._curvature(FIRST_ITERATIONS))

    def run(self, time: float) -> None:
        """Advance by `time`, rounded up to whole steps."""
        while self.step_size >= SMALLEST_STEP:
            a, w, stiffest = self.a.copy(), self.w.copy(), self._stiffest
            steps = math.ceil(time / self.step_size)
            self._advance(steps)
            curvature = self._curvature(LATER_ITERATIONS)
            if self.step_size * curvature <= 1:
                self.steps += steps
                return
            self.a, self.w, self._stiffest = a, w, stiffest
            self.step_size = max(self.step_size / 2, 0.8 / curvature)
        raise InputError(
            f"This posterior is too sharp to sample: it needs steps under {SMALLEST_STEP:g}. "
            "Raise noise_variance, or scale x and y down."
        )

    def _advance(self, steps: int) -> None:
        stride = max(16, _WORK_A_CALL // (self.w.size * len(self.energy.y)))
        state = self.a, self.w, self._kicks, self._random_state
        for done in range(0, steps, stride):
            advance(self.energy, *state, self.step_size, min(stride, steps - done))
            if not math.isfinite(self.a[0]):
                return

    def _curvature(self, iterations: int) -> float:
        """The prior's largest curvature plus the data's, by power iteration on Gauss-Newton."""
        energy, a = self.energy, self.a[:, None]
        with np.errstate(all="ignore"):
            z = self.w @ energy.x.T
            values = np.tanh(z) if energy.tanh else np.maximum(z, 0)
            slopes = a * (1 - values**2 if energy.tanh else z > 0) * (not energy.frozen)
            for _ in range(iterations):
                direction = self._stiffest
                moved = direction[:, :1] * values + slopes * (direction[:, 1:] @ energy.x.T)
                moved = energy.coupling * moved.sum(axis=0) + (1 - energy.coupling) * moved
                image = np.column_stack([np.vecdot(moved, values), (moved * slopes) @ energy.x])
                # The prior's share keeps the direction alive when every ReLU is off.
                image = energy.precision * image + direction
                length = float(np.linalg.norm(image))
                self._stiffest = image / length
            curvature = length + max(float(input_precisions(energy, self.w).max()) - 1, 0)
        return curvature if 0 < curvature < math.inf else math.inf
