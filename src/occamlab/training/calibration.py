"""Until output_layer.py imports it from data.tasks."""

from occamlab.data.tasks import Calibration as Calibration
