"""Goes once the workflows use `NetworkKernel`."""

from occamlab.kernels.rules.signals import NoRuleError

__all__ = ["NoRuleError"]
