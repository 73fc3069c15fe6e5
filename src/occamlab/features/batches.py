"""The many forms of a user's data, as one stream of batches."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset

from occamlab._core.errors import InputError
from occamlab.data.examples import Examples, Split
from occamlab.features.generators import own_generators_kept
from occamlab.models.running.failures import explain
from occamlab.models.torch_private import tree_leaves, tree_map, tree_map_only, with_own_workers

LABEL_KEYS = ("labels", "label", "targets", "target", "y")


class Batch(NamedTuple):
    """Inputs by position or by name, and labels if there are any."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    labels: Any


Pick = Callable[[int], np.ndarray]


def batches(name: str, data: Any, size: int, pick: Pick | None = None) -> Iterator[Batch]:
    """`size` applies to data that does not come in batches already.

    Where examples can be indexed, `pick` is given their number and returns those to read.
    """
    if isinstance(data, Split):
        raise InputError(f"{name} is a whole split. Pass its .train and .test separately.")
    if isinstance(data, Examples):
        return (Batch((x,), {}, y) for x, y in map(data.take, _groups(len(data), size, pick)))
    if isinstance(data, list) and data and isinstance(data[0], list) and _is_nested(data):
        data = _stack(name, data)
    if _is_array(data) or isinstance(data, Mapping) or _is_columns(name, data):
        return _sliced(name, _parse(name, data), size, pick)
    if isinstance(data, DataLoader):
        data = _undisturbed(data) if pick is None else _picked_loader(data, pick)
    elif isinstance(data, str | bytes) or not (isinstance(data, Iterable) or _is_indexed(data)):
        raise InputError(
            f"{name} must be a DataLoader, a Dataset, arrays (x, y) or an iterable of batches, "
            f"not {type(data).__name__}."
        )
    elif _holds_examples(data):
        data = (_collate(name, group) for group in _grouped(data, size, pick))
    return (_parse(name, batch) for batch in data)


def cut(batch: Batch, rows: slice | np.ndarray) -> Batch | None:
    """Some of its rows, if its inputs are arrays and all have as many."""
    lengths = {tuple(leaf.shape[:1]) for leaf in tree_leaves(batch) if _is_array(leaf)}
    if len(lengths) != 1 or lengths == {()} or not any(map(_is_array, tree_leaves(batch[:2]))):
        return None
    if batch.labels is not None and not _is_array(batch.labels):
        batch = batch._replace(labels=np.asarray(batch.labels))
    return tree_map_only(_is_array, itemgetter(rows), batch)


def halves(batch: Batch) -> list[Batch]:
    """Nothing unless it can be `cut`, and has several rows."""
    middle = length(batch) // 2
    parts = (cut(batch, rows) for rows in (slice(middle), slice(middle, None)))
    return [part for part in parts if part and middle]


def joined(stream: Iterable[Batch], rows: int, values: int) -> Batch:
    """The inputs of the first batches as one, until it has that many rows or values.

    Batches of other shapes than the first are passed over.
    """
    kept, first = [], None
    for batch in stream:
        batch = batch._replace(labels=None)
        shapes = tree_map(lambda leaf: _is_array(leaf) and tuple(leaf.shape[1:]), batch)
        if shapes == (first := first or shapes):
            kept.append(batch)
            values -= sum(math.prod(leaf.shape) for leaf in tree_leaves(batch) if _is_array(leaf))
        rows -= length(batch)
        if min(rows, values) <= 0:
            break
    return tree_map(_concatenated, *kept)


def length(batch: Batch) -> int:
    parts = tree_leaves((batch.labels, batch.args, batch.kwargs))
    return next((len(part) for part in parts if _is_array(part) and part.ndim), 1)


