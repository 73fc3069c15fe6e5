import numpy as np
import pytest
import torch

from occamlab.workflows.audit import verdict
from occamlab.workflows.audit.auditing import audit_problem

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 4)).astype(np.float32)
SIDE, XOR = X[:, :2].sum(1) > 0, X[:, 0] * X[:, 1] > 0
BLURRED = X[:, :2].sum(1) + 2 * RNG.normal(size=1000)


def one_small_step(module, x, y):
    torch.nn.functional.cross_entropy(module(x), y).backward()
    torch.optim.SGD(module.parameters(), 1e-3).step()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "x", "y", "trainer", "cause", "words"),
    [
        ("perceptron", X, XOR, None, "architecture", "for the table model"),
        ("mlp:depth=1", X, XOR, one_small_step, "training", "under occamlab train"),
        ("mlp:depth=1", X, BLURRED, None, "labels", "more rows would help little"),
        ("mlp:depth=1", X, SIDE ^ (RNG.random(1000) < 0.15), None, "labels", "look wrong"),
        ("mlp:depth=1", np.column_stack([X, BLURRED > 0]), BLURRED > 0, None, "data", "4"),
        (None, X[:300], np.sin(2 * X[:300]).sum(1), None, "data", "ten times"),
    ],
    ids=["linear", "trainer", "noise", "flips", "leak", "few rows"],
)
def test_the_verdict_names_the_planted_cause(model, x, y, trainer, cause, words):
    options = {"test": None, "seed": 0, "device": "cpu", "effort": "quick", "trainer": trainer}
    section = verdict.section(audit_problem(model, (x, y), **options))
    (finding,) = section.findings
    assert (finding.key, section.summary["verdict"]["cause"]) == (f"verdict-{cause}", cause)
    assert words in finding.detail


def verdict_of(model, x, y, effort):
    problem = audit_problem(model, (x, y), test=None, seed=0, device="cpu", effort=effort)
    return verdict.section(problem).summary["verdict"]


@pytest.mark.parametrize(
    ("x", "y"),
    [(X[:12] + 5 * SIDE[:12, None], SIDE[:12]), (X[:200], np.arange(200) < 2)],
    ids=["two test rows", "the rare class is never predicted"],
)
def test_no_mistakes_by_luck_do_not_clear_the_model(x, y, small_effort):
    found = verdict_of("mlp:depth=1", x, y, small_effort)
    assert (found["errors"]["trained"], found["cause"]) == (0, "data")


def test_a_linear_layer_that_loses_to_a_linear_model_is_badly_trained(small_effort):
    x = X[:400, :1] + 0.02 * X[:400]  # what tells the classes apart is a narrow direction
    found = verdict_of("perceptron", x, x[:, 1] > x[:, 2], small_effort)
    assert found["better"]
    assert found["cause"] == "training"
