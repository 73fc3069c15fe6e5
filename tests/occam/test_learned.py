import numpy as np
import pytest

import occamlab as ol
from occamlab.complexity import lz
from occamlab.occam import JointLaw, error_by_complexity, joint_law

X, MODEL = ol.data.hypercube(4), "mlp:depth=1,width=32"
PARITY = X.sum(axis=1) % 2


def test_the_joint_law_pairs_each_fitted_function_with_its_own_error():
    with pytest.warns(RuntimeWarning, match="did not fit"):
        trained = ol.sample_trained(MODEL, X, PARITY, 60, train_size=8, lr=0.02, max_steps=25)
    law = joint_law(trained)
    assert 0 < law.unfitted == 60 - len(law.error) < 60
    assert law.complexity.tolist() == [lz(f) for f in trained.functions]
    np.testing.assert_allclose(law.error, (trained.functions != PARITY).sum(axis=1) / 8)


def test_the_table_and_the_caps():
    law = JointLaw(np.array([8.0, 4, 8, 8]), np.array([0.5, 0, 0.5, 0]), 0)
    assert [part.tolist() for part in law.table()] == [[4, 8], [0, 0.5], [[0.25, 0], [0.25, 0.5]]]
    curve = law.capped([2, 4, 8])
    assert curve.runs.tolist() == [0, 1, 4]
    np.testing.assert_allclose(curve.mean, [np.nan, 0, 0.25])
    np.testing.assert_allclose(curve.stderr, [np.nan, np.nan, (1 / 12) ** 0.5 / 2])
    assert law.capped().complexity.tolist() == [4, 8]


@pytest.mark.slow
def test_each_target_keeps_its_own_runs_when_some_do_not_fit():
    targets, options = [X[:, 0], PARITY, 0 * PARITY], {"lr": 0.02, "max_steps": 20}
    with pytest.warns(RuntimeWarning, match="did not fit"):
        curve = error_by_complexity(MODEL, X, targets, 50, train_size=10, **options)
    assert curve.complexity.tolist() == [lz(f) for f in targets]
    assert curve.runs[2] == 50 > curve.runs[1]
    assert curve.runs.sum() + curve.unfitted == 150
    alone = ol.sample_trained(MODEL, X, targets[2], 200, train_size=10, seed=1, **options)
    expected = alone.mean_test_error()
    assert abs(curve.mean[2] - expected.value) <= 3.3 * np.hypot(curve.stderr[2], expected.stderr)
    assert (curve.errors[1] >= 1 / 3).all()


def test_mistakes_are_named():
    with pytest.raises(ol.InputError, match="result of sample_trained"):
        joint_law([0.1])
    with pytest.raises(ol.InputError, match="no test error"):
        joint_law(ol.sample_trained(MODEL, X, X[:, 0], 1, train_size=16, lr=0.02))
    with pytest.raises(ol.InputError, match="a function in each row"):
        error_by_complexity(MODEL, X, PARITY, 5, train_size=8)
    with pytest.raises(ol.InputError, match="limit of 15"):
        error_by_complexity(MODEL, X, [PARITY], 5, train_size=16)
