"""Training by the recipe of Section 6.3.5, and measuring the features that result."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from occamlab.features import FeatureAnalysis, FiniteSizeWarning, analyze, extract
from occamlab.models import repeatable
from occamlab_experiments.data.images import Images, Rows
from occamlab_experiments.harness import Lab, generator
from occamlab_experiments.setups.features.networks import Lazy, stages
from occamlab_experiments.training.loop import History, Loop, batches_in, loss_and_error
from occamlab_experiments.training.trainer import Repeats, TrainedRun, Trainer

LAST = "last"
ADAM_RATE, DECAY = 1e-3, 0.2
_MEASURES = ("train_loss", "train_error", "test_loss", "test_error")
_TRACED_STEPS, _READ_ROWS = 50, 256
_CROWDED = (
    "Some layers have nearly as many features as there are test images, which lifts the far end "
    "of their cumulative curves."
)


@dataclass(frozen=True)
class FeatureRun(TrainedRun):
    """If it diverged, `spectra` is empty and its losses and errors are NaN.

    It also has a trace of each part's gradient norm. `copies` are the network at `moments`.
    """

    module: nn.Module
    train: Rows
    copies: list[nn.Module] = field(default_factory=list)
    spectra: dict[Any, FeatureAnalysis] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class FeatureRecipe:
    """A network, how it is trained, and what is measured. The defaults are the thesis's.

    Attributes:
        network: Takes an input's shape and the number of outputs.
        quick_steps, epochs: The length at each scale. Runs of 200 epochs decay their rate.
        tiny: The steps and the most training rows at the tiny scale.
        rows: Training rows, which each repeat draws for itself; None for all.
        method: "end-to-end", "frozen" or "layerwise".
        alpha: Above 1, the scale of the lazy regime. The loss is divided by its square.
        analyse: Whether to measure spectra at all.
        layers: Those analysed beside the last.
        moments: Shares of the training after which the last layer is analysed too.
    """

    name: str
    network: Callable[..., nn.Sequential]
    quick_steps: int
    epochs: int = 200
    tiny: tuple[int, int] = (2, 24)
    rows: int | None = None
    optimizer: str = "sgd"
    lr: float = 0.05
    weight_decay: float = 1e-3
    method: str = "end-to-end"
    alpha: float = 1.0
    random_labels: bool = False
    analyse: bool = True
    layers: tuple[str, ...] = ()
    moments: tuple[float, ...] = ()

    def run(self, lab: Lab, images: Images, repeat: int) -> FeatureRun:
        run, history = _trained(self, lab, images, lab.seed_for(repeat))
        if not history and self.optimizer == "sgd":  # as appendix G.7.2 does
            lab.note(f"{self.name}, repeat {repeat + 1}: SGD diverged, so Adam was used.")
            return replace(self, optimizer="adam", lr=ADAM_RATE).run(lab, images, repeat)
        if history and self.analyse:
            places: dict[Any, Any] = {LAST: (run.module, None)}
            places |= {layer: (run.module, layer) for layer in self.layers}
            places |= {m: (each, None) for m, each in zip(self.moments, run.copies, strict=True)}
            for key, (module, layer) in places.items():
                run.spectra[key] = analysis(lab, module, run.train, images.test, layer)
        history = history or {0: dict.fromkeys(_MEASURES, math.nan)}
        for name in _MEASURES:
            values = [found[name] for found in history.values()]
            run.traces[name] = {"step": np.array(list(history)), "mean": np.array(values)}
        step = max(history)
        lab.runs.append(
            {
                **{k: v for k, v in vars(self).items() if k not in ("network", "tiny", "analyse")},
                "data": images.name,
                "rows": len(run.train),
                "repeat": repeat,
                "parameters": sum(p.numel() for p in run.module.parameters() if p.requires_grad),
                "step": step,
                "epoch": step / batches_in(len(run.train), _batch_size(lab)),
                **history[step],
                "kappa_cka": run.spectra[LAST].kappa_cka if run.spectra else None,
            }
        )
        return run


@dataclass(frozen=True)
class Spectra(Repeats):
    """Measures of each repeat's features. A key is LAST, a layer's name or one of the moments."""

    runs: Sequence[FeatureRun]

    @property
    def name(self) -> str:
        return self.recipe.name

    def of(self, measure: Callable[[FeatureAnalysis], float], key: Any = LAST) -> np.ndarray:
        return np.array([measure(r.spectra[key]) if r.spectra else math.nan for r in self.runs])

    def kappa(self) -> np.ndarray:
        return self.of(lambda found: found.kappa_cka)

    def quality(self, k: int | None, key: Any = LAST) -> np.ndarray:
        """Of the first k features; of all, for None."""
        return self.of(lambda found: found.cumulative_quality[:k][-1], key)

    def dimension(self, key: Any) -> np.ndarray:
        """The effective dimension of the eigenvalues."""
        return self.of(lambda found: found.effective_dimensions["eigenvalues"], key)

    def utility(self, k: int) -> np.ndarray:
        return self.of(lambda found: found.cumulative_utility[:k][-1])


def study(lab: Lab, images: Images, recipes: Sequence[FeatureRecipe]) -> list[Spectra]:
    return [Spectra(**vars(each)) for each in Trainer(lab, images).repeat(recipes)]


def analysis(
    lab: Lab, module: nn.Module, train: Rows, test: Rows, layer: str | None = None
) -> FeatureAnalysis:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FiniteSizeWarning)
        found = analyze(module, train.x, (test.x, test.y), layer=layer, batch_size=_READ_ROWS)
    if any(each.category is FiniteSizeWarning for each in caught):
        lab.note(_CROWDED)
    return found


def last_features(module: nn.Module, x: np.ndarray) -> np.ndarray:
    return extract(module, x, batch_size=_READ_ROWS).astype(np.float64)


def targets(labels: np.ndarray, outputs: int) -> np.ndarray:
    """Those of the square loss, for several outputs."""
    return math.sqrt(outputs) * np.eye(outputs)[labels]


def scored(outputs: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The square loss and the error rate."""
    return loss_and_error("square", torch.as_tensor(outputs), torch.as_tensor(labels).long())


