"""Fresh weights for a model: straight from their laws where possible, else from its own code."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import nn

from occamlab.models.drawing.gaussian import Gaussian, draw_gaussian
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.randomness import borrowed_generators, fill
from occamlab.models.reading.structure import Linear
from occamlab.models.running.copying import private_copy


@dataclass(frozen=True)
class DirectDrawer:
    """Every law is known: fill a copy of one template, with no lock and no constructor."""

    template: nn.Module
    laws: dict[str, Law | None]

    def draw(self, rng: np.random.Generator, spent: nn.Module | None = None) -> nn.Module:
        """A private module. `spent` is an earlier draw that may be overwritten."""
        module = private_copy(self.template) if spent is None else spent
        for parameter, law in zip(module.parameters(), self.laws.values(), strict=True):
            assert law is not None
            fill(parameter, law, rng)
        return module

    def with_one_output(self, head: Linear) -> "DirectDrawer":
        return replace(self, template=_cut(private_copy(self.template), head))


@dataclass(frozen=True)
class RebuildingDrawer:
    """Some law is unknown: really run the model's own code, on the global generators."""

    build: Callable[[], nn.Module]
    init: Gaussian | None
    laws: dict[str, Law | None]
    cut: Linear | None = None

    def draw(self, rng: np.random.Generator, spent: nn.Module | None = None) -> nn.Module:
        with borrowed_generators(rng):
            module = self.build()
        draw_gaussian(self.init, module, rng)
        return _cut(module, self.cut) if self.cut else module

    def with_one_output(self, head: Linear) -> "RebuildingDrawer":
        return replace(self, cut=head)


Drawer = DirectDrawer | RebuildingDrawer


def _cut(module: nn.Module, head: Linear) -> nn.Module:
    """Keep the first row of the last layer."""
    for name in filter(None, (head.weight, head.bias)):
        parameter = module.get_parameter(name)
        parameter.data = parameter.data[:1].clone()
    layer = module.get_submodule(head.weight.rpartition(".")[0])
    if isinstance(layer, nn.Linear):
        layer.out_features = 1
    return module
