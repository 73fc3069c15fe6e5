"""The audit's forecast of what `train` will report, and the learning curve through it."""

from occamlab._core.estimate import Estimate
from occamlab.workflows.baselines import LinearBaseline, linear_baseline
from occamlab.workflows.forecasting.curve import Forecast, LearningCurve
from occamlab.workflows.forecasting.measuring import measure
from occamlab.workflows.forecasting.runs import trains_table
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.trial import forecast_trial


@kept
def baselines(problem: Problem) -> tuple[Estimate, LinearBaseline | None]:
    """The error of the best constant answer, and the linear model if one suits the inputs."""
    (train, test), task = problem.split, problem.task
    return task.baseline(train.y, test.y), linear_baseline(problem.split, task, problem.seed)


@kept
def curve(problem: Problem) -> LearningCurve | None:
    """None if the model could not be trained. `forecast_trial(problem).reason` then says why."""
    trial, train = forecast_trial(problem), problem.split.train
    if trial.test_error is None:
        return None
    constant = baselines(problem)[0]
    # A user's trainer may take hours, so it runs once, and the kernel alone gives the slope.
    found = measure(problem, [problem.split], [trial], constant, retrains=not problem.trainer)
    return LearningCurve(train.source_size or len(train), trained_model(problem), found)


@kept
def forecast(problem: Problem) -> Forecast | None:
    """The test error that `train`, or the user's trainer, will report, for any seed."""
    if (found := curve(problem)) is None:
        return None
    test = problem.split.test
    if test.origin in ("random", "groups"):  # another seed has other test rows
        return found.tested_on(test.source_size or len(test))
    return found.at(found.rows)


def trained_model(problem: Problem) -> str:
    return "the table model" if trains_table(problem) else problem.full_network.description
