"""Keeping users' text harmless on a terminal, or on a page that is passed on."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Control characters could move a terminal's cursor, and direction marks could reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ROOT = re.compile(r"""(?<![^\s'"`=(\[,])(?:/|[A-Za-z]:[\\/]|\\\\)(?=[^\s/])""")
_BEFORE_A_NAME = re.compile(r"""[\\/]+(?=[^\s'"\\/])""")
_FOLDERS = re.compile(r"""^[^\s'",]*[\\/](?=[^\s'"\\/])""")
_SURELY_A_PATH = re.compile(r"""[^/]|/[^\s'",]+/[^\s'",]+\.[A-Za-z]""")  # a drive, share or suffix
# The data's own, whatever they look like.
_NAMES = {"class_names", "label_0", "label_1", "target", "targets"}


def printable(text: str) -> str:
    """The text with its control characters spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def without_paths(value: Any) -> Any:
    """A text, or JSON values, with no absolute path, so that a result can be passed on.

    A path in the current folder becomes relative, and any other keeps only its last name.

    >>> without_paths({"reason": "Cannot read '/no/such/net.py'.", "class_names": ["/a/b.html"]})
    {'reason': "Cannot read 'net.py'.", 'class_names': ['/a/b.html']}
    """
    if isinstance(value, Mapping):
        return {key: item if key in _NAMES else without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_paths, value))
    if not isinstance(value, str):
        return value
    for root in reversed(list(_ROOT.finditer(value))):
        start = root.start()
        value = value[:start] + _shortened(value[start:])
    return value


def _shortened(text: str) -> str:
    """`text` starts with what may be a path. Only the disk can tell where one with spaces ends."""
    home, end = Path(os.path.expanduser("~")), 0
    for separator in _BEFORE_A_NAME.finditer(text, 1):
        folder = text[: separator.end()]
        if text.startswith("\\\\") or not os.path.isdir(folder):
            break
        end = separator.end()
        # Seen from above the home folder, a relative path would still name the user.
        if os.path.samefile(folder, os.curdir) and Path(folder) not in home.parents:
            return text[end:]
    if not end and not _SURELY_A_PATH.match(text):
        return text
    return _FOLDERS.sub("", text[end:])
