"""What every package needs: errors, estimates, argument checks, stored files and seeds."""
