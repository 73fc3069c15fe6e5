"""The shape of the source, where `make lint` cannot check it."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

import occamlab

PACKAGES = "occamlab", "occamlab_experiments"


def require_no_circle(*packages):
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()


def test_no_files_import_each_other_in_a_circle():
    require_no_circle(*PACKAGES)


def test_a_circle_through_a_function_is_found(tmp_path, monkeypatch):
    (tmp_path / "circular").mkdir()
    files = {"__init__": "", "a": "import circular.b", "b": "def f():\n    from circular import a"}
    for name, source in files.items():
        (tmp_path / "circular" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CycleError):
        require_no_circle("circular")


def test_one_name_means_one_class():
    trees = (ast.parse(file.read_bytes()) for file in Path(occamlab.__file__).parent.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    shared = {name for name, uses in names.items() if uses > 1 and name[0] != "_"}
    assert shared == {"Network"}  # the public one is always spelled two_layer.Network
