"""Zipf's law: chapter 5 and appendix F."""
