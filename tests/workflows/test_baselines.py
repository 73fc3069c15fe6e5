"""The linear baseline, and the scorecard that sets a model beside it."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from occamlab.data.examples import Arrays, Examples, Split
from occamlab.data.tasks import Classification, task_of
from occamlab.report.terminal import training_text
from occamlab.workflows.baselines import linear_baseline
from occamlab.workflows.scorecard import scorecard

pytestmark = pytest.mark.filterwarnings("error")
ABC = ("a", "b", "c")


def halves(x, y, rows, **described):
    return Split(Arrays(x[:rows], y[:rows], **described), Arrays(x[rows:], y[rows:], **described))


def fitted(split):
    return linear_baseline(split, task_of(split.train), 0)


@dataclass(frozen=True, eq=False, repr=False)
class Lazy(Examples):
    """A million rows, whose class is their number's parity."""

    reads: list
    width: int = 2

    def __len__(self):
        return 10**6

    def take(self, rows, rng=None):
        self.reads.extend(rows)
        return np.repeat(rows[:, None] % 2, self.width, axis=1).astype(np.float32), rows % 2

    fingerprint = groups = None


def test_logistic_regression_reaches_the_bayes_error_in_any_units():
    rng, before = np.random.default_rng(0), np.random.get_state()[1].copy()  # noqa: NPY002
    y = rng.integers(2, size=3000)
    x = rng.normal(size=(3000, 3)) + np.outer(2 * y - 1, [1, 0, 0])
    found = fitted(halves(x * [1e-6, 1e5, 1] + 7, y, 1000, classes=ABC[:2]))
    assert found.error.value == pytest.approx(norm.cdf(-1), abs=3 * found.error.stderr)
    assert (found.train_rows, found.row_errors.shape) == (1000, (2000,))
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_ridge_reaches_the_noise_in_the_targets_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 4))
    y = 1e6 + 500 * x[:, :2] + 3 * rng.normal(size=(1500, 2))
    error = fitted(halves(x, y, 500, targets=("u", "v"))).error
    assert error.value == pytest.approx(3, abs=3 * error.stderr)


def test_copies_of_a_row_do_not_earn_noise_a_weak_penalty():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(460, 80)), rng.integers(2, size=460)
    rows = np.concatenate([np.tile(np.arange(60), 4), np.arange(60, 460)])
    assert fitted(halves(x[rows], y[rows], 240, classes=ABC[:2])).log_loss < np.log(2) + 0.1


@pytest.mark.parametrize("labels", [[0, 2] * 10, [2] * 20, [0] + [2] * 19, [0, 2]])
def test_rare_and_absent_classes_have_a_finite_loss(labels):
    y = np.array([*labels, 1, 2])
    found = fitted(halves(y[:, None].astype(np.float32), y, len(labels), classes=ABC))
    assert found.row_errors.tolist() == [True, False]
    assert np.isfinite(found.log_loss)


def test_tokens_are_counted_wherever_they_stand():
    rng = np.random.default_rng(0)
    x, y = rng.integers(4, 30, size=(300, 8)), rng.integers(2, size=300)
    x[np.arange(300), rng.integers(8, size=300)], x[-1, x[-1].argmax()] = 2 + y, 99
    assert fitted(halves(x, y, 200, classes=ABC[:2], kind="tokens")).error.value == 0


def test_lazy_rows_are_sampled_and_huge_ones_are_left_alone():
    reads = []
    found = fitted(Split(*[Lazy(reads, classes=ABC[:2])] * 2))
    assert (found.error.value, found.train_rows) == (0, 2000)
    assert len(reads) < 4100
    reads.clear()
    assert fitted(Split(*[Lazy(reads, 150_000, classes=ABC[:2])] * 2)) is None
    assert len(reads) < 5


def test_part_of_an_array_is_not_taken_for_lazy_rows():
    x = np.random.default_rng(0).normal(size=(6000, 1))
    split = halves(x, x[:, 0], 3000, targets=("u",))
    found = fitted(Split(*(part.subset(np.arange(2500)) for part in split)))
    assert (found.train_rows, len(found.row_errors)) == (2500, 2500)


def test_the_scorecard_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(3, size=400, p=[0.1, 0.7, 0.2])
    scores = rng.normal(size=(400, 3)) + np.eye(3)[y]
    split, scores, y = halves(scores, y, 200, classes=ABC), scores[200:], y[200:]
    card = scorecard(split, Classification(ABC), scores, y, 0)
    assert card["training"] == {
        "balanced_error": pytest.approx(1 - balanced_accuracy_score(y, scores.argmax(1))),
        "auc": pytest.approx(roc_auc_score(y, softmax(scores, axis=1), multi_class="ovr")),
        "unequal_classes": True,
    }
    constant = card["baselines"]["constant"]
    assert (constant["error"], constant["auc"]) == (np.mean(y != 1), 0.5)
    assert scorecard(split, Classification(ABC), scores, 0 * y, 0)["training"]["auc"] is None


def test_the_text_sets_each_target_beside_the_baselines():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    split = halves(x, x * [1000, 1] + 50, 100, targets=("price", "age"))
    task, y = task_of(split.train), split.test.y
    card = scorecard(split, task, task.standard_scores(y + np.array([20, 0.5])), y, 0)
    assert card["training"]["target_errors"] == pytest.approx([20, 0.5])
    summary = json.loads(
        (Path(__file__).parents[1] / "stored/format_1/training/summary.json").read_text()
    )
    summary["data"] |= {"task": "regression", "targets": ["price", "age"]}
    summary["training"] |= card["training"]
    text = training_text(summary | {"baselines": card["baselines"]})
    mean_error = np.sqrt(np.mean((y[:, 1] - split.train.y[:, 1].mean()) ** 2))
    age = next(line.split() for line in text.splitlines() if line.startswith("  age"))
    assert [float(cell) for cell in age[1:]] == pytest.approx([0.5, 0, mean_error], abs=0.01)
    assert "Ridge regression" in text
    assert "%" not in text
