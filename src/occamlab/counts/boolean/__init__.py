"""Boolean functions, as truth tables and as formulas."""
