"""The images of the experiments on features. At the quick scale they are 8 x 8."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occamlab._core.seeds import generator
from occamlab.training.examples import Arrays
from occamlab_experiments.datasets import cifar_or_digits, mnist_or_digits
from occamlab_experiments.lab import Lab
from occamlab_experiments.pixels import as_images, channel_moments, shrunk

QUICK_SIDE, QUICK_TEST_ROWS = 8, 1000


@dataclass(frozen=True)
class Task:
    """`outputs` is the network's: the number of classes, or 1 for two groups of them."""

    name: str
    train: Arrays
    test: Arrays
    outputs: int
    augment: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.x.shape[1:]

    def drawn(self, rows: int | None, seed: int) -> Arrays:
        """Training rows. For one seed, a larger set contains a smaller."""
        return Arrays(*self.train.take(generator(seed, 5).permutation(len(self.train))[:rows]))

    def first_classes(self, count: int) -> "Task":
        train, test = (Arrays(*p.take(np.flatnonzero(p.y < count))) for p in self._parts)
        return replace(self, train=train, test=test, outputs=count)

    def two_groups(self, ones: Sequence[int]) -> "Task":
        train, test = (Arrays(p.x, np.isin(p.y, ones).astype(np.int64)) for p in self._parts)
        return replace(self, train=train, test=test, outputs=1, augment=False)

    @property
    def _parts(self) -> tuple[Arrays, Arrays]:
        return self.train, self.test


def task(lab: Lab, name: str, *, quick: str | None = None) -> Task:
    """The thesis's data set. `quick` names an easier one that stands in at that scale."""
    is_quick = lab.scale == "quick"
    used = quick if is_quick and quick else name
    data = mnist_or_digits(lab) if used == "mnist" else cifar_or_digits(lab, used)
    train, test = data.split(lab.seed)
    x, held_out = as_images(train), as_images(test)
    if is_quick:
        x, held_out = shrunk(x, QUICK_SIDE), shrunk(held_out[:QUICK_TEST_ROWS], QUICK_SIDE)
    if used == "mnist":  # only brought to [0, 1]
        shift, scale = x.min(), np.ptp(x)
    else:
        shift, scale = channel_moments(x)
    x, held_out = (((part - shift) / scale).astype(np.float32) for part in (x, held_out))
    augment = not is_quick and used != "mnist"
    lab.note(
        f"{data.name} at {x.shape[2]} x {x.shape[3]} pixels, with {len(held_out):,} test images"
        + (f", in place of the thesis's {name}." if used != name else ".")
    )
    parts = Arrays(x, train.y), Arrays(held_out, test.y[: len(held_out)])
    return Task(data.name, *parts, len(data.classes), augment)
