"""Training a discrete network on a truth table, and summarising the rule that it found."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from occamlab._core.arguments import one_of, seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab._core.options import parse_options
from occamlab._core.seeds import seed_sequence
from occamlab.complexity import dnf_minimum
from occamlab.counts.boolean import targets
from occamlab.counts.boolean.formulas import Formula
from occamlab.counts.boolean.truth_tables import DONT_CARE, read_table, spell_table, variable_count
from occamlab.dfcn import learners
from occamlab.dfcn.chains import run_chains
from occamlab.dfcn.learners import Fit
from occamlab.dfcn.network import DFCN
from occamlab.dfcn.walks import MAX_VARIABLES

_SIMPLIFYING_SECONDS = 2.0
_TARGET_SIZES = {"parity": "k", "entropy": "t", "sparse": "k"}
_OPTIONS = {
    "metropolis": ("chains", "width", "steps", "beta", "kappa", "weight_decay", "flip_beta"),
    "greedy": ("chains", "width", "steps", "beta", "decay_probability", "batch_size"),
    "oracle": (),
}


def learn_rule(
    target: str, learner: str, train_size: int | None, seed: int, **given: Any
) -> dict[str, Any]:
    """Options that are None take defaults that suit the table's size."""
    given = {name: value for name, value in given.items() if value is not None}
    allowed = _OPTIONS[one_of("--learner", learner, _OPTIONS)]
    if strays := [name for name in given if name not in allowed]:
        raise InputError(f"--{strays[0].replace('_', '-')} does not apply to --learner {learner}.")
    seed = seed_number(seed)
    target_seed, split_seed, chain_seed = seed_sequence(seed).generate_state(3).tolist()
    table = _table(target, target_seed)
    known, n = np.flatnonzero(table != DONT_CARE), variable_count(table)
    if not len(known):
        raise InputError("The table has no 0 or 1 to learn from.")
    if train_size is None:
        train_size = len(known) if len(known) < len(table) else 3 * len(table) // 4
    size = whole_number("--train-size", train_size, 1, len(known))
    train = np.sort(np.random.default_rng(split_seed).permutation(known)[:size])

    text, settings = spell_table(table), _defaults(learner, n, size) | given
    if learner == "oracle":
        fits = [learners.oracle(text, train_indices=train)]
    else:
        walk = getattr(learners, learner)
        fits = run_chains(
            walk, text, train_indices=train, seed=chain_seed, record_at=[], **settings
        )
    best = min(fits, key=lambda fit: (-fit.train_accuracy, fit.network.formula.literals))
    return {
        **stamp("dfcn"),
        "target": text,
        "n": n,
        "train_indices": train.tolist(),
        "test_size": len(known) - size,
        "learner": learner,
        "settings": settings,
        "seed": seed,
        "method": best.method,
        **_scores(best),
        "table": spell_table(best.network.table),
        "network": _formula(best.network.formula),
        "rule": _simplified(best.network),
        "chains": [_scores(fit) for fit in fits],
    }


def _table(target: str, seed: int) -> np.ndarray:
    if not target[:1].isalpha():
        return read_table(target, dont_cares=True, max_variables=MAX_VARIABLES)
    name, options = parse_options(target)
    if name not in _TARGET_SIZES:
        raise InputError(
            f"The target is a truth table such as 0110, or parity:n=7,k=4, entropy:n=7,t=8 or "
            f"sparse:n=7,k=3; not {target!r}."
        )
    size = _TARGET_SIZES[name]
    if options.keys() != {"n", size}:
        raise InputError(f"{name} takes n and {size}, as in {name}:n=7,{size}=3; not {target!r}.")
    build: Callable[..., np.ndarray] = getattr(targets, name)
    n = whole_number("n", options["n"], 1, MAX_VARIABLES)
    return read_table(build(n, options[size], seed=None if name == "parity" else seed))


def _defaults(learner: str, n: int, size: int) -> dict[str, Any]:
    if learner == "oracle":
        return {}
    # A wider network starts with every input under many clauses, where no one move helps.
    width = min(2**n, 128)
    shared = {"chains": 8, "width": width}
    if learner == "greedy":
        return shared | {"steps": 20_000, "decay_probability": 0.3}
    # About 500 tries of each move, and at least 10 nats for each error.
    steps = max(1000 * n * width, 100_000)
    return shared | {"steps": steps, "kappa": max(1000, 10 * size), "weight_decay": 1.0}


def _scores(fit: Fit) -> dict[str, Any]:
    test = None if math.isnan(fit.test_accuracy) else fit.test_accuracy
    return {"train_accuracy": fit.train_accuracy, "test_accuracy": test, "norm": fit.network.norm}


def _formula(formula: Formula) -> dict[str, Any]:
    fields = {name: getattr(formula, name) for name in ("beta", "clauses", "literals")}
    return fields | {"formula": str(formula)}


def _simplified(network: DFCN) -> dict[str, Any]:
    """The shortest formula found for the network's own function."""
    formula, minimal = network.formula, False
    if network.n <= dnf_minimum.MAX_VARIABLES:
        found = dnf_minimum.dnf(network.table, time_limit=_SIMPLIFYING_SECONDS)
        if found.literals <= formula.literals:
            formula, minimal = found, found.optimal
    return _formula(formula) | {"minimal": minimal}
