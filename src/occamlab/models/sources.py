"""The ways to name a model: a module, a function that builds one, a built-in name or a file."""

import inspect
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from occamlab.errors import InputError
from occamlab.models.architectures import BUILT_IN
from occamlab.models.failures import ShapeError, explain, listing
from occamlab.models.files import ModelFile, import_file
from occamlab.options import parse_options


@dataclass(frozen=True)
class Factory:
    """A function that builds a model, with its arguments."""

    file: ModelFile | None
    name: str
    function: Callable[..., Any]
    arguments: dict[str, Any]

    def __call__(self) -> nn.Module:
        try:
            with self.file.importable_siblings() if self.file else nullcontext():
                module = self.function(**self.arguments)
        except InputError:
            raise
        except Exception as error:
            shape = self.arguments.get("input_shape")
            if shape and isinstance(error, ValueError | IndexError | AssertionError | RuntimeError):
                raise ShapeError(
                    f"Building {self.name} for inputs of shape {shape} failed: {explain(error)}."
                ) from error
            raise InputError(f"Building {self.name} failed: {explain(error)}.") from error
        if not isinstance(module, nn.Module):
            raise InputError(f"{self.name} must return an nn.Module, not {type(module).__name__}.")
        return module


@dataclass(frozen=True)
class Source:
    name: str
    model: nn.Module | Factory
    file: ModelFile | None = None


def resolve(model: Any, input_shape: tuple[int, ...], outputs: int | None) -> Source:
    file = None
    options: dict[str, Any] = {}
    if isinstance(model, str | os.PathLike):
        name = os.fspath(model).strip()
        path, colon, rest = name.rpartition(".py:")
        if colon or name.endswith(".py"):
            file = import_file(Path(f"{path}.py" if colon else name))
            attribute, _, listed = rest.partition(":") if colon else ("", "", "")
            model, options = file.find(attribute), parse_options(f"{attribute}:{listed}")[1]
            name = f"{file.path.name}:{rest}"
        else:
            key, options = parse_options(name)
            if key not in BUILT_IN:
                raise InputError(
                    f"There is no model called {key!r}. Choose from {', '.join(BUILT_IN)}, or "
                    "give your own as file.py:function."
                )
            model = BUILT_IN[key]
    else:
        name = getattr(getattr(model, "func", model), "__name__", type(model).__name__)
        name = name.strip("<>")
    if isinstance(model, nn.Module):
        if options:
            raise InputError(f"{name} is a module that is already built, so it takes no options.")
        return Source(name, model, file)
    if not callable(model):
        raise InputError(
            "The model must be an nn.Module, a function that builds one, or a name such as 'mlp', "
            f"not {type(model).__name__}."
        )
    arguments = _arguments(name, model, options, input_shape, outputs)
    return Source(name, Factory(file, name, model, arguments), file)


def _arguments(
    name: str,
    function: Callable[..., Any],
    options: dict[str, Any],
    input_shape: tuple[int, ...],
    outputs: int | None,
) -> dict[str, Any]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a function written in C
        return options
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    accepted = [key for key in named if key not in ("input_shape", "outputs")]
    unknown = [key for key in options if key not in accepted]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
        raise InputError(
            f"{name} has no option {listing(unknown)}. It takes {', '.join(accepted) or 'none'}."
        )
    arguments = dict(options)
    if "input_shape" in named:
        arguments["input_shape"] = input_shape
    if "outputs" in named and (outputs or named["outputs"].default is inspect.Parameter.empty):
        arguments["outputs"] = outputs or 1
    missing = [key for key, p in named.items() if p.default is p.empty and key not in arguments]
    if missing:
        raise InputError(
            f"{name} needs {listing(missing)}, but only input_shape and outputs are passed to it. "
            "Give the others defaults, or wrap it in a function that fills them in."
        )
    return arguments
