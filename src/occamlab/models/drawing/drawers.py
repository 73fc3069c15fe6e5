"""Fresh weights for a model: straight from their laws where possible, else from its own code."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from torch import nn

from occamlab.models.drawing.gaussian import Gaussian, gaussian_laws
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.randomness import borrowed_generators, fill
from occamlab.models.reading.structure import Linear
from occamlab.models.running.copying import private_copy
from occamlab.models.running.reparametrized import computed_tensors, plain_weights


@dataclass(frozen=True)
class Overrides:
    """What a `Gaussian` replaces: laws by layer and attribute, and the parameters behind them.

    A parameter has the law None where the layer's weight is only computed from it.
    """

    tensors: dict[tuple[str, str], Law] = field(default_factory=dict)
    parameters: dict[str, Law | None] = field(default_factory=dict)

    @classmethod
    def of(cls, init: Gaussian | None, module: nn.Module) -> "Overrides":
        if init is None:
            return cls()
        tensors = gaussian_laws(init, module)
        names = {parameter: name for name, parameter in module.named_parameters()}
        parameters: dict[str, Law | None] = {}
        for (path, attribute), law in tensors.items():
            layer = module.get_submodule(path)
            computed = attribute in computed_tensors(layer)
            prefixes = (f"{attribute}_", f"parametrizations.{attribute}.original")
            for key, parameter in layer.named_parameters():
                if key.startswith(prefixes) if computed else key == attribute:
                    parameters[names[parameter]] = None if computed else law
        return cls(tensors, parameters)

    def apply(self, module: nn.Module, rng: np.random.Generator) -> None:
        for (path, attribute), law in self.tensors.items():
            layer = module.get_submodule(path)
            if attribute in computed_tensors(layer):
                with borrowed_generators(rng), plain_weights(layer):
                    fill(getattr(layer, attribute), law, rng)
            else:
                fill(getattr(layer, attribute), law, rng)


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
    overrides: Overrides
    laws: dict[str, Law | None]
    cut: Linear | None = None

    def draw(self, rng: np.random.Generator, spent: nn.Module | None = None) -> nn.Module:
        with borrowed_generators(rng):
            module = self.build()
        self.overrides.apply(module, rng)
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
