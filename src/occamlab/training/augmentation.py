"""Until its users import from training/batches.py."""

from occamlab.training.batches import crop_and_flip  # noqa: F401
