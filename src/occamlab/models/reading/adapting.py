"""The one way in for texts, dictionaries and fixed bodies: they leave as a model and an array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from occamlab._core.errors import InputError
from occamlab.data import Dataset, Split
from occamlab.data.encoding.tokens import DEFAULT_TOKENS, Vocabulary, as_texts
from occamlab.data.packing import pack, require_same_layout
from occamlab.models.reading.fixed_body import HeadOnly, cut_off_head
from occamlab.models.reading.probing import first_accepted
from occamlab.models.reading.sources import NamedModel, for_data
from occamlab.models.running.devices import CPU
from occamlab.models.running.unpacking import Unpacking
from occamlab.models.zoo.pretrained import Pretrained

Adapted = tuple[NamedModel, list[Any]]


def adapt(
    model: Any, x: Any, x2: Any = None, *, device: torch.device = CPU
) -> tuple[Any, Any, Any]:
    """A model that `network.read` takes, and its inputs. Plain arrays pass through.

    A fixed body runs on `device`.
    """
    if isinstance(x, Dataset):
        raise InputError("x is a whole data set. Pass rows of its x, or of its texts.")
    named, given = NamedModel.of(model), [x] if x2 is None else [x, x2]
    texts = [each for each in map(as_texts, given) if each is not None]
    if 0 < len(texts) < len(given):
        raise InputError("x and x2 must both be texts, or neither.")
    if pretrained := Pretrained.parse(named.model):
        model, given = _pretrained(pretrained, texts, DEFAULT_TOKENS, device)
    elif texts:
        if named.context:
            raise InputError("A model from for_data takes rows of data.x, not texts.")
        vocabulary = Vocabulary.fit(np.concatenate(texts), DEFAULT_TOKENS)
        model = named = replace(named, context=vocabulary.context)
        given = [vocabulary.encode(each) for each in texts]
    elif any(isinstance(each, Mapping) for each in given):
        packed = [
            pack(each, name) if isinstance(each, Mapping) else (each, ())
            for each, name in zip(given, ("x", "x2"), strict=False)
        ]
        require_same_layout(packed[0][1], packed[-1][1], ("x", "x2"))
        model = named = replace(named, layout=packed[0][1])
        given = [array for array, _ in packed]
    if isinstance(named.model, HeadOnly):
        model, given = _head(named, given, device)
    return model, given[0], None if x2 is None else given[1]


def adapt_split(model: Any, split: Split, device: torch.device = CPU) -> tuple[Any, Split]:
    """`adapt` for the rows of a data set. None stands for its default model."""
    train = split.train
    named, scaling = NamedModel.of(model := for_data(model, train)), train.scaling
    if pretrained := Pretrained.parse(named.model):
        texts = [part.texts for part in split if getattr(part, "texts", None) is not None]
        most = train.text_choice.max_tokens if texts else 0
        named, given = _pretrained(pretrained, texts, most, device)
        scaling = f"Texts went through the model's own tokenizer, and were cut at {most:,} tokens."
    elif isinstance(named.model, HeadOnly):
        body = named
        named, given = first_accepted(
            train.views, lambda shape: _head(body, [part.viewed(shape).x for part in split], device)
        )
    else:
        return model, split
    if not (layout := named.layout):
        scaling += " The inputs here are the body's features of each row, without scaling."
    pairs = zip(split, given, strict=True)
    return named, Split(*(part.with_inputs(x, layout=layout, scaling=scaling) for part, x in pairs))


def _pretrained(
    model: Pretrained, texts: Sequence[np.ndarray], max_tokens: int, device: torch.device
) -> Adapted:
    if not texts:
        raise InputError(
            "A pretrained model has its own tokenizer, so it needs texts: a table with a text "
            "column, or a list of strings such as data.texts."
        )
    x, layout = pack(model.tokenize(np.concatenate(texts), max_tokens))
    given = _parted(x, texts)
    if model.redraw == "head":
        return _head(NamedModel(HeadOnly(model.trained()), {}, layout, model.name), given, device)
    note = "Only the architecture and the tokenizer are used, and none of the trained weights."
    return NamedModel(model.untrained(), {}, layout, f"{model.name}, all redrawn", (note,)), given


def _head(named: NamedModel, given: Sequence[Any], device: torch.device) -> Adapted:
    if len({np.shape(each)[1:] for each in given}) > 1:
        raise InputError(f"The two sets of inputs have shapes {[np.shape(x) for x in given]}.")
    module, x = named.model.module, np.concatenate(given) if given[1:] else given[0]
    whole = Unpacking(module, named.layout) if named.layout else module
    head, features, size = cut_off_head(whole, x, device)
    note = (
        f"The model here is the last layer alone, on the body's {features.shape[1]:,} features. "
        f"The body keeps its {size.parameters:,} weights and runs once on each input. Bounds and "
        "test errors hold only if the body was not trained on these rows."
    )
    name = f"The head of {named.name or type(module).__name__}"
    return NamedModel(head, name=name, notes=(note,), body=size), _parted(features, given)


def _parted(rows: np.ndarray, like: Sequence[Any]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum([len(each) for each in like])[:-1])
