"""Whole jobs, composed from the measurements. This file imports none, so `show` needs no torch."""
