"""Until its users import from data/examples.py and training/batches.py."""

from occamlab.data.examples import Arrays, Examples  # noqa: F401
from occamlab.data.examples import _Subset as Subset  # noqa: F401
from occamlab.training.batches import batch_count, epoch_batches, in_batches, spread_rows  # noqa: F401
