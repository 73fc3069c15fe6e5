"""Ways to shrink a set-cover problem that keep one of its optima, and a quick first cover.

`rows` are still to be covered, `columns` are still on offer, and `chosen` are taken.
"""

import numpy as np

from occamlab._simd.bitsets import add, count_shared, discard, list_shared, lowest_bit, members
from occamlab._simd.caching import cached_jit
from occamlab.complexity.dnf_primes import Cover


@cached_jit
def take(
    rows_of: np.ndarray, column: int, rows: np.ndarray, columns: np.ndarray, chosen: np.ndarray
) -> None:
    add(chosen, column)
    discard(columns, column)
    for word in range(len(rows)):
        rows[word] &= ~rows_of[column, word]


@cached_jit
def total_cost(costs: np.ndarray, chosen: np.ndarray) -> int:
    total = 0
    for column in members(chosen):
        total += costs[column]
    return total


@cached_jit
def reduce(cover: Cover, rows: np.ndarray, columns: np.ndarray, chosen: np.ndarray) -> bool:
    """Take essential columns and drop dominated lines, in place. False if no cover is left."""
    rows_of, columns_of = cover.rows_of, cover.columns_of
    shared = np.empty(max(len(rows_of), len(columns_of)), np.int64)
    common_rows, common_columns = np.empty_like(rows), np.empty_like(columns)
    changed = True
    while changed:
        changed = False
        for row in members(rows):
            if rows[row >> 6] >> (row & 63) & 1:
                offers = count_shared(columns_of[row], columns)
                if offers == 0:
                    return False
                if offers == 1:
                    list_shared(columns_of[row], columns, shared)
                    take(rows_of, shared[0], rows, columns, chosen)
        for column in members(columns):
            # Another column that covers all of this one's rows at no more cost can stand in.
            if not _supersets(column, rows_of, columns_of, rows, columns, common_columns):
                discard(columns, column)
                continue
            for other in range(list_shared(common_columns, common_columns, shared)):
                if cover.costs[shared[other]] <= cover.costs[column]:
                    discard(columns, column)
                    changed = True
                    break
        for row in members(rows):
            # A row that lies in all of this one's columns will be covered along with it.
            if rows[row >> 6] >> (row & 63) & 1:
                _supersets(row, columns_of, rows_of, columns, rows, common_rows)
                for word in range(len(rows)):
                    changed |= common_rows[word] != 0
                    rows[word] &= ~common_rows[word]
    return True


@cached_jit
def _supersets(
    line: int,
    sets: np.ndarray,
    transposed: np.ndarray,
    within: np.ndarray,
    among: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Find the other lines whose sets hold all of this line's. False if its set is empty."""
    for word in range(len(out)):
        out[word] = among[word]
    discard(out, line)
    occupied = False
    for word in range(len(within)):
        left = sets[line, word] & within[word]
        while left:
            occupied = True
            member, remaining = 64 * word + lowest_bit(left), 0
            left &= left - 1
            for other in range(len(out)):
                out[other] &= transposed[member, other]
                remaining |= out[other]
            if not remaining:
                return True
    return occupied


@cached_jit
def complete_greedily(
    cover: Cover, rows: np.ndarray, columns: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """`chosen`, with the columns that cover most for their cost, less those then not needed."""
    rows_of, columns_of, costs = cover.rows_of, cover.columns_of, cover.costs
    rows, columns, chosen = rows.copy(), columns.copy(), chosen.copy()
    offers = members(columns)
    gains, shared = np.zeros(len(costs), np.int64), np.empty(len(costs), np.int64)
    covered, picks = np.empty(len(columns_of), np.int64), np.empty(len(offers), np.int64)
    for column in offers:
        gains[column] = count_shared(rows_of[column], rows)
    picked = 0
    while count_shared(rows, rows):
        best = offers[0]
        for column in offers:
            if gains[column] * costs[best] > gains[best] * costs[column]:
                best = column
        for row in covered[: list_shared(rows_of[best], rows, covered)]:
            for other in range(list_shared(columns_of[row], columns, shared)):
                gains[shared[other]] -= 1
        take(rows_of, best, rows, columns, chosen)
        picks[picked] = best
        picked += 1
    for column in picks[:picked]:
        for row in members(rows_of[column]):
            if count_shared(columns_of[row], chosen) == 1:
                break
        else:
            discard(chosen, column)
    return chosen
