"""What a comparison ranks: each model at each initialisation, under a name of its own."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from occamlab._core.errors import InputError
from occamlab._core.text import without_paths
from occamlab.models import Gaussian
from occamlab.models.reading.fixed_body import HeadOnly

MAX_CANDIDATES = 100


@dataclass(frozen=True)
class Candidate:
    name: str
    model: Any
    init: Gaussian | None


def list_candidates(models: Any, init: Any) -> list[Candidate]:
    """Every model with every initialisation. If there are several, the names state them.

    >>> [one.name for one in list_candidates({"deep": "mlp:depth=9"}, [None, Gaussian(2, 0.1)])]
    ['deep', 'deep, sigma_w=2, sigma_b=0.1']
    """
    inits = list(init) if isinstance(init, list | tuple) else [init]
    for entry in inits:
        if entry is not None and not isinstance(entry, Gaussian):
            raise InputError(f"init must be None, a Gaussian or a list of these, not {entry!r}.")
    named = _named(models)
    count = len(named) * len(inits)
    if count < 2:
        raise InputError(
            f"A comparison needs at least 2 candidates, not {count}. Give more models or more "
            "initial scales; for a single one, use the audit."
        )
    if count > MAX_CANDIDATES:
        raise InputError(f"That makes {count:,} candidates, past the limit of {MAX_CANDIDATES}.")
    candidates = [
        Candidate(name + (_scales(entry) if len(inits) > 1 else ""), model, entry)
        for name, model in named
        for entry in inits
    ]
    name, uses = Counter(one.name for one in candidates).most_common(1)[0]
    if uses > 1:
        raise InputError(f"The candidate {name!r} is given {uses} times.")
    return candidates


def _named(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, str | os.PathLike) or callable(models):
        models = [models]
    if isinstance(models, Mapping):
        names, models = list(map(str, models)), list(models.values())
    elif isinstance(models, Sequence):
        names = [_name(model, place) for place, model in enumerate(models, 1)]
    else:
        raise InputError(
            "models must be a list of models, or a dictionary of them by name, "
            f"not {type(models).__name__}."
        )
    sharing = Counter(map(without_paths, set(names)))  # as files of one name in two folders do
    return [
        (name if sharing[name] == 1 else f"{name} (model {place})", model)
        for place, (name, model) in enumerate(zip(without_paths(names), models, strict=True), 1)
    ]


def _name(model: Any, place: int) -> str:
    """Objects get their place in the list, since many share the name Sequential."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model).strip()
    if isinstance(model, HeadOnly):
        return f"the head of {_name(model.module, place)}"
    name = getattr(getattr(model, "func", model), "__name__", type(model).__name__)
    return f"{name.strip('<>')} (model {place})"


def _scales(init: Gaussian | None) -> str:
    if init is None:
        return ""
    bias = f", sigma_b={_spelled(init.sigma_b)}" if init.sigma_b else ""
    return f", sigma_w={_spelled(init.sigma_w)}{bias}"


def _spelled(scale: float | Sequence[float]) -> str:
    if isinstance(scale, Sequence):
        return f"[{', '.join(map(_spelled, scale))}]"
    return repr(scale).removesuffix(".0")
