"""From batches to the features of one layer, a row for each example."""

import gc
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch

from occamlab._core.arguments import one_of, whole_number
from occamlab._core.errors import InputError
from occamlab.data.examples import Examples
from occamlab.features.arrays import as_rows
from occamlab.features.batches import LABEL_KEYS, Batch, batches, halves, joined, length
from occamlab.features.fixed_sample import copied, sampled
from occamlab.features.measuring import Observed
from occamlab.features.pooling import POOLS, by_example, by_position
from occamlab.features.targets import label_array
from occamlab.models.reading.heads import Product, find_head, is_rounding_of
from occamlab.models.reading.live import LiveModel
from occamlab.models.reading.probing import first_accepted
from occamlab.models.reading.taps import Statistics, Tap
from occamlab.models.running.devices import is_out_of_memory
from occamlab.models.torch_private import tensors_in, tree_map

IGNORED_LABEL = -100  # torch's and Hugging Face's convention
_NOT_A_MEAN = (
    "The model's outputs are not the plain mean of its last layer's over positions, so they may "
    "not be linear in these features, and the utility may total less than 1."
)
_REFERENCE_ROWS, _REFERENCE_VALUES = 2048, 2**22  # of the one batch that gives BatchNorm statistics

_Rows = tuple[np.ndarray, torch.Tensor, np.ndarray | None]  # features, logits and labels


