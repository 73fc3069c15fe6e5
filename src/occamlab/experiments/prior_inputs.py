"""The data sets of the rank plots, or stand-ins where they are absent."""

from pathlib import Path
from typing import Any

import numpy as np

from occamlab.data import Dataset, from_edges, load
from occamlab.data.downloads import cache_folder
from occamlab.errors import InputError
from occamlab.experiments.images import cifar_or_digits
from occamlab.experiments.lab import Lab
from occamlab.models.randomness import generator

ROBERTA = "FacebookAI/roberta-base"
QUICK_TOKENS, FULL_TOKENS = 32, 512
_STAND_IN_ROWS = 600


def fashion_mnist(lab: Lab) -> Dataset:
    if lab.data is None and lab.scale == "full":
        return load("fashion-mnist")
    root = lab.data or cache_folder() / "fashion-mnist"
    for file in _files(root, "train-images*ubyte*"):
        if (data := load(file.parent)).name == "fashion-mnist":
            return data
    _absent(lab, "fashion-mnist", "the embedded 8 x 8 digits stand in")
    return load("digits")


def cifar_10(lab: Lab) -> tuple[str, np.ndarray]:
    """The name, and images standardised by channel."""
    data = cifar_or_digits(lab, "cifar-10")
    assert data.image_shape is not None
    x = data.x.reshape(-1, *data.image_shape)
    mean, deviation = (f((0, 2, 3), np.float64, keepdims=True) for f in (x.mean, x.std))
    return data.name, (x - mean.astype(np.float32)) / deviation.astype(np.float32)


def gaussian(lab: Lab, dimension: int) -> np.ndarray:
    return generator(lab.seed, dimension).standard_normal((_STAND_IN_ROWS, dimension))


def citeseer(lab: Lab) -> Dataset:
    for file in _files(lab.data, "[Cc]ite[Ss]eer/edge*"):
        return load(file.parent)
    _absent(lab, "citeseer", "a random graph with three communities stands in")
    rng, y = generator(lab.seed), np.arange(_STAND_IN_ROWS) % 3
    linked = rng.random((len(y), len(y))) < np.where(y[:, None] == y, 0.006, 0.001)
    features = rng.random((len(y), 90)) < np.where(y[:, None] == np.arange(90) % 3, 0.15, 0.03)
    return from_edges(np.array(linked.nonzero()), y, features=features)


def imdb(lab: Lab) -> tuple[str, Dataset]:
    """The name, and the reviews as tokens."""
    tokens = lab.choose(quick=QUICK_TOKENS, full=FULL_TOKENS)
    for pattern in ("[Ii][Mm][Dd][Bb]*/*.csv", "[Ii][Mm][Dd][Bb]*.csv"):
        for file in _files(lab.data, pattern):
            lab.notes.append(f"imdb: reviews are cut at {tokens} tokens.")
            return "imdb", load(file, max_tokens=tokens)
    _absent(lab, "imdb", "texts of random words stand in")
    words = generator(lab.seed).zipf(1.3, (_STAND_IN_ROWS, tokens)) % 1000
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return "random texts", load((texts, np.arange(len(texts)) % 2), max_tokens=tokens)


def has_roberta(lab: Lab) -> bool:
    """The quick scale downloads nothing."""
    try:
        from huggingface_hub import try_to_load_from_cache
    except ImportError:
        return lab.scale == "full"  # and loading it names the extra
    cached: Any = try_to_load_from_cache(ROBERTA, "model.safetensors")
    return lab.scale == "full" or isinstance(cached, str)


def _files(root: Path | None, pattern: str) -> list[Path]:
    patterns = ("*/" * depth + pattern for depth in range(3))
    return [file for each in patterns for file in sorted(root.glob(each))] if root else []


def _absent(lab: Lab, name: str, instead: str) -> None:
    if lab.scale == "full":
        raise InputError(f"The full scale needs {name}. Pass --data with a folder that holds it.")
    lab.notes.append(
        f"{name} was not found, so {instead}, and the verdicts are about that. Pass --data FOLDER."
    )
