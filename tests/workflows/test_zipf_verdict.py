from types import SimpleNamespace

import pytest

from occamlab import Estimate
from occamlab.workflows.audit.zipf import prior_finding, zipf_verdict


def size(m, alpha, stderr, constants, last_rank=5000):
    return SimpleNamespace(
        m=m,
        last_rank=last_rank,
        alpha=alpha and Estimate(alpha, stderr, ""),
        reason="too few functions repeat",
        constant_mass=Estimate(constants, 0.001, ""),
        unseen_mass=Estimate(0.1, 0.001, ""),
    )


@pytest.mark.parametrize(
    ("small", "large", "stderr", "constants", "name", "reason"),
    [
        (0.98, 1.03, 0.01, 0.2, "zipfian", "within"),
        (0.85, 1.15, 0.01, 0.2, None, "disagree"),
        (0.90, 0.70, 0.02, 0.2, None, "disagree"),
        (1.00, 1.00, 0.20, 0.2, None, "cannot be placed"),
        (0.45, 0.50, 0.02, 0.01, "flatter", "below"),
        (0.45, 0.50, 0.02, 0.98, None, "constants"),
        (1.60, 1.65, 0.05, 0.9, "steeper", "above"),
        (0.30, None, 0.01, 0.0, None, "m = 100, too few"),
    ],
)
def test_a_verdict_needs_two_sizes_that_agree(small, large, stderr, constants, name, reason):
    sizes = size(20, small, stderr, constants), size(100, large, stderr, constants)
    verdict = zipf_verdict(sizes)
    assert verdict.name == name
    assert reason in verdict.reason
    if name:
        finding = prior_finding(sizes, verdict)
        assert name.startswith(finding.key.removesuffix("-prior"))
        assert finding.tone != "warning"


def test_a_fit_on_the_shelf_beside_the_constants_raises_no_alarm():
    sizes = size(20, 0.5, 0.02, 0.3, last_rank=150), size(100, 0.5, 0.02, 0.3, last_rank=150)
    assert zipf_verdict(sizes).name is None
