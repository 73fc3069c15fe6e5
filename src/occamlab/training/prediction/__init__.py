"""A trained model with all that it needs to predict for raw rows, and its stored form."""
