"""Complexity and generalisation: chapter 4 and appendix E."""
