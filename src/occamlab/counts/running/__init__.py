"""Running samplers: chunks, executors and progress."""
