"""Image data sets: scikit-learn's digits, and folders of MNIST or CIFAR files."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from occamlab._core.arguments import check_values, one_of
from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.data.examples import Arrays, Pair
from occamlab.data.labels import spell
from occamlab.data.readers.image_files import read_cifar, read_idx, read_pickle
from occamlab.data.readers.opening import read_bytes

Files = dict[str, Path]

FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
# The two sets share their file names; digests of their labels (train, test) tell them apart.
_KNOWN_LABELS = {
    "1feba77c54802fa5": "mnist",
    "ddeff807876a9661": "mnist",
    "657fbd221bfc9f41": "fashion-mnist",
    "3d0e6c6ea990b53b": "fashion-mnist",
}
_IDX = ("train-images-idx3-ubyte", "t10k-images-idx3-ubyte")
_CIFAR_10 = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch")
_CIFAR_100 = ("train", "test")


def digits() -> Arrays:
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return Arrays(
        x=(x / 16).astype(np.float32),
        y=y.astype(np.int64),
        classes=tuple("0123456789"),
        name="digits",
        kind="image",
        scaling="Pixels were divided by 16, to lie between 0 and 1.",
        image_shape=(1, 8, 8),
    )


def read_set(folder: Path, target: str | None) -> Arrays:
    files = _files(folder)
    return _idx(folder, files) if files.keys() & _IDX else _cifar(files, target)


def _files(folder: Path) -> Files:
    """A folder's files by name, less the suffixes and spellings that differ between copies."""
    paths = [folder / name for name in sorted(os.listdir(folder), reverse=True)]
    return {
        path.name.removesuffix(".gz").removesuffix(".bin").replace(".idx", "-idx"): path
        for path in paths
        if os.path.isfile(path)
    }


def find_sets(folder: Path, depth: int = 2) -> list[Path]:
    """The folders with such files. Archives and torchvision put them lower, as in `MNIST/raw`."""
    try:
        if not _files(folder).keys().isdisjoint((*_IDX, *_CIFAR_10, *_CIFAR_100)):
            return [folder]
        children = sorted(child for child in folder.iterdir() if depth and child.is_dir())
    except (OSError, ValueError):
        return []
    return [found for child in children for found in find_sets(child, depth - 1)]


def _idx(folder: Path, files: Files) -> Arrays:
    batches = {}
    for images in filter(files.__contains__, _IDX):
        labels = images.replace("images-idx3", "labels-idx1")
        if labels not in files:
            raise InputError(f"{folder} has {files[images].name} but not its labels, {labels}.")
        batches[images] = read_idx(files[images], 3)[:, None], read_idx(files[labels], 1)
    digest = hashlib.sha256(next(iter(batches.values()))[1].data).hexdigest()
    name = _KNOWN_LABELS.get(digest[:16], folder.resolve().name)
    if name == "fashion-mnist":
        return _assemble(name, _IDX, batches, FASHION_CLASSES)
    present = np.unique(np.concatenate([labels for _, labels in batches.values()]))
    batches = {key: (x, np.searchsorted(present, y)) for key, (x, y) in batches.items()}
    return _assemble(name, _IDX, batches, [str(label) for label in present])


def _cifar(files: Files, target: str | None) -> Arrays:
    if any(name in files for name in _CIFAR_10):
        batches = {n: read_cifar(files[n], ("labels",), "labels") for n in _CIFAR_10 if n in files}
        classes = _class_names(files, "batches.meta.txt", "batches.meta", "label_names", 10)
        return _assemble("cifar-10", _CIFAR_10, batches, classes)
    level = one_of("For CIFAR-100, the target", target or "fine", ("fine", "coarse"))
    keys, key = ("coarse_labels", "fine_labels"), f"{level}_label_names"
    batches = {n: read_cifar(files[n], keys, f"{level}_labels") for n in _CIFAR_100 if n in files}
    classes = _class_names(files, f"{key}.txt", "meta", key, 100 if level == "fine" else 20)
    return replace(_assemble("cifar-100", _CIFAR_100, batches, classes), target=level)


def _class_names(files: Files, text: str, pickled: str, key: str, count: int) -> list[str]:
    if text in files:
        path, names = files[text], read_bytes(files[text]).splitlines()
    elif pickled in files:
        path, names = files[pickled], read_pickle(files[pickled]).get(key, [])
    else:
        return [str(label) for label in range(count)]
    classes = list(filter(None, map(spell, names)))
    if not len(classes) == len(set(classes)) == count:
        raise InputError(f"{path} is truncated or damaged: it should name {count} classes.")
    return classes


def _assemble(
    name: str, expected: Sequence[str], batches: dict[str, Pair], classes: Sequence[str]
) -> Arrays:
    """Join the batches that were found. The last expected one is the official test set."""
    shape = next(iter(batches.values()))[0].shape[1:]
    for key, (pixels, labels) in batches.items():
        what, last = f"{name}: {key}", len(classes) - 1
        if not pixels.size:
            raise InputError(f"{what} has no rows.")
        if labels.shape != (len(pixels),):
            raise InputError(f"{what} has {len(pixels):,} images but {labels.size:,} labels.")
        if pixels.shape[1:] != shape:
            raise InputError(f"{what} has images of shape {pixels.shape[1:]}, not {shape}.")
        if labels.min() < 0 or labels.max() > last:
            raise InputError(f"{what} is damaged: it has labels outside 0-{last}.")
    check_values(name, sum(pixels.size for pixels, _ in batches.values()))
    x = np.concatenate([pixels for pixels, _ in batches.values()], dtype=np.float32)
    x /= 255
    has_both = expected[-1] in batches and len(batches) > 1
    absent = [key for key in expected if key not in batches]
    return Arrays(
        x=x,
        y=np.concatenate([labels for _, labels in batches.values()], dtype=np.int64),
        classes=tuple(classes),
        name=name,
        kind="image",
        scaling="Pixels were divided by 255, to lie between 0 and 1.",
        image_shape=(shape[0], shape[1], shape[2]),
        notes=(f"Part of the data set is absent: {listing(absent)}.",) if absent else (),
        test_start=len(x) - len(batches[expected[-1]][1]) if has_both else None,
    )
