"""From the torch calls of a forward pass to the nodes of its kernel, a rule for each call."""
