import pytest

from tests.experiments.running import tiny, verdicts

pytestmark = pytest.mark.slow


def test_parity_gains_from_a_finite_width():
    assert verdicts(tiny("finite-width"))[:2] == ["holds", "holds"]


def test_an_upper_limit_decides_nothing():
    summary = tiny("finite-width", resized={"effort": 1e-6})
    assert verdicts(summary)[0] == "inconclusive"
    assert any("upper limit" in note for note in summary["notes"])
