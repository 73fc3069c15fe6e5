"""The experiments of `occamlab reproduce`. Each is a module here with `run(lab) -> Outcome`."""

import re

from occamlab.errors import InputError

SCALES = ("quick", "full")

# Titles live here so that listing them imports no experiment.
EXPERIMENTS = {
    "fig-1.1": "Polynomials and a network, fitted to five points",
    "fig-7.3": "AGD against Adam and SGD, at their default and their best rates",
    "fig-7.4": "AGD against tuned Adam on an FCN, a ResNet and a VGG",
    "fig-7.5": "AGD, tuned Adam and tuned SGD on an eight-layer FCN",
    "fig-7.6": "AGD across widths and depths",
    "fig-7.7": "AGD across batch sizes",
    "fig-f.1": "The errors and confidence of an NNGP posterior, as its variances change",
    "fig-h.1": "Prodigy's initial step size against width",
    "mup-transfer": "The best learning rate across widths, under muP and the standard scheme",
    "double-descent": "Double descent, and the learning curve from a kernel's spectrum",
    "phase-diagram": "Order and chaos: the mean field, finite networks, and the cost of chaos",
    "bound-size": "The bound and the error against the number of training rows",
    "bound-corruption": "The bound and the error as labels are made random",
    "bound-depth": "The bound and the error against depth, for CNNs and chaotic MLPs",
    "bound-pooling": "The bound and the error with no, average and max pooling",
}


def find(name: str) -> str:
    """An experiment's name, however it was spelled.

    >>> find("7.3"), find("Fig_H1")
    ('fig-7.3', 'fig-h.1')
    """
    for known in EXPERIMENTS:
        if _letters(known) == _letters(name):
            return known
    raise InputError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")


def _letters(name: str) -> str:
    return re.sub(r"^fig(ure)?|[-_. ]", "", name.lower())
