"""Running a user's model on batches to read one layer, and leaving the model as it was."""

import gc
import inspect
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

from occamlab._core.arguments import one_of, whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.data import Dataset
from occamlab.features.arrays import as_rows
from occamlab.features.batches import LABEL_KEYS, Batch, batches, halves, joined, length
from occamlab.features.fixed_sample import copied, sampled
from occamlab.features.heads import Head, is_rounding_of
from occamlab.features.measuring import Block
from occamlab.features.normalizing import Normalizer, Statistics
from occamlab.features.pooling import POOLS, by_example, by_position
from occamlab.features.taps import Tap, find_layer
from occamlab.features.targets import label_array
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.roles import takes_tokens
from occamlab.models.running.copying import is_lazy, private_copy, unwrapped, working_dtype
from occamlab.models.running.devices import checked_device, device_of, is_out_of_memory, using
from occamlab.models.running.failures import explain

IGNORED_LABEL = -100  # torch's and Hugging Face's convention
_COMPACT_INTEGERS = (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.uint32)
_NOT_A_MEAN = (
    "The model's outputs are not the plain mean of its last layer's over positions, so they may "
    "not be linear in these features, and the utility may total less than 1."
)
_REFERENCE_ROWS, _REFERENCE_VALUES = 2048, 2**22  # of the one batch that gives BatchNorm statistics

_Reading = tuple[np.ndarray, torch.Tensor, np.ndarray | None]  # features, logits and labels


