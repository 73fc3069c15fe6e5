"""The error that training will reach: on these rows, and on more of them."""
