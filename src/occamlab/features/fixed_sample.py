"""A fixed sample of a user's data, taken without a trace on the order of their training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from occamlab._core.seeds import generator
from occamlab.features.batches import Batch, batches, cut, length
from occamlab.features.generators import own_generators_kept
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.torch_private import tree_map_only

_BATCH_SIZE, _STREAM = 64, 8


def sampled(name: str, data: Any, rows: int, seed: int) -> Iterator[Batch]:
    """Copies of `rows` examples: random ones where they can be indexed, and else the first batches.

    The generators are put back once it ends or is closed.
    """
    rng, left = generator(seed, _STREAM), rows
    with borrowed_generators(rng), own_generators_kept(data):
        for batch in batches(name, data, _BATCH_SIZE, lambda count: rng.permutation(count)[:rows]):
            kept = rng.permutation(length(batch))[:left] if length(batch) > left else slice(None)
            yield copied(cut(batch, kept) or batch)
            if (left := left - length(batch)) <= 0:
                break


def copied(batch: Batch) -> Batch:
    return tree_map_only((torch.Tensor, np.ndarray), _copied, batch)


def _copied(values: Any) -> Any:
    return values.detach().to("cpu", copy=True) if torch.is_tensor(values) else values.copy()
