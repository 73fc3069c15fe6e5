"""What several experiments share, by the part of the thesis that they test."""
