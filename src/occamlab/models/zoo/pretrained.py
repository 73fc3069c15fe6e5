"""Hugging Face's and timm's loaders, for a model's weights, architecture and preprocessing."""

import copy
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import nn

from occamlab._core.arguments import one_of
from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab._core.options import parse_options
from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.drawing.resetting import is_hugging_face
from occamlab.models.running.copying import private_copy, unwrapped
from occamlab.models.running.devices import CPU
from occamlab.models.running.failures import explain
from occamlab.models.zoo.bodies import (
    Backbone,
    ImagePooled,
    MeanPooled,
    body_of,
    has_classifier,
    is_image_model,
    is_timm,
    takes,
)
from occamlab.models.zoo.hub_names import bare_name, timm_repository

NAME = "pretrained"
_TRIAL_TOKENS = 8
_INPUTS = ("input_ids", "pixel_values")
# Entries that name a path, or code to fetch or import.
_UNSAFE = ("_", "auto_map", "custom_pipelines", "quantization_config")


@dataclass(frozen=True, eq=False)
class Pretrained:
    """`name` is on the hub, or is a folder. No code that comes with a model is ever run.

    A `module` is the model itself, which the user has loaded.
    """

    name: str
    redraw: str = "head"
    module: Any = None

    @classmethod
    def parse(cls, model: Any) -> Self | None:
        """The model that a bare name or "pretrained:name=...,redraw=..." means, if any."""
        if not isinstance(model, str | os.PathLike):
            return model if isinstance(model, cls) else None
        if not isinstance(model, str):
            model = os.path.abspath(os.path.expanduser(model))
        if model.partition(":")[0].strip().lower() != NAME:
            return cls(found) if (found := bare_name(model.strip())) else None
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
        is_placed = "/" in name or os.path.isdir(name)
        return cls(name if is_placed else timm_repository(name) or name, redraw)

    @classmethod
    def of(cls, model: Any, inputs: Literal["texts", "images", "other"]) -> Self | None:
        """Also a loaded model that cannot take such inputs as it is.

        Texts need its own tokenizer, and images a head. Otherwise it is a module like any other.
        """
        if not isinstance(model, nn.Module):
            return cls.parse(model)
        module: Any = unwrapped(model)
        if inputs == "texts" and is_hugging_face(module) and module.name_or_path:
            return cls.loaded(module)
        if inputs == "images" and is_image_model(module) and not has_classifier(module):
            return cls.loaded(module)
        return None

    @classmethod
    def loaded(cls, module: Any) -> Self:
        name = module.pretrained_cfg["architecture"] if is_timm(module) else module.name_or_path
        return cls(name or type(module).__name__, module=module)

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

    def trained(self, *, of_images: bool = False, width: int = 1) -> Backbone:
        """A private body in eval mode, under a head for so many features."""
        pooled = ImagePooled if of_images else MeanPooled
        with borrowed_generators(generator(0)), torch.inference_mode(False):
            if self.module is not None:
                model, lacking = private_copy(self.module, CPU).float(), []
            else:
                with self._loading() as transformers:
                    model, report = transformers.AutoModel.from_pretrained(
                        self.name,
                        trust_remote_code=False,
                        dtype=torch.float32,
                        output_loading_info=True,
                    )
                lacking = report["missing_keys"]
            tensors, body = model.state_dict(keep_vars=True), body_of(model, of_images)
            if not (of_images if is_timm(body) else takes(body, _INPUTS[of_images])):
                raise InputError(f"{self.name} does not take {('texts', 'images')[of_images]}.")
            used = {id(tensor) for tensor in body.state_dict(keep_vars=True).values()}
            if missing := sorted(key for key in lacking if id(tensors.get(key)) in used):
                raise InputError(f"The weights of {self.name!r} lack {listing(missing)}.")
            return pooled(body, width, 1).eval()

    def untrained(self) -> Callable[..., nn.Module]:
        """A function that builds a text model's architecture with its own initialiser."""
        return architecture(self.configuration(), name=self.name)

    def configuration(self) -> dict[str, Any]:
        """What `architecture` takes, as JSON values."""
        if is_timm(self.module):
            return {"timm": self.name}
        with self._loading() as transformers:
            config = getattr(
                self.module, "config", None
            ) or transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
        return _plain(json.loads(config.to_json_string(use_diff=False)))

    def image_settings(self) -> dict[str, Any]:
        """Its own resizing and normalisation, as the JSON values that `image_transform` takes."""
        if is_timm(self.module):
            return _timm_settings(self.module.pretrained_cfg)
        if known := self.configuration().get("pretrained_cfg"):
            with self._loading():
                return _timm_settings(known)
        if self.module is not None and not self.module.name_or_path:
            raise InputError(
                f"This {self.name} was not loaded from the hub or a folder, so its image processor "
                "is unknown. Save both in one folder, and give that."
            )
        with self._loading():
            processor = _processor(self.name)
        return _plain(json.loads(processor.to_json_string()))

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
            elif isinstance(error, ImportError) and "timm" in str(error):
                cause = "it needs an extra: pip install 'occamlab[timm]'"
            elif isinstance(error, OSError) and not os.path.exists(self.name):
                cause = f"there is no such file or folder, and the hub says: {cause}"
            raise InputError(f"Cannot load the model {self.name!r}: {cause}.") from error


