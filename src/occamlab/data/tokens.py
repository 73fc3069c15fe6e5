"""Until adapting.py imports from encoding/tokens.py."""

from occamlab.data.encoding.tokens import Vocabulary, as_texts  # noqa: F401
