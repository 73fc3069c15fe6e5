"""Branch and bound for set cover, with Lagrangian bounds (Beasley, Naval Res. Logist. 37, 1990).

Give each row a price u >= 0, and let a column's reduced cost be its cost less the prices of its
rows. Every cover then costs at least sum(u) plus the negative reduced costs. Subgradient steps
raise that bound; it is valid at any prices, so their quality affects only the speed.
"""

import math
from typing import NamedTuple

import numpy as np

from occamlab._simd.bitsets import add, assign, count_shared, discard, list_shared, members
from occamlab._simd.caching import cached_jit
from occamlab.complexity.dnf_primes import Cover, pose
from occamlab.complexity.dnf_reductions import complete_greedily, reduce, take, total_cost

ROUNDING = 1e-6  # allowed for in a bound before it is rounded up to a whole cost
_ROOT_STEPS, _NODE_STEPS = 60, 15
_NODE_WORK = 100  # the reductions' work for each entry of a node, in subgradient steps


class Search(NamedTuple):
    """One sign's problem, what the reductions leave of it, and the best cover so far."""

    cover: Cover
    rows: np.ndarray
    columns: np.ndarray
    forced: np.ndarray
    best: np.ndarray


@cached_jit
def begin(values: np.ndarray, label: int, per_literal: int, per_clause: int) -> Search:
    cover = pose(values, label, per_literal, per_clause)
    rows, columns = cover.needed.copy(), np.zeros(cover.columns_of.shape[1], np.int64)
    forced = columns.copy()
    for column in range(len(cover.costs)):
        add(columns, column)
    reduce(cover, rows, columns, forced)
    return Search(cover, rows, columns, forced, complete_greedily(cover, rows, columns, forced))


@cached_jit
def improve(search: Search, ceiling: int, work: int) -> int:
    """Look for covers that cost less than `ceiling`, and put the cheapest in `search.best`.

    Returns a lower bound on every cover. It reaches the ceiling or the best cost, unless the work
    allowed runs out. Work is counted and not timed, so that results repeat.
    """
    cover, costs = search.cover, search.cover.costs
    ceiling = min(ceiling, total_cost(costs, search.best))
    depth = count_shared(search.rows, search.rows) + 1  # each level covers a row
    all_rows = np.empty((depth, len(search.rows)), np.int64)
    all_columns = np.empty((depth, len(search.columns)), np.int64)
    all_chosen, floors = np.empty_like(all_columns), np.zeros(depth, np.int64)
    assign(all_rows[0], search.rows)
    assign(all_columns[0], search.columns)
    assign(all_chosen[0], search.forced)
    prices, reduced = np.zeros(len(cover.columns_of)), np.empty(len(costs))
    top, steps = 0, _ROOT_STEPS
    while top >= 0 and work >= 0:
        rows, columns, chosen = all_rows[top], all_columns[top], all_chosen[top]
        if floors[top] >= ceiling or not reduce(cover, rows, columns, chosen):
            top -= 1
            continue
        spent = total_cost(costs, chosen)
        if spent >= ceiling or not count_shared(rows, rows):
            if spent < ceiling:
                ceiling = spent
                assign(search.best, chosen)
            top -= 1
            continue
        bound, entries = _relax(cover, rows, columns, prices, reduced, ceiling - spent, steps)
        work -= entries * (steps + _NODE_WORK)
        steps = _NODE_STEPS
        floors[top] = max(floors[top], spent + math.ceil(bound - ROUNDING))
        if floors[top] >= ceiling:
            continue
        slack, settled = ceiling - 1 - spent - bound + ROUNDING, False
        for column in members(columns):
            # Going against a reduced cost raises the bound by its size.
            if abs(reduced[column]) > slack:
                settled = True
                discard(columns, column)
                if reduced[column] < 0:
                    take(cover.rows_of, column, rows, columns, chosen)
        if not settled:
            column = _branch(cover, rows, columns, prices, reduced)
            discard(columns, column)
            top += 1
            assign(all_rows[top], rows)
            assign(all_columns[top], columns)
            assign(all_chosen[top], chosen)
            floors[top] = floors[top - 1]
            take(cover.rows_of, column, all_rows[top], all_columns[top], all_chosen[top])
    return min(ceiling, floors[0]) if top >= 0 else ceiling


