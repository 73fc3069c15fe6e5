"""What every package needs: errors, estimates, argument checks, stored files and seeds."""

__version__ = "0.1.0"
