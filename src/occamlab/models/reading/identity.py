"""A digest of what a model computes and how it is drawn."""

from types import CodeType

from torch import nn

from occamlab._core.fingerprints import fingerprint
from occamlab.models.drawing.drawers import DirectDrawer, Drawer
from occamlab.models.reading.graph_models import graphs_of
from occamlab.models.reading.tape import Tape, digest
from occamlab.models.running.runner import Runner


def model_fingerprint(drawer: Drawer, runner: Runner, module: nn.Module, tape: Tape) -> str:
    """`module` is the draw for a fixed seed, whose values stand for laws that are not known."""
    parts = [tape.signature, f"{runner.dtype} {runner.outputs}"]
    parts.append(f"direct {isinstance(drawer, DirectDrawer)}")
    for name, parameter in module.named_parameters():
        law = drawer.laws[name]
        drawn = f"{law.kind} {law.scale:.12g}" if law else digest(parameter)
        parts.append(f"{name} {tuple(parameter.shape)} {parameter.dtype} {drawn}")
    parts += [graph.fingerprint for graph in graphs_of(module)]  # the tape shows only part of it
    if runner.batch is not None:
        parts.append(digest(runner.batch))
    # The tape misses branches that this pass did not take.
    for kind in dict.fromkeys(type(layer) for layer in module.modules()):
        code = getattr(kind.forward, "__code__", None)
        if code and not kind.forward.__module__.startswith(("torch.", "occamlab.")):
            parts.append(_spell(code))
    return fingerprint(*parts)


def _spell(item: object) -> str:
    """Code without its file name, line numbers or anything else that varies between processes."""
    if isinstance(item, CodeType):
        return " ".join([item.co_code.hex(), *item.co_names, *map(_spell, item.co_consts)])
    return str(sorted(map(_spell, item))) if isinstance(item, frozenset) else repr(item)
