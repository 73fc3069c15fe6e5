"""A predictor as JSON values and tensors. Restoring one runs no code that those name."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab.data.graphs import Graph
from occamlab.data.new_rows.forms import NodeRows, restored_form, restored_layout, stored_form
from occamlab.data.packing import Layout
from occamlab.models.reading.fixed_body import HeadOnly
from occamlab.models.reading.image_processor import ImageProcessor, PixelScale
from occamlab.models.reading.sources import NamedModel, locate
from occamlab.models.running.copying import private_copy, unwrapped
from occamlab.models.running.devices import CPU, device_of
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import isolated
from occamlab.models.running.unpacking import Unpacking, as_given
from occamlab.models.zoo.architectures import BUILT_IN
from occamlab.models.zoo.pretrained import architecture
from occamlab.optim import scale_inputs
from occamlab.training.intervals import Intervals
from occamlab.training.prediction.predictor import Blueprint, Predictor
from occamlab.training.prediction.pretrained import Tokenizer
from occamlab.training.prediction.row_wise import RowWise
from occamlab.training.weight_files import SavedWeights
from occamlab.training.weight_names import load_weights

_ROUNDING, _COARSE_ROUNDING = 1e-3, 0.05  # of the largest output; the second, on other devices
_MATRICES = ("adjacency", "features")
_DTYPES = {str(each): each for each in vars(torch).values() if isinstance(each, torch.dtype)}


def cpu_state(module: nn.Module) -> dict[str, Any]:
    state = module.state_dict()
    state.update({name: value.cpu() for name, value in state.items() if hasattr(value, "cpu")})
    return state


def stored(predictor: Predictor) -> tuple[dict[str, Any], dict[str, Any]]:
    """The JSON values, and the tensors that the trained weights leave out: a body or a graph."""
    form, body, tensors = predictor.form, predictor.body, {}
    if body:
        tensors["body"] = cpu_state(as_given(body.module))
    if isinstance(form, NodeRows):
        tensors["graph"] = {name: _stored_matrix(getattr(form.graph, name)) for name in _MATRICES}
    values = {
        **stamp("predictor"),
        "model": asdict(predictor.blueprint),
        "rows": stored_form(form),
        "tokenizer": predictor.tokenizer and asdict(predictor.tokenizer),
        "images": predictor.images and asdict(predictor.images),
        "body": body and _stored_stage(body),
        "network": _stored_stage(predictor.network),
        "check": None if predictor.obstacle else _trial(body or predictor.network),
        "classes": predictor.classes,
        "targets": predictor.targets,
        "intervals": predictor.intervals and asdict(predictor.intervals),
        "obstacle": predictor.obstacle,
    }
    return values, tensors


def restored(
    saved: Mapping[str, Any], tensors: Mapping[str, Any], weights: SavedWeights, model: Any
) -> Predictor:
    """`model` is the user's own architecture, or None."""
    blueprint, graph = Blueprint(**saved["model"]), None
    if saved["rows"]["form"] == "nodes":
        adjacency, features = (_restored_matrix(tensors["graph"][name]) for name in _MATRICES)
        graph = Graph(adjacency, features)
    form = restored_form(saved["rows"], graph)
    if isinstance(form, NodeRows):
        blueprint = replace(blueprint, context={"graph": form.graph})
    first = saved["body"] or saved["network"]
    own = SavedWeights(weights.path.with_name("predictor.pt"), tensors.get("body", {}))
    shape, layout = tuple(first["shape"]), restored_layout(first["layout"])
    module = rebuilt(blueprint, model, shape, layout, own if saved["body"] else weights)
    network, body = _restored_stage(first, module), None
    if saved["body"]:
        body = replace(network, is_body=True)
        network = _restored_stage(saved["network"], _head(weights))
    if images := saved.get("images"):
        images = ImageProcessor(
            **images | {"scale": images["scale"] and PixelScale(**images["scale"])}
        )
    if (model is not None or "timm" in (blueprint.pretrained or ())) and saved["check"]:
        _require_same_function(body or network, saved["check"], weights.path.parent)
    return Predictor(
        replace(blueprint, context=saved["model"]["context"]),
        form,
        network,
        tuple(saved["classes"]),
        tuple(saved["targets"]),
        saved["intervals"] and Intervals(**saved["intervals"]),
        saved["tokenizer"] and Tokenizer(**saved["tokenizer"]),
        body,
        saved["obstacle"],
        images,
    )


