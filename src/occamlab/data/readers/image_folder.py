"""Images in a folder for each class, as ImageNet is laid out, read a batch at a time."""

import io
import math
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from occamlab._core.arguments import check_values, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab._core.files import as_path
from occamlab._core.fingerprints import fingerprint
from occamlab._core.messages import listing
from occamlab.data.examples import Examples, Pair, Split
from occamlab.data.readers.opening import reading

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
SCALING = "Pixels are RGB, standardised by ImageNet's channel means and deviations."
MAX_SIZE = 1024
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_CENTRE_SHARE = 224 / 256  # of the shorter side
_READERS = 16

Box = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False, repr=False)
class ImageFolder(Examples):
    """Images as float32 arrays of shape (3, size, size): their middles, unless augmented.

    With `augment`, a training batch gets random parts of the images, half of them mirrored.
    """

    root: Path
    files: tuple[str, ...]
    y: np.ndarray
    size: int
    augment: bool = False

    def __len__(self) -> int:
        return len(self.files)

    def take(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Pair:
        # Drawn here, so that the order in which threads finish does not matter.
        draws = rng.random((len(rows), 5)) if self.augment and rng else [None] * len(rows)
        with ThreadPoolExecutor(min(_READERS, os.cpu_count() or 1)) as pool:
            pixels = np.stack(list(pool.map(self._read, rows, draws)))
        x = (pixels / np.float32(255) - _MEAN) / _DEVIATION
        return np.ascontiguousarray(x.transpose(0, 3, 1, 2)), self.y[rows]

    def fingerprint(self) -> str:
        """From the files' names and lengths: reading them all could take hours."""
        with reading(self.root, "a folder of images"):
            lengths = np.array([os.path.getsize(self.root / file) for file in self.files])
        return fingerprint("\n".join(self.files), lengths, f"{self.size} {self.augment}")

    def groups(self) -> Pair:
        return np.arange(len(self)), self.y

    def _read(self, row: int, draw: np.ndarray | None) -> np.ndarray:
        path = self.root / self.files[row]
        with reading(path, "an image"):
            image = open_image(path)
        box = _centre(*image.size) if draw is None else _random_part(*image.size, draw)
        pixels = np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR, box))
        return pixels[:, ::-1] if draw is not None and draw[4] < 0.5 else pixels


def is_image_folder(path: str | os.PathLike[str]) -> bool:
    return os.path.isdir(os.path.join(os.path.expanduser(path), "train"))


def read_image_folder(
    path: str | os.PathLike[str], *, size: int = 224, augment: bool = False
) -> Split[ImageFolder]:
    """The images under `train/` and under `val/`, which have a folder for each class.

    No image is read until `part.take(rows)`, which returns inputs and labels.

    Args:
        size: The side that images are brought to.
        augment: Crop and flip training images at random, where `take` is also given a generator.
    """
    augment = true_or_false("augment", augment)
    root, size = as_path("path", path), whole_number("image_size", size, 4, MAX_SIZE)
    train, held_out = _list_images(root / "train"), _list_images(root / "val")
    index = {label: number for number, label in enumerate(dict(train))}
    if len(index) < 2:
        raise InputError(f"{root / 'train'} has images of only one class, {listing(index)}.")
    if unknown := [label for label in dict(held_out) if label not in index]:
        raise InputError(f"{root / 'val'} has classes that train/ lacks: {listing(unknown)}.")

    def part(name: str, found: list[tuple[str, str]], **more: Any) -> ImageFolder:
        labels, files = zip(*found, strict=True)
        y = np.array([index[label] for label in labels])
        more |= {"name": root.resolve().name, "kind": "image folder", "scaling": SCALING}
        return ImageFolder(root / name, files, y, size, classes=tuple(index), **more)

    return Split(part("train", train, augment=augment), part("val", held_out, origin="official"))


def _list_images(folder: Path) -> list[tuple[str, str]]:
    """Each image's class and its path within the folder, in order."""
    with reading(folder, "a folder of images"):
        entries = folder.iterdir() if folder.is_dir() else ()
        inside = (file for entry in entries for file in entry.rglob("*"))
        files = (file.relative_to(folder) for file in inside if file.suffix.lower() in SUFFIXES)
        shown = (file for file in files if not any(part[0] == "." for part in file.parts))
        found = sorted((file.parts[0], file.as_posix()) for file in shown)
    if not found:
        raise InputError(
            f"{folder} must hold a folder of images for each class ({', '.join(SUFFIXES)})."
        )
    return found


def open_image(file: Path | BinaryIO) -> Image.Image:
    """Upright, and in RGB."""
    with Image.open(file) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16"):  # Pillow would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def decode_images(name: str, files: Any) -> np.ndarray:
    """An Arrow column of image files as (rows, channels, height, width), from 0 to 1."""
    with reading(f"Column {name!r}", "a column of images"):
        first = [Image.open(io.BytesIO(file)) for file in files[:100].to_pylist()]
        size = statistics.mode(ImageOps.exif_transpose(image).size for image in first)
        mode = "L" if all(image.mode in "L1" for image in first) else "RGB"
        check_values("The images", len(files) * len(mode) * math.prod(size))
        images = (open_image(io.BytesIO(file.as_py())).convert(mode) for file in files)
        pixels = np.stack([np.atleast_3d(np.asarray(image.resize(size))) for image in images])
    return pixels.transpose(0, 3, 1, 2) / np.float32(255)


def _centre(width: int, height: int) -> Box:
    side = _CENTRE_SHARE * min(width, height)
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def _random_part(width: int, height: int, draw: np.ndarray) -> Box:
    """From 8% to all of the area, with sides in a ratio of up to 4:3, cut to fit."""
    area, ratio = (0.08 + 0.92 * draw[0]) * width * height, (4 / 3) ** (2 * draw[1] - 1)
    across, down = min(width, math.sqrt(area * ratio)), min(height, math.sqrt(area / ratio))
    left, top = draw[2] * (width - across), draw[3] * (height - down)
    return left, top, min(width, left + across), min(height, top + down)
