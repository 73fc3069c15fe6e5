"""Training a network: one loop, its losses, batches and checkpoints."""
