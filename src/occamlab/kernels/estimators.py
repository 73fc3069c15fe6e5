"""scikit-learn estimators: ridge regression with a network's kernel."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from occamlab import kernels
from occamlab.arguments import one_of, real_number
from occamlab.errors import InputError
from occamlab.gp.matrices import Whitener
from occamlab.gp.problem import MAX_INPUTS

_BATCH = 1000
_DIAGONAL_BATCH = 100  # a batch's own kernel is computed for its diagonal alone


class _KernelRidge(BaseEstimator):
    def __init__(
        self,
        model: Any = "mlp",
        *,
        kernel: str = "nngp",
        init: Any = None,
        ridge: float = 1e-3,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.kernel = kernel
        self.init = init
        self.ridge = ridge
        self.seed = seed

    def _matrix(self, x: np.ndarray, x2: np.ndarray | None = None) -> kernels.Kernel:
        compute = getattr(kernels, one_of("kernel", self.kernel, ["nngp", "ntk"]))
        return compute(self.model, x, x2, init=self.init, seed=self.seed)

    def _fit(self, x: np.ndarray, targets: np.ndarray) -> None:
        ridge = real_number("ridge", self.ridge, 0)
        kernel = self._matrix(x)
        self._sampled = kernel.stderr is not None
        if self._sampled and len(x) > MAX_INPUTS - _BATCH:
            raise InputError(
                f"A Monte Carlo kernel takes at most {MAX_INPUTS - _BATCH:,} training inputs, "
                f"not {len(x):,}: the test inputs must be sampled with them."
            )
        self._x, self._targets = x, targets
        self.method_ = kernel.method
        self.noise_variance_ = ridge * float(kernel.matrix.diagonal().mean())
        if not self._sampled:
            self._whiten = Whitener(kernel.matrix, self.noise_variance_)
            self._weights = self._whiten.solve(targets)

    def _inputs(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, x, reset=False, dtype=np.float64, allow_nd=True)

    def _batches(self, x: np.ndarray, spread: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The posterior mean of each batch, and its variance if `spread`, or else nothing."""
        m, size = len(self._x), _DIAGONAL_BATCH if spread and not self._sampled else _BATCH
        if x.shape[1:] != self._x.shape[1:]:
            raise InputError(f"An input has shape {x.shape[1:]}, but {self._x.shape[1:]} in fit.")
        for start in range(0, len(x), size):
            batch = x[start : start + size]
            if self._sampled:
                # The inverse magnifies any difference between the draws behind K(X, X) and
                # K(X, x), so both come from the same networks.
                joint = self._matrix(np.concatenate([self._x, batch])).matrix
                whiten, cross = Whitener(joint[:m, :m], self.noise_variance_), joint[:m, m:]
                weights, own = whiten.solve(self._targets), joint.diagonal()[m:]
            else:
                whiten, weights = self._whiten, self._weights
                cross = self._matrix(self._x, batch).matrix
                own = self._matrix(batch).matrix.diagonal() if spread else np.zeros(0)
            yield cross.T @ weights, own - (whiten(cross) ** 2).sum(axis=0) if spread else own[:0]

    def _predict(self, x: Any, spread: bool = False) -> tuple[np.ndarray, np.ndarray]:
        means, variances = zip(*self._batches(self._inputs(x), spread), strict=True)
        return np.concatenate(means), np.sqrt(np.concatenate(variances).clip(min=0))


class KernelRegressor(MultiOutputMixin, RegressorMixin, _KernelRidge):
    """Predict K(x, X) (K(X, X) + rI)⁻¹ y, with a network's kernel K (Mingard 2025, Eq. 2.12).

    With the NNGP kernel this is the mean of the wide network's Bayesian posterior. With the
    tangent kernel and no ridge it is the mean of wide networks trained to convergence.

    Args:
        model: An `nn.Module`, a function that builds one, or a name such as "mlp:depth=2".
        kernel: "nngp" or "ntk".
        init: A `Gaussian`, or None for the model's own initialisation.
        ridge: r, as a share of the mean of K(x, x) over the training inputs.
        seed: Fixes the draws of a Monte Carlo kernel.

    Attributes:
        method_: How the kernel was obtained.
        noise_variance_: r.

    >>> x = np.linspace(-1, 1, 21)[:, None]
    >>> KernelRegressor("mlp:depth=1", ridge=1e-8).fit(x, x[:, 0] ** 2).predict([[0.55]]).round(2)
    array([0.3])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """X has at most 10,000 rows, each of the shape that the model takes."""
        X, y = validate_data(
            self, X, y, dtype=np.float64, copy=True, allow_nd=True, multi_output=True
        )
        self._fit(X, np.array(y, dtype=np.float64))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """As in scikit-learn, `return_std` adds the posterior's standard deviation (Eq. 2.15)."""
        if return_std and self.kernel == "ntk":
            raise InputError(
                "Trained networks do not spread as a posterior of the tangent kernel does. "
                "Use occamlab.gp.dynamics for their variance."
            )
        mean, deviation = self._predict(X, return_std)
        if not return_std:
            return mean
        return mean, np.broadcast_to(deviation, mean.T.shape).T.copy()


class KernelClassifier(ClassifierMixin, _KernelRidge):
    """`KernelRegressor` on targets of ±1: one output for two classes, or one for each class.

    See Lee et al., *Deep neural networks as Gaussian processes* (arXiv:1711.00165). The outputs
    are scores and no probabilities. The arguments and attributes are the regressor's, with
    `classes_`.

    >>> x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> KernelClassifier().fit(x, ["even", "odd", "odd", "even"]).predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """X has at most 10,000 rows, each of the shape that the model takes."""
        X, y = validate_data(self, X, y, dtype=np.float64, copy=True, allow_nd=True)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds only one class; a classifier needs two or more.")
        targets = np.where(labels[:, None] == np.arange(len(classes)), 1.0, -1.0)
        self._fit(X, targets[:, 1] if len(classes) == 2 else targets)
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        return self._predict(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]