@cached_jit
def _branch(
    cover: Cover, rows: np.ndarray, columns: np.ndarray, prices: np.ndarray, reduced: np.ndarray
) -> int:
    """The most promising column of the row that is dearest for the columns it has."""
    hardest, score = 0, -1.0
    for row in members(rows):
        urgency = (prices[row] + 0.1) / (count_shared(cover.columns_of[row], columns) - 1)
        if urgency > score:
            hardest, score = row, urgency
    offers = np.empty(len(reduced), np.int64)
    count = list_shared(cover.columns_of[hardest], columns, offers)
    best = offers[0]
    for column in offers[:count]:
        if reduced[column] < reduced[best]:
            best = column
    return best


@cached_jit
def _relax(
    cover: Cover,
    rows: np.ndarray,
    columns: np.ndarray,
    prices: np.ndarray,
    reduced: np.ndarray,
    goal: int,
    steps: int,
) -> tuple[float, int]:
    """Move the prices towards a bound of `goal`. Returns the best bound, and the matrix's entries.

    `prices` and `reduced` are left as they were at that bound.
    """
    open_rows, offers, costs = members(rows), members(columns), cover.costs
    starts = np.zeros(len(offers) + 1, np.int64)
    for i, column in enumerate(offers):
        starts[i + 1] = starts[i] + count_shared(cover.rows_of[column], rows)
    entries = np.empty(starts[-1], np.int64)
    for i, column in enumerate(offers):
        list_shared(cover.rows_of[column], rows, entries[starts[i] :])
    trial, trial_reduced = prices.copy(), np.empty(len(offers))
    if steps == _ROOT_STEPS:  # start where no reduced cost is negative
        for row in open_rows:
            trial[row] = np.inf
        for i, column in enumerate(offers):
            share = costs[column] / (starts[i + 1] - starts[i])
            for entry in range(starts[i], starts[i + 1]):
                trial[entries[entry]] = min(trial[entries[entry]], share)
    slope, direction = np.empty(len(prices)), np.zeros(len(prices))
    best, rate = -np.inf, 1.0
    for _ in range(steps):
        bound = 0.0
        for row in open_rows:
            bound += trial[row]
            slope[row] = 1.0
        for i, column in enumerate(offers):
            net = float(costs[column])
            for entry in range(starts[i], starts[i + 1]):
                net -= trial[entries[entry]]
            trial_reduced[i] = net
            if net < 0:
                bound += net
                for entry in range(starts[i], starts[i + 1]):
                    slope[entries[entry]] -= 1.0
        if bound > best:
            best = bound
            for row in open_rows:
                prices[row] = trial[row]
            for i, column in enumerate(offers):
                reduced[column] = trial_reduced[i]
            if best > goal - 1 + ROUNDING:
                break
        else:
            rate *= 0.9
        length = 0.0
        for row in open_rows:
            direction[row] = slope[row] + 0.7 * direction[row]  # momentum damps the zigzag
            if trial[row] == 0 and direction[row] < 0:
                direction[row] = 0.0
            length += float(direction[row] ** 2)
        stride = float(rate * (goal - bound) / max(length, 1.0))
        for row in open_rows:
            trial[row] = max(0.0, trial[row] + stride * direction[row])
    return best, len(entries)


@cached_jit
def search_both(
    values: np.ndarray, per_literal: int, per_clause: int, work: int
) -> tuple[Search, int, Search, int]:
    """The search and its lower bound for the ones, then for the zeros. The ones win a tie."""
    # Plain 1 and 0 would each compile their own copy of the search.
    ones = begin(values, np.int64(1), per_literal, per_clause)
    zeros = begin(values, np.int64(0), per_literal, per_clause)
    ones_floor = improve(ones, total_cost(zeros.cover.costs, zeros.best) + 1, work)
    zeros_floor = improve(zeros, total_cost(ones.cover.costs, ones.best), work)
    return ones, ones_floor, zeros, zeros_floor


@cached_jit
def search_many(
    tables: np.ndarray, per_literal: int, per_clause: int, work: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cost reached and the lower bound, for each table."""
    reached, floors = np.empty(len(tables), np.int64), np.empty(len(tables), np.int64)
    for i in range(len(tables)):
        ones, ones_floor, zeros, zeros_floor = search_both(tables[i], per_literal, per_clause, work)
        reached[i] = min(
            total_cost(ones.cover.costs, ones.best), total_cost(zeros.cover.costs, zeros.best)
        )
        floors[i] = min(ones_floor, zeros_floor)
    return reached, floors
