"""The one way in for texts, dictionaries and fixed bodies: they leave as a model and an array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from occamlab._core.errors import InputError
from occamlab.data import Dataset, Split
from occamlab.data.dataset import DEFAULT_TOKENS
from occamlab.data.packing import Layout, pack, require_same_layout
from occamlab.data.tokens import Vocabulary, as_texts
from occamlab.models.reading.fixed_body import Body, HeadOnly
from occamlab.models.reading.probing import first_accepted, input_shapes
from occamlab.models.reading.sources import NamedModel, for_data
from occamlab.models.running.devices import CPU
from occamlab.models.running.unpacking import Unpacking
from occamlab.models.zoo.pretrained import Pretrained


def adapt(
    model: Any, x: Any, x2: Any = None, *, device: torch.device = CPU
) -> tuple[Any, Any, Any]:
    """A model that `network.read` takes, and its inputs. Plain arrays pass through.

    A fixed body runs on `device`.
    """
    if isinstance(x, Dataset):
        raise InputError("x is a whole data set. Pass rows of its x, or of its texts.")
    given = [x] if x2 is None else [x, x2]
    bound = NamedModel.of(model)
    texts = [each for each in map(as_texts, given) if each is not None]
    if 0 < len(texts) < len(given):
        raise InputError("x and x2 must both be texts, or neither.")
    if pretrained := Pretrained.parse(bound.model):
        model, given = _pretrained(pretrained, texts, DEFAULT_TOKENS, device)
        return model, *_two(given)
    if texts:
        if bound.context:
            raise InputError("A model from for_data takes rows of data.x, not texts.")
        vocabulary = Vocabulary.fit(np.concatenate(texts), DEFAULT_TOKENS)
        model = bound = replace(bound, context=vocabulary.context)
        given = [vocabulary.encode(each) for each in texts]
    elif any(isinstance(each, Mapping) for each in given):
        layout, given = _packed(given)
        model = bound = replace(bound, layout=layout)
    if isinstance(bound.model, HeadOnly):
        model, given = _head(bound.model, bound.layout, given, device)
    return model, *_two(given)


def adapt_split(model: Any, split: Split, device: torch.device = CPU) -> tuple[Any, Split]:
    """`adapt` for the rows of a data set. None stands for its default model."""
    train = split.train
    model = for_data(model, train)
    inner = NamedModel.of(model).model
    layout = train._layout
    if pretrained := Pretrained.parse(inner):
        texts = [part.texts for part in split if part.texts is not None]
        most = train._text_choice.max_tokens
        model, given = _pretrained(pretrained, texts, most, device)
        scaling = f"Texts went through the model's own tokenizer, and were cut at {most:,} tokens."
        layout = model.layout
    elif isinstance(inner, HeadOnly):
        model, given = first_accepted(
            input_shapes(train),
            lambda shape: _head(inner, layout, [p.x.reshape(-1, *shape) for p in split], device),
        )
        scaling, layout = train.scaling, ()
    else:
        return model, split
    if not layout:
        scaling += " The inputs here are the body's features of each row, without scaling."
    parts = (_with_inputs(part, x, layout, scaling) for part, x in zip(split, given, strict=True))
    return model, Split(*parts)


def _with_inputs(data: Dataset, x: np.ndarray, layout: Layout, scaling: str) -> Dataset:
    return Dataset(
        x=x,
        y=data.y,
        classes=data.classes,
        name=data.name,
        kind="dictionary" if layout else "features",
        scaling=scaling,
        target=data.target,
        notes=data.notes,
        _layout=layout,
    )


def _two(given: Sequence[Any]) -> tuple[Any, Any]:
    return given[0], given[1] if len(given) > 1 else None


def _packed(given: Sequence[Any]) -> tuple[Layout, list[np.ndarray]]:
    packed = [
        pack(each, name) if isinstance(each, Mapping) else (each, ())
        for each, name in zip(given, ("x", "x2"), strict=False)
    ]
    require_same_layout(packed[0][1], packed[-1][1], ("x", "x2"))
    return packed[0][1], [array for array, _ in packed]


def _pretrained(
    model: Pretrained, texts: Sequence[np.ndarray], max_tokens: int, device: torch.device
) -> tuple[NamedModel, list[np.ndarray]]:
    if not texts:
        raise InputError(
            "A pretrained model has its own tokenizer, so it needs texts: a table with a text "
            "column, or a list of strings such as data.texts."
        )
    x, layout = pack(model.tokenize(np.concatenate(texts), max_tokens))
    given = np.split(x, np.cumsum([len(each) for each in texts])[:-1])
    if model.redraw == "head":
        return _head(HeadOnly(model.trained()), layout, given, device, model.name)
    note = "Only the architecture and the tokenizer are used, and none of the trained weights."
    name = f"{model.name}, all redrawn"
    return NamedModel(model.untrained(), layout=layout, name=name, notes=(note,)), given


def _head(
    model: HeadOnly,
    layout: Layout,
    given: Sequence[Any],
    device: torch.device,
    name: str | None = None,
) -> tuple[NamedModel, list[np.ndarray]]:
    body = Body(Unpacking(model.module, layout) if layout else model.module, given[0])
    if len({np.shape(each)[1:] for each in given}) > 1:
        raise InputError(f"The two sets of inputs have shapes {[np.shape(x) for x in given]}.")
    features = body.features(np.concatenate(given) if len(given) > 1 else given[0], device)
    note = (
        f"The model here is the last layer alone, on the body's {features.shape[1]:,} features. "
        f"The body keeps its {body.size:,} weights and runs once on each input. Bounds and test "
        "errors hold only if the body was not trained on these rows."
    )
    name = f"The head of {name or type(model.module).__name__}"
    head = NamedModel(body.head, name=name, notes=(note,))
    return head, np.split(features, np.cumsum([len(each) for each in given])[:-1])
