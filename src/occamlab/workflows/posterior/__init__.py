"""What training learns, against what Bayes does."""
