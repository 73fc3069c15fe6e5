"""Weighing the members by their scores on rows that they never saw, and joining them in one model.

This is stacked regression (Breiman, 1996): the weights are positive, and minimise the log loss.
"""

from collections.abc import Sequence

import numpy as np
import torch

from occamlab.data.tasks import Regression, Task
from occamlab.models.zoo.tables import TableInputs, TableNetwork
from occamlab.training.linear import LinearModel
from occamlab.training.tables.members import FOLDS, Members


def stacking_weights(task: Task, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """From scores (models, rows, outputs). Each has a unit normal prior about an equal share.

    >>> y = np.linspace(-1, 1, 200)
    >>> scores = np.stack([y, np.cos(40 * y)])[..., None] + 0.1 * np.sin(90 * y)[:, None]
    >>> stacking_weights(Regression(("y",), (0.0,), (1.0,)), scores, y).round(1)
    array([1., 0.])
    """
    from scipy.optimize import minimize  # slow to import

    equal = np.full(len(scores), 1 / len(scores))
    given, wanted = torch.tensor(scores, dtype=torch.float64), torch.tensor(targets)

    @torch.enable_grad()
    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(point, requires_grad=True)
        loss = task.loss(task.loss_name(), torch.tensordot(weights, given, 1), wanted)
        if isinstance(task, Regression):  # the log loss at the noise that fits best
            loss = (loss + 1e-12).log() / 2
        total = loss + (weights - 1 / len(point)).square().sum() / (2 * len(targets))
        return total.item(), torch.autograd.grad(total, weights)[0].numpy()

    if not len(targets):
        return equal
    return minimize(objective, equal, jac=True, bounds=[(0, None)] * len(equal)).x


@torch.no_grad()
def join(
    network: TableNetwork,
    inputs: TableInputs,
    linear: Sequence[LinearModel],
    trained: Sequence[Members],
    weights: np.ndarray,
) -> None:
    """Make the network's scores the weighted sum of each kind's mean over its folds."""
    for tensor in network.parameters():
        tensor.zero_()
    for own, fitted in zip(network.inputs.buffers(), inputs.buffers(), strict=True):
        own[: len(fitted)] = fitted
    head, shares = network.head, (weights / FOLDS).tolist()
    for model in linear:
        head.weight[:, network.first.out_features :] += shares[0] * head.bias.new_tensor(
            model.weight
        )
        head.bias.add_(shares[0] * head.bias.new_tensor(model.bias))
    for number, (members, share) in enumerate(zip(trained, shares[1:], strict=True)):
        (first, first_bias), (second, second_bias), (last, last_bias) = members.layers()
        units = slice(number * first_bias.numel(), (number + 1) * first_bias.numel())
        network.first.weight[units, : inputs.size] = first.mT.flatten(0, 1)
        network.first.bias[units] = first_bias.flatten()
        network.second.weight[units, :, 0] = second.mT.flatten(0, 1)
        network.second.bias[units] = second_bias.flatten()  # type: ignore[index]
        head.weight[:, units] = share * last.flatten(0, 1).T
        head.bias.add_(share * last_bias.sum((0, 1)))
