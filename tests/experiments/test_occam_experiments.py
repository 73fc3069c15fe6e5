import numpy as np
import pytest

from occamlab_experiments.setups.occam.priors import Net
from tests.experiments.running import tiny


@pytest.mark.slow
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
def test_a_claim_holds_even_at_a_small_scale(name, holds):
    claims = tiny(name)["claims"]
    assert [c["verdict"] for c in claims if c["statement"].startswith(holds)] == ["holds"]


@pytest.mark.slow
def test_sgd_leads_a_chain_that_has_barely_begun_on_simple_targets():
    *_, entropy, patterns = tiny("fig-c.8")["claims"]
    assert all(claim["value"] > 4 * claim["stderr"] for claim in (entropy, patterns))


@pytest.mark.slow
def test_the_ordered_prior_gives_the_constants_their_published_share():
    # Mingard, Rees, Valle-Pérez and Louis counted 0.1864 in 1e8 draws.
    x = np.unpackbits(np.arange(128, dtype=np.uint8)[:, None], axis=1)[:, 1:]
    counts = Net(1.0).sample(x, 100_000, 0)
    constants = [counts.probability(label * 128) for label in "01"]
    total, stderr = (sum(getattr(p, name) for p in constants) for name in ("value", "stderr"))
    assert total == pytest.approx(0.1864, abs=3.3 * stderr)
