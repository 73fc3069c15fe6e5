"""The body of a Hugging Face or timm model, under a linear layer on its pooled last states."""

import inspect
from typing import Any

import torch
from torch import nn

from occamlab.models.zoo.language import masked_mean

_HEAD_SCALE = 0.02  # Hugging Face's usual `initializer_range`


class _Head(nn.Linear):
    def __init__(self, features: int, outputs: int, scale: float) -> None:
        self.scale = scale
        super().__init__(features, outputs)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.scale)
        nn.init.zeros_(self.bias)


class Backbone(nn.Module):
    """A linear `head` on the `features` of a `body`."""

    def __init__(self, body: Any, width: int, outputs: int) -> None:
        super().__init__()
        self.body = body
        scale = getattr(getattr(body, "config", None), "initializer_range", None) or _HEAD_SCALE
        self.head = _Head(width, outputs, scale)

    def features(self, x: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


class MeanPooled(Backbone):
    def features(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        mask = torch.ones_like(x) if mask is None else mask
        states = self.body(input_ids=x, attention_mask=mask, return_dict=True)
        return masked_mean(states.last_hidden_state, mask)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(input_ids, attention_mask))


class ImagePooled(Backbone):
    def features(self, x: torch.Tensor) -> torch.Tensor:
        """The model's own pooling, or else its class token, or else the mean over positions."""
        if is_timm(self.body):
            return self.body(x)
        states = self.body(pixel_values=x, return_dict=True)
        if (pooled := getattr(states, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        if (last := states.last_hidden_state).ndim == 4:
            return last.mean((2, 3))
        has_token = hasattr(getattr(self.body, "embeddings", None), "cls_token")
        return last[:, 0] if has_token else last.mean(1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(x))


def is_timm(model: Any) -> bool:
    return isinstance(model, nn.Module) and type(model).__module__.startswith("timm.models.")


def is_image_model(model: Any) -> bool:
    """Whether this is one of timm's or transformers' own classes, and takes images."""
    is_theirs = isinstance(model, nn.Module) and type(model).__module__.startswith("transformers.")
    return is_timm(model) or (is_theirs and takes(model, "pixel_values"))


def body_of(model: Any, of_images: bool) -> nn.Module:
    """The part of a private model that reads a text, or an image."""
    if is_timm(model := getattr(model, "timm_model", model)):
        model.reset_classifier(0)
        return model
    model = getattr(
        model.base_model, "vision_model" if of_images else "text_model", model.base_model
    )
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None  # often untrained
    model.config.use_cache = False
    if getattr(model.config, "mask_ratio", 0):  # a masked autoencoder hides patches at random
        model.config.mask_ratio = 0
    # An encoder that was saved alone is still built with a decoder, whatever its config says.
    both = hasattr(model, "encoder") and hasattr(model, "decoder")
    return model.get_encoder() if both or model.config.is_encoder_decoder else model


def has_classifier(model: Any) -> bool:
    return model.num_classes > 0 if is_timm(model) else not type(model).__name__.endswith("Model")


def takes(model: nn.Module, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters
