"""From raw rows to a trained model's scores, and what those mean."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from occamlab._core.errors import InputError
from occamlab.data.encoding.encoding import Filled
from occamlab.data.new_rows.forms import Form, NodeRows, parts_of
from occamlab.data.tasks import class_logits
from occamlab.models.reading.image_processor import ImageProcessor
from occamlab.training.intervals import Intervals
from occamlab.training.prediction.pretrained import Tokenizer
from occamlab.training.prediction.row_wise import RowWise

_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class Blueprint:
    """What builds the model again, as JSON values.

    Attributes:
        built_in, options: A built-in model's name, with all its options.
        pretrained: A Hugging Face configuration, or timm's name. With neither, the architecture is
            the user's own.
        outputs, context: What a function that builds the model is passed.
    """

    description: str
    outputs: int
    context: dict[str, Any]
    built_in: str | None = None
    options: dict[str, Any] | None = None
    pretrained: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Predictor:
    """Rows go through `form`, any `tokenizer` or `images`, any fixed `body`, then `network`.

    With a body, the blueprint is the body's, and the network is one linear layer. `obstacle` says
    why there can be no predictions.
    """

    blueprint: Blueprint
    form: Form
    network: RowWise
    classes: tuple[str, ...]
    targets: tuple[str, ...]
    intervals: Intervals | None = None
    tokenizer: Tokenizer | None = None
    body: RowWise | None = None
    obstacle: str = ""
    images: ImageProcessor | None = None

    def in_parts(self, rows: Any, filled: Filled) -> Iterator[tuple[np.ndarray, Mapping[str, Any]]]:
        """The scores of some rows at a time, with the columns that tell those rows apart."""
        if self.obstacle:
            raise InputError(self.obstacle)
        done, of_nodes = 0, None
        if isinstance(self.form, NodeRows):  # one pass over the graph gives them all
            of_nodes = self.network.at_once(np.arange(len(self.form.graph)))
        for x, cells in parts_of(self.form, rows, filled):
            scores = self._scores(x) if of_nodes is None else of_nodes[x.ravel()]
            if not (finite := np.isfinite(scores).all(1)).all():
                raise InputError(
                    f"The model's output for row {done + finite.argmin():,}, counting from 0, is "
                    "not finite. Check that row for values far outside those of training."
                )
            done += len(x)
            yield scores, cells

    def scores(self, rows: Any) -> np.ndarray:
        return np.concatenate([scores for scores, _ in self.in_parts(rows, Filled())])

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        if self.targets:
            return scores[:, 0] if len(self.targets) == 1 else scores
        return np.array(self.classes)[self._logits(scores).argmax(1)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self._logits(scores), axis=1)

    def intervals_for(self, coverage: float) -> Intervals:
        """The intervals, if they can promise this coverage."""
        if not self.targets:
            raise InputError("Intervals are for a regression. Classes have probabilities.")
        if self.intervals is None:
            raise InputError(
                "This model has no intervals, since no training rows were held out. Train it with "
                "calibration, on enough rows."
            )
        self.intervals.around(np.zeros((1, len(self.targets))), coverage)
        return self.intervals

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        """A column for each class, though the model may have one output, or some to spare."""
        return class_logits(scores)[:, : len(self.classes)]

    def _scores(self, x: np.ndarray) -> np.ndarray:
        if self.images and self.body:  # small images grow, so only some are held at a time
            starts = range(0, len(x), _IMAGES_AT_ONCE)
            parts = [self.body(self.images(x[start : start + _IMAGES_AT_ONCE])) for start in starts]
            return self.network(np.concatenate(parts))
        x = self.tokenizer(x) if self.tokenizer else x
        return self.network(self.body(x) if self.body else x)
