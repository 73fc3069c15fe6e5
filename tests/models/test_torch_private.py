"""torch's private names are used in one file, so that one file needs checking for a new torch."""

import ast
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from occamlab.models import torch_private

HOME = Path(torch_private.__file__)
PRIVATE = re.compile(r"_[A-Za-z]\w*")
LAYER = nn.Linear(1, 1)
OBJECTS = LAYER, LAYER.weight, torch.optim.SGD(LAYER.parameters()), DataLoader([])


def private_uses(source, known):
    """Private parts of a path into torch, and `known` names as attributes or strings."""
    found, roots = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                if path.partition(".")[0] == "torch":
                    found.update(path.split("."))
                    roots.add(alias.asname or alias.name.partition(".")[0])
        elif isinstance(node, ast.Constant) and node.value in known:
            found.add(node.value)
        elif isinstance(node, ast.Attribute) and PRIVATE.fullmatch(node.attr):
            owner = ast.unparse(node.value)
            if owner.partition(".")[0] in roots or (node.attr in known and owner != "self"):
                found.add(node.attr)
    return set(filter(PRIVATE.fullmatch, found))


@pytest.fixture(scope="module")
def known():
    names = re.findall(r"""[."](_\w+)""", HOME.read_text(encoding="utf-8"))
    return {*names, *(name for each in OBJECTS for name in dir(each))}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from torch.utils._pytree import tree_map", "_pytree"),
        ("from torch.nn.modules.conv import _ConvNd", "_ConvNd"),
        ("import torch._dynamo", "_dynamo"),
        ("from torch import nn\nnn.modules.batchnorm._BatchNorm", "_BatchNorm"),
        ("model.body._modules", "_modules"),
        ("getattr(tensor, '_version')", "_version"),
        ("children['_orig_mod']", "_orig_mod"),
    ],
)
def test_each_spelling_is_seen(source, name, known):
    assert private_uses(f"{source}\nself._modules, row._replace()", known) == {name}


def test_no_other_file_uses_them(known):
    files = set(HOME.parents[2].glob("occamlab*/**/*.py")) - {HOME}
    assert len(files) > 100
    uses = {path: private_uses(path.read_text(encoding="utf-8"), known) for path in files}
    assert not {str(path): names for path, names in uses.items() if names}
