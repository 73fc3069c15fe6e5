import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count, islice

import pytest

from occamlab._core.errors import InputError
from occamlab.counts.running.cores import available_cores
from occamlab.counts.running.pool import ordered_map


def test_results_come_in_order_and_work_in_flight_is_bounded():
    items = count()
    with ThreadPoolExecutor(3) as pool:
        assert list(islice(ordered_map(abs, items, pool), 50)) == list(range(50))
    assert next(items) <= 50 + 4 * 3


def test_an_error_in_a_worker_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda item: 1 / item, [2, 1, 0, 1]))


def test_omp_num_threads_caps_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert available_cores() == 1


@pytest.mark.slow
def test_a_process_pool_unpacks_a_closure_once_and_a_bad_executor_is_refused():
    seen = []

    def remember(item):
        seen.append(item)
        return len(seen)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(ordered_map(remember, "abcdef", pool)) == [1, 2, 3, 4, 5, 6]
    assert not seen
    with pytest.raises(InputError, match="Executor or a Dask Client"):
        list(ordered_map(abs, [1], "tcp://127.0.0.1:8786"))
