"""The only code that inspects a user's module."""
