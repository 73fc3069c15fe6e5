"""Finding the data sets. At the quick scale nothing is downloaded, and stand-ins are used."""

from pathlib import Path
from typing import Any

import numpy as np

from occamlab import InputError
from occamlab.data import Dataset, cache_folder, from_edges, load
from occamlab_experiments.harness import Lab

ROBERTA = "FacebookAI/roberta-base"
QUICK_TOKENS = 32
_STAND_IN_ROWS = 600
_CIFAR_FILES = {"cifar-10": ("data_batch_[1-5]*",), "cifar-100": ("train.bin", "meta")}


def mnist_or_digits(lab: Lab, name: str = "mnist") -> Dataset:
    """`name` may also be "fashion-mnist", whose files have the same names."""
    if lab.data is None and lab.full:
        return load(name)
    for file in _files(lab.data or cache_folder() / name, "train-images*ubyte*"):
        if file.is_file() and (data := load(file.parent)).name == name:
            return data
    return _digits(lab, name)


def cifar_or_digits(lab: Lab, name: str) -> Dataset:
    if lab.data is None and lab.full:
        return load(name)
    for file in _files(lab.data or cache_folder() / name, *_CIFAR_FILES[name]):
        return load(file.parent)
    if lab.data and not any(_files(lab.data, *names) for names in _CIFAR_FILES.values()):
        raise _missing(lab, name)  # with neither CIFAR, it is probably the wrong folder
    return _digits(lab, name)


def gaussian(lab: Lab, dimension: int) -> np.ndarray:
    return lab.rng(dimension).standard_normal((_STAND_IN_ROWS, dimension))


def citeseer(lab: Lab) -> Dataset:
    for file in _files(lab.data, "[Cc]ite[Ss]eer/edge*"):
        return load(file.parent)
    _absent(lab, "citeseer", "a random graph with three communities stands in")
    rng, y = lab.rng(), np.arange(_STAND_IN_ROWS) % 3
    linked = rng.random((len(y), len(y))) < np.where(y[:, None] == y, 0.006, 0.001)
    features = rng.random((len(y), 90)) < np.where(y[:, None] == np.arange(90) % 3, 0.15, 0.03)
    return from_edges(np.array(linked.nonzero()), y, features=features)


def imdb(lab: Lab) -> tuple[str, Dataset]:
    """The name, and the reviews as tokens."""
    tokens = lab.choose(quick=QUICK_TOKENS, full=512, tiny=4)
    for pattern in ("[Ii][Mm][Dd][Bb]*/*.csv", "[Ii][Mm][Dd][Bb]*.csv"):
        for file in _files(lab.data, pattern):
            lab.note(f"imdb: reviews are cut at {tokens} tokens.")
            return "imdb", load(file, max_tokens=tokens)
    _absent(lab, "imdb", "texts of random words stand in")
    words = lab.rng().zipf(1.3, (_STAND_IN_ROWS, tokens)) % 1000
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return "random texts", load((texts, np.arange(len(texts)) % 2), max_tokens=tokens)


def has_roberta(lab: Lab) -> bool:
    """The quick scale downloads nothing, and the tiny one loads nothing large."""
    if lab.tiny:
        return False
    try:
        from huggingface_hub import try_to_load_from_cache
    except ImportError:
        return lab.full  # and loading it names the extra
    cached: Any = try_to_load_from_cache(ROBERTA, "model.safetensors")
    return lab.full or isinstance(cached, str)


def _files(root: Path | None, *names: str) -> list[Path]:
    """Matches in `root` and up to two folders down, the shallowest first."""
    patterns = ("*/" * depth + name for depth in range(3) for name in names)
    return [file for pattern in patterns for file in sorted(root.glob(pattern))] if root else []


def _digits(lab: Lab, name: str) -> Dataset:
    # The download cache is searched only without --data.
    download = "" if lab.data else f', or download it once with occamlab.data.load("{name}")'
    _absent(
        lab,
        name,
        "the embedded 8 x 8 digits stand in",
        f"{download}. The digits are so few that repeats may share rows, which understates the "
        "errors",
    )
    return load("digits")


def _absent(lab: Lab, name: str, instead: str, more: str = "") -> None:
    if lab.full:
        raise _missing(lab, name)
    lab.stand_in(
        name,
        f"{name} was not found, so {instead}, and the verdicts are about the stand-in. "
        f"{'Add it to the folder of --data' if lab.data else 'Pass --data FOLDER'}{more}.",
    )


def _missing(lab: Lab, name: str) -> InputError:
    if lab.data is None:
        return InputError(f"The full scale needs {name}. Pass --data with a folder that holds it.")
    return InputError(f"{lab.data} holds no {name} files, nor do the folders in it.")
