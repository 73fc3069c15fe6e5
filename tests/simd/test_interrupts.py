import signal

import numpy as np
import pytest

from occamlab._simd.interrupts import plain_interrupts
from occamlab.counts.tally import tally
from tests.runs.toys import interrupting_on


def test_a_signal_during_a_compiled_sort_is_a_keyboard_interrupt():
    words = np.arange(10**6, dtype=np.uint64)[:, None]
    groups, counts = np.zeros(len(words), np.uint8), np.ones(len(words), np.int64)
    tally(words[:2], groups[:2], counts[:2])  # compiles

    def sort_until_interrupted():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        while True:
            tally(words, groups, counts)

    with interrupting_on(signal.SIGVTALRM), pytest.raises(KeyboardInterrupt):
        sort_until_interrupted()


def test_other_system_errors_pass():
    with pytest.raises(SystemError), plain_interrupts():
        raise SystemError from ValueError()
