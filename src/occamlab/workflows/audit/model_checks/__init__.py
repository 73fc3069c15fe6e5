"""Checks for faults in the model, one to a file."""
