"""`occamlab prior`: from a model and data to a run folder."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import inputs_fingerprint
from occamlab.complexity.ordering import NEIGHBOR_ORDER, neighbor_order
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.checkpointing import count_in_folder
from occamlab.counts.running.pool import AnyExecutor
from occamlab.counts.storage.folder import plan_begun_in
from occamlab.data import Dataset, Split
from occamlab.data.labels import IF_CLASSES
from occamlab.models import Gaussian
from occamlab.models.running.devices import Device
from occamlab.priors.sampling import checked_inputs, choose_sampler, plan_prior
from occamlab.workflows.format_1 import format_1_split
from occamlab.workflows.problem import Problem
from occamlab.workflows.truth_order import LARGEST_WHOLE_CUBE, TRUTH_ORDER, truth_order

DEFAULT_INPUTS = 100
_MOST_ORDERED = 1000  # the optimal order is slow beyond this
_INPUTS_SEED = 0  # not the run's, so that runs with different seeds can be merged


def run_prior(
    model: Any,
    data: Dataset,
    samples: int,
    folder: Path,
    *,
    test: Any,
    m: int | None,
    init: Gaussian | None,
    heads: int | str,
    seed: int,
    shard: tuple[int, int],
    memory: int,
    executor: AnyExecutor | None,
    device: Device = None,
) -> FunctionCounts:
    if data.targets:
        raise InputError(f"The prior counts labellings, but the target is numbers. {IF_CLASSES}")
    if data.kind == "hypercube" and test is None:  # nothing to encode, and maybe too small to split
        split = Split(data, data)
        m = m or (len(data.x) if len(data.x) <= LARGEST_WHOLE_CUBE else None)
    else:
        split = data.split(_INPUTS_SEED, test=test)
    problem = Problem.prepare(model, split, init=init, device=device)
    x, order = choose_inputs(problem, m)
    begun = plan_begun_in(folder)
    if begun and begun.inputs != inputs_fingerprint(x) and data.kind != "hypercube":
        with suppress(InputError):  # it may have begun on the rows and columns of format 1
            split = format_1_split(data, _INPUTS_SEED, test)
            earlier = Problem.prepare(model, split, init=init, device=device)
            if begun.inputs == inputs_fingerprint((chosen := choose_inputs(earlier, m))[0]):
                problem, (x, order) = earlier, chosen
    sampler = choose_sampler(problem.network, x, heads=heads, folder=folder)
    about = {"data": data.name, "scaling": problem.split.train.scaling, "order": order}
    plan = plan_prior(problem.network, x, sampler, samples, seed=seed, shard=shard, about=about)
    return count_in_folder(sampler, plan, x, folder, memory=memory, executor=executor)


def choose_inputs(problem: Problem, m: int | None) -> tuple[np.ndarray, str]:
    """A fixed random choice of m distinct rows, and a line on their order."""
    train, test = (part.x for part in problem.split)
    distinct: dict[bytes, np.ndarray] = {}
    for index in np.random.default_rng(_INPUTS_SEED).permutation(len(train) + len(test)):
        row = train[index] if index < len(train) else test[index - len(train)]
        distinct.setdefault(row.tobytes(), row)
        if len(distinct) == (m or DEFAULT_INPUTS):
            break
    if m and len(distinct) < m:
        raise InputError(f"--m is {m:,}, but the data has {len(distinct):,} distinct rows.")
    x = checked_inputs(np.stack(list(distinct.values())))
    if problem.split.train.kind == "hypercube":
        return x[truth_order(x)], TRUTH_ORDER
    if problem.split.train.indexed or len(x) > _MOST_ORDERED:
        return x, "Inputs are in a fixed random order."
    return x[neighbor_order(x)], NEIGHBOR_ORDER
