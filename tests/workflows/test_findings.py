from types import SimpleNamespace

import pytest

from occamlab import Estimate
from occamlab.workflows.bounding import BoundResult
from occamlab.workflows.findings import bound_finding
from occamlab.workflows.trial import Trial


@pytest.mark.parametrize(
    ("bound", "tone", "words"),
    [(0.30, "good", "bounded by"), (0.38, "neutral", "barely"), (0.41, "neutral", "uninformative")],
)
def test_a_bound_is_good_news_only_when_clearly_under_the_majoritys_error(bound, tone, words):
    evidence = SimpleNamespace(conflicts=0, converged=True, stable=True)
    result = BoundResult(700, evidence, Estimate(bound, None, ""), Estimate(0.40, 0.016, ""))
    finding = bound_finding(result, Trial(700))
    assert finding.tone == tone
    assert words in finding.title