class Reader(LiveModel):
    """Reads one layer of one model. `description` and `notes` are known after the first batch."""

    def __init__(
        self, model: Any, *, layer: Any, pool: str, batch_size: int, device: Any, seed: int
    ) -> None:
        super().__init__(model, layer, device, seed)
        self.description = ""
        self.notes: dict[str, None] = {}  # an ordered set
        self.reference: Batch | None = None
        self._pool = one_of("pool", pool, POOLS)
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._width: int | None = None
        self._time_first: bool | None = None
        self._measured: Statistics = {}  # as the tap of the last batch had them
        self._norms, self._settled = 0, False

    @contextmanager
    def reading(self, name: str, data: Any, *, settles: bool = True) -> Iterator[Iterator[Batch]]:
        """The batches of `data`, while `evaluating`. The first data read `settle` the model."""
        with self.evaluating():
            data = self.shaped(data)
            stream: Any = batches(name, data, self._batch_size)
            with closing(stream):
                if self._settled or not settles or (first := next(stream, None)) is None:
                    yield stream
                    return
                early = [copied(first)]  # a stream may use its arrays again

                def sample() -> Generator[Batch, None, None]:
                    if isinstance(data, Iterator):  # it can be read only once
                        yield early[0]
                        for batch in stream:
                            early.append(copied(batch))
                            yield early[-1]
                    else:
                        yield from sampled(name, data, _REFERENCE_ROWS, self.seed)

                with closing(sample()) as rows:
                    self.settle(first, rows)
                yield chain(early, stream)

    def settle(self, trial: Batch, sample: Iterable[Batch]) -> None:
        """If the model normalises `trial` by its own statistics, fix them at those of `sample`.

        An input's features then depend on no other input in its batch.
        """
        self._settled = True
        self._read(trial)
        if not self._norms:
            return
        reference = joined(sample, _REFERENCE_ROWS, _REFERENCE_VALUES)
        while self._read_in_memory(reference) is None:
            reference = self._halves(reference)[0]
        if not self._measured:
            return
        if (rows := length(reference)) < 2:
            raise InputError(
                "The model's BatchNorm stores no statistics, and one example cannot give them."
            )
        self.statistics, self.reference = self._measured, reference
        note = f"BatchNorm stores no statistics, so those of {rows:,} training examples were used."
        self.notes[note] = None

    def features(self, batch: Batch) -> np.ndarray:
        return self._read(batch)[0]

    def block(self, batch: Batch) -> Observed:
        if batch.labels is None:
            raise InputError(
                "The test data needs labels: give (x, y), or a dictionary with one of the keys "
                f"{', '.join(LABEL_KEYS)}."
            )
        features, logits, labels = self._read(batch)
        assert labels is not None
        return Observed(features, as_rows("The model's output", logits), labels)

    def shaped(self, data: Any) -> Any:
        """occamlab's images as they are stored, as pictures or as flat rows: whichever runs."""
        if not isinstance(data, Examples) or len(data.views) == 1:
            return data

        def attempt(shape: tuple[int, ...]) -> Examples:
            viewed = data.viewed(shape)
            self.run((self.tensor(viewed.take(np.arange(min(2, len(data))))[0]),), {})
            return viewed

        return first_accepted(data.views, attempt)

    def _read(self, batch: Batch) -> _Rows:
        """The batch at once, or in halves if the device runs out of memory."""
        if (whole := self._read_in_memory(batch)) is not None:
            return whole
        features, logits, labels = zip(*map(self._read, self._halves(batch)), strict=True)
        both = None if batch.labels is None else np.concatenate(labels)
        return np.concatenate(features), torch.cat([each.cpu() for each in logits]), both

    def _read_in_memory(self, batch: Batch) -> _Rows | None:
        try:
            return self._read_whole(batch)
        except (InputError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        gc.collect()  # the error's frames hold the failed pass's tensors in a cycle
        return None

    def _halves(self, batch: Batch) -> list[Batch]:
        if not (parts := halves(batch)):
            raise InputError(
                f"{self.device} ran out of memory on a batch that cannot be halved. Free some, or "
                "use the CPU."
            )
        return parts

    def _read_whole(self, batch: Batch) -> _Rows:
        args, kwargs = self.inputs(batch.args, batch.kwargs)
        tap, logits = self.run(args, kwargs)
        self._norms, self._measured = tap.norms, tap.measured
        named = dict(zip(self.arguments, args, strict=False)) | kwargs
        mask = self.tensor(named.get("attention_mask", batch.kwargs.get("attention_mask")))
        values, source, head = self._source(tap, logits)
        labels = None if batch.labels is None else label_array("y", batch.labels).copy()
        tensors = tensors_in((args, kwargs))
        rows = len(tensors[0]) if tensors and tensors[0].ndim else len(logits)
        logits = logits[None] if rows == 1 and logits.shape[:1] != (1,) else logits  # squeezed
        if logits.shape[:1] != (rows,) or (labels is not None and labels.shape[:1] != (rows,)):
            raise InputError(
                f"A batch of {rows} inputs has outputs of shape {tuple(logits.shape)}"
                + ("" if labels is None else f" and labels of shape {labels.shape}")
                + ". The first axis of each must count the examples."
            )
        if self._time_first is None and values.ndim == 3 and values.shape[:2] == (rows, rows):
            self._time_first = self._probe_layout(args, kwargs, rows)
        time_first = bool(self._time_first)
        if logits.ndim == 3 and min(logits.shape[1:]) > 1 and values.ndim > 2:
            values, logits, labels = by_position(values, logits, labels, mask, time_first)
            how = ", each position an example"
        elif head is not None and head.pooled:
            first, pool = head.axis == 1, "mean" if self._pool == "auto" else self._pool
            values, how = by_example(values, rows, mask, pool, first, time_first)
            scores = head.fresh_scores()
            if not is_rounding_of(by_example(scores, rows, mask, "mean", first, False)[0], logits):
                self.notes[_NOT_A_MEAN] = None
        else:
            first = tap.channels_first if self.layer else values.ndim > 3
            values, how = by_example(values, rows, mask, self._pool, first, time_first)
        self.description = source + how
        features = as_rows(source[0].upper() + source[1:], values)
        self._check_width(features.shape[1])
        if labels is not None and labels.dtype.kind == "i" and labels.ndim == 1:
            keep = labels != IGNORED_LABEL
            if logits.shape[1:].numel() > 1 and not keep.all():
                return features[keep], logits.cpu()[torch.from_numpy(keep)], labels[keep]
        return features, logits, labels

    def _source(self, tap: Tap, logits: torch.Tensor) -> tuple[torch.Tensor, str, Product | None]:
        if self.layer is None:
            head = find_head(tap.flat, tap.maps, logits)
            name = self.names.get(id(head.weight), "").removesuffix("weight").rstrip(".")
            if not head.fits:
                note = "The model's outputs are not those of its last linear layer. Check `layer`."
                self.notes[note] = None
            values = head.patches() if head.pooled else head.features
            return values, f"the input of {repr(name) if name else 'the last linear layer'}", head
        if tap.captured is None:
            fault = "returns no tensor" if tap.calls else "is never called by the model"
            raise InputError(f"The layer {self.layer!r} {fault}. Name one inside or around it.")
        if tap.calls > 1:
            note = f"The model calls {self.layer!r} more than once. The last call was used."
            self.notes[note] = None
        return tap.captured, f"the output of {self.layer!r}", None

    def _probe_layout(self, args: Any, kwargs: Any, rows: int) -> bool | None:
        """Whether time comes first, where a batch has as many examples as positions."""

        def first(value: Any) -> Any:
            return value[:1] if torch.is_tensor(value) and value.shape[:1] == (rows,) else value

        if rows == 1:
            return None
        return len(self._source(*self.run(*tree_map(first, (args, kwargs))))[0]) != 1

    def _check_width(self, width: int) -> None:
        if self._width not in (None, width):
            raise InputError(
                f"One batch has {self._width:,} features at {self.description} and another "
                f'{width:,}. For inputs of varying size, use pool="mean".'
            )
        self._width = width