def architecture(
    config: dict[str, Any],
    *,
    name: str = "in the run's folder",
    image_features: int = 0,
    own: Any = None,
) -> Callable[..., nn.Module]:
    """A function of `outputs`, which builds one of the models that come with the libraries.

    timm's options are not on record, so a model that had any must be given as the user's `own`.
    """
    with Pretrained(name)._loading() as transformers, borrowed_generators(generator(0)):
        if "timm" in config:
            import timm

            if not timm.is_model(config["timm"]):  # other names would make it download
                raise ValueError(f"timm has no {config['timm']!r}")
            body = (
                private_copy(own, CPU).float()
                if is_timm(own)
                else timm.create_model(config["timm"])
            )
            return partial(ImagePooled, body_of(body, True), image_features)
        with _saved("config.json", config) as folder:
            found = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if image_features:
            return partial(ImagePooled, _built(found, True), image_features)
        return partial(_untrained, found, _width(_built(found, False)))


def image_transform(settings: dict[str, Any]) -> Callable[[list[Any]], np.ndarray]:
    """From PIL images to a batch of inputs."""
    if "timm" in settings:
        from timm.data import create_transform

        transform = create_transform(**settings["timm"])
        return lambda images: np.stack([transform(image).numpy() for image in images])
    with _saved("preprocessor_config.json", settings) as folder:
        processor = _processor(folder)
    return lambda images: np.asarray(
        processor(images, return_tensors="pt")["pixel_values"].float().contiguous()
    )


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
    return MeanPooled(_built(config, False), width, outputs)


def _built(config: Any, of_images: bool) -> nn.Module:
    from transformers import AutoModel

    config = copy.deepcopy(config)
    model = AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32)
    return body_of(model, of_images)


def _processor(name: str) -> Any:
    from transformers import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(name, trust_remote_code=False)


def _timm_settings(known: dict[str, Any]) -> dict[str, Any]:
    from timm.data import resolve_data_config

    return {"timm": json.loads(json.dumps(resolve_data_config(pretrained_cfg=known)))}


@contextmanager
def _saved(file: str, values: dict[str, Any]) -> Iterator[str]:
    """A folder with that file, since the loaders choose a class only for what they read."""
    with TemporaryDirectory() as folder:
        Path(folder, file).write_text(json.dumps(_plain(values)))
        yield folder


def _plain(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    kept = (k for k in config if not k.startswith(_UNSAFE) and not k.endswith("_implementation"))
    return {key: _plain(config[key]) for key in kept}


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
