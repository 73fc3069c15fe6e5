import importlib
import random
import sys

import pytest

PACKAGE = """
from typing import TYPE_CHECKING

from occamlab._core.lazy import lazy_names

if TYPE_CHECKING:
    from sleepy import inner
    from sleepy.home import answer

__all__ = ["answer", "inner"]
__getattr__, __dir__ = lazy_names(__name__)
"""


def test_names_and_modules_load_on_first_use(tmp_path, monkeypatch):
    (tmp_path / "sleepy").mkdir()
    home = "import random; random.random(); answer = 42"
    for name, text in {"__init__": PACKAGE, "home": home, "inner": "depth = 1"}.items():
        (tmp_path / f"sleepy/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    sleepy = importlib.import_module("sleepy")
    assert [name for name in dir(sleepy) if not name.startswith("__")] == ["answer", "inner"]
    assert "sleepy.home" not in sys.modules
    state = random.getstate()
    assert (sleepy.answer, sleepy.inner.depth) == (42, 1)
    assert random.getstate() == state
    with pytest.raises(AttributeError, match="module 'sleepy' has no attribute 'other'"):
        _ = sleepy.other
