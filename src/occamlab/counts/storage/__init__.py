"""Counts on disk: their file, run folders and merging."""
