"""Ranking several models on one data set."""
