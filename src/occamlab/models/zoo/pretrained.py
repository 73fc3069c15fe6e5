"""Hugging Face's loaders. A text model becomes a linear layer on the mean of its last states."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import one_of
from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab._core.options import parse_options
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.failures import explain
from occamlab.models.zoo.language import masked_mean

NAME = "pretrained"
_HEAD_SCALE = 0.02  # Hugging Face's usual `initializer_range`
_TRIAL_TOKENS = 8


class _Head(nn.Linear):
    def __init__(self, features: int, outputs: int, scale: float) -> None:
        self.scale = scale
        super().__init__(features, outputs)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.scale)
        nn.init.zeros_(self.bias)


class MeanPooled(nn.Module):
    def __init__(self, body: Any, width: int, outputs: int) -> None:
        super().__init__()
        self.body = body
        scale = getattr(body.config, "initializer_range", None) or _HEAD_SCALE
        self.head = _Head(width, outputs, scale)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states = self.body(input_ids=input_ids, attention_mask=attention_mask, return_dict=True)
        return self.head(masked_mean(states.last_hidden_state, attention_mask))


@dataclass(frozen=True)
class Pretrained:
    """`name` is on the hub, or is a folder. No code that comes with a model is ever run."""

    name: str
    redraw: str

    @classmethod
    def parse(cls, model: Any) -> Self | None:
        """The model that "pretrained:name=...,redraw=..." names, or None for any other."""
        if not isinstance(model, str) or model.partition(":")[0].strip().lower() != NAME:
            return None
        usage = f"Write {NAME}:name=NAME, with a hub name or a folder, and ,redraw=all if wanted."
        if "=" not in model:
            raise InputError(usage)
        options = parse_options(model)[1]
        if "name" not in options or options.keys() - {"name", "redraw"}:
            raise InputError(usage)
        redraw = one_of("redraw", options.get("redraw", "head"), ("head", "all"))
        name = os.path.expanduser(str(options["name"]))
        if (name.startswith(".") or os.path.isabs(name)) and not os.path.isdir(name):
            raise InputError(f"There is no folder {name!r} to load a pretrained model from.")
        return cls(name, redraw)

    def tokenize(self, texts: np.ndarray, max_tokens: int) -> dict[str, np.ndarray]:
        with self._loading() as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.name, trust_remote_code=False, padding_side="right"
            )
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{self.name!r} has no tokenizer. Save one in the model's folder.")
        if tokenizer.pad_token is None:  # it is masked, so any will do
            tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
        if max_tokens <= tokenizer.num_special_tokens_to_add():
            raise InputError(f"max_tokens={max_tokens} leaves {self.name} no room for text.")
        encoded = tokenizer(
            [text or " " for text in texts],
            padding=True,
            truncation=True,
            max_length=min(max_tokens, tokenizer.model_max_length),
            return_attention_mask=True,
            return_tensors="np",
        )
        return {key: encoded[key].astype(np.int64) for key in ("input_ids", "attention_mask")}

    def trained(self) -> nn.Module:
        with self._loading() as transformers, borrowed_generators(generator(0)):
            model, report = transformers.AutoModel.from_pretrained(
                self.name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            tensors, body = model.state_dict(keep_vars=True), _encoder(model)
            module = MeanPooled(body, _width(body), 1)
        used = {id(tensor) for tensor in body.state_dict(keep_vars=True).values()}
        if missing := sorted(k for k in report["missing_keys"] if id(tensors.get(k)) in used):
            raise InputError(f"The weights of {self.name!r} lack {listing(missing)}.")
        return module

    def untrained(self) -> Callable[..., nn.Module]:
        """A function that builds the architecture with its own initialiser."""
        with self._loading() as transformers, borrowed_generators(generator(0)):
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            return partial(_untrained, config, _width(_built(config)))

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        try:
            import transformers
        except ImportError:
            raise InputError(
                "A pretrained model needs an extra: pip install 'occamlab[huggingface]'"
            ) from None
        try:
            with _quiet():
                yield transformers
        except Exception as error:  # the hub, the files and their parsers each have their own
            cause = explain(error).rstrip(".")
            if "trust_remote_code" in str(error):
                cause = "it needs code of its own, which occamlab never runs"
            raise InputError(f"Cannot load the model {self.name!r}: {cause}.") from error


def as_loaded(model: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """Saved tensors under the names and in the layout that a Hugging Face model has in memory.

    Its own loader converts them. Those that it cannot place are passed on, for the caller to judge.
    """
    with _quiet(), borrowed_generators(generator(0)):
        loaded, report = type(model).from_pretrained(
            None,
            config=model.config,
            state_dict=dict(saved),
            dtype=model.dtype,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    state = {k: v for k, v in loaded.state_dict().items() if k not in report["missing_keys"]}
    shapes = dict.fromkeys(report["unexpected_keys"], (0,))
    shapes |= {key: shape for key, shape, _ in report["mismatched_keys"]}
    return state | {
        k: saved.get(k, torch.empty(shape, device="meta")) for k, shape in shapes.items()
    }


def _untrained(config: Any, width: int, outputs: int) -> nn.Module:
    return MeanPooled(_built(config), width, outputs)


def _built(config: Any) -> nn.Module:
    from transformers import AutoModel

    config = copy.deepcopy(config)
    return _encoder(AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32))


def _encoder(model: Any) -> nn.Module:
    """The part that reads a text."""
    if hasattr(model, "pooler"):
        model.pooler = None  # unused here, and often untrained
    model.config.use_cache = False
    # An encoder that was saved alone is still built with a decoder, whatever its config says.
    both = hasattr(model, "encoder") and hasattr(model, "decoder")
    return model.get_encoder() if both or model.config.is_encoder_decoder else model


def _width(body: nn.Module) -> int:
    """That of the last states, which some models project away from their `hidden_size`."""
    tokens = torch.ones(1, _TRIAL_TOKENS, dtype=torch.int64)
    with torch.no_grad():
        states = body.eval()(input_ids=tokens, attention_mask=tokens, return_dict=True)
    return int(states.last_hidden_state.shape[-1])


@contextmanager
def _quiet() -> Iterator[None]:
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it reports the heads that are left behind
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
