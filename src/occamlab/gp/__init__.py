"""What follows from a kernel matrix."""

from occamlab.gp.evidence import log_evidence

__all__ = ["log_evidence"]
