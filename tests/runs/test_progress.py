"""What a long run says that it will cost, by a clock that the test moves."""

import re

import pytest

from occamlab.counts.running.progress import Meter, expect_growth, expect_memory


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def work(self, meter, steps, seconds_each):
        for _ in range(steps):
            self.now += seconds_each
            meter.advance(1)


@pytest.fixture
def clock():
    return Clock()


def test_a_long_run_says_its_cost_once_in_its_first_seconds(clock, capsys):
    with Meter("Sampling (draws)", 1000, clock) as meter:
        clock.work(meter, 8, 0.6)
        out, said = capsys.readouterr()
        assert re.fullmatch(r"Sampling: about 9.9 min to go, and \d+\.\d GB of memory\.\n", said)
        clock.work(meter, 992, 0.6)
    assert (out, capsys.readouterr().err) == ("", "")


@pytest.mark.parametrize("total", [1000, None])
def test_compiling_does_not_make_a_short_run_seem_long(clock, capsys, total):
    with Meter("Training", total, clock) as meter:
        clock.work(meter, 1, 20)
        clock.work(meter, 999, 0.03)
    assert capsys.readouterr().err == ""


def test_a_run_that_slows_down_corrects_itself(clock, capsys):
    with Meter("Training", 1000, clock) as meter:
        clock.work(meter, 50, 0.1)
        clock.work(meter, 950, 0.3)
    assert capsys.readouterr().err.count("to go") == 2


def test_the_outermost_speaks_for_its_short_parts_before_one_is_done(clock, capsys):
    with Meter("Candidates", 10, clock), Meter("Training", 300, clock) as inner:
        expect_memory(500 * 10**9)
        clock.work(inner, 40, 0.1)
        assert re.match(
            r"Candidates: about 4.9 min to go, and 50\d\.\d GB", capsys.readouterr().err
        )


def test_results_that_pile_up_are_counted_to_the_end(clock, capsys):
    with Meter("Sampling", 1001, clock) as meter:
        expect_growth(4 * 10**9)
        clock.work(meter, 4, 1)
    assert re.search(r"and 1?(99|00)\d\.\d GB", capsys.readouterr().err)


def test_unequal_stages_count_by_their_sizes(clock, capsys):
    with Meter("Audit", 8, clock) as outer:
        outer.begin(2)
        with Meter("Training", 600, clock) as inner:
            clock.work(inner, 600, 0.1)
        assert re.fullmatch(r"Audit: about 3.9 min to go.*\n", capsys.readouterr().err)
        outer.begin(1)
        with Meter("Kernel fit", 1020, clock) as inner:  # which is added, and not multiplied
            clock.work(inner, 1020, 1)
        outer.begin(5)
    assert re.fullmatch(r"Audit: about 19 min to go.*\n", capsys.readouterr().err)


def test_an_inner_part_is_not_multiplied_by_an_outer_count_of_rows(clock, capsys):
    with Meter("Labels", 60_000, clock), Meter("Kernel", 100, clock) as inner:
        clock.work(inner, 100, 0.1)
    assert capsys.readouterr().err == ""
