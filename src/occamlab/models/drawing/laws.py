"""The exactly known distributions of parameters, which the fast paths draw from."""

import math
from dataclasses import dataclass, field
from typing import Literal

Activation = Literal["identity", "relu", "tanh", "erf", "gelu"]


@dataclass(frozen=True)
class Law:
    """Independent entries: N(0, scale²), uniform on ±scale, or all equal to `scale`."""

    kind: Literal["normal", "uniform", "constant"]
    scale: float

    @property
    def centered(self) -> bool:
        return self.kind != "constant" or self.scale == 0

    @property
    def second_moment(self) -> float:
        try:
            return self.scale**2 / (3 if self.kind == "uniform" else 1)
        except OverflowError:
            return math.inf


@dataclass(frozen=True)
class DenseLayer:
    """activation(W x + b). A layer without a bias has the constant law 0.

    `names` are those of its weight and bias in the module.
    """

    fan_in: int
    fan_out: int
    weight: Law
    bias: Law
    activation: Activation = "identity"
    names: tuple[str, str | None] = field(default=("", None), compare=False, repr=False)
