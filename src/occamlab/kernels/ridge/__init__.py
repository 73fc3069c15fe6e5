"""Ridge regression with a network's kernel, on any number of rows. `fitting` picks the solver."""
