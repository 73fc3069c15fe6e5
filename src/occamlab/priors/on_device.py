"""The batched path and the loop on an accelerator, with the weights that the CPU would draw."""

from itertools import islice

import numpy as np
import torch

from occamlab._core.seeds import generator
from occamlab.models.running.devices import moved, named_method
from occamlab.models.running.runner import Runner, require_finite
from occamlab.models.running.threads import single_threaded
from occamlab.priors.batched import BatchedSampler, Stacked
from occamlab.priors.torch_sampler import TorchSampler


class DeviceSampler:
    """Has the chunks of `plain`. Threads draw weights at once, and take turns on the device."""

    def __init__(self, plain: TorchSampler, x: np.ndarray) -> None:
        self._plain = plain
        self.space, self.heads, self.chunk_size = plain.space, plain.heads, plain.chunk_size
        self.method = named_method(plain.method, plain.network.device)
        self._bodies = self.chunk_size // self.heads
        together = self._bodies if isinstance(plain, BatchedSampler) else 1
        self._placement = plain.network.place(x, networks=together)

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        rng, plain = generator(seed, chunk), self._plain
        with single_threaded(), torch.inference_mode(False):
            if isinstance(plain, BatchedSampler):
                labels = self._together(plain, rng)  # all, so `count` cannot change the rounding
            else:
                labels = [self._alone(rng) for _ in range(-(-count // self.heads))]
        return self.space.pack(np.concatenate(labels))[:count]

    def _alone(self, rng: np.random.Generator) -> np.ndarray:
        module = self._plain.network.drawer.draw(rng)
        values = self._placement.evaluate(module, features=self.heads > 1)[None]
        return self._plain.labels(values, self._plain.draw_heads(rng))

    def _together(self, plain: BatchedSampler, rng: np.random.Generator) -> list[np.ndarray]:
        host, device = plain.network.drawer.draw(rng), self._placement.device
        states, heads = [], []
        for drawn in islice(plain.states(host, rng), self._bodies // plain.stack):
            states.append({name: values.clone() for name, values in drawn.items()})
            heads.append(plain.draw_heads(rng))
        state = {name: torch.cat([each[name] for each in states]) for name in states[0]}
        last_layers = [torch.cat(parts) for parts in zip(*heads, strict=True)]

        def passes(runner: Runner, pieces: list[torch.Tensor], networks: int) -> list[np.ndarray]:
            stacked = Stacked(runner, moved(host, device), pieces, features=self.heads > 1)

            def labels(part: slice) -> np.ndarray:
                values = stacked.run({name: each[part].to(device) for name, each in state.items()})
                return plain.labels(require_finite(values), [each[part] for each in last_layers])

            return [labels(slice(at, at + networks)) for at in range(0, self._bodies, networks)]

        return self._placement.run(passes)
