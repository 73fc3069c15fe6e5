"""A network as the passes take it."""

import math
from dataclasses import dataclass, field

import numpy as np

INPUT, MOVE, PRODUCT, POOL, MAXIMUM, NORM, SUM, ACTIVATION = range(8)
OVER_BATCH = 0


@dataclass(frozen=True, eq=False)
class Layer:
    """A tensor of `shape` (channels, *positions) for each example, made of earlier layers.

    | Kind | Its entries |
    |---|---|
    | INPUT | The flat input. It is the first layer |
    | MOVE | `table` has each one's place in the flattened source, or -1 for a zero |
    | PRODUCT | A convolution. `table` (*window, *positions) has the source's positions, or -1 |
    | POOL | Weighted sums within a channel. `table` has rows of position, source's and weight |
    | MAXIMUM | The largest of the same |
    | NORM | Standardised in `groups` of channels, or OVER_BATCH. `numbers` has the epsilon |
    | SUM | a x + b y + c for `numbers` (a, b, c) and two sources, which may be the same |
    | ACTIVATION | The named `activation` of the source |

    `weight` and `bias` name parameters. A missing weight is 1, and a missing bias 0.
    """

    kind: int
    shape: tuple[int, ...]
    sources: tuple[int, ...] = ()
    table: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    weight: str | None = None
    bias: str | None = None
    groups: int = OVER_BATCH
    numbers: tuple[float, ...] = ()
    activation: str = "identity"

    @property
    def channels(self) -> int:
        return self.shape[0]

    @property
    def positions(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def size(self) -> int:
        return math.prod(self.shape)
