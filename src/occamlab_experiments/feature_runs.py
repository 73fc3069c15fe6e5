"""Training by the recipe of Section 6.3.5, and measuring the features that result."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from occamlab._core.seeds import generator
from occamlab.features import FeatureAnalysis, FiniteSizeWarning, analyze, extract
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.training.examples import Arrays
from occamlab.training.loop import Record, Settings, steps_for
from occamlab.training.losses import mean_loss, mistakes
from occamlab.training.scoring import Scorer
from occamlab.training.stages import fit_by
from occamlab_experiments.feature_data import Task
from occamlab_experiments.feature_networks import Lazy
from occamlab_experiments.lab import Lab

REPEATS = 3
LAST = "last"
ADAM_RATE, DECAY = 1e-3, 0.2
_TRACED_STEPS, _READ_ROWS = 50, 256
_CROWDED = (
    "Some layers have nearly as many features as there are test images, which lifts the far end "
    "of their cumulative curves."
)


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A network, how it is trained, and what is measured. The defaults are the thesis's.

    Attributes:
        network: Takes an input's shape and the number of outputs.
        quick_steps, epochs: The length at each scale. Runs of 200 epochs decay their rate.
        rows: Training rows; None for all.
        alpha: Above 1, the scale of the lazy regime. The loss is divided by its square.
        layers: Those analysed beside the last.
        moments: Shares of the training after which the last layer is analysed too.
    """

    name: str
    network: Callable[..., nn.Sequential]
    quick_steps: int
    epochs: int = 200
    rows: int | None = None
    optimizer: str = "sgd"
    lr: float = 0.05
    weight_decay: float = 1e-3
    method: str = "end-to-end"
    alpha: float = 1.0
    random_labels: bool = False
    layers: Sequence[str] = ()
    moments: Sequence[float] = ()


@dataclass
class Result:
    """One run. If it diverged, `spectra` is empty and the last record is NaN.

    `gradients` has each part's gradient norm at `steps`. `copies` are the network at `moments`.
    """

    module: nn.Module
    train: Arrays
    history: list[Record] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    gradients: dict[str, list[float]] = field(default_factory=dict)
    copies: list[nn.Module] = field(default_factory=list)
    spectra: dict[Any, FeatureAnalysis] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    """A trial's repeats. A key is LAST, a layer's name or one of the moments."""

    name: str
    runs: Sequence[Result]

    def final(self, measure: str) -> np.ndarray:
        return np.array([getattr(run.history[-1], measure) for run in self.runs])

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


def study(lab: Lab, task: Task, trials: Sequence[Trial], *, analyse: bool = True) -> list[Results]:
    """Run each trial from the same few seeds, each with training rows of its own."""
    runs = lab.map(
        lambda own, case: run_once(own, task, trials[case[0]], case[1], analyse=analyse),
        list(np.ndindex(len(trials), REPEATS)),
        task.name,
    )
    return [
        Results(trial.name, runs[number * REPEATS : (number + 1) * REPEATS])
        for number, trial in enumerate(trials)
    ]


def run_once(lab: Lab, task: Task, trial: Trial, repeat: int, *, analyse: bool = True) -> Result:
    result = _trained(lab, task, trial, lab.seed_for(repeat))
    if not result.history and trial.optimizer == "sgd":  # as appendix G.7.2 does
        lab.note(f"{trial.name}, repeat {repeat + 1}: SGD diverged, so Adam was used.")
        trial = replace(trial, optimizer="adam", lr=ADAM_RATE)
        result = _trained(lab, task, trial, lab.seed_for(repeat))
    if not result.history:
        result.history = [Record(0, 0, *[math.nan] * 4)]
    elif analyse:
        places = {LAST: (result.module, None)} | {n: (result.module, n) for n in trial.layers}
        moments = {m: (each, None) for m, each in zip(trial.moments, result.copies, strict=True)}
        for key, (module, layer) in [*places.items(), *moments.items()]:
            result.spectra[key] = analysis(lab, module, result.train, task.test, layer)
    settings = {f.name: getattr(trial, f.name) for f in fields(trial) if f.name != "network"}
    lab.runs.append(
        {
            **settings,
            "data": task.name,
            "rows": len(result.train),
            "repeat": repeat,
            "parameters": sum(p.numel() for p in result.module.parameters() if p.requires_grad),
            **asdict(result.history[-1]),
            "kappa_cka": result.spectra[LAST].kappa_cka if result.spectra else None,
        }
    )
    return result


