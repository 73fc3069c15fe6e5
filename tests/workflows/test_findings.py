from types import SimpleNamespace

import pytest

from occamlab import Estimate
from occamlab.workflows.bounding import BoundResult
from occamlab.workflows.findings import bound_finding, training_finding
from occamlab.workflows.trial import Trial, Trials


@pytest.mark.parametrize(
    ("bound", "tone", "words"),
    [(0.30, "good", "bounded by"), (0.38, "neutral", "barely"), (0.41, "neutral", "uninformative")],
)
def test_a_bound_is_good_news_only_when_clearly_under_the_majoritys_error(bound, tone, words):
    evidence = SimpleNamespace(conflicts=0, converged=True, stable=True)
    result = BoundResult(700, evidence, Estimate(bound, None, ""), Estimate(0.40, 0.016, ""))
    finding = bound_finding(result, Trial(700), classes=2)
    assert finding.tone == tone
    assert words in finding.title


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("error", [0.1, 0.5])
def test_a_headline_says_when_its_error_is_not_the_full_tasks(classes, error):
    evidence = SimpleNamespace(conflicts=0, converged=True, stable=True)
    bound = BoundResult(700, evidence, Estimate(0.3, None, ""), Estimate(0.5, 0.01, ""))
    trial = Trial(700, 100, 200, 0.0, Estimate(error, 0.01, ""))
    titles = [
        bound_finding(bound, Trial(700), classes).title,
        training_finding(Trials(trial, trial), bound, classes).title,
    ]
    assert [("two-class" in title) for title in titles] == [classes > 2] * 2
