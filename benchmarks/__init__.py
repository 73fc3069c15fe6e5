"""Timings, as ratios against a baseline in the same run. Run them on an idle machine."""