def _groups(count: int, size: int, pick: Pick | None) -> list[np.ndarray]:
    """The fewest of at most `size` rows. None is a stub, which a layer that mixes rows fails on."""
    rows = pick(count) if pick else np.arange(count)
    parts = -(-len(rows) // size)
    return np.split(rows, -(-len(rows) * np.arange(1, parts) // parts)) if parts else []


def _concatenated(*parts: Any) -> Any:
    if not _is_array(parts[0]) or not parts[0].ndim:
        return parts[0]
    return torch.cat(parts) if torch.is_tensor(parts[0]) else np.concatenate(parts)


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "__array__")


def _is_indexed(data: Any) -> bool:
    return hasattr(data, "__getitem__") and hasattr(data, "__len__")


def _is_columns(name: str, data: Any) -> bool:
    """Whether this is (x, y), as against a list of batches."""
    if not isinstance(data, tuple | list) or not data:
        return False
    if isinstance(data[0], Mapping):
        return len(data) == 2 and not isinstance(data[1], Mapping)
    if isinstance(data, tuple):
        is_batch = isinstance(data[0], list) and len(data[0]) == 2 and _is_array(data[0][0])
        return not is_batch and not isinstance(data[0], tuple)
    if not all(map(_is_array, data)):
        return len(data) == 2 and _is_array(data[0])
    if len(data) == 2 and data[0].shape == data[1].shape:
        raise InputError(
            f"{name} is a list of two arrays of one shape. Pass a tuple if they are (x, y), or "
            "iter() of the list if they are two batches."
        )
    return len({part.shape[1:] for part in data}) > 1 and len(set(map(len, data))) == 1


def _is_nested(value: Any) -> bool:
    """Whether this is an array written as lists."""
    if isinstance(value, list):
        return bool(value) and _is_nested(value[0]) and type(value[0]) is type(value[-1])
    return isinstance(value, int | float)


def _holds_examples(data: Any) -> bool:
    if not isinstance(data, tuple | list):
        return isinstance(data, IterableDataset) or _is_indexed(data)
    if not data or not isinstance(data[0], tuple | list | Mapping):
        return False
    labels = _parse("the list", data[0]).labels  # an example has one, and a batch has many
    return np.isscalar(labels) or getattr(labels, "ndim", None) == 0


def _parse(name: str, batch: Any) -> Batch:
    if isinstance(batch, Mapping):
        key = next((key for key in LABEL_KEYS if key in batch), None)
        return Batch((), {k: v for k, v in batch.items() if k != key}, batch[key] if key else None)
    if _is_array(batch):
        return Batch((batch,), {}, None)
    if not isinstance(batch, tuple | list) or not batch:
        raise InputError(
            f"A batch of {name} must be (x, y) or a dictionary, not {type(batch).__name__}."
        )
    if len(batch) == 1:
        return _parse(name, batch[0])
    if len(batch) == 2 and isinstance(batch[0], Mapping):
        return _parse(name, batch[0])._replace(labels=batch[1])
    return Batch(tuple(batch[:-1]), {}, batch[-1])


def _sliced(name: str, whole: Batch, size: int, pick: Pick | None) -> Iterator[Batch]:
    parts = [*whole.args, *whole.kwargs.values(), *([] if whole.labels is None else [whole.labels])]
    try:
        lengths = [len(part) for part in parts]
    except TypeError:
        raise InputError(f"Each part of {name} needs a row for each example.") from None
    if len(set(lengths)) > 1:
        raise InputError(f"The parts of {name} have different numbers of rows: {lengths}.")
    groups = _groups(max(lengths, default=0), size, pick)
    if pick and groups:  # lists and files take no array of row numbers
        whole = _rows(name, whole, slice(None))
    for rows in groups:
        yield _rows(name, whole, rows if pick else slice(rows[0], rows[-1] + 1))


def _rows(name: str, whole: Batch, rows: slice | np.ndarray) -> Batch:
    def of(part: Any) -> Any:
        part = getattr(part, "iloc", part)[rows]
        return part if isinstance(part, torch.Tensor) else _stack(name, part)

    named = {key: of(part) for key, part in whole.kwargs.items()}
    labels = None if whole.labels is None else of(whole.labels)
    return Batch(tuple(map(of, whole.args)), named, labels)


def _grouped(data: Any, size: int, pick: Pick | None) -> Iterator[list[Any]]:
    if isinstance(data, IterableDataset):
        examples = iter(data)
        return iter(lambda: list(islice(examples, size)), [])
    return ([data[row] for row in rows.tolist()] for rows in _groups(len(data), size, pick))


def _collate(name: str, group: list[Any]) -> Any:
    # torch's own collation would turn a list of token numbers on its side.
    if isinstance(group[0], Mapping):
        return {key: _stack(name, [example[key] for example in group]) for key in group[0]}
    if isinstance(group[0], tuple | list):
        return tuple(
            _collate(name, list(part)) if isinstance(part[0], Mapping) else _stack(name, part)
            for part in zip(*group, strict=True)
        )
    return _stack(name, group)


def _stack(name: str, values: Any) -> Any:
    try:
        if isinstance(values, tuple | list) and isinstance(values[0], torch.Tensor):
            return torch.stack(list(values))
        return np.asarray(values)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"The examples of {name} differ in shape ({explain(error)}). Pad them, or pass a "
            "DataLoader whose collate_fn does."
        ) from None


def _undisturbed(loader: DataLoader) -> Iterator[Any]:
    """One epoch that leaves the loader's own generators and workers as they were."""
    persists = getattr(loader, "persistent_workers", False)  # then its one iterator may be in use
    with own_generators_kept(loader):
        yield from with_own_workers(loader) if persists else loader


def _picked_loader(loader: DataLoader, pick: Pick) -> DataLoader:
    """The loader's data and collation, with none of its workers, generator or sampler's state."""
    dataset: Any = loader.dataset
    size, order = loader.batch_size, None
    if not isinstance(dataset, IterableDataset):
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        epoch = list(copy.deepcopy(sampler, {id(dataset): dataset}))
        if loader.batch_sampler is not None:
            size, epoch = max(map(len, epoch), default=1), [row for rows in epoch for row in rows]
        order = [epoch[place] for place in pick(len(epoch))]
    return DataLoader(dataset, size, sampler=order, collate_fn=loader.collate_fn)
