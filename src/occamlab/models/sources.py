"""The ways to name a model: a module, a function that builds one, a built-in name or a file."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from occamlab.data import Dataset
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


@dataclass(frozen=True, eq=False)
class InContext:
    """A model in any of its forms, with what its data would tell a function that builds it."""

    model: Any
    context: Mapping[str, Any]


def for_data(model: Any, data: Dataset) -> Any:
    """The model, to be built with `data.context`. None stands for `data.default_model`.

    The result goes wherever a model does, with any rows of `data.x` as the inputs.
    """
    if not isinstance(data, Dataset):
        raise InputError(f"data must come from occamlab.data.load, not be a {type(data).__name__}.")
    model = data.default_model if model is None else model
    if isinstance(model, InContext) or not data.context:
        return model
    return InContext(model, data.context)


def resolve(model: Any, input_shape: tuple[int, ...], outputs: int | None) -> Source:
    file = None
    context: Mapping[str, Any] = {}
    if isinstance(model, InContext):
        model, context = model.model, model.context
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
            _require_suited(key, context)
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
    arguments = _arguments(name, model, options, input_shape, outputs, context)
    return Source(name, Factory(file, name, model, arguments), file)


def _require_suited(key: str, context: Mapping[str, Any]) -> None:
    """Data with a context holds indices, which a model that ignores it would take for sizes."""
    suited = [
        name
        for name, build in BUILT_IN.items()
        if context.keys() & inspect.signature(build).parameters
    ]
    if context and key not in suited:
        raise InputError(
            f"{key} takes measurements, but these inputs are indices of tokens or nodes. "
            f"Choose from {', '.join(suited)}, or give your own as file.py:function."
        )


def _arguments(
    name: str,
    function: Callable[..., Any],
    options: dict[str, Any],
    input_shape: tuple[int, ...],
    outputs: int | None,
    context: Mapping[str, Any],
) -> dict[str, Any]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a function written in C
        return options
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    accepted = [key for key in named if key not in ("input_shape", "outputs", *context)]
    unknown = [key for key in options if key not in accepted]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
        raise InputError(
            f"{name} has no option {listing(unknown)}. It takes {', '.join(accepted) or 'none'}."
        )
    arguments = {**options, **{key: value for key, value in context.items() if key in named}}
    if "input_shape" in named:
        arguments["input_shape"] = input_shape
    if "outputs" in named and (outputs or named["outputs"].default is inspect.Parameter.empty):
        arguments["outputs"] = outputs or 1
    missing = [key for key, p in named.items() if p.default is p.empty and key not in arguments]
    if missing:
        passed = ", ".join(["input_shape", *context])
        raise InputError(
            f"{name} needs {listing(missing)}, but only {passed} and outputs are passed to it. "
            "Give the others defaults, or wrap it in a function that fills them in."
        )
    return arguments
