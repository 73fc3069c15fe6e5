"""Using a trained model on new rows, in this process or from its folder."""
