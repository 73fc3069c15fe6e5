"""The batched path: a stack of networks under vmap, each slot refilled as its run ends."""

import numpy as np
import torch

from occamlab._core.seeds import generator
from occamlab.models.reading.network import Network, as_numpy
from occamlab.priors.batched import why_not_batched
from occamlab.priors.torch_sampler import ACTIVATION_WORK, calling_work
from occamlab.training.ensembles.jobs import Job, RunEnd
from occamlab.training.ensembles.recipe import (
    ADVSGD,
    AT_CONVERGENCE,
    AT_FIT,
    DIVERGED,
    FINISHED,
    SGLD,
    UNCONVERGED,
    Recipe,
)
from occamlab.training.ensembles.schedule import (
    CHECK_INTERVAL,
    has_converged,
    next_batch,
    record_losses,
)
from occamlab.training.ensembles.stack import Stack
from occamlab.training.ensembles.torch_trainer import TorchTrainer, fits

# The most slots, and the most numbers that they hold together, on a CPU and on an accelerator.
_CPU_LIMITS, _DEVICE_LIMITS = (64, 2**22), (1024, 2**30)
_RUNS_PER_SLOT = 4


class BatchedTrainer(TorchTrainer):
    """Check `why_not_stacked` first."""

    path = "batched"

    @property
    def slots(self) -> int:
        most, room = _CPU_LIMITS if self.device.type == "cpu" else _DEVICE_LIMITS
        return max(1, min(most, room // self.numbers))

    @property
    def chunk_size(self) -> int:
        return _RUNS_PER_SLOT * self.slots

    def _train(self, jobs: list[Job], slots: int) -> list[RunEnd]:
        return _Shift(self, jobs, slots).finish()


def batching_pays(network: Network, recipe: Recipe) -> bool:
    """Whether stacking beats the loop on a CPU: only while calls to torch rival the arithmetic."""
    work = recipe.batch_size * (network.cost + ACTIVATION_WORK * network.activations)
    # Measured on MLPs and CNNs: twice as fast or more below a ratio of 0.3, and 1.2 times at 0.5.
    return work + ACTIVATION_WORK * network.weights < 0.6 * calling_work(network)


def why_not_stacked(network: Network, x: np.ndarray) -> str | None:
    if network.runner.batch is not None:
        return "BatchNorm needs statistics for each network's own batch"
    if any(row.dtype.is_complex for row in network.parameters):
        return "its complex parameters cannot lie in one stack of real numbers"
    if len({row.dtype for row in network.parameters}) > 1:
        return "its parameters of several precisions cannot lie in one stack"
    if any(getattr(layer, "sparse", False) is True for layer in network.draw(0).modules()):
        return "vmap cannot stack the gradients of sparse embeddings"
    return why_not_batched(network, x)


class _Shift:
    """One chunk's runs passing through the slots. `running` names the job in each."""

    def __init__(self, trainer: BatchedTrainer, jobs: list[Job], slots: int) -> None:
        self.trainer, self.recipe, self.jobs = trainer, trainer.recipe, jobs
        self.train = trainer.tensor([job.train for job in jobs])
        self.labels = trainer.tensor([job.labels for job in jobs])
        self.steps = np.zeros(len(jobs), np.int64)
        self.finishes: dict[int, RunEnd] = {}
        self.running = list(range(min(slots, len(jobs))))
        self.waiting = iter(range(len(self.running), len(jobs)))
        self.stack = Stack(trainer, trainer.network.drawer.draw(generator(0)), len(self.running))
        self.spent: torch.nn.Module | None = None
        for slot in self.running:
            self._start(slot)

    def finish(self) -> list[RunEnd]:
        while self.running:
            self._refill(self._step())
        return [self.finishes[number] for number in range(len(self.jobs))]

    def _start(self, slot: int) -> None:
        rng = self.jobs[self.running[slot]].rng
        self.spent = self.trainer.network.drawer.draw(rng, self.spent)
        self.stack.put(slot, self.spent)

    def _refill(self, free: list[int]) -> None:
        for slot in free:
            self.running[slot] = next(self.waiting, -1)
            if self.running[slot] >= 0:
                self._start(slot)
        kept = [slot for slot, number in enumerate(self.running) if number >= 0]
        if len(kept) < len(self.running):
            self.stack.keep(kept)
            self.running = [self.running[slot] for slot in kept]

    def _step(self) -> list[int]:
        """Record the runs that end here, update the rest, and return the slots that are free."""
        recipe, stack, steps = self.recipe, self.stack, self.steps[self.running]
        jobs = [self.jobs[number] for number in self.running]
        # An epoch's last batch may be short: it is padded with its first example, at no weight.
        batches = np.empty((len(jobs), recipe.batch_size), np.int64)
        shares = np.zeros(batches.shape)
        for slot, job in enumerate(jobs):
            batch = next_batch(job.schedule, recipe, steps[slot])
            batches[slot], batches[slot, : len(batch)] = batch[0], batch
            shares[slot, : len(batch)] = 1 / len(batch)
        places = self.trainer.tensor(self.running)[:, None], self.trainer.tensor(batches)
        rows, labels = self.train[places], self.labels[places]

        theta = stack.theta.detach().requires_grad_()
        scores = stack.scores(theta, rows)
        losses = self.trainer.losses(scores, labels)
        (gradient,) = torch.autograd.grad(losses, theta, torch.from_numpy(shares).to(losses))

        endings = np.where(steps == recipe.max_steps, UNCONVERGED, -1)
        endings[self._stopping(steps, fits(scores, labels).cpu().numpy())] = FINISHED
        endings[~scores.isfinite().flatten(1).all(1).cpu().numpy()] = DIVERGED
        free = np.flatnonzero(endings >= 0).tolist()
        if free:
            everything = torch.arange(len(self.trainer.x), device=self.trainer.device)
            outputs = as_numpy(stack.evaluate(everything.expand(len(free), -1), free).cpu())
            for slot, values in zip(free, outputs, strict=True):
                finish = RunEnd(int(endings[slot]), int(steps[slot]), values)
                self.finishes[self.running[slot]] = finish

        self.steps[self.running] += 1
        stack.update(gradient, steps + 1)
        if recipe.optimizer == SGLD:
            stack.add_noise([job.rng for job in jobs])
        elif recipe.optimizer == ADVSGD:
            after = self.trainer.losses(stack.evaluate(rows), labels).cpu().double().numpy()
            for job, batch, values in zip(jobs, batches, after, strict=True):
                record_losses(job.schedule, batch, values)
        return free

    def _stopping(self, steps: np.ndarray, may_fit: np.ndarray) -> np.ndarray:
        """The slots whose runs meet the rule for stopping."""
        recipe = self.recipe
        due = steps % CHECK_INTERVAL == 0 if recipe.stop == AT_CONVERGENCE else may_fit
        slots = np.flatnonzero(due)
        if recipe.stop not in (AT_FIT, AT_CONVERGENCE) or not len(slots):
            return slots[:0]
        numbers = [self.running[slot] for slot in slots]
        scores = self.stack.evaluate(self.train[numbers], slots.tolist())
        stops = fits(scores, self.labels[numbers]).cpu().numpy()
        if recipe.stop == AT_CONVERGENCE:
            objectives = self.trainer.losses(scores, self.labels[numbers]).mean(1)
            if recipe.weight_decay:
                sizes = self.stack.theta[slots.tolist()].square().sum(1)
                objectives += recipe.weight_decay / 2 * sizes
            stops &= [
                has_converged(self.jobs[number].schedule, recipe, self.steps[number], objective)
                for number, objective in zip(numbers, objectives.tolist(), strict=True)
            ]
        return slots[stops]
