"""What every experiment is given and returns, and how one or several are run and shown."""
