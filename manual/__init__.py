"""What builds and checks the manual in docs/."""
