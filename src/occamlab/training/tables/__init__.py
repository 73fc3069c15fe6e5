"""The course that trains the `table` model."""
