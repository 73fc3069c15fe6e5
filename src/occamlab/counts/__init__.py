"""Functions as labellings of a fixed list of inputs: sampling them, and counting them."""
