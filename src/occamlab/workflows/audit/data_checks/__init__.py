"""Checks of the data, one to a file."""
