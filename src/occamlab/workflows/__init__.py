"""Whole jobs, composed from the measurements."""

from occamlab.workflows.auditing import audit
from occamlab.workflows.comparing import compare
from occamlab.workflows.trainer import train

__all__ = ["audit", "compare", "train"]
