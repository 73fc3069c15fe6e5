"""Plots, the page and the terminal summary. Nothing is measured here."""

from occamlab.report.page import Report

__all__ = ["Report"]
