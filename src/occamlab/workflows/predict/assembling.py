"""From a finished run to the result that predicts."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from occamlab.data.examples import Arrays, Examples, Split
from occamlab.data.new_rows.forms import ImageRows, TextRows, form_of
from occamlab.models.reading.adapting import (
    image_processor,
    image_rows,
    pixel_scale,
    pretrained_for,
)
from occamlab.models.reading.fixed_body import HeadOnly
from occamlab.models.reading.model import SAMPLE_ROWS, ModelReading, Trainee
from occamlab.models.reading.probing import first_accepted
from occamlab.models.reading.sources import NamedModel
from occamlab.models.reading.specimen import read_held
from occamlab.models.running.runner import Runner
from occamlab.models.running.threads import isolated
from occamlab.models.running.unpacking import Unpacking, as_given
from occamlab.models.zoo.architectures import BUILT_IN
from occamlab.models.zoo.pretrained import Pretrained
from occamlab.report.section import Summary
from occamlab.report.trained import TrainingResult
from occamlab.training.courses import Trained
from occamlab.training.prediction.predictor import Blueprint, Predictor
from occamlab.training.prediction.pretrained import Tokenizer
from occamlab.training.prediction.row_wise import RowWise
from occamlab.workflows.problem import Problem

LANGUAGE_MODEL = (
    "A language model continues a text, and has no label to predict for a row. Call result.model "
    "on tokens, which are indices into result.classes."
)
_MIXES_ROWS = (
    "The model's output for a row depends on the other rows of its batch, or on chance, so it has "
    "no one prediction. Check batch_first, BatchNorm's running statistics and noise in eval mode."
)


def training_result(
    problem: Problem, trainee: Trainee, model: Any, split: Split, trained: Trained, summary: Summary
) -> TrainingResult:
    """`model` and `split` are as the user gave them, before a tokenizer or a fixed body."""
    reading, train = problem.reading, split.train
    network = RowWise(trainee.module, trainee.runner, reading.input_shape)
    predictor = Predictor(
        _blueprint(reading, summary["model"]["description"]),
        form_of(train),
        network,
        train.classes,
        train.targets,
        trained.intervals,
    )
    if train.kind == "text":
        predictor = replace(predictor, obstacle=LANGUAGE_MODEL)
    elif network.mixes(reading.x[:SAMPLE_ROWS]):
        predictor = replace(predictor, obstacle=_MIXES_ROWS)
    given = NamedModel.of(model).model
    if isinstance(train, Arrays) and (pretrained := pretrained_for(given, train)):
        blueprint = replace(predictor.blueprint, pretrained=pretrained.configuration())
        completed = _with_images if getattr(train, "texts", None) is None else _with_texts
        predictor = completed(replace(predictor, blueprint=blueprint), pretrained, train)
    elif isinstance(given, HeadOnly):
        predictor = _with_body(predictor, given, train)
    return TrainingResult(as_given(trainee.module), summary, predictor, trained)


def _blueprint(reading: ModelReading, description: str) -> Blueprint:
    named = reading.model
    own = Blueprint(description, reading.outputs, _plain(named.context))
    for name, build in BUILT_IN.items():
        if getattr(named.model, "func", named.model) is build:
            # With the defaults, which a later release may change.
            defaults = {key: p.default for key, p in inspect.signature(build).parameters.items()}
            chosen = {**getattr(named.model, "keywords", {}), **named.options}
            options = {**_plain(defaults), **chosen}
            options = {key: value for key, value in options.items() if key not in named.context}
            if _plain(options) == options and not getattr(named.model, "args", ()):
                return replace(own, built_in=name, options=options)
    return own


def _plain(values: Any) -> dict[str, Any]:
    return {k: v for k, v in values.items() if isinstance(v, bool | int | float | str | None)}


def _with_texts(predictor: Predictor, model: Pretrained, train: Any) -> Predictor:
    tokenizer = Tokenizer.of(
        model, train.text_choice.max_tokens, predictor.blueprint.pretrained or {}
    )
    form = TextRows(train.text_choice.column or "text", None)
    predictor = replace(predictor, form=form, tokenizer=tokenizer)
    if model.redraw == "all":  # new texts may be longer than any in training
        module = Unpacking(as_given(predictor.network.module), tokenizer.layout)
        network = replace(predictor.network, module=module, shape=(2 * tokenizer.length,))
        return replace(predictor, network=network)
    module = Unpacking(model.trained(width=predictor.network.shape[0]), tokenizer.layout)
    runner = Runner(torch.int64, outputs=1, head="model.head.weight")
    body = RowWise(module, runner, (2 * tokenizer.length,), is_body=True)
    return replace(predictor, body=body, blueprint=replace(predictor.blueprint, outputs=1))


def _with_images(predictor: Predictor, model: Pretrained, train: Any) -> Predictor:
    module = model.trained(of_images=True, width=predictor.network.shape[0])
    images = image_processor(model, module.body, pixel_scale(train))
    runner = Runner(torch.float32, outputs=1, head="head.weight")
    return replace(
        predictor,
        blueprint=replace(predictor.blueprint, outputs=1),
        form=predictor.form if images.scale else ImageRows(None),
        body=RowWise(module, runner, images(image_rows(train)[:1]).shape[1:], is_body=True),
        images=images,
    )


def _with_body(predictor: Predictor, model: HeadOnly, train: Examples) -> Predictor:
    module = Unpacking(model.module, train.layout) if train.layout else model.module
    x = train.take(np.arange(min(len(train), SAMPLE_ROWS)))[0]
    body = first_accepted(train.views, lambda shape: _body(module, x.reshape(len(x), *shape)))
    blueprint = Blueprint(type(model.module).__name__, body.runner.outputs, _plain(train.context))
    return replace(predictor, body=body, blueprint=blueprint)


def _body(module: Any, x: np.ndarray) -> RowWise:
    """A copy, as `cut_off_head` read it."""
    with isolated():
        held = read_held(module, x)
    return RowWise(held.module, held.runner, x.shape[1:], is_body=True)
