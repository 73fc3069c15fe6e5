"""The scaling of data that AGD assumes (Bernstein et al., arXiv:2304.05187, Prescription 1)."""

import math
from typing import Any

import numpy as np
import torch

from occamlab._core.arguments import numeric_array, whole_number
from occamlab._core.errors import InputError

MAX_VALUES = 2 * 10**9  # one-hot rows for all of ImageNet


def scale_inputs(x: Any) -> torch.Tensor:
    """Each input at norm sqrt(d), for d features. An input of zeros stays as it is.

    >>> scale_inputs([[3.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]])
    tensor([[2., 0., 0., 0.],
            [0., 0., 0., 0.]])
    """
    array = numeric_array("x", x)
    if array.ndim < 2 or array.size == 0:
        raise InputError(f"x must hold one input in each row; its shape is {array.shape}.")
    rows = array.reshape(len(array), -1)
    sizes = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float) / rows.shape[1])
    # Only a tensor's float64 is deliberate: it is NumPy's default, but not a model's.
    is_double = isinstance(x, torch.Tensor) and x.dtype == torch.float64
    scaled = np.empty(rows.shape, np.float64 if is_double else np.float32)
    np.divide(rows, np.where(sizes > 0, sizes, 1)[:, None], out=scaled, casting="same_kind")
    return _beside(x, scaled.reshape(array.shape))


def scale_targets(y: Any, classes: int) -> torch.Tensor:
    """Class indices as one-hot rows of norm sqrt(classes).

    >>> scale_targets([2, 0], 4)
    tensor([[0., 0., 2., 0.],
            [2., 0., 0., 0.]])
    """
    labels = numeric_array("y", y)
    classes = whole_number("classes", classes, 2, MAX_VALUES // max(1, labels.size))
    if ((labels < 0) | (labels >= classes) | (labels % 1 != 0)).any():
        raise InputError(f"y must hold class indices, whole numbers from 0 to {classes - 1}.")
    one_hot = labels[..., None] == np.arange(classes)
    return _beside(y, one_hot * np.float32(math.sqrt(classes)))


def _beside(original: Any, result: np.ndarray) -> torch.Tensor:
    tensor = torch.from_numpy(result)
    return tensor.to(original.device) if isinstance(original, torch.Tensor) else tensor
