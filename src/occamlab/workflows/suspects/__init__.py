"""Which labels are wrong: opinions on each row from other rows, and the doubt that they cast."""
