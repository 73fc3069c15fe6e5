"""A fixed sample of a user's data, taken without a trace on the order of their training."""

import copy
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader, IterableDataset, Subset

from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.features.batches import Batch, batches, even_slices, length
from occamlab.models.drawing.randomness import borrowed_generators

_BATCH_SIZE, _STREAM = 64, 8
_ARRAYS = (torch.Tensor, np.ndarray)
_DEPTH, _LONGEST_LIST = 6, 64  # of the search for a data set's own generators


def hold(name: str, data: Any, rows: int, seed: int) -> list[Batch]:
    """Copies of about `rows` examples: random ones where they can be indexed, else the first."""
    if isinstance(data, Iterator):
        raise InputError(
            f"{name} is an iterator, and reading it would take batches from training. Pass a "
            "DataLoader, a Dataset or arrays."
        )
    held = list(sampled(name, data, rows, seed))
    if (count := sum(map(length, held))) < 2:
        raise InputError(f"{name} holds {count} examples; at least two are needed.")
    return held


def sampled(name: str, data: Any, rows: int, seed: int) -> Iterator[Batch]:
    """`hold`'s batches, one at a time. The generators are put back once it ends or is closed."""
    rng, count = generator(seed, _STREAM), 0
    with borrowed_generators(rng), _own_generators_kept(data):
        for batch in _batches(name, data, rows, rng):
            yield copied(batch)
            if (count := count + length(batch)) >= rows:
                break


def copied(batch: Batch) -> Batch:
    return tree_map_only(_ARRAYS, _copied, batch)


def _batches(name: str, data: Any, rows: int, rng: np.random.Generator) -> Iterator[Batch]:
    if isinstance(data, DataLoader):
        yield from batches(name, _private_loader(data, rows, rng), _BATCH_SIZE)
    elif isinstance(data, IterableDataset):
        yield from batches(name, data, _BATCH_SIZE)
    elif _is_data_set(data):
        chosen = rng.permutation(len(data))[:rows].tolist()
        yield from batches(name, Subset(data, chosen), _BATCH_SIZE)
    else:  # arrays come as one batch
        for batch in batches(name, data, sys.maxsize):
            order = rng.permutation(length(batch))[:rows]
            for part in even_slices(len(order), _BATCH_SIZE):
                yield tree_map_only(_ARRAYS, itemgetter(order[part]), batch)


def _private_loader(loader: DataLoader, rows: int, rng: np.random.Generator) -> DataLoader:
    """The loader's data and collation, with none of its workers, generator or sampler's state."""
    dataset: Any = loader.dataset
    if isinstance(dataset, IterableDataset):
        return DataLoader(dataset, loader.batch_size, collate_fn=loader.collate_fn)
    batched = loader.batch_sampler is not None
    sampler: Any = loader.batch_sampler if batched else loader.sampler
    epoch = list(copy.deepcopy(sampler, {id(dataset): dataset}))
    if not batched:
        order = [epoch[index] for index in rng.permutation(len(epoch))]
        return DataLoader(dataset, None, sampler=order, collate_fn=loader.collate_fn)
    indices = [index for batch in epoch for index in batch]
    order = [indices[index] for index in rng.permutation(len(indices))[:rows]]
    size = max(map(len, epoch), default=1)
    return DataLoader(dataset, size, sampler=order, collate_fn=loader.collate_fn)


def _is_data_set(data: Any) -> bool:
    if isinstance(data, str | bytes | tuple | list | Mapping) or hasattr(data, "__array__"):
        return False
    return hasattr(data, "__getitem__") and hasattr(data, "__len__")


def _copied(values: Any) -> Any:
    return values.detach().to("cpu", copy=True) if torch.is_tensor(values) else values.copy()


@contextmanager
def _own_generators_kept(data: Any) -> Iterator[None]:
    """Put back the generators that a data set, its transforms or a collator hold."""
    with ExitStack() as stack:
        for each in _reachable(data):
            if isinstance(each, torch.Generator | np.random.RandomState):
                stateful: Any = each
                stack.callback(stateful.set_state, stateful.get_state())
            elif isinstance(each, np.random.Generator):
                stack.callback(setattr, each.bit_generator, "state", each.bit_generator.state)
            elif type(each) is random.Random:
                stack.callback(each.setstate, each.getstate())
        yield


def _reachable(root: Any) -> list[Any]:
    found, level = {id(root): root}, [root]
    for _ in range(_DEPTH):
        inner: list[Any] = []
        for each in level:
            if not isinstance(each, list | tuple):
                inner += [] if isinstance(each, type) else getattr(each, "__dict__", {}).values()
            elif len(each) <= _LONGEST_LIST:
                inner += each
        level = [each for each in inner if id(each) not in found]
        found.update((id(each), each) for each in level)
    return list(found.values())
