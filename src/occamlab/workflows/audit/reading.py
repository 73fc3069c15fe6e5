"""How the data and the model were read, and which weights the audit is about."""

from dataclasses import replace

from occamlab.report.section import Section
from occamlab.workflows import inputs
from occamlab.workflows.forecasting.runs import trains_table
from occamlab.workflows.problem import Problem


def section(problem: Problem) -> Section:
    drawn = (
        "The body keeps its trained weights, and only the last layer is drawn afresh."
        if problem.split.train.kind == "features"
        else "This audit describes the architecture and its initialisation, not saved weights."
    )
    saved = " Only what it says of features is about the checkpoint." * bool(problem.saved)
    own = f" All training is by {problem.trainer.name}." if problem.trainer else ""
    if problem.has_default_model and trains_table(problem):
        own = " The forecast is for the table model. The mlp stands in for it in the rest."
    read = inputs.section(problem)
    return replace(read, body=[f"{drawn}{own}{saved} ± is one standard error.", *read.body])
