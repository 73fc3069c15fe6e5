"""Telling a pretrained model's bare name from a mistyped file's."""

import os
import re
from importlib.util import find_spec

from occamlab.models.zoo.architectures import BUILT_IN

_ON_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_TAGGED = re.compile(r"[a-z]\w*\.[\w-]+", re.ASCII)  # as in timm's "resnet18.a1_in1k"
_FILES = (".py", ".ipynb", ".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".onnx", ".pkl", ".json")


def bare_name(text: str) -> str | None:
    """The folder or the name on the hub, if the text can mean nothing else.

    >>> [bare_name(text) for text in ("timm/resnet18.a1_in1k", "nets/small.pt", "mlp")]
    ['timm/resnet18.a1_in1k', None, None]
    """
    if text.partition(":")[0].strip().lower() in BUILT_IN:
        return None
    if text and os.path.isfile(os.path.join(folder := os.path.expanduser(text), "config.json")):
        return folder
    if text.lower().endswith(_FILES) or os.path.exists(text.partition("/")[0]):
        return None
    if _ON_HUB.fullmatch(text):
        return text
    return timm_repository(text) if _TAGGED.fullmatch(text) else None


def timm_repository(name: str) -> str | None:
    """Where the hub has the weights that timm knows by this name."""
    if not find_spec("timm"):
        return None
    import timm

    weights = timm.list_pretrained()
    is_known = name in weights or any(each.startswith(f"{name}.") for each in weights)
    return timm.get_pretrained_cfg(name).hf_hub_id if is_known else None
