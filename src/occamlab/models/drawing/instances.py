"""How to draw again a module that arrives already built."""

import warnings
from dataclasses import dataclass

import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.models.drawing.drawers import DirectDrawer, Drawer, Overrides, RebuildingDrawer
from occamlab.models.drawing.gaussian import Gaussian
from occamlab.models.drawing.laws import Law
from occamlab.models.drawing.mismatch import looks_trained, matches, root_mean_square
from occamlab.models.drawing.recording import LawRecorder, constant_law
from occamlab.models.drawing.resetting import Resetter
from occamlab.models.reading.probing import Probe
from occamlab.models.reading.roles import layer_role, parameter_roles
from occamlab.models.reading.tape import digest, record
from occamlab.models.running.copying import private_copy, settle
from occamlab.models.running.devices import CPU
from occamlab.models.running.reparametrized import computed_tensors

_ASK = "Pass a function or class that builds the model, so that its own initialisation is used"


@dataclass(frozen=True)
class _ResetCopy:
    template: nn.Module
    resetter: Resetter

    def __call__(self) -> nn.Module:
        return self.resetter(private_copy(self.template))


def draw_instance(
    module: nn.Module, init: Gaussian | None, probe: Probe
) -> tuple[Drawer, list[str]]:
    """A drawer that follows the layers' resets, if those are where the weights came from."""
    template = settle(private_copy(module, CPU))
    probe.run(template)
    overrides = Overrides.of(init, template)
    current = {n: p for n, p in module.named_parameters() if not nn.parameter.is_lazy(p)}
    resetter = _follow_ties(template, current)
    laws, redrawn, random_buffers = _trial(template, resetter)
    missed = [name for name, values in redrawn.items() if values.isnan().any()]
    own = [name for name in current if name not in overrides.parameters]
    notes = _keep_missed(template, [name for name in own if name in missed], laws)
    mismatched = [
        name
        for name in own
        if name not in missed and not matches(current[name], laws[name], redrawn[name])
    ]
    if mismatched and looks_trained(dict(current), laws, mismatched):
        notes.append(
            "The model's weights look trained. They are not used: each layer's default "
            "initialisation stands in for the one they started from. If that was a different one, "
            "pass a function that builds the model. To keep the body, use models.head_only."
        )
        warnings.warn(notes[-1], stacklevel=4)
    elif mismatched:
        raise _custom_initialisation(template, mismatched, current, redrawn)
    notes += _unrepeatable_parts(template, {name: current[name] for name in own}, random_buffers)
    notes += _fixed_attributes(template, probe)
    laws |= overrides.parameters
    if all(laws.values()) and not random_buffers:
        return DirectDrawer(template, laws), notes
    return RebuildingDrawer(_ResetCopy(template, resetter), overrides, laws), notes


def _trial(
    template: nn.Module, resetter: Resetter
) -> tuple[dict[str, Law | None], dict[str, torch.Tensor], set[str]]:
    """The laws and values that a reset gives, and the buffers it draws. What it misses is NaN."""
    module = private_copy(template)
    for parameter in module.parameters():
        if parameter.is_floating_point() or parameter.is_complex():
            parameter.detach().fill_(torch.nan)
    with LawRecorder() as recorder:
        resetter(module)
    laws = recorder.laws(module)
    with LawRecorder() as recorder:  # a scale or a constant may itself be random
        second = resetter(private_copy(module))
    again = recorder.laws(second)
    laws = {name: law if law == again[name] else None for name, law in laws.items()}
    buffers = {name for name, buffer in second.named_buffers() if recorder.is_random(buffer)}
    return laws, dict(module.named_parameters()), buffers


