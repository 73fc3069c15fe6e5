"""A file or an object becomes a table or arrays."""
