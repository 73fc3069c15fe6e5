"""From a finished run to the result that predicts."""

from typing import Any

from occamlab.data.examples import Split
from occamlab.models.reading.model import Trainee
from occamlab.models.running.unpacking import as_given
from occamlab.report.section import Summary
from occamlab.report.trained import TrainingResult
from occamlab.training.courses import Trained
from occamlab.workflows.problem import Problem


def training_result(
    problem: Problem, trainee: Trainee, model: Any, split: Split, trained: Trained, summary: Summary
) -> TrainingResult:
    """`model` and `split` are as the user gave them, before a tokenizer or a fixed body."""
    return TrainingResult(as_given(trainee.module), summary, trained)
