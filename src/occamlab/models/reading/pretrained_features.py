"""One pass of a pretrained body over each text or image that the cache does not have."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab.counts.running.pool import ordered_map
from occamlab.counts.running.progress import progress
from occamlab.models.reading.feature_cache import FeatureCache
from occamlab.models.reading.fixed_body import BodySize
from occamlab.models.reading.image_processor import ImageProcessor
from occamlab.models.reading.probing import explaining_failures
from occamlab.models.reading.tape import arithmetic, digest
from occamlab.models.running.devices import CPU, moved, without_autocast
from occamlab.models.running.threads import isolated, single_threaded
from occamlab.models.zoo.bodies import Backbone

_BATCH_TOKENS, _BATCH_IMAGES, _DEVICE_BATCHES = 1024, 4, 8
_ROWS_A_FILE = 512  # at most so many are lost to a kill

Features = tuple[np.ndarray, BodySize]


def text_features(
    model: Backbone, encoded: dict[str, np.ndarray], device: torch.device
) -> Features:
    """A batch has texts of one length, so no work goes into padding."""
    lengths = encoded["attention_mask"].sum(1).clip(1)
    rows = [ids[:length] for ids, length in zip(encoded["input_ids"], lengths, strict=True)]
    batch_rows = (_BATCH_TOKENS // lengths).clip(1)
    digests = list(map(fingerprint, rows))
    return _features(model, "tokens", rows, digests, np.stack, lengths, batch_rows, device)


def image_features(
    model: Backbone, processor: ImageProcessor, rows: Sequence[Any], device: torch.device
) -> Features:
    digests, alike = list(map(processor.digest, rows)), np.ones(len(rows), np.int64)
    steps = repr((processor.settings, processor.is_grey))
    return _features(model, steps, rows, digests, processor, alike, _BATCH_IMAGES * alike, device)


def _features(
    model: Backbone,
    steps: str,
    rows: Sequence[Any],
    digests: list[str],
    inputs: Callable[[list[Any]], np.ndarray],
    lengths: np.ndarray,
    batch_rows: np.ndarray,
    device: torch.device,
) -> Features:
    """`inputs` makes a batch of rows of one length, by the `steps`. Copies of a row run once."""
    cache = FeatureCache(fingerprint(_identity(model.body), steps, device.type))
    found = cache.find(set(digests))
    missing = {name: row for row, name in enumerate(digests) if name not in found}
    batches = []
    for _, alike in groupby(sorted(missing.values(), key=lengths.item), lengths.item):
        some = list(alike)
        size = batch_rows[some[0]] * (1 if device == CPU else _DEVICE_BATCHES)
        batches += [some[start : start + size] for start in range(0, len(some), size)]
    if batches:
        moved(model, device)
    run = partial(_pass, model, device)
    unsaved: dict[str, np.ndarray] = {}
    each = ordered_map if device == CPU else map
    with isolated(), progress("Running the body", len(missing)) as advance:
        results = each(lambda batch: run(inputs([rows[row] for row in batch])), batches)
        for batch, values in zip(batches, results, strict=True):
            unsaved |= zip((digests[row] for row in batch), values, strict=True)
            if len(unsaved) >= _ROWS_A_FILE or batch is batches[-1]:
                cache.add(unsaved)
                found, unsaved = found | unsaved, {}
            advance(len(batch))
    values = np.stack([found[name] for name in digests])
    parameters = sum(parameter.numel() for parameter in model.body.parameters())
    return values[:, :-1].copy(), BodySize(parameters, float(values[:, -1].mean(dtype=np.float64)))


def _pass(model: Backbone, device: torch.device, x: np.ndarray) -> np.ndarray:
    """Each row's features, and then its multiply-adds."""
    with single_threaded(), torch.no_grad(), without_autocast(device):
        with explaining_failures(model.body, x.shape[1:]), arithmetic() as counted:
            features = model.features(torch.from_numpy(x).to(device))
        values = features.float().cpu().numpy()
    if not np.isfinite(values).all():
        raise InputError("The pretrained body's features are NaN or infinite for some rows.")
    return np.pad(values, ((0, 0), (0, 1)), constant_values=counted.multiply_adds / len(x))


def _identity(body: nn.Module) -> str:
    """From the weights themselves, since a name may stand for others tomorrow."""
    settings = [
        (name, type(layer).__name__, key, value)
        for name, layer in body.named_modules()
        for key, value in vars(layer).items()
        if key[0] != "_" and isinstance(value, int | float | str)
    ]
    tensors = (*body.parameters(), *body.buffers())
    described = repr(body), repr(getattr(body, "config", None)), repr(settings)
    return fingerprint(*described, *map(digest, tensors))
