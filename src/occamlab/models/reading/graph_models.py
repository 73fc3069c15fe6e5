"""Models whose inputs are the nodes of one graph, and the adapter for PyTorch Geometric's style."""

from __future__ import annotations

import inspect
import sys
from functools import lru_cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from occamlab._core.arguments import check_values
from occamlab._core.errors import InputError
from occamlab.models.running.copying import working_dtype
from occamlab.models.running.runner import SQUASHES, argument
from occamlab.models.running.unpacking import scores_of
from occamlab.models.torch_private import write_count

if TYPE_CHECKING:
    from occamlab.data import Graph


class GraphModel(nn.Module):
    """Takes node numbers. Its copies share the graph, and it costs least run on all at once."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = require_graph(graph)

    def node_numbers(self, x: torch.Tensor) -> tuple[int, ...]:
        if x.numel() != len(x):
            raise InputError(
                f"A graph model's input is one node number, not of shape {tuple(x.shape[1:])}."
            )
        values = x.flatten().tolist()
        nodes = tuple(map(int, values))
        if list(nodes) != values or min(nodes) < 0 or max(nodes) >= len(self.graph):
            raise InputError(f"x must hold node numbers, from 0 to {len(self.graph) - 1:,}.")
        return nodes


def require_graph(graph: Any) -> Graph:
    if not _is_graph(graph):
        raise InputError(f'graph must be data.context["graph"], not a {type(graph).__name__}.')
    return graph


def graphs_of(module: nn.Module) -> list[Graph]:
    held = (value for layer in module.modules() for value in vars(layer).values())
    return [value for value in held if _is_graph(value)]


def _is_graph(value: Any) -> bool:
    graphs = sys.modules.get("occamlab.data.graphs")  # slow to import, and only it makes graphs
    return graphs is not None and isinstance(value, graphs.Graph)


class OnGraph(GraphModel):
    """Runs `network(x, edge_index)` or `network(data)` on the whole graph, and keeps some rows."""

    def __init__(self, network: nn.Module, graph: Graph) -> None:
        super().__init__(graph)
        self.network = network
        self.takes_data = "edge_index" not in _arguments(network)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        nodes = torch.tensor(self.node_numbers(x), device=x.device)
        features, edge_index = _tensors(self.graph, x.device)
        with _LastSquash() as squash:
            result = self._call(features.to(working_dtype(self.network)), edge_index)
        if write_count(features) or write_count(edge_index):
            _tensors.cache_clear()
            raise InputError("The model changes the features or edges in place. Copy them first.")
        scores = scores_of(result)
        if scores.shape[:1] != (len(self.graph),):
            raise InputError(
                f"The model must return a row for each of the {len(self.graph):,} nodes, not "
                f"shape {tuple(scores.shape)}."
            )
        return squash.on_rows(nodes) if scores is squash.result else scores[nodes]

    def _call(self, features: torch.Tensor, edge_index: torch.Tensor) -> Any:
        if not self.takes_data:
            return self.network(features, edge_index=edge_index)
        absent = dict.fromkeys(("edge_attr", "edge_weight", "batch"))
        given = {"x": features, "edge_index": edge_index, "num_nodes": len(features)}
        return self.network(SimpleNamespace(**given, **absent))


def on_nodes(module: nn.Module, graph: Graph) -> nn.Module:
    """The module as a function of node numbers, if it is written for a whole graph."""
    if any(other.fingerprint != graph.fingerprint for other in graphs_of(module)):
        raise InputError("The model was built for another graph than that of the data.")
    names = _arguments(module)
    return OnGraph(module, graph) if "edge_index" in names or names == ["data"] else module


def _arguments(module: nn.Module) -> list[str]:
    return list(inspect.signature(module.forward).parameters)


@lru_cache(maxsize=2)
def _tensors(graph: Graph, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    check_values("The graph's features, as a dense matrix,", np.prod(graph.features.shape))
    with torch.inference_mode(False):
        features, edges = map(torch.from_numpy, (graph.features.toarray(), graph.edge_index))
        # On the CPU, a call here would make the first pass differ from the later ones.
        return (
            (features, edges) if device.type == "cpu" else (features.to(device), edges.to(device))
        )


class _LastSquash(TorchFunctionMode):
    """Keeps the last softmax or sigmoid, which must follow the choice of rows to count as final."""

    result: torch.Tensor | None = None
    _total: tuple[torch.Tensor, ...] = ()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in SQUASHES and not name.endswith("_"):
            self._call = func, args, kwargs or {}
            across_nodes = argument(args, kwargs or {}, 1, "dim") in (0, -result.ndim)
            self.result = result if args and not across_nodes else None
        elif name == "logsumexp" and args and result.shape == (len(args[0]), 1):  # a Categorical
            self._total = args[0], result
        elif name == "sub" and args and list(map(id, args)) == list(map(id, self._total)):
            self._call, self.result = (torch.log_softmax, (args[0], -1), {}), result
        return result

    def on_rows(self, rows: torch.Tensor) -> torch.Tensor:
        func, (logits, *args), kwargs = self._call
        return func(logits[rows], *args, **kwargs)
