import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from torch.nn import functional

from occamlab import InputError
from occamlab.data.tasks import Classification
from occamlab.optim import scale_targets

TASK = Classification(("a", "b", "c", "d", "e"))
SCORES, LABELS = torch.linspace(-2, 3, 30).sin().view(10, 3), torch.arange(10) % 3
ONE, BINARY = torch.tensor([[2.0], [0.0], [-1.0]]), torch.tensor([1, 1, 0])
LOGISTIC = functional.binary_cross_entropy(ONE[:, 0].sigmoid(), 1.0 * BINARY, reduction="none")


@pytest.mark.parametrize(
    ("name", "scores", "labels", "expected"),
    [
        ("mse", SCORES, LABELS, (SCORES - scale_targets(LABELS, 3)).square().sum(1) / (2 * 3)),
        ("square", ONE, BINARY, torch.tensor([0.5, 0.5, 0.0])),
        (None, SCORES, LABELS, -SCORES.softmax(1)[range(10), LABELS].log()),
        ("bce", ONE, BINARY, LOGISTIC),
    ],
)
def test_losses_follow_their_formulas(name, scores, labels, expected):
    loss = TASK.loss_name(name)
    torch.testing.assert_close(TASK.loss(loss, scores, labels, "none"), expected)
    torch.testing.assert_close(TASK.loss(loss, scores, labels), expected.mean())
    if loss == "cross-entropy":
        np.testing.assert_allclose(TASK.log_losses(scores.numpy(), labels.numpy()), expected, 1e-5)


def test_an_unknown_loss_is_named():
    with pytest.raises(InputError, match="loss must be one of"):
        TASK.loss_name("hinge")


def test_errors_and_baselines():
    assert TASK.row_errors(ONE, BINARY).tolist() == [False, True, False]
    perfect = TASK.error(np.zeros(100, bool))
    assert (perfect.value, perfect.stderr) == (0, pytest.approx(0.01))
    # The test rows' commonest class is not the one that is answered.
    assert TASK.baseline(np.array([0, 2, 2]), np.array([1] * 7)).value == 0.8
    assert TASK.baseline_log_loss(np.array([0, 2, 2])) == pytest.approx(entropy([1, 2]))


def test_the_two_class_task_takes_the_first_half_against_the_rest():
    two = TASK.binary()
    assert (TASK.outputs, two.outputs, two.classes) == (5, 1, ("a, b", "c, d, e"))
    assert two.targets(TASK.targets(np.arange(5))).tolist() == [0, 0, 1, 1, 1]
    assert two.binary() is two


@pytest.mark.slow
def test_a_task_needs_no_torch():
    program = "import sys, occamlab.data.tasks; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
