"""How well two samplers agree about the functions on one list of inputs."""

from occamlab.counts.agreement.result import Agreement, compare_counts

__all__ = ["Agreement", "compare_counts"]
