"""The draws that merged counts still lack."""

from collections.abc import Sequence
from dataclasses import replace

from occamlab.counts import spans
from occamlab.counts.origin import Origin
from occamlab.counts.storage.plan import WHOLE, RunPlan


def missing_draws(origin: Origin, plans: Sequence[RunPlan]) -> dict[int, list[range]]:
    """For each seed, the draws missing before its last one, or before the last that was planned."""
    held = origin.draws_by_seed
    stops = [(run.seed, run.stop) for run in origin.runs] + [(p.seed, p.samples) for p in plans]
    last = dict(sorted(stops))
    missing = {seed: spans.without([range(stop)], held[seed]) for seed, stop in last.items()}
    return {seed: draws for seed, draws in missing.items() if draws}


def incomplete_shards(origin: Origin, plans: Sequence[RunPlan]) -> list[str]:
    """Empty unless the plans are shards of one division of one run."""
    if len({(plan.seed, plan.shard[1]) for plan in plans}) != 1 or plans[0].shard == WHOLE:
        return []
    plan = max(plans, key=lambda plan: plan.samples)
    shards, held = plan.shard[1], origin.draws_by_seed[plan.seed]
    return [
        f"{index}/{shards}"
        for index in range(1, shards + 1)
        if spans.without(replace(plan, shard=(index, shards)).wanted(), held)
    ]
