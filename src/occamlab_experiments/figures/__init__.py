"""One module for each name in `EXPERIMENTS`, with `run(lab) -> Outcome`. None imports another."""
