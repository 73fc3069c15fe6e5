"""The plain path: one network at a time, with torch's own optimisers. It works for every model."""

import math

import numpy as np
import torch

from occamlab import optim
from occamlab.models.reading.network import as_numpy
from occamlab.models.running.devices import moved, real_parts
from occamlab.training.ensembles.jobs import Job, RunEnd
from occamlab.training.ensembles.modular import modular_for
from occamlab.training.ensembles.recipe import (
    ADAM,
    ADVSGD,
    AGD,
    AT_CONVERGENCE,
    AT_FIT,
    DIVERGED,
    FINISHED,
    MODULAR,
    SGLD,
    UNCONVERGED,
)
from occamlab.training.ensembles.schedule import (
    CHECK_INTERVAL,
    has_converged,
    next_batch,
    record_losses,
)
from occamlab.training.ensembles.torch_trainer import PIECE_ACTIVATIONS, Logits, TorchTrainer, fits


class LoopTrainer(TorchTrainer):
    path = "loop"
    chunk_size = 1

    def _train(self, jobs: list[Job], slots: int) -> list[RunEnd]:
        return [_Run(self, job).finish() for job in jobs]


class _Run:
    """BatchNorm trains on each batch's statistics, and is tested on the training set's."""

    def __init__(self, trainer: TorchTrainer, job: Job) -> None:
        network = trainer.network
        self.trainer, self.recipe, self.job = trainer, trainer.recipe, job
        module = moved(network.drawer.draw(job.rng), trainer.device).requires_grad_(False)
        self.parameters = [module.get_parameter(name).requires_grad_() for name in trainer.trained]
        self.logits = Logits(module, network.runner)
        self.x, self.y = trainer.x[trainer.tensor(job.train)], trainer.tensor(job.labels)
        self.has_statistics = network.runner.batch is not None
        head = network.head.names if network.head else ()
        self.statistics_move = self.has_statistics and not set(trainer.trained) <= set(head)
        self._calibrate()

    def finish(self) -> RunEnd:
        ending, steps = self._descend()
        return RunEnd(ending, steps, as_numpy(self._evaluate(self.trainer.x).cpu()))

    def _descend(self) -> tuple[int, int]:
        recipe, schedule, optimizer = self.recipe, self.job.schedule, self._optimizer()
        for step in range(recipe.max_steps + 1):
            batch = next_batch(schedule, recipe, step)
            # An epoch's last row has no variance.
            if self.statistics_move and len(batch) == 1 < recipe.batch_size:
                batch = schedule.order[-recipe.batch_size :]
            rows = self.trainer.tensor(batch)
            scores = self.logits(self.x[rows], batch_statistics=self.statistics_move)
            if not scores.isfinite().all():
                return DIVERGED, step
            loss = self.trainer.loss(scores, self.y[rows])
            slopes = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            if self._stops(step, may_fit=bool(fits(scores, self.y[rows]))):
                return FINISHED, step
            if step == recipe.max_steps:
                break
            try:
                self._update(optimizer, slopes)
            except FloatingPointError:
                return DIVERGED, step + 1
            if recipe.optimizer == ADVSGD:
                losses = self.trainer.losses(self._evaluate(self.x[rows]), self.y[rows])
                record_losses(schedule, batch, losses.cpu().double().numpy())
        return UNCONVERGED, recipe.max_steps

    def _stops(self, step: int, may_fit: bool) -> bool:
        recipe = self.recipe
        if recipe.stop == AT_FIT and (may_fit or self.statistics_move):
            return bool(fits(self._evaluate(self.x), self.y))
        if recipe.stop != AT_CONVERGENCE or step % CHECK_INTERVAL:
            return False
        scores = self._evaluate(self.x)
        objective = float(self.trainer.loss(scores, self.y))
        if recipe.penalty:
            size = sum(float(real_parts(p.detach()).square().sum()) for p in self.parameters)
            objective += recipe.penalty / 2 * size
        converged = has_converged(self.job.schedule, recipe, step, objective)
        return converged and bool(fits(scores, self.y))

    def _optimizer(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        if recipe.optimizer == MODULAR:
            return modular_for(self.logits.module, self.parameters, recipe)
        if recipe.optimizer == AGD:
            return optim.AGD(self.logits.module, params=self.parameters)
        if recipe.optimizer in (ADAM, ADVSGD):
            return torch.optim.Adam(self.parameters, recipe.lr)
        return torch.optim.SGD(self.parameters, recipe.lr, momentum=recipe.momentum)

    @torch.no_grad()
    def _update(self, optimizer: torch.optim.Optimizer, slopes: tuple[torch.Tensor, ...]) -> None:
        recipe = self.recipe
        for parameter, slope in zip(self.parameters, slopes, strict=True):
            slope, decay = slope.to_dense(), recipe.penalty
            parameter.grad = slope.add(parameter, alpha=decay) if decay else slope
        optimizer.step()
        if recipe.optimizer == SGLD:
            spread = math.sqrt(2 * recipe.lr * recipe.temperature)
            for parameter in map(real_parts, self.parameters):
                noise = self.job.rng.standard_normal(parameter.shape, np.float32)
                parameter.add_(self.trainer.tensor(noise), alpha=spread)

    @torch.no_grad()
    def _calibrate(self) -> None:
        if self.has_statistics:
            self.logits(self.x.clone(), calibrate=True)

    @torch.no_grad()
    def _evaluate(self, x: torch.Tensor) -> torch.Tensor:
        if self.statistics_move:
            self._calibrate()
        rows = max(1, PIECE_ACTIVATIONS // self.trainer.network.activations)
        return torch.cat([self.logits(piece.clone()) for piece in x.split(rows)])
