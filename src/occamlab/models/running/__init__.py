"""Calling a module: private copies, devices, and the scores that it returns."""
