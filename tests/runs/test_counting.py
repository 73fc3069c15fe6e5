from concurrent.futures import ThreadPoolExecutor

import numpy as np

from occamlab.counts.running import counting
from occamlab.counts.tally import combine
from tests.runs.toys import Zipfian


def tasks(wanted, executor=None):
    return list(counting.tally_draws(Zipfian(chunk_size=10), 0, wanted, executor, "Toy"))


def same(first, second):
    sums = [combine([tally for _, tally in results]) for results in (first, second)]
    return all(map(np.array_equal, *sums))


def test_an_executor_gets_fewer_tasks_with_the_same_sum():
    plain = tasks([range(5003)])
    with ThreadPoolExecutor(2) as pool:
        grouped = tasks([range(5003)], pool)
    assert len(plain) == 501
    assert len(grouped) < 100
    assert [draw for draws, _ in grouped for draw in draws] == list(range(5003))
    assert same(plain, grouped)


def test_draws_may_be_cut_inside_a_chunk_or_a_body():
    assert same(tasks([range(95)]), tasks([range(13), range(13, 17), range(17, 95)]))