def _follow_ties(template: nn.Module, current: dict[str, nn.Parameter]) -> Resetter:
    """Let a tied weight be reset by that one of its layers whose scale it has now."""
    muted: frozenset[str] = frozenset()
    for row in parameter_roles(template):
        owners = {template.get_submodule(n.rpartition(".")[0]): n for n in (*row.tied, row.name)}
        if len(owners) < 2 or row.name not in current:
            continue
        names, size = frozenset(owners.values()), root_mean_square(current[row.name])
        gaps = {}
        for name in sorted(names):
            values = Resetter(names - {name})(private_copy(template)).get_parameter(row.name)
            untouched = values.equal(template.get_parameter(row.name)) and not constant_law(values)
            gaps[name] = torch.inf if untouched else abs(root_mean_square(values) - size)
        muted |= names - {min(gaps, key=gaps.__getitem__)}
    return Resetter(muted)


def _keep_missed(template: nn.Module, missed: list[str], laws: dict[str, Law | None]) -> list[str]:
    """Parameters that no reset reaches keep their values, if those are plainly not random."""
    for name in missed:
        parameter = template.get_parameter(name)
        law = constant_law(parameter)
        if law and parameter.numel() == 1:  # randn(1) is level too, but not a round number
            rounded = torch.tensor(float(f"{law.scale:.3g}"), dtype=parameter.dtype)
            law = law if rounded == parameter.detach() else None
        if law is None and parameter.requires_grad:
            raise InputError(
                f"No reset_parameters method draws {name!r} (a bare nn.Parameter), so its "
                f"initialisation cannot be known from the built module. {_ASK}."
            )
        laws[name] = law
    if not missed:
        return []
    return [f"No reset draws {listing(missed)}: constant or frozen, these keep their values."]


def _custom_initialisation(
    template: nn.Module,
    names: list[str],
    current: dict[str, nn.Parameter],
    redrawn: dict[str, torch.Tensor],
) -> InputError:
    has_layers = any(layer_role(m) in ("linear", "convolution") for m in template.modules())
    covered = Overrides.of(Gaussian() if has_layers else None, template).parameters
    return InputError(
        "The model seems to have a custom initialisation (or to be trained), which cannot be "
        f"repeated from the built module: {listing(names)} did not come from reset_parameters "
        f"({names[0]!r} has scale "
        f"{root_mean_square(current[names[0]]):.3g}; a reset gives "
        f"{root_mean_square(redrawn[names[0]]):.3g}). {_ASK}"
        + (", or choose init=Gaussian(...)." if set(names) <= set(covered) else ".")
    )


def _unrepeatable_parts(
    template: nn.Module, current: dict[str, nn.Parameter], random_buffers: set[str]
) -> list[str]:
    notes = []
    buffers = [
        f"{path}.{key}".lstrip(".")
        for path, layer in template.named_modules()
        if not isinstance(layer, nn.modules.batchnorm._NormBase)
        and not hasattr(layer, "_power_method")
        for key, buffer in layer.named_buffers(recurse=False)
        if buffer.is_floating_point() and (not computed_tensors(layer) or key.endswith("_mask"))
    ]
    if buffers := [name for name in buffers if name not in random_buffers]:
        notes.append(
            f"The buffers {listing(buffers)} are not drawn again. If they are random, pass a "
            "function that builds the model."
        )
    digests = [digest(p) for p in current.values() if not constant_law(p)]
    if len(set(digests)) < len(digests):
        notes.append(
            "Some layers of the model are copies of each other, as in nn.TransformerEncoder. They "
            "are drawn independently; pass a function that builds the model to keep them equal."
        )
    return notes


def _fixed_attributes(template: nn.Module, probe: Probe) -> list[str]:
    """Plain tensors that the forward pass reads: random features, say, or cached weights."""
    held = {
        f"{path}.{key}".lstrip("."): digest(value)
        for path, layer in template.named_modules()
        for key, value in vars(layer).items()
        if isinstance(value, torch.Tensor) and value.is_floating_point() and not constant_law(value)
    }
    if not held:
        return []
    used = {value.key for value in record(template, probe.tensor).uses}
    if not (names := [name for name in held if held[name] in used]):
        return []
    note = (
        f"The tensors {listing(names)} are not drawn again. If they are random, or computed from "
        "the weights, pass a function that builds the model."
    )
    if any(name not in used for name, _ in template.named_parameters()):
        warnings.warn(note, stacklevel=5)  # they probably stand in for the unused weights
    return [note]
