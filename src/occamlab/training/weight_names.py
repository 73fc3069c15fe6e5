"""Putting saved weights into a module, whatever wrappers it was saved in."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.models.drawing.resetting import is_hugging_face
from occamlab.models.running.failures import explain
from occamlab.models.torch_private import COMPILED_CHILD
from occamlab.models.zoo.pretrained import as_loaded
from occamlab.training.weight_files import SavedWeights

_WRAPPERS = {"module", COMPILED_CHILD}  # of the data-parallel classes and of torch.compile
_ADVICE = "Give the model that it was trained as, with the same options."


def load_weights(module: nn.Module, saved: SavedWeights) -> tuple[str, ...]:
    """Fill every parameter and buffer of `module`, and return notes on what was left over."""
    try:
        return _load_by_name(module, saved)
    except InputError as refusal:
        # Hugging Face saves many models under other names than they have in memory.
        found = ((path, each) for path, each in module.named_modules() if is_hugging_face(each))
        if (inner := next(found, None)) is None:
            raise
        try:
            state = _converted(module, *inner, saved.state)
        except Exception as error:  # such as a subclass that its config alone cannot build
            raise refusal from error
    return _load_by_name(module, replace(saved, state=state))


def _converted(
    module: nn.Module, path: str, inner: nn.Module, saved: Mapping[str, Any]
) -> dict[str, Any]:
    """The file may hold the whole module, or only the Hugging Face model at `path` within it."""
    prefix = f"{path}." if path else ""
    own, tensors = module.state_dict(), {k: saved[key] for k, key in _plain_names(saved).items()}
    outside = {k: v for k, v in tensors.items() if k in own and not k.startswith(prefix)}
    inside = {k.removeprefix(prefix): v for k, v in tensors.items() if k not in outside}
    return {prefix + k: v for k, v in as_loaded(inner, inside).items()} | outside


def _load_by_name(module: nn.Module, saved: SavedWeights) -> tuple[str, ...]:
    own = module.state_dict(keep_vars=True)
    ours, theirs = _plain_names(own), _plain_names(saved.state)
    prefix = _prefix(ours, theirs, saved)
    inside = {
        name.removeprefix(prefix): key for name, key in theirs.items() if name.startswith(prefix)
    }
    state = {ours[name]: saved.state[key] for name, key in inside.items() if name in ours}
    _complete(state, own)
    problems = []
    if missing := [name for name in own if name not in state]:
        problems.append(f"it lacks the model's {listing(missing)}")
    if extra := [key for name, key in inside.items() if name not in ours]:
        problems.append(f"the model has no {listing(extra)}")
    if shapes := _shape_differences(state, own):
        more = f", and {len(shapes) - 1} more differ" if len(shapes) > 1 else ""
        problems.append(shapes[0] + more)
    if problems:
        raise InputError(f"{saved.path} does not fit the model: {'; '.join(problems)}. {_ADVICE}")
    try:
        module.load_state_dict(state)
    except Exception as error:  # the model's own loading hooks
        raise InputError(f"The model cannot load {saved.path}: {explain(error)}.") from error
    notes = [f"The prefix {prefix!r} was taken off the names of the weights."] if prefix else []
    if outside := [key for name, key in theirs.items() if not name.startswith(prefix)]:
        notes.append(f"These entries are outside the model, and unused: {listing(outside)}.")
    return tuple(notes)


def _plain_names(keys: Iterable[str]) -> dict[str, str]:
    """Each key under its name without wrappers, unless that would confuse two of them."""
    keys = list(keys)
    plain = {
        ".".join(part for part in key.split(".") if part not in _WRAPPERS): key for key in keys
    }
    return plain if len(plain) == len(keys) else {key: key for key in keys}


def _prefix(ours: Mapping[str, str], theirs: Mapping[str, str], saved: SavedWeights) -> str:
    """What stands before most of the model's names in the file, such as Lightning's 'model.'."""
    votes = Counter({"": 0})
    for name in theirs:
        starts = [0, *(index + 1 for index, letter in enumerate(name) if letter == ".")]
        votes.update(name[:start] for start in starts if name[start:] in ours)
    most = max(votes.values())
    best = [prefix for prefix, count in votes.items() if count == most]
    if len(best) > 1 and "" not in best and most == len(ours):
        raise InputError(
            f"{saved.path} holds the model's weights more than once, under {listing(best)}. "
            "Save the one to analyse in a file of its own."
        )
    return best[0]


def _complete(state: dict[str, Any], own: Mapping[str, Any]) -> None:
    """Add what files rightly leave out: a tied weight's other names, and BatchNorm's counter."""
    tied = defaultdict(list)
    for name, value in own.items():
        tied[id(value)].append(name)
    for name, value in own.items():
        if name.endswith("num_batches_tracked"):
            state.setdefault(name, value)
        elif twin := next((other for other in tied[id(value)] if other in state), None):
            state.setdefault(name, state[twin])


def _shape_differences(state: Mapping[str, Any], own: Mapping[str, Any]) -> list[str]:
    return [
        f"{name!r} has shape {tuple(value.shape)} in the file and {tuple(own[name].shape)} in the "
        "model"
        for name, value in state.items()
        if torch.is_tensor(value)
        and not nn.parameter.is_lazy(own[name])
        and value.shape != own[name].shape
    ]
