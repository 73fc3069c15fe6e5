"""The release. It is apart from `occamlab`, so that any file may import it."""

VERSION = "0.1.0"
