"""Forward and backward passes of small convolutional and residual networks.

A list of `layers` is laid out as a `program`: a table of nodes, which three compiled `passes`
interpret. So they are compiled once, for every architecture.

A vector holds one unit on LANES examples. A tensor is (positions, channels) vectors, with its
channels padded to whole tiles, and a panel holds every tensor for LANES examples.
"""
