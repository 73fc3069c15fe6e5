"""The one way in for texts, dictionaries and fixed bodies: they leave as a model and an array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab.data import Dataset, Split
from occamlab.data.encoding.tokens import DEFAULT_TOKENS, Vocabulary, as_texts
from occamlab.data.examples import Arrays
from occamlab.data.folders import without_size_note
from occamlab.data.packing import pack, require_same_layout
from occamlab.models.drawing.laws import Law
from occamlab.models.reading.fixed_body import BodySize, HeadOnly, cut_off_head, last_layer
from occamlab.models.reading.image_processor import ImageProcessor, PixelScale
from occamlab.models.reading.pretrained_features import image_features, text_features
from occamlab.models.reading.probing import first_accepted, input_array
from occamlab.models.reading.sources import NamedModel, for_data
from occamlab.models.running.devices import CPU
from occamlab.models.running.unpacking import Unpacking
from occamlab.models.zoo.bodies import Backbone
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
    if pretrained := Pretrained.of(named.model, "texts" if texts else "other"):
        if texts:
            model, given = _on_texts(pretrained, texts, DEFAULT_TOKENS, device)
        else:
            pixels = [() if isinstance(each, Mapping) else input_array(each) for each in given]
            _require_one_shape(pixels)
            model, given = _on_images(pretrained, _scale(np.asarray(pixels[0])), pixels, device)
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
    pretrained = pretrained_for(named.model, train)
    if pretrained and getattr(train, "texts", None) is not None:
        most = train.text_choice.max_tokens
        named, given = _on_texts(pretrained, [part.texts for part in split], most, device)
        scaling = f"Texts went through the model's own tokenizer, and were cut at {most:,} tokens."
    elif pretrained:
        scale, rows = pixel_scale(train), [image_rows(part) for part in split]
        named, given = _on_images(pretrained, scale, rows, device)
        read = scale or "Images were read at their full size"
        scaling = f"{read}, and went through the model's own resizing and normalisation."
        if scale is None:
            split = Split(*map(without_size_note, split))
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


def pretrained_for(model: Any, train: Arrays) -> Pretrained | None:
    """The pretrained model that this one is, for these rows."""
    if getattr(train, "texts", None) is not None:
        return Pretrained.of(model, "texts")
    return Pretrained.of(model, "other" if train.indexed else "images")


def pixel_scale(train: Arrays) -> PixelScale | None:
    """None if the images are files."""
    if train.files is not None:
        return None
    return _scale(train.x.reshape(len(train), *(train.image_shape or train.input_shape)))


def image_rows(part: Arrays) -> np.ndarray:
    return part.x if part.files is None else part.files


def image_processor(model: Pretrained, body: nn.Module, scale: PixelScale | None) -> ImageProcessor:
    first = next((each for each in body.modules() if isinstance(each, nn.Conv2d)), None)
    return ImageProcessor(model.image_settings(), bool(first and first.in_channels == 1), scale)


def _scale(x: np.ndarray) -> PixelScale:
    if (scale := PixelScale.of(x)) is None:
        raise InputError(
            "A pretrained model prepares its own inputs, so it needs texts or images: a table with "
            "a text column, a list of strings such as data.texts, a folder of images, or an array "
            "of shape (rows, channels, height, width)."
        )
    return scale


def _on_texts(
    model: Pretrained, texts: Sequence[np.ndarray], max_tokens: int, device: torch.device
) -> Adapted:
    if model.redraw == "head":
        pooled = model.trained()
        found = text_features(pooled, model.tokenize(np.concatenate(texts), max_tokens), device)
        return _pretrained_head(model, pooled, *found, texts)
    x, layout = pack(model.tokenize(np.concatenate(texts), max_tokens))
    note = "Only the architecture and the tokenizer are used, and none of the trained weights."
    name = f"{model.name}, all redrawn"
    return NamedModel(model.untrained(), {}, layout, name, (note,)), _parted(x, texts)


def _on_images(
    model: Pretrained, scale: PixelScale | None, given: Sequence[Any], device: torch.device
) -> Adapted:
    if model.redraw == "all":
        raise InputError(
            "redraw=all is for texts. For images, pass a function that builds the model."
        )
    pooled = model.trained(of_images=True)
    processor, rows = image_processor(model, pooled.body, scale), list(chain(*given))
    return _pretrained_head(model, pooled, *image_features(pooled, processor, rows, device), given)


def _pretrained_head(
    model: Pretrained, pooled: Backbone, features: np.ndarray, size: BodySize, given: Sequence[Any]
) -> Adapted:
    laws = Law("normal", pooled.head.scale), Law("constant", 0.0)
    head = partial(last_layer, features.shape[1], *laws, outputs=1)
    return _on_features(model.name, head, features, size), _parted(features, given)


def _head(named: NamedModel, given: Sequence[Any], device: torch.device) -> Adapted:
    _require_one_shape(given)
    module, x = named.model.module, np.concatenate(given) if given[1:] else given[0]
    whole = Unpacking(module, named.layout) if named.layout else module
    head, features, size = cut_off_head(whole, x, device)
    name = named.name or type(module).__name__
    return _on_features(name, head, features, size), _parted(features, given)


def _on_features(name: str, head: Any, features: np.ndarray, size: BodySize) -> NamedModel:
    note = (
        f"The model here is the last layer alone, on the body's {features.shape[1]:,} features. "
        f"The body keeps its {size.parameters:,} weights and runs once on each input. Bounds and "
        "test errors hold only if the body was not trained on these rows."
    )
    return NamedModel(head, name=f"The head of {name}", notes=(note,), body=size)


def _require_one_shape(given: Sequence[Any]) -> None:
    if len({np.shape(each)[1:] for each in given}) > 1:
        raise InputError(f"The two sets of inputs have shapes {[np.shape(x) for x in given]}.")


def _parted(rows: np.ndarray, like: Sequence[Any]) -> list[np.ndarray]:
    return np.split(rows, np.cumsum([len(each) for each in like])[:-1])
