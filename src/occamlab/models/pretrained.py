"""A Hugging Face text model as a classifier: the mean of its last states, then a linear layer."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from occamlab.arguments import one_of
from occamlab.errors import InputError
from occamlab.messages import listing
from occamlab.models.failures import explain
from occamlab.models.randomness import borrowed_generators, generator
from occamlab.models.sequences import masked_mean
from occamlab.options import parse_options

NAME = "pretrained"
_HEAD_SCALE = 0.02  # Hugging Face's usual `initializer_range`


class _Head(nn.Linear):
    def __init__(self, features: int, outputs: int, scale: float) -> None:
        self.scale = scale
        super().__init__(features, outputs)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.scale)
        nn.init.zeros_(self.bias)


class MeanPooled(nn.Module):
    def __init__(self, body: Any, outputs: int) -> None:
        super().__init__()
        config = body.config
        if hasattr(body, "pooler"):
            body.pooler = None  # unused here, and often untrained
        config.use_cache = False
        self.body = body.get_encoder() if config.is_encoder_decoder else body
        scale = getattr(config, "initializer_range", None) or _HEAD_SCALE
        self.head = _Head(config.hidden_size, outputs, scale)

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
            body, report = transformers.AutoModel.from_pretrained(
                self.name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            module = MeanPooled(body, 1)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"The weights of {self.name!r} lack {listing(missing)}.")
        return module

    def untrained(self) -> "Untrained":
        with self._loading() as transformers:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
        return Untrained(config)

    @contextmanager
    def _loading(self) -> Iterator[Any]:
        try:
            import transformers
        except ImportError:
            raise InputError(
                "A pretrained model needs an extra: pip install 'occamlab[huggingface]'"
            ) from None
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # it reports the heads that are left behind
        try:
            yield transformers
        except Exception as error:  # the hub, the files and their parsers each have their own
            cause = explain(error).rstrip(".")
            if "trust_remote_code" in str(error):
                cause = "it needs code of its own, which occamlab never runs"
            raise InputError(f"Cannot load the model {self.name!r}: {cause}.") from error
        finally:
            transformers.logging.set_verbosity(verbosity)


@dataclass(frozen=True)
class Untrained:
    """Builds the architecture with its own initialiser."""

    config: Any

    def __call__(self, outputs: int) -> nn.Module:
        from transformers import AutoModel

        config = copy.deepcopy(self.config)
        body = AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32)
        return MeanPooled(body, outputs)
