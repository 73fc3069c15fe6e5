import json

import numpy as np
import pytest

from occamlab_experiments import dfcn_runs, occam_caps, occam_priors, occam_runs, reproduction
from occamlab_experiments.figures import fig_4_2, fig_4_3, fig_c_8, fig_e_7
from occamlab_experiments.lab import Lab
from occamlab_experiments.occam_priors import Net

SMALL = {
    occam_priors: {"QUICK_DRAWS": 2000, "PARTICLES": 10},
    occam_runs: {"QUICK_RUNS": 3, "QUICK_LEVELS": (7, 150), "MAX_STEPS": 300},
    occam_caps: {"QUICK_PARTICLES": 4},
    dfcn_runs: {"QUICK_STEPS": 200},
    fig_4_2: {"QUICK_WIDTH": 10, "SIZES": (16, 32, 48)},
    fig_4_3: {"QUICK_ROWS": 10, "QUICK_DRAWS": 3, "QUICK_EPOCHS": 1, "REPEATS": 2},
    fig_c_8: {"QUICK_STEPS": 20, "QUICK_REPEATS": 2},
    fig_e_7: {"QUICK_DRAWS": 128},
}


def small_summary(name, monkeypatch):
    for module, settings in SMALL.items():
        for setting, value in settings.items():
            monkeypatch.setattr(module, setting, value)
    monkeypatch.setattr(reproduction, "experiment_figure", lambda *_: None)
    summary = reproduction.reproduce(name, Lab()).summary
    json.dumps(summary, allow_nan=False)
    assert len({len(row) for row in summary["figure"]}) == 1
    lines = [line for row in summary["figure"] for panel in row for line in panel["lines"]]
    assert all(len(line["x"]) == len(line["y"]) for line in lines)
    return summary


@pytest.mark.parametrize(
    ("name", "holds"),
    [
        ("fig-4.1", "At σ_w=8, P(K) is dominated"),
        ("fig-4.2", "As m grows"),
        ("fig-4.3", "A larger σ_w draws"),
        ("fig-e.1", "Both bounds"),
        ("fig-e.2", "So does the network"),
        ("fig-e.3", "The number of functions"),
        ("fig-e.4", "At both sizes"),
        ("fig-e.5", "Even the chaotic prior"),
        ("fig-e.6", "From σ_w=2 up"),
        ("fig-e.7", "By K_LZ"),
        ("fig-e.8", "For the simplest target"),
    ],
)
def test_a_claim_holds_even_at_a_small_scale(name, holds, monkeypatch):
    claims = small_summary(name, monkeypatch)["claims"]
    assert [c["verdict"] for c in claims if c["statement"].startswith(holds)] == ["holds"]


def test_sgd_leads_a_chain_that_has_barely_begun_on_simple_targets(monkeypatch):
    *_, entropy, patterns = small_summary("fig-c.8", monkeypatch)["claims"]
    assert all(claim["value"] > 4 * claim["stderr"] for claim in (entropy, patterns))


def test_the_ordered_prior_gives_the_constants_their_published_share():
    # Mingard, Rees, Valle-Pérez and Louis counted 0.1864 in 1e8 draws.
    x = np.unpackbits(np.arange(128, dtype=np.uint8)[:, None], axis=1)[:, 1:]
    counts = Net(1.0).sample(x, 100_000, 0)
    constants = [counts.probability(label * 128) for label in "01"]
    total, stderr = (sum(getattr(p, name) for p in constants) for name in ("value", "stderr"))
    assert total == pytest.approx(0.1864, abs=3.3 * stderr)
