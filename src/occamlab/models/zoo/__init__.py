"""The built-in architectures, and Hugging Face's."""
