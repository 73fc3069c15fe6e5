"""Rows to predict for. They need no label, keep their order, and are read a part at a time."""
