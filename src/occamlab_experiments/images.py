"""The image sets of the experiments on optimisers."""

from dataclasses import dataclass

import numpy as np

from occamlab.data.readers.image_folder import is_image_folder, read_image_folder
from occamlab.optim import scale_inputs
from occamlab.training.examples import Arrays, Examples
from occamlab_experiments.datasets import cifar_or_digits
from occamlab_experiments.lab import Lab
from occamlab_experiments.pixels import as_images, channel_moments, shrunk

QUICK_ROWS = 78 * 128  # whole batches: a run that ends on a tiny one ends on a noisy step
QUICK_TEST_ROWS, QUICK_SIDE = 2_000, 16
IMAGENET_SIDE = 224
_OFFICIAL_ROWS = 50_000


@dataclass(frozen=True)
class Images:
    """Training and test images.

    Attributes:
        chance: The share of the commonest class in the training set.
        complete: Whether these are all of the thesis's images, as it used them.
        passes: Passes that count as an epoch, so that a small set gets as many steps as a large.
    """

    name: str
    train: Examples
    test: Examples
    shape: tuple[int, ...]
    classes: int
    chance: float
    complete: bool
    crop_and_flip: bool = False
    passes: int = 1


def cifar(lab: Lab, name: str) -> Images:
    """CIFAR-10 or CIFAR-100, standardised by channel, with each image at norm sqrt(pixels)."""
    data, quick = cifar_or_digits(lab, name), lab.scale == "quick"
    train, test = data.split(lab.seed)
    rows, test_rows = (QUICK_ROWS, QUICK_TEST_ROWS) if quick else (None, None)
    x, held_out, y = as_images(train)[:rows], as_images(test)[:test_rows], train.y[:rows]
    if quick:
        x, held_out = (shrunk(part, min(QUICK_SIDE, part.shape[2])) for part in (x, held_out))
    mean, deviation = channel_moments(x)
    x, held_out = (scale_inputs((part - mean) / deviation).numpy() for part in (x, held_out))
    passes = round(QUICK_ROWS / len(x)) if quick else 1
    augmented = "not augmented" if quick else "cropped and flipped"
    lab.note(
        f"{data.name}: {len(x):,} training and {len(held_out):,} test images of "
        f"{x.shape[2]} x {x.shape[3]} pixels, {augmented}."
        + (f" An epoch is {passes} passes over them." if passes > 1 else "")
    )
    return Images(
        name=data.name,
        train=Arrays(x, y),
        test=Arrays(held_out, test.y[:test_rows]),
        shape=x.shape[1:],
        classes=len(data.classes),
        chance=_chance(y),
        complete=not quick and len(x) == _OFFICIAL_ROWS,
        crop_and_flip=not quick,
        passes=passes,
    )


def imagenet(lab: Lab) -> Images | None:
    """The image folder under --data, at the full scale only."""
    places = [lab.data / "imagenet", lab.data] if lab.data and lab.scale == "full" else []
    for place in filter(is_image_folder, places):
        train, test = read_image_folder(place, size=IMAGENET_SIDE, augment=True)
        classes, shape = len(train.classes), (3, IMAGENET_SIDE, IMAGENET_SIDE)
        lab.note(f"{place}: {len(train):,} training images in {classes:,} classes.")
        complete = classes == 1000 and len(train) > 1_280_000
        name = "imagenet" if complete else "image folder"
        return Images(name, train, test, shape, classes, _chance(train.y), complete)
    return None


def _chance(y: np.ndarray) -> float:
    return float(np.bincount(y).max() / len(y))
