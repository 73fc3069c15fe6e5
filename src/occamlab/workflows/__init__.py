"""Whole jobs, composed from the measurements."""

from occamlab.workflows.auditing import audit

__all__ = ["audit"]
