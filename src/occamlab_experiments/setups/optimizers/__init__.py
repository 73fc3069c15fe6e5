"""Optimisers: chapter 7 and appendix H."""
