"""Reading a torch Dataset or DataLoader, with none of its workers and no trace in random state."""

import copy
import random
import sys
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab.data.readers.items import SOLE, Item, ItemReader, Shape, Shapes, images_in

PROBED_ROWS = 32
_CONVINCING_DRAWS = 10_000
_MOST_PASSES = 20  # a sampler that draws evenly has then missed one row in 500 million


def is_torch_source(source: Any) -> bool:
    torch = sys.modules.get("torch")  # if it was never imported, this is no torch object
    if torch is None or hasattr(source, "edge_index"):
        return False
    return isinstance(source, torch.utils.data.Dataset | torch.utils.data.DataLoader)


def tensor_pair(source: Any) -> tuple[Any, Any] | None:
    """A plain TensorDataset's inputs and labels, which need no reading."""
    from torch.utils.data import TensorDataset

    is_pair = type(source) is TensorDataset and len(source.tensors) == 2
    return (source.tensors[0], source.tensors[1]) if is_pair else None


def seed_globals(seed: int) -> None:
    sys.modules["torch"].default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def running_source(name: str, seed: int) -> Iterator[None]:
    """For the user's own code: random transforms get a seed, and failures name the source."""
    import torch

    saved = torch.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        seed_globals(seed)
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Reading {name} raised {type(error).__name__}: {error}") from error
    finally:
        torch.set_rng_state(saved[0])
        np.random.set_state(saved[1])  # noqa: NPY002
        random.setstate(saved[2])


class Pipeline:
    """A Dataset, with the rows and the collation that its DataLoader chose.

    Attributes:
        keys: What to index the data set by, for each row. None if it can only be iterated.
        length: The number of rows, if it is known.
    """

    def __init__(self, source: Any, reader: ItemReader) -> None:
        from torch.utils import data

        self.is_loader = isinstance(source, data.DataLoader)
        self.dataset = source.dataset if self.is_loader else source
        self.name, self.reader = type(self.dataset).__name__, reader
        self.keys: Sequence[Any] | np.ndarray | None = None
        self.notes: list[str] = []
        self._unbatched = source if self.is_loader and source.batch_sampler is None else None
        is_collated = self.is_loader and self._unbatched is None
        if is_collated and source.collate_fn is not data.default_collate:
            reader.collate = source.collate_fn
        is_stream = isinstance(self.dataset, data.IterableDataset)
        with running_source(self.name, 0):
            if not is_stream:
                self.keys = self._sampled(source) if self.is_loader else range(len(source))
            self.length = _length(self.dataset if self.keys is None else self.keys)
        if self._unbatched is not None:  # its items may be whole batches
            self._batch_keys, self.keys, self.length = self.keys, None, None

    def row(self, number: int) -> Item:
        assert self.keys is not None
        key = self.keys[number]
        return self.reader.row(self.dataset[_plain(key)], number)

    def __iter__(self) -> Iterator[Item]:
        if self.keys is not None:
            return map(self.row, range(len(self.keys)))
        if self._unbatched is None:
            return (self.reader.row(item, number) for number, item in enumerate(self.dataset))
        return self._rows_of_batches(self._unbatched.collate_fn)

    def sized_rows(self, image_size: int | None = None) -> Iterator[Item]:
        """All rows in order. The first few settle the size of images."""
        rows = iter(self)
        first = list(islice(rows, 1))
        if self.reader.collate or images_in(first):
            first += islice(rows, PROBED_ROWS)
        self.reader.size_images(first, image_size)
        return map(self.reader.sized, chain(first, rows))

    def known_labels(self) -> np.ndarray | None:
        """What the data set's `targets` claims for each row. It may not match the items."""
        labels = _targets(self.dataset)
        if labels is None or not isinstance(self.keys, range | np.ndarray):
            return None
        return labels[self.keys]

    def shares(self, other: "Pipeline") -> int:
        """How many of the other's rows are the same rows of the same data set."""
        if self.dataset is not other.dataset or self.keys is None or other.keys is None:
            return 0
        return int(np.isin(other.keys, self.keys).sum())

    def _rows_of_batches(self, convert: Any) -> Iterator[Item]:
        from torch.utils.data import default_convert

        keys, done, are_batches = self._batch_keys, 0, None
        for item in self.dataset if keys is None else (self.dataset[_plain(k)] for k in keys):
            item = item if convert is default_convert else convert(item)
            are_batches = self.reader.is_batch(item) if are_batches is None else are_batches
            for row in (
                self.reader.rows(item, done) if are_batches else [self.reader.row(item, done)]
            ):
                done += 1
                yield row

    def _sampled(self, loader: Any) -> Sequence[Any] | np.ndarray:
        """Each row that the sampler can give, once, in an order that no shuffling changes."""
        from torch.utils import data

        batches = loader.batch_sampler
        is_own = batches is not None and type(batches) is not data.BatchSampler
        sampler = batches if is_own else (loader if batches is None else batches).sampler
        if type(sampler) in (data.SequentialSampler, data.RandomSampler):
            return range(len(sampler.data_source))
        if type(sampler) is data.DistributedSampler:
            return range(len(self.dataset))
        if type(sampler) is data.WeightedRandomSampler:
            self.notes.append("Each row counts once: the sampler's weights were not used.")
            return np.flatnonzero(sampler.weights.cpu().numpy())
        if type(sampler) is data.SubsetRandomSampler:
            sampler = sampler.indices
        if not is_own and hasattr(sampler, "__getitem__"):
            keys = list(map(_plain, sampler))
            are_numbers = all(isinstance(key, int) for key in keys)
            return np.array(list(dict.fromkeys(keys)), np.int64) if are_numbers else keys
        # Iterating may move a generator or an epoch on, and one epoch may not show every row.
        sampler = copy.deepcopy(sampler, {id(self.dataset): self.dataset})
        seen: set[int] = set()
        quiet = 0  # draws since the last new row
        for _ in range(_MOST_PASSES):
            drawn = chain.from_iterable(sampler) if is_own else sampler
            keys = list(map(_plain, islice(drawn, _MOST_PASSES * len(self.dataset))))
            if not all(isinstance(key, int) for key in keys):
                return keys
            quiet = quiet + len(keys) if seen.issuperset(keys) else 0
            seen.update(keys)
            if quiet >= max(len(seen), _CONVINCING_DRAWS):
                break
        return np.array(sorted(seen), np.int64)


