"""Rows read and memory used in auditing a million images: python -m benchmarks.pipeline"""

import time
from functools import partial

import torch
from torch.utils.data import Dataset, IterableDataset

import occamlab as ol
from benchmarks.timing import chosen_parts, in_fresh_process, peak_bytes, show

ROWS, CLASSES = 1_000_000, 10


class Images(Dataset):
    """Noise around a colour for each class. They are sorted by class, and have no `targets`."""

    def __init__(self, side: int) -> None:
        self.side, self.reads = side, 0
        self.colors = torch.randn(CLASSES, 3, 1, 1, generator=torch.Generator().manual_seed(0)) / 4

    def __len__(self) -> int:
        return ROWS

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        self.reads += 1
        label, own = row * CLASSES // ROWS, torch.Generator().manual_seed(row)
        return self.colors[label] + torch.randn(3, self.side, self.side, generator=own), label


class Shuffled(IterableDataset):
    def __init__(self, images: Images) -> None:
        self.images = images

    def __iter__(self):
        order = torch.randperm(ROWS, generator=torch.Generator().manual_seed(0))
        return (self.images[int(row)] for row in order)


def audited(side: int, streamed: bool) -> tuple[int, int, float]:
    images, start = Images(side), time.perf_counter()
    ol.audit("cnn", Shuffled(images) if streamed else images)
    return images.reads, peak_bytes(), time.perf_counter() - start


def measure(side: int, *, streamed: bool = False) -> None:
    reads, peak, seconds = in_fresh_process(partial(audited, side, streamed))
    what = f"audit of cnn, {'a stream' if streamed else 'a Dataset'} of 3 x {side} x {side}"
    show(what, f"{reads:,}", f"items read; {peak / 1e9:.2f} GB at most; {seconds:.0f} s")


def small() -> None:
    measure(32)


def large() -> None:
    measure(224)


def stream() -> None:
    measure(32, streamed=True)


if __name__ == "__main__":
    for part in chosen_parts(__doc__, small, large, stream):
        part()
