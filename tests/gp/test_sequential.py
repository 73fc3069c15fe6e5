import numpy as np

from occamlab.gp.sequential import SequentialFit


def test_one_factor_gives_what_fitting_again_would():
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(12, 5)), rng.normal(size=(12, 2))
    kernel, groups = points @ points.T, np.array([7, 1, 7, 2, 3, 3, 4, 7, 5, 6, 3, 8])
    fit, rows = SequentialFit(kernel, targets, 0.3, groups), np.arange(12)

    def predicted(row, known):
        noisy = kernel[np.ix_(known, known)] + 0.3 * np.eye(known.sum())
        return kernel[row, known] @ np.linalg.solve(noisy, targets[known])

    earlier = [predicted(row, rows < row) for row in rows]
    np.testing.assert_allclose(fit.from_earlier_rows(), earlier, atol=1e-12)
    for size in (6, 12):
        others = [predicted(row, (rows < size) & (groups != groups[row])) for row in rows[:size]]
        np.testing.assert_allclose(fit.left_out(size), others, atol=1e-12)