class Reader:
    """Reads one layer of one model. `description` and `notes` are known after the first batch."""

    def __init__(
        self, model: Any, *, layer: Any, pool: str, batch_size: int, device: Any, seed: int
    ) -> None:
        if not isinstance(model, nn.Module):
            raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
        model = unwrapped(model)
        if is_lazy(model):
            raise InputError("The model has lazy layers with no weights yet. Run it once first.")
        self.layer = None if layer is None else find_layer(model, layer)[0]
        self.model, self._device = _placed(model, device)
        self.description = ""
        self.notes: dict[str, None] = {}  # an ordered set
        self._pool = one_of("pool", pool, POOLS)
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._seed = seed
        self._names = {id(p): name for name, p in self.model.named_parameters()}
        self._width: int | None = None
        self._time_first: bool | None = None
        self._dtype = working_dtype(model)
        self._takes_tokens = takes_tokens(model)
        self._statistics: Statistics = {}
        self._normalizer = Normalizer({})  # that of the last batch read
        self._settled = False
        self.reference: Batch | None = None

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
                        yield from sampled(name, data, _REFERENCE_ROWS, self._seed)

                with closing(sample()) as rows:
                    self.settle(first, rows)
                yield chain(early, stream)

    def settle(self, trial: Batch, sample: Iterable[Batch]) -> None:
        """If the model normalises `trial` by its own statistics, fix them at those of `sample`.

        An input's features then depend on no other input in its batch.
        """
        self._settled = True
        self._read(trial)
        if not self._normalizer.calls:
            return
        reference = joined(sample, _REFERENCE_ROWS, _REFERENCE_VALUES)
        while self._read_in_memory(reference) is None:
            reference = self._halves(reference)[0]
        if not self._normalizer.measured:
            return
        if (rows := length(reference)) < 2:
            raise InputError(
                "The model's BatchNorm stores no statistics, and one example cannot give them."
            )
        self._statistics, self.reference = self._normalizer.measured, reference
        note = f"BatchNorm stores no statistics, so those of {rows:,} training examples were used."
        self.notes[note] = None

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """The model is in evaluation mode, and randomness is ours."""
        # Flags are set directly, since an overridden train() may change weights.
        modes = [(module, module.training) for module in self.model.modules()]
        buffers = [(b, b.clone()) for b in self.model.buffers() if not b.is_sparse]
        with borrowed_generators(generator(self._seed, 7)), ExitStack() as stack:
            stack.enter_context(using(self._device))
            if "torch._dynamo" in sys.modules:  # something may be compiled
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            try:
                for module, _ in modes:
                    module.training = False
                yield
            finally:
                for module, mode in modes:
                    module.training = mode
                for buffer, saved in buffers:  # observers and the like update in any mode
                    if not torch.equal(buffer, saved):
                        buffer.data = saved

    def features(self, batch: Batch) -> np.ndarray:
        return self._read(batch)[0]

    def block(self, batch: Batch) -> Block:
        if batch.labels is None:
            raise InputError(
                "The test data needs labels: give (x, y), or a dictionary with one of the keys "
                f"{', '.join(LABEL_KEYS)}."
            )
        features, logits, labels = self._read(batch)
        assert labels is not None
        return Block(features, as_rows("The model's output", logits), labels)

    def shaped(self, data: Any) -> Any:
        """occamlab's images as they are stored, as pictures or as flat rows: whichever runs."""
        if isinstance(data, Dataset) and data.image_shape:
            for shape in (data.x.shape[1:], data.image_shape, (-1,)):
                x = data.x.reshape(len(data), *shape)
                with suppress(InputError):
                    self._run((self._tensor(x[:2]),), {})
                    return x, data.y
        return data

    def _read(self, batch: Batch) -> _Reading:
        """The batch at once, or in halves if the device runs out of memory."""
        if (whole := self._read_in_memory(batch)) is not None:
            return whole
        features, logits, labels = zip(*map(self._read, self._halves(batch)), strict=True)
        both = None if batch.labels is None else np.concatenate(labels)
        return np.concatenate(features), torch.cat([each.cpu() for each in logits]), both

    def _read_in_memory(self, batch: Batch) -> _Reading | None:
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
                f"{self._device} ran out of memory on a batch that cannot be halved. Free some, or "
                "use the CPU."
            )
        return parts

    def _read_whole(self, batch: Batch) -> _Reading:
        args, kwargs = tree_map(self._tensor, self._arguments(batch))
        tap, logits = self._run(args, kwargs)
        self._normalizer = tap.normalizer
        named = dict(zip(self._parameters(), args, strict=False)) | kwargs
        mask = named.get("attention_mask", batch.kwargs.get("attention_mask"))
        mask = None if mask is None else self._tensor(mask)
        values, source, head = self._source(tap, logits)
        labels = None if batch.labels is None else label_array("y", batch.labels).copy()
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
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
            first, pool = head.product.axis == 1, "mean" if self._pool == "auto" else self._pool
            values, how = by_example(values, rows, mask, pool, first, time_first)
            scores = head.product.fresh_scores()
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

    def _source(self, tap: Tap, logits: torch.Tensor) -> tuple[torch.Tensor, str, Head | None]:
        if self.layer is None:
            head = tap.products.head(logits)
            name = self._names.get(id(head.product.weight), "").removesuffix("weight").rstrip(".")
            if not head.fits:
                note = "The model's outputs are not those of its last linear layer. Check `layer`."
                self.notes[note] = None
            values = head.product.patches() if head.pooled else head.product.features
            return values, f"the input of {repr(name) if name else 'the last linear layer'}", head
        if tap.captured is None:
            fault = "returns no tensor" if tap.calls else "is never called by the model"
            raise InputError(f"The layer {self.layer!r} {fault}. Name one inside or around it.")
        if tap.calls > 1:
            note = f"The model calls {self.layer!r} more than once. The last call was used."
            self.notes[note] = None
        return tap.captured, f"the output of {self.layer!r}", None

    def _run(self, args: Any, kwargs: Any) -> tuple[Tap, torch.Tensor]:
        try:
            try:
                tap, result = self._forward(args, kwargs)
            except RuntimeError:
                if len(args) != 1 or not torch.is_tensor(args[0]) or args[0].is_floating_point():
                    raise
                tap, result = self._forward((args[0].to(self._dtype),), kwargs)  # not tokens
        except Exception as error:  # whatever the user's code raises
            inputs = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
            shapes = ", ".join(str(tuple(t.shape)) for t in inputs) or "unknown"
            cause = error.__context__ if isinstance(error.__context__, RuntimeError) else error
            raise InputError(
                f"The model fails on a batch of shape {shapes}: {explain(cause)}."
            ) from error
        return tap, tap.logits(result)

    def _forward(self, args: Any, kwargs: Any) -> tuple[Tap, Any]:
        tap = Tap(Normalizer(self._statistics))
        with ExitStack() as stack:
            stack.callback(torch.clear_autocast_cache)  # which may keep weights without gradients
            if self.layer is not None:
                module = self.model.get_submodule(self.layer)
                stack.enter_context(module.register_forward_hook(tap.capture))
            with torch.no_grad(), tap:
                return tap, self.model(*args, **kwargs)

    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.model.forward).parameters)

    def _arguments(self, batch: Batch) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A dictionary's arrays go to the arguments of the same names, where there are any."""
        if not batch.kwargs:
            return batch.args, {}
        parameters = self._parameters()
        arrays = {key: value for key, value in batch.kwargs.items() if _is_numeric(value)}
        known = {key: value for key, value in batch.kwargs.items() if key in parameters}
        if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            return (), arrays | known
        if known:
            return (), known
        return (next(iter(arrays.values())) if len(arrays) == 1 else batch.kwargs,), {}

    def _tensor(self, value: Any) -> Any:
        """A copy on the model's device, since a model may work on its input in place."""
        if not _is_numeric(value):
            return value
        if not isinstance(value, torch.Tensor):
            value = torch.from_numpy(np.array(value, order="C"))
        dtype = self._dtype if value.is_floating_point() else value.dtype
        if self._takes_tokens and dtype in _COMPACT_INTEGERS:
            dtype = torch.int64
        return value.detach().to(self._device, dtype, copy=True)

    def _probe_layout(self, args: Any, kwargs: Any, rows: int) -> bool | None:
        """Whether time comes first, where a batch has as many examples as positions."""

        def first(value: Any) -> Any:
            return value[:1] if torch.is_tensor(value) and value.shape[:1] == (rows,) else value

        if rows == 1:
            return None
        return len(self._source(*self._run(*tree_map(first, (args, kwargs))))[0]) != 1

    def _check_width(self, width: int) -> None:
        if self._width not in (None, width):
            raise InputError(
                f"One batch has {self._width:,} features at {self.description} and another "
                f'{width:,}. For inputs of varying size, use pool="mean".'
            )
        self._width = width


def _is_numeric(value: Any) -> bool:
    return torch.is_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf")


def _placed(model: nn.Module, device: Any) -> tuple[nn.Module, torch.device]:
    """The model itself if it is on `device`, and otherwise a copy there."""
    home = device_of(model)
    if device is None:
        return model, home
    device = checked_device(device)
    return (model if device == home else private_copy(model, device)), device
