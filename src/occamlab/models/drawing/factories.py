"""Going: use `choosing.choose_drawer`."""

from occamlab.models.drawing.choosing import choose_drawer as draw_factory

__all__ = ["draw_factory"]
