from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

from occamlab.runs.pool import available_cores, ordered_map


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
