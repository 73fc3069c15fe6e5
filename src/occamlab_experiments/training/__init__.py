"""The one training loop, and repeating a recipe over seeds."""
