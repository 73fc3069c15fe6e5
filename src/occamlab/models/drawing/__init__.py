"""Drawing a model's weights afresh."""
