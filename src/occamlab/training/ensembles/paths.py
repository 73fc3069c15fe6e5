"""Choosing what to train, and by which path."""

import numpy as np

from occamlab._core.errors import InputError
from occamlab.models.reading.network import Network
from occamlab.training.ensembles.batched import BatchedTrainer, batching_pays, why_not_stacked
from occamlab.training.ensembles.fused import FusedTrainer, why_not_fused
from occamlab.training.ensembles.jobs import Trainer
from occamlab.training.ensembles.loop import LoopTrainer
from occamlab.training.ensembles.recipe import AGD, Recipe


def trained_parameters(network: Network, last_layer_only: bool) -> tuple[str, ...]:
    names = tuple(row.name for row in network.parameters if not row.frozen)
    if last_layer_only:
        if network.head is None:
            raise InputError(
                "last_layer_only needs a model whose output comes straight from a linear layer "
                "with weights of its own and a known initialisation."
            )
        names = tuple(name for name in names if name in network.head.names)
    if not names:
        raise InputError("The model has no parameters to train: none has requires_grad.")
    return names


def choose_trainer(
    network: Network,
    x: np.ndarray,
    recipe: Recipe,
    trained: tuple[str, ...],
    *,
    path: str,
) -> Trainer:
    """The fastest path that suits the network, judged by sizes and never by timing."""
    device = network.device
    on_cpu = device.type == "cpu"
    is_tuning = recipe.optimizer == AGD and any(row.frozen for row in network.parameters)
    scales = "only the loop scales AGD's steps for a frozen body" if is_tuning else None
    if path in ("auto", "fused"):
        obstacle = why_not_fused(network, trained) if on_cpu else f"it does not run on {device}"
        obstacle = obstacle or scales
        if obstacle is None:
            return FusedTrainer(network, x, recipe, trained)
        if path == "fused":
            raise InputError(f"The fused path cannot train this model: {obstacle}.")
    if path == "batched" or (path == "auto" and (not on_cpu or batching_pays(network, recipe))):
        obstacle = scales or why_not_stacked(network, x)
        if obstacle is None:
            return BatchedTrainer(network, x, recipe, trained)
        if path == "batched":
            raise InputError(f"The batched path cannot train this model: {obstacle}.")
    return LoopTrainer(network, x, recipe, trained)
