"""Plots, pages and terminal summaries. Nothing is measured here."""
