"""Priors and ensembles of CNNs against tuned torch: python -m benchmarks.convnets [PART ...]"""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

import occamlab as ol
from benchmarks.prior import matrix_peak, microseconds_each
from benchmarks.timing import chosen_parts, cores, show
from occamlab.models.reading.network import read

M, SIZE, BATCH, STEPS, ROUNDS = 100, 64, 16, 200, 3
LAYOUTS = torch.contiguous_format, torch.channels_last
STACKS = 4, 32
WORK = 4e9  # multiply-adds in one timing of torch


def cnn(channels: tuple[int, ...], pools: int = 0, side: int = 8) -> nn.Module:
    """Three 3 x 3 convolutions and a linear layer. The last `pools` are max-pooled."""
    layers: list[nn.Module] = []
    for index, pair in enumerate(pairwise((1, *channels))):
        layers += [nn.Conv2d(*pair, 3, padding=1), nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * (index >= len(channels) - pools)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels[-1] * (side >> pools) ** 2, 1))


def digits(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each is odd. At 28 pixels they are enlarged, which times as MNIST does."""
    x, y = load_digits(return_X_y=True)
    images = torch.tensor(x[:M] / 16, dtype=torch.float32).view(M, 1, 8, 8)
    return nn.functional.interpolate(images, side).numpy(), y[:M] % 2


MODELS: dict[str, tuple[Callable[[], nn.Module], int]] = {
    "8-8-8": (partial(cnn, (8, 8, 8)), 8),
    "16-16-16": (partial(cnn, (16, 16, 16)), 8),
    "32-32-32": (partial(cnn, (32, 32, 32)), 8),
    "8-16-32, pooled twice": (partial(cnn, (8, 16, 32), 2), 8),
    "cnn": (partial(ol.models.cnn, (1, 8, 8), 1), 8),
    "resnet": (partial(ol.models.resnet, (1, 8, 8), 1), 8),
    "cnn, 28 x 28": (partial(ol.models.cnn, (1, 28, 28), 1), 28),
}


def redrawn(model: nn.Module) -> dict[str, float]:
    """The bound of each uniform parameter, in torch's default initialisation."""
    return {
        f"{name}.{role}": layer.weight[0].numel() ** -0.5
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        for role, _ in layer.named_parameters()
    }


@torch.inference_mode()
def prior_loop(model: nn.Module, x: torch.Tensor, samples: int) -> Counter:
    bounds = [(model.get_parameter(name), bound) for name, bound in redrawn(model).items()]
    counts: Counter = Counter()
    for _ in range(samples):
        for parameter, bound in bounds:
            parameter.uniform_(-bound, bound)
        counts[(model(x) > 0).numpy().tobytes()] += 1
    return counts


@torch.inference_mode()
def prior_vmap(model: nn.Module, x: torch.Tensor, stack: int, samples: int) -> Counter:
    bounds = redrawn(model)
    state = {name: torch.empty(stack, *model.get_parameter(name).shape) for name in bounds}
    run = torch.vmap(lambda weights: torch.func.functional_call(model, weights, x))
    counts: Counter = Counter()
    for _ in range(samples // stack):
        for name, bound in bounds.items():
            state[name].uniform_(-bound, bound)
        counts.update(labels.tobytes() for labels in (run(state) > 0).numpy())
    return counts


def training_loop(
    model: nn.Module, x: torch.Tensor, y: torch.Tensor, fused: bool, steps: int
) -> None:
    """One run, with no check of the training error."""
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=fused or None)
    for step in range(steps):
        if step % (SIZE // BATCH) == 0:
            batches = torch.randperm(SIZE).view(-1, BATCH)
        batch = batches[step % len(batches)]
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(x[batch])[:, 0], y[batch]).backward()
        optimizer.step()


def tuned(model: nn.Module, layout: torch.memory_format, in_place: bool = True) -> nn.Module:
    model = deepcopy(model).to(memory_format=layout)  # type: ignore[call-overload]
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.inplace = in_place
    return model


def prior() -> None:
    peak = matrix_peak()
    print(f"The matrix peak is {peak / 500:.0f} GFLOP/s.")
    for name, (build, side) in MODELS.items():
        model, (x, _) = build(), digits(side)
        work, inputs = M * read(model, x).cost, torch.from_numpy(x)
        count = int(WORK / (work + 2e7))
        jobs = {
            f"loop, {layout}": (partial(prior_loop, tuned(model, layout), inputs), count)
            for layout in LAYOUTS
        }
        for stack in STACKS if name != "resnet" else ():  # vmap cannot run its BatchNorm
            if stack <= count:
                jobs[f"vmap of {stack}"] = (
                    partial(prior_vmap, model, inputs, stack),
                    count // stack * stack,
                )
        draw = partial(ol.sample_prior, model, x, heads=1, path="fused")
        each = microseconds_each(jobs | {"ours": (draw, int(8 * WORK / work))}, ROUNDS)
        ours, best = each.pop("ours"), min(each, key=each.__getitem__)
        detail = (
            f"{ours:.0f} us against {each[best]:.0f} ({best}); {work / ours / peak:.0%} of peak"
        )
        show(f"Independent draws, {name}", f"{each[best] / ours:.1f}x", detail)


def ensembles() -> None:
    peak = matrix_peak()
    for name, (build, side) in MODELS.items():
        model, (x, y) = build(), digits(side)
        work = 3 * BATCH * read(model, x).cost
        count, data = int(WORK / (work + 4e7)), (torch.from_numpy(x), torch.tensor(y).float())
        jobs = {"plain": (partial(training_loop, deepcopy(model), *data, False), count)}
        # torch 2.13 can crash on the resnet's shortcuts with channels last.
        for layout in LAYOUTS[: 1 if name == "resnet" else 2]:
            jobs[str(layout)] = partial(training_loop, tuned(model, layout), *data, True), count

        def ours(
            steps: int, model: nn.Module = model, x: np.ndarray = x, y: np.ndarray = y
        ) -> None:
            options = {"train_size": SIZE, "stop": "steps", "max_steps": STEPS, "path": "fused"}
            ol.sample_trained(model, x, y, steps // STEPS, batch_size=BATCH, **options)

        runs = max(1, int(8 * WORK / work / STEPS))
        each = microseconds_each(jobs | {"ours": (ours, runs * STEPS)}, ROUNDS)
        step, plain = each.pop("ours"), each.pop("plain")
        best = min(each.values())
        detail = f"{step:.0f} us a step against {plain:.0f}; tuned {best:.0f} ({best / step:.1f}x)"
        show(
            f"Training, {name}",
            f"{plain / step:.1f}x",
            f"{detail}; {work / step / peak:.0%} of peak",
        )


if __name__ == "__main__":
    with cores(1):
        for part in chosen_parts(__doc__, prior, ensembles):
            part()
