"""Finding the data sets, and preparing their images."""
