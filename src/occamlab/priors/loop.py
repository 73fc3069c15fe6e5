"""The plain path: draw one network, run it, and repeat. It works for every model."""

from collections.abc import Iterator

import numpy as np
import torch

from occamlab.priors.torch_sampler import TorchSampler


class LoopSampler(TorchSampler):
    method = "loop"

    def _stack_size(self, body_work: int) -> int:
        return 1

    def _stacks(self, rng: np.random.Generator) -> Iterator[torch.Tensor]:
        network, module, features = self.network, None, self.heads > 1
        while True:
            module = network.drawer.draw(rng, spent=module)
            yield network.evaluate(module, self.pieces, features=features, calibrate=True)[None]
