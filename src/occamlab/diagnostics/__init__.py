"""Checks on how a model behaves, before it is trained at length."""

from occamlab.diagnostics.coordinates import CoordinateCheck, coordinate_check
from occamlab.diagnostics.critical_samples import critical_sample_ratio, prior_critical_ratios
from occamlab.diagnostics.infinite_width import (
    MeanField,
    PhaseDiagram,
    critical_sigma_w,
    mean_field,
    phase_diagram,
)
from occamlab.diagnostics.propagation import Propagation, signal_propagation

__all__ = [
    "CoordinateCheck",
    "MeanField",
    "PhaseDiagram",
    "Propagation",
    "coordinate_check",
    "critical_sample_ratio",
    "critical_sigma_w",
    "mean_field",
    "phase_diagram",
    "prior_critical_ratios",
    "signal_propagation",
]
