"""How weights and their updates scale with the width."""