def input_batches(
    source: Any, batch_size: int, shapes: Shapes | Shape | None = None, target: str | None = None
) -> Iterator[Any]:
    """A Dataset's or DataLoader's inputs, with or without labels, in order and never shuffled.

    Each batch is an array, a dictionary of arrays or a list of texts. `shapes` is that of one
    input in training, or each entry's: PIL images and padded rows are brought to it. `target` is
    the key of the label, if it is not a usual one.

    >>> import torch
    >>> rows = torch.utils.data.TensorDataset(torch.eye(3), torch.arange(3))
    >>> [x.shape for x in input_batches(rows, 2)]
    [(2, 3), (1, 3)]
    """
    wanted = {SOLE: shapes} if isinstance(shapes, tuple) else shapes or {}
    image_shape = next((shape for shape in wanted.values() if len(shape) == 3), None)
    reader = ItemReader(label_key=target, image_shape=image_shape, labelled=False)
    pipeline, done, rows = Pipeline(source, reader), 0, None
    while True:
        with running_source(pipeline.name, done):
            rows = rows or pipeline.sized_rows()
            if not (batch := list(islice(rows, batch_size))):
                return
            fitting = reader.padded_to(wanted, reader.shapes(batch))
            x = reader.stacked(batch, fitting, range(done, done + len(batch)))
        done += len(batch)
        yield x


def _plain(key: Any) -> Any:
    return key.tolist() if hasattr(key, "tolist") else key


def _length(rows: Any) -> int | None:
    try:
        return len(rows) if isinstance(rows, Sized) else None
    except (TypeError, NotImplementedError):  # a chain of streams has __len__, but no length
        return None


def _targets(dataset: Any) -> np.ndarray | None:
    from torch.utils import data

    if isinstance(dataset, data.Subset):
        whole = _targets(dataset.dataset)
        return None if whole is None else whole[np.asarray(dataset.indices)]
    if isinstance(dataset, data.ConcatDataset):
        parts = [part for part in map(_targets, dataset.datasets) if part is not None]
        return np.concatenate(parts) if len(parts) == len(dataset.datasets) else None
    pair = tensor_pair(dataset)
    try:
        labels = np.asarray(pair[1] if pair else getattr(dataset, "targets", None))
    except (ValueError, TypeError, RuntimeError):  # it means something else by that name
        return None
    return labels if labels.shape[:1] == (len(dataset),) else None
