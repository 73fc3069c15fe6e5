"""The report of `occamlab features`."""

from rich.console import Group

from occamlab.report.page import Report
from occamlab.report.terminal import features_text


class FeatureReport(Report):
    _template = "features.html"

    def __rich__(self) -> Group:
        return features_text(self.summary)
