"""Going: use `read_model(...).trainee(...)`."""

from dataclasses import dataclass
from typing import Any

from occamlab.models.reading.model import Trainee, read_model
from occamlab.models.running.runner import Runner


@dataclass(frozen=True)
class Learner(Trainee):
    scorer: Runner


def make_learner(
    model: Any, sample: Any, classes: int, *, per_position: bool = False, **options: Any
) -> Learner:
    made = read_model(model, sample, classes, per_position=per_position).trainee(**options)
    return Learner(**vars(made), scorer=made.runner)