def rebuilt(
    blueprint: Blueprint, model: Any, shape: tuple[int, ...], layout: Layout, weights: SavedWeights
) -> nn.Module:
    """A private module on the CPU that holds the weights. Only `model` may name a file."""
    options: dict[str, Any] = {}
    if blueprint.pretrained:
        features = 0 if layout else weights.state["head.weight"].shape[1]
        model = architecture(blueprint.pretrained, image_features=features, own=model)
    elif model is None and blueprint.built_in is None:
        raise InputError(
            f"{weights.path.parent} holds the weights of your own architecture, "
            f"{blueprint.description}, and no code. Give it as model= (the module, a function "
            "that builds it, or 'FILE.py:FUNCTION'), or with --model FILE.py:FUNCTION."
        )
    elif model is None:
        model, options = BUILT_IN[str(blueprint.built_in)], dict(blueprint.options or {})
    model = model.module if isinstance(model, HeadOnly) else model
    named = locate(NamedModel(model, blueprint.context, layout, options=options))
    with isolated():
        found = named.at(shape, blueprint.outputs)
        module = private_copy(unwrapped(found if isinstance(found, nn.Module) else found()), CPU)
        load_weights(as_given(module), weights)
    return module.eval()


def _head(weights: SavedWeights) -> nn.Module:
    outputs, features = weights.state["weight"].shape
    with isolated():
        head = nn.Linear(features, outputs, bias="bias" in weights.state)
        load_weights(head, weights)
    return head.eval()


def _stored_stage(stage: RowWise) -> dict[str, Any]:
    runner, layout = (
        stage.runner,
        stage.module.layout if isinstance(stage.module, Unpacking) else (),
    )
    return {
        "shape": stage.shape,
        "layout": [asdict(entry) for entry in layout],
        "dtype": runner.dtype and str(runner.dtype),
        "squash": runner.squash,
        "head": runner.head,
        "channels_last": runner.channels_last,
        "scale_inputs": runner.prepare is scale_inputs,
    }


def _restored_stage(saved: Mapping[str, Any], module: nn.Module) -> RowWise:
    runner = Runner(
        saved["dtype"] and _DTYPES[saved["dtype"]],
        squash=saved["squash"],
        head=saved["head"],
        channels_last=saved["channels_last"],
        prepare=scale_inputs if saved["scale_inputs"] else None,
    )
    return RowWise(module, runner, tuple(saved["shape"]))


def _made_up_results(stage: RowWise) -> np.ndarray:
    """For two inputs that are no one's data."""
    dtype, size = stage.runner.dtype, 2 * int(np.prod(stage.shape))
    is_real = dtype is not None and dtype.is_floating_point
    is_real &= not isinstance(stage.module, Unpacking)
    x = np.cos(np.arange(size), dtype=np.float32) if is_real else np.ones(size, np.int64)
    return stage.at_once(x.reshape(2, -1))[:, :16]


def _trial(stage: RowWise) -> dict[str, Any] | None:
    try:
        results = _made_up_results(stage)
    except InputError:  # a model need not take them
        return None
    is_fine = device_of(stage.module) == CPU
    is_fine &= all(each.element_size() >= 4 for each in stage.module.parameters())
    tolerance = (_ROUNDING if is_fine else _COARSE_ROUNDING) * float(np.abs(results).max())
    return {"results": results.tolist(), "tolerance": tolerance} if np.isfinite(tolerance) else None


def _require_same_function(stage: RowWise, check: Mapping[str, Any], folder: Path) -> None:
    """Weights also fit a model with another activation, say, which would predict wrongly."""
    try:
        miss = np.abs(_made_up_results(stage) - check["results"]).max()
    except ValueError:  # such as InputError, for a model that fails
        miss = np.inf
    if not miss <= check["tolerance"]:
        raise InputError(
            f"The weights in {folder} fit this model, but it does not compute what the trained one "
            "did. Give the model as it was trained, with the same options and activations."
        )


def _stored_matrix(matrix: sparse.csr_array) -> list[torch.Tensor]:
    parts = (matrix.data, matrix.indices, matrix.indptr, matrix.shape)
    return [torch.tensor(part) for part in parts]


def _restored_matrix(saved: list[torch.Tensor]) -> sparse.csr_array:
    *parts, shape = (part.numpy() for part in saved)
    matrix = sparse.csr_array(tuple(parts), tuple(shape))
    matrix.check_format()
    return matrix
