"""scikit-learn estimators: ridge regression with a network's kernel."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from occamlab._core.arguments import numeric_array, one_of, real_number, seed_number
from occamlab._core.errors import InputError
from occamlab.data.copies import copy_groups
from occamlab.gp.fitting import ScaledFit, likeliest_ridges
from occamlab.gp.matrices import MAX_INPUTS
from occamlab.gp.regression import missed_targets
from occamlab.kernels.covariance import nngp, ntk
from occamlab.kernels.kernel import Kernel

_BATCH = 1000
_DIAGONAL_BATCH = 100  # a batch's own kernel is computed for its diagonal alone
_ROWS = {"dtype": np.float64, "accept_sparse": "csr", "allow_nd": True}


class _KernelRidge(BaseEstimator):
    def __init__(
        self,
        model: Any = "mlp",
        *,
        kernel: str = "nngp",
        init: Any = None,
        ridge: float | None = None,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.kernel = kernel
        self.init = init
        self.ridge = ridge
        self.seed = seed

    def _matrix(self, x: np.ndarray, x2: np.ndarray | None = None) -> Kernel:
        compute = nngp if one_of("kernel", self.kernel, ["nngp", "ntk"]) == "nngp" else ntk
        return compute(self.model, x, x2, init=self.init, seed=self.seed)

    def _fit(self, x: Any, targets: np.ndarray, *, shared: bool) -> ScaledFit:
        """`targets` has a column for each output. They may have to share one ridge."""
        if x.shape[0] > MAX_INPUTS:
            raise InputError(f"X has {x.shape[0]:,} rows, past the limit of {MAX_INPUTS:,}.")
        ridge = None if self.ridge is None else real_number("ridge", self.ridge, 0)
        x = numeric_array("X", x)
        kernel = self._matrix(x)
        sampled, matrix = kernel.stderr is not None, kernel.matrix
        if sampled and len(x) > MAX_INPUTS - _BATCH:
            raise InputError(
                f"A Monte Carlo kernel takes at most {MAX_INPUTS - _BATCH:,} training inputs, "
                f"not {len(x):,}: the test inputs must be sampled with them."
            )
        # A row that was recorded twice would pass for proof that there is no noise.
        first = copy_groups(x)
        copied = (first != np.arange(len(x))) & (targets == targets[first]).all(axis=1)
        self._copies, level = int(copied.sum()), float(matrix.diagonal().mean())
        if ridge is None:
            # The targets' mean is taken off, and a constant in the kernel stands for its error.
            self._offset, self._constant = targets.mean(axis=0), level
            targets, matrix = targets - self._offset, matrix + level
            rows, seed = np.flatnonzero(~copied), seed_number(self.seed)
            ridges = likeliest_ridges(matrix, targets, rows, shared=shared, seed=seed)
        else:
            self._offset, self._constant = np.zeros(targets.shape[1]), 0.0
            ridges = np.full(targets.shape[1], ridge * level)
        fit = ScaledFit(matrix, targets, ridges, self._copies)
        if ridge == 0 and (missed := missed_targets(matrix @ fit.weights, targets, fit.rank)):
            warnings.warn(f"{missed} Leave ridge unset.", RuntimeWarning, stacklevel=3)
        self._x, self._targets, self._ridges = x, targets, ridges
        self._solved = None if sampled else fit
        self.method_ = kernel.method
        self.noise_variance_ = (
            ridges if len(ridges) > 1 and ridge is None and not shared else ridges[0]
        )
        return fit

    def _predict(self, x: Any, spread: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean, and its deviation if `spread`, or else nothing."""
        check_is_fitted(self)
        x = validate_data(self, x, reset=False, **_ROWS)
        if x.shape[1:] != self._x.shape[1:]:
            raise InputError(f"An input has shape {x.shape[1:]}, but {self._x.shape[1:]} in fit.")
        batches = (numeric_array("X", x[rows]) for rows in gen_batches(x.shape[0], _BATCH))
        means, deviations = zip(*(self._batch(each, spread) for each in batches), strict=True)
        return np.concatenate(means), np.concatenate(deviations)

    def _batch(self, x: np.ndarray, spread: bool) -> tuple[np.ndarray, np.ndarray]:
        m, fit = len(self._x), self._solved
        if fit is None:
            # The inverse magnifies any difference between the draws behind K(X, X) and K(X, x),
            # so both come from the same networks.
            joint = self._matrix(np.concatenate([self._x, x])).matrix + self._constant
            fit = ScaledFit(joint[:m, :m], self._targets, self._ridges, self._copies)
            cross, own = joint[:m, m:], joint.diagonal()[m:]
        else:
            cross = self._matrix(self._x, x).matrix + self._constant
            own = self._diagonal(x) + self._constant if spread else np.zeros(0)
        mean = cross.T @ fit.weights + self._offset
        return mean, fit.deviation(cross, own) if spread else np.zeros(0)

    def _diagonal(self, x: np.ndarray) -> np.ndarray:
        parts = gen_batches(len(x), _DIAGONAL_BATCH)
        return np.concatenate([self._matrix(x[rows]).matrix.diagonal() for rows in parts])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KernelRegressor(MultiOutputMixin, RegressorMixin, _KernelRidge):
    """Predict K(x, X) (K(X, X) + rI)⁻¹ y, with a network's kernel K (Mingard 2025, Eq. 2.12).

    With the NNGP kernel this is the mean of the wide network's Bayesian posterior. With the
    tangent kernel and no ridge it is the mean of wide networks trained to convergence.

    Each column of y is taken to have covariance s²(K + rI). Its scale s is fitted by the evidence,
    and by default so are r and a constant offset. So y may be in any unit.

    Args:
        model: An `nn.Module`, a function that builds one, or a name such as "mlp:depth=2".
        kernel: "nngp" or "ntk".
        init: A `Gaussian`, or None for the model's own initialisation.
        ridge: r, as a share of the mean of K(x, x) over the training inputs. If it is given, no
            offset is fitted.
        seed: Fixes the draws of a Monte Carlo kernel, and the 2,000 rows that choose r.

    Attributes:
        method_: How the kernel was obtained.
        noise_variance_: r, in the kernel's units; one for each column of y where it is fitted.
        scale_: s, for each column.
        noise_std_: The standard deviation of the noise, in the units of y, for each column.

    >>> x = np.linspace(-1, 1, 21)[:, None]
    >>> KernelRegressor("mlp:depth=1", ridge=1e-8).fit(x, x[:, 0] ** 2).predict([[0.55]]).round(2)
    array([0.3])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """X has at most 10,000 rows, each of the shape that the model takes."""
        X, y = validate_data(self, X, y, copy=True, multi_output=True, y_numeric=True, **_ROWS)
        y = numeric_array("y", y).astype(np.float64)
        fit = self._fit(X, y.reshape(len(y), -1), shared=False)
        self.scale_, self.noise_std_ = (v if y.ndim > 1 else v[0] for v in (fit.scale, fit.noise))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """As in scikit-learn, `return_std` adds a new target's deviation: Eq. 2.15, and noise."""
        if return_std and self.kernel == "ntk":
            raise InputError(
                "Trained networks do not spread as a posterior of the tangent kernel does. "
                "Use occamlab.gp.dynamics for their variance."
            )
        mean, deviation = self._predict(X, return_std)
        shape = -1, *np.shape(self.scale_)
        return (
            (mean.reshape(shape), deviation.reshape(shape)) if return_std else mean.reshape(shape)
        )


class KernelClassifier(ClassifierMixin, _KernelRidge):
    """`KernelRegressor` on targets of ±1: one output for two classes, or one for each class.

    See Lee et al., *Deep neural networks as Gaussian processes* (arXiv:1711.00165). The outputs
    are scores and no probabilities. The arguments are the regressor's, and all classes share one
    ridge. It has `method_`, `noise_variance_` and `classes_`.

    >>> x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> KernelClassifier().fit(x, ["even", "odd", "odd", "even"]).predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """X has at most 10,000 rows, each of the shape that the model takes."""
        X, y = validate_data(self, X, y, copy=True, **_ROWS)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class; a classifier needs two or more.")
        targets = np.where(labels[:, None] == np.arange(len(classes)), 1.0, -1.0)
        self._fit(X, targets[:, 1:] if len(classes) == 2 else targets, shared=True)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._predict(X)[0]
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]
