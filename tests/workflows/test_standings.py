import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from occamlab.data.examples import Arrays
from occamlab.models.reading.network import read
from occamlab.workflows.compare.promise import promise
from occamlab.workflows.compare.standings import Outlook, Standings

ROWS = 300


def scored(squares, rows=range(ROWS)):
    return {"rows": list(rows), "errors": list(squares), "losses": list(squares)}


def standings(seed=0, groups=range(ROWS)):
    return Standings(10.0, np.array(groups), np.random.default_rng(seed), is_regression=True)


def test_a_gaps_error_is_its_spread_over_other_rows_and_the_chance_follows_from_it():
    rng, gaps = np.random.default_rng(0), []
    for seed in range(60):
        shared, seeds = rng.normal(size=ROWS), np.exp(0.03 * rng.normal(size=(2, 1)))
        misses = seeds * (shared + 0.7 * rng.normal(size=(2, ROWS)))
        (found := standings(seed)).enter(dict(enumerate(map(scored, misses**2))), growth=0)
        gaps.append(found.gap(*found.order))
        expected = stats.norm.cdf(gaps[-1].value / gaps[-1].stderr)
        assert found.chances()[found.order[0]] == pytest.approx(expected, abs=0.035)
    spread, stated = np.sqrt(np.mean([[gap.value**2, gap.stderr**2] for gap in gaps], axis=0))
    assert stated / spread == pytest.approx(1, abs=0.27)  # three standard errors of 60 values
    assert sum(gap.distinguishable for gap in gaps) <= 8  # 3 are expected of equals


def test_copies_of_a_groups_rows_add_no_certainty():
    def width(copies):
        found = standings(groups=np.arange(30).repeat(copies))
        found.enter({0: scored(squares.repeat(copies), range(30 * copies))}, growth=0)
        return found.forecast(0)["high"] / found.forecast(0)["low"]

    squares = np.random.default_rng(0).exponential(size=30)
    assert width(10) == pytest.approx(width(1))


def test_those_who_sit_out_a_heat_keep_their_distance_but_a_finished_one_stays():
    found, ones = standings(), np.ones(ROWS)
    plain = dict.fromkeys(range(3), Outlook(0))
    found.enter({3: scored(25 * ones)}, growth=0)
    found.update({n: scored((n + 1) ** 2 * ones) for n in range(3)}, 1, 0, 0, plain)
    found.update({n: scored((n + 1) ** 2 * ones / 16) for n in range(2)}, 1, 0, 0, plain)
    assert [found.forecast(n)["error"] for n in range(4)] == pytest.approx([0.5, 1, 1.5, 5])


def test_a_few_groups_leave_a_gap_in_doubt():
    for groups in (1, 2):
        found, rows = standings(groups=np.arange(ROWS) % groups), np.arange(ROWS) % 2
        found.enter({0: scored(1 + 0 * rows), 1: scored(1.4 + 0.2 * rows)}, growth=0)
        assert not found.gap(0, 1).distinguishable


@pytest.mark.parametrize("shortfall", [0, 1.5])
def test_a_model_at_chance_gains_nothing_from_a_strong_rival(shortfall):
    found = Standings(0.5, np.arange(1000), np.random.default_rng(0), is_regression=False)
    rows, wrong = list(range(1000)), np.arange(1000) % 20
    results = {
        0: {"rows": rows, "errors": 1.0 * (wrong < 1), "losses": np.where(wrong < 1, 3, 0.05)},
        1: {"rows": rows, "errors": 1.0 * (wrong < 10), "losses": np.full(1000, 0.693)},
    }
    found.update(results, 1, shortfall, 0.2, dict.fromkeys(results, Outlook(0)))
    assert found.forecast(1)["error"] == pytest.approx(0.5, abs=0.035)


class Stack(nn.Module):
    def __init__(self, depth, step, spare=False):
        super().__init__()
        self.step, self.first, self.last = step, nn.Conv2d(1, 8, 3), nn.Linear(8, 2)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8))
            for _ in range(depth + spare)
        )
        self.depth = depth

    def forward(self, x):
        x = self.first(x)
        for number, layer in enumerate(self.layers):
            x = self.step(x, layer(x)) if number < self.depth else x + 0 * layer(x)
        return self.last(x.relu().mean((2, 3)))


def test_promise_sees_bypasses_blur_and_layers_that_lead_nowhere():
    def of(*arguments):
        return promise(read(lambda: Stack(*arguments), rows.x), rows, 0)

    def blurred(x, step):
        return nn.functional.avg_pool2d(x + step, 3, 1, 1)

    x = np.random.default_rng(0).normal(size=(40, 1, 10, 10)).astype(np.float32)
    rows = Arrays(x, np.arange(40) % 2)
    residual, blurring = of(6, torch.add), of(6, blurred)
    bypassed = of(6, lambda x, step: x + step / 1000)
    assert of(6, torch.add, True).weights == residual.weights == 72 + 6 * 576 + 16
    assert -8 < bypassed.sensitivity - residual.sensitivity < -4  # about ln(1/1000)
    assert blurring.detail < residual.detail - 0.5
    assert blurring.variety < residual.variety
    assert residual.score < min(bypassed.score, blurring.score)
