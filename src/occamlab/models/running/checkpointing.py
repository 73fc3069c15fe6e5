"""Going: import `without_checkpoints` from `torch_private`."""

from occamlab.models.torch_private import without_checkpoints

__all__ = ["without_checkpoints"]
