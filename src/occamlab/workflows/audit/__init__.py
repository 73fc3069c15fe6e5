"""The audit, and a file for each of its sections."""