def analysis(
    lab: Lab, module: nn.Module, train: Arrays, test: Arrays, layer: str | None = None
) -> FeatureAnalysis:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FiniteSizeWarning)
        found = analyze(module, train.x, (test.x, test.y), layer=layer, batch_size=_READ_ROWS)
    if any(each.category is FiniteSizeWarning for each in caught):
        lab.note(_CROWDED)
    return found


def last_features(module: nn.Module, x: np.ndarray) -> np.ndarray:
    return extract(module, x, batch_size=_READ_ROWS).astype(np.float64)


def _trained(lab: Lab, task: Task, trial: Trial, seed: int) -> Result:
    """Its history is empty if it diverged."""
    train = task.drawn(trial.rows, seed)
    if trial.random_labels:
        train = Arrays(train.x, generator(seed, 6).permutation(train.y))
    with borrowed_generators(generator(seed, 0)):
        network = trial.network(task.shape, task.outputs).to(lab.device)
    result = Result(network if trial.alpha == 1 else Lazy(network, trial.alpha), train)
    if trial.method == "frozen" and lab.scale == "quick":
        result.history = [_solve_head(network, train, task.test, trial.weight_decay)]
        return result

    batch_size = lab.choose(quick=64, full=128)
    full_steps = steps_for(trial.epochs, len(train), batch_size)
    steps = lab.choose(quick=trial.quick_steps, full=full_steps)
    drops = lab.choose(quick=(0.8,), full=(0.3, 0.6, 0.9) if trial.epochs == 200 else ())
    copied_at = [round(moment * steps) for moment in trial.moments]
    result.copies = [copy.deepcopy(result.module) for _ in range(copied_at.count(0))]

    def optimize(part: nn.Module) -> tuple[torch.optim.Optimizer, LambdaLR]:
        free = [parameter for parameter in part.parameters() if parameter.requires_grad]
        options: dict[str, Any] = {"weight_decay": trial.weight_decay, "fused": True}
        optimizer = (
            torch.optim.SGD(free, trial.lr / trial.alpha**2, momentum=0.9, **options)
            if trial.optimizer == "sgd"
            else torch.optim.Adam(free, trial.lr, **options)
        )
        return optimizer, LambdaLR(optimizer, lambda t: DECAY ** sum(t >= d * steps for d in drops))

    def watch(step: int, loss: float) -> None:
        result.copies += [copy.deepcopy(result.module) for _ in range(copied_at.count(step))]
        if trial.method == "end-to-end" and step % math.ceil(steps / _TRACED_STEPS) == 0:
            result.steps.append(step)
            for name, part in network.named_children():
                if norms := [p.grad.norm() for p in part.parameters() if p.grad is not None]:
                    result.gradients.setdefault(name, []).append(float(torch.stack(norms).norm()))

    settings = Settings(
        steps=steps,
        batch_size=batch_size,
        loss="square",
        augment=task.shape if task.augment else None,
        evaluate_every=math.ceil(steps / lab.choose(quick=5, full=100)) if trial.layers else None,
        train_rows=lab.choose(quick=1000, full=None),
        seed=seed,
    )
    blocks = [name for name, _ in network.named_children() if name.startswith("block")]
    run = fit_by(
        trial.method,
        result.module,
        optimize,
        train,
        settings,
        scorer=Scorer(),
        starts=blocks[1:],
        test=task.test,
        on_step=watch,
        label=trial.name,
    )
    result.history = [] if run.diverged else run.history
    return result


def _solve_head(network: nn.Sequential, train: Arrays, test: Arrays, weight_decay: float) -> Record:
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
    return Record(0, 0, *scored(x @ weights, train.y), *scored(inputs[1] @ weights, test.y))


def targets(labels: np.ndarray, outputs: int) -> np.ndarray:
    """Those of the square loss, for several outputs."""
    return math.sqrt(outputs) * np.eye(outputs)[labels]


def scored(outputs: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The square loss and the error rate."""
    scores, truth = torch.as_tensor(outputs), torch.as_tensor(labels).long()
    return float(mean_loss("square", scores, truth)), float(mistakes(scores, truth).double().mean())