def _batch_size(lab: Lab) -> int:
    return lab.choose(quick=64, full=128)


def _trained(
    recipe: FeatureRecipe, lab: Lab, images: Images, seed: int
) -> tuple[FeatureRun, History]:
    """The history is that of the last stage, and is empty if the run diverged."""
    train = images.drawn(recipe.rows, seed)[: lab.choose(quick=None, tiny=recipe.tiny[1])]
    if recipe.random_labels:
        train = Rows(train.x, generator(seed, 6).permutation(train.y))
    with repeatable(generator(seed, 0)):
        network = recipe.network(images.shape, images.outputs).to(lab.device)
    run = FeatureRun({}, network if recipe.alpha == 1 else Lazy(network, recipe.alpha), train)
    if recipe.method == "frozen" and not lab.full:
        return run, _solve_head(network, train, images.test, recipe.weight_decay)

    full_steps = recipe.epochs * batches_in(len(train), _batch_size(lab))
    steps = lab.choose(quick=recipe.quick_steps, full=full_steps, tiny=recipe.tiny[0])
    drops = lab.choose(quick=(0.8,), full=(0.3, 0.6, 0.9) if recipe.epochs == 200 else ())
    loop = Loop(
        steps=steps,
        batch_size=_batch_size(lab),
        loss="square",
        seed=seed,
        augment=images.augment,
        every=math.ceil(steps / lab.choose(quick=5, full=100)) if recipe.layers else None,
        train_rows=lab.choose(quick=1000, full=None),
    )
    copied_at = [round(moment * steps) for moment in recipe.moments]
    run.copies.extend(copy.deepcopy(run.module) for _ in range(copied_at.count(0)))

    def after_step(step: int) -> None:
        scheduler.step()
        run.copies.extend(copy.deepcopy(run.module) for _ in range(copied_at.count(step)))
        if recipe.method == "end-to-end" and step % math.ceil(steps / _TRACED_STEPS) == 0:
            _trace_gradients(network, step, run)

    parts = [run.module]
    if recipe.method != "end-to-end":
        with repeatable(generator(seed, 4)):
            parts = stages(network, recipe.method, images.shape)
    for part in parts:
        optimizer = _optimizer(recipe, [p for p in part.parameters() if p.requires_grad])
        scheduler = LambdaLR(optimizer, lambda t: DECAY ** sum(t >= d * steps for d in drops))
        history = loop.run(part, optimizer, train, images.test, after_step)
        if steps not in history:
            return run, {}
    return run, {(len(parts) - 1) * steps + step: found for step, found in history.items()}


def _optimizer(recipe: FeatureRecipe, free: list[nn.Parameter]) -> torch.optim.Optimizer:
    options: dict[str, Any] = {"weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(free, recipe.lr / recipe.alpha**2, momentum=0.9, **options)
    return torch.optim.Adam(free, recipe.lr, **options)


def _trace_gradients(network: nn.Sequential, step: int, run: FeatureRun) -> None:
    for name, part in network.named_children():
        if norms := [p.grad.norm() for p in part.parameters() if p.grad is not None]:
            trace = run.traces.setdefault(name, {})
            for key, value in {"step": step, "mean": float(torch.stack(norms).norm())}.items():
                trace[key] = np.append(trace.get(key, []), value)


def _solve_head(network: nn.Sequential, train: Rows, test: Rows, weight_decay: float) -> History:
    """Put in the head the minimum of the loss with weight decay, which SGD would converge to."""
    head = network[-1]
    assert isinstance(head, nn.Linear)
    inputs = [np.c_[last_features(network, p.x), np.ones(len(p))] for p in (train, test)]
    ridge = weight_decay * head.out_features * len(train)
    (rows, columns), x, y = inputs[0].shape, inputs[0], targets(train.y, head.out_features)
    weights = (
        np.linalg.solve(x.T @ x + ridge * np.eye(columns), x.T @ y)
        if columns < rows
        else x.T @ np.linalg.solve(x @ x.T + ridge * np.eye(rows), y)
    )
    head.load_state_dict(
        {"weight": torch.tensor(weights[:-1].T), "bias": torch.tensor(weights[-1])}
    )
    found = *scored(x @ weights, train.y), *scored(inputs[1] @ weights, test.y)
    return {0: dict(zip(_MEASURES, found, strict=True))}
