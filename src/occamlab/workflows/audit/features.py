"""The last layer's inputs, before and after training."""

from dataclasses import replace

from occamlab.report.section import Section
from occamlab.workflows.features.section import features_section
from occamlab.workflows.features.survey import audit_survey
from occamlab.workflows.problem import Problem


def section(problem: Problem) -> Section:
    survey, head_only = audit_survey(problem), problem.split.train.kind == "features"
    found = features_section("Features before and after training", survey, head_only=head_only)
    # Only someone who gave a checkpoint is waiting to hear that there is no answer.
    if problem.saved or (survey.after and survey.after.regime != "undefined"):
        return found
    return replace(found, findings=())
