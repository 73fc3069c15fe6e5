"""A model in a Python file, with the files beside it."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from occamlab import InputError
from occamlab.counts.running.pickling import pack
from occamlab.models.reading.model import read_model
from occamlab.models.reading.network import read

X = np.random.default_rng(0).normal(size=(20, 6)).astype(np.float32)

MODEL_FILE = """
import torch
from torch import nn
from layers import WIDTH

torch.manual_seed(0)

class Model(nn.Module):
    def __init__(self, input_shape, outputs=4):
        super().__init__()
        self.a, self.b = nn.Linear(input_shape[0], WIDTH), nn.Linear(WIDTH, outputs)
        nn.init.orthogonal_(self.a.weight)

    def forward(self, x):
        return self.b(self.a(x).sin()) if "sin" in {"sin", "cos"} else x

def build(input_shape, outputs, width=2):
    return nn.Sequential(nn.Linear(input_shape[0], width), nn.Linear(width, outputs))

def late():
    from layers import WIDTH, Scale
    return nn.Sequential(nn.Linear(6, WIDTH), Scale(), nn.Linear(WIDTH, 1))

ready = nn.Linear(6, 2)
"""


LAYERS = """
from torch import nn
WIDTH = {}
class Scale(nn.Module):
    def forward(self, x):
        return WIDTH * x
"""


def write_project(folder, width):
    folder.mkdir(exist_ok=True)
    (folder / "layers.py").write_text(LAYERS.format(width))
    (folder / "model.py").write_text(MODEL_FILE)
    return folder / "model.py"


def test_models_load_from_files_with_their_siblings(tmp_path):
    first, second = write_project(tmp_path / "a", 5), write_project(tmp_path / "b", 9)
    path, state = list(sys.path), torch.get_rng_state()
    assert read(f"{first}:Model", X).head.fan_in == 5
    assert read(f"{second}:Model", X).head.fan_in == 9
    assert [read(f"{first}:{name}", X).outputs for name in ("Model", "build", "ready")] == [4, 1, 2]
    assert read(f"{first}:build:width=7", X, outputs=3).mlp[0].fan_out == 7
    assert sys.path == path
    assert torch.get_rng_state().equal(state)
    with pytest.raises(InputError, match=r"no 'bild'.*'Model', 'build', 'late', 'ready'"):
        read(f"{first}:bild", X)


def test_a_model_file_may_have_a_capital_suffix_and_needs_a_name(tmp_path):
    path = write_project(tmp_path / "old.py", 5).rename(tmp_path / "old.py" / "MODEL.PY")
    assert read(f"{path}:build:width=7", X).mlp[0].fan_out == 7
    with pytest.raises(InputError, match=r"needs a name, as in MODEL.PY:build"):
        read(path, X)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ndef build(:\n", r"SyntaxError.*model.py, line 2"),
        ("\n\nimport not_installed\n", r"not_installed.*model.py, line 3"),
        ("import sys\nsys.exit(3)\n", r"SystemExit.*model.py, line 2"),
        ("def build():\n    return 1 / 0\n", r"ZeroDivisionError.*model.py, line 2"),
        (None, "Cannot read the model file"),
    ],
)
def test_errors_in_a_model_file_name_the_line(tmp_path, text, message):
    if text:
        (tmp_path / "model.py").write_text(text)
    with pytest.raises(InputError, match=message):
        read(f"{tmp_path / 'model.py'}:build", X)


@pytest.mark.slow
def test_another_process_agrees_and_loads_little(tmp_path):
    name = f"{write_project(tmp_path / 'project', 5)}:Model"
    network = read(name, X)
    script = f"""
import pickle, sys
import occamlab.models.reading.roles
from occamlab.counts.running.pickling import pack
from occamlab.models.reading.network import read
network, x, expected = pickle.load(sys.stdin.buffer)
assert (network.forward(network.draw(7), x) == expected).all()
assert read({name!r}, x).fingerprint == network.fingerprint
assert not {{"numba", "pandas", "sklearn", "scipy", "torch._dynamo"}} & set(sys.modules)
"""
    payload = pack((network, X, network.forward(network.draw(7), X)))
    subprocess.run([sys.executable, "-c", script], input=payload, check=True)


def test_each_file_keeps_its_own_neighbors_and_no_other_module_sees_them(tmp_path, monkeypatch):
    first, second = write_project(tmp_path / "a", 5), write_project(tmp_path / "b", 9)
    widths = [read(f"{path}:late", X).head.fan_in for path in (first, second, first)]
    assert (widths, "layers" in sys.modules) == ([5, 9, 5], False)
    monkeypatch.setitem(sys.modules, "layers", np)  # as if the caller imported another later
    assert read(f"{first}:late", X).head.fan_in == 5
    assert sys.modules["layers"] is np


def test_a_file_runs_again_only_after_an_edit_which_an_earlier_reading_ignores(tmp_path):
    name = f"{write_project(tmp_path, 5)}:Model"
    earlier = read_model(name, X, 2)
    assert read_model(name, X, 2).model.model is earlier.model.model
    write_project(tmp_path, 9)
    assert read(name, X).head.fan_in == 9
    (tmp_path / "model.py").write_text(MODEL_FILE.replace("WIDTH)", "3)").replace("(WIDTH", "(3"))
    assert read(name, X).head.fan_in == 3
    assert earlier.trainee(0).module.a.out_features == 5


def test_a_worker_runs_the_file_as_it_was_read_with_its_unpicklable_globals(tmp_path):
    text = "import threading\nfrom torch import nn\nLOCK = threading.Lock()\n"
    text += "class Net(nn.Linear):\n    def forward(self, x):\n        with LOCK:\n"
    text += f"            return super().forward(x)\ndef build(): return Net({X.shape[1]}, 1)"
    (path := tmp_path / "net.py").write_text(text)
    reading = read_model(f"{path}:build", X, 1)
    payload, network = pack(reading), reading.network()
    path.unlink()
    del sys.modules[reading.model.file.name]  # as on a worker
    both = network, pickle.loads(payload).network()
    assert type(both[0].draw(1)) is not type(both[1].draw(1))
    np.testing.assert_array_equal(*(each.forward(each.draw(1), X) for each in both))


def test_a_worker_refuses_a_neighbor_that_was_edited_before_it_imported_it(tmp_path):
    reading = read_model(f"{write_project(tmp_path, 5)}:late", X, 1)
    payload = pack(reading)
    write_project(tmp_path, 9)
    del sys.modules[reading.model.file.name]
    for _ in range(2):
        with pytest.raises(InputError, match=r"layers.py has been edited"):
            pickle.loads(payload).trainee(0)


def test_a_neighbor_that_the_callers_own_import_hides_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "layers", SimpleNamespace(WIDTH=3))
    with pytest.warns(UserWarning, match="'layers' that this process had imported"):
        assert read(f"{write_project(tmp_path, 5)}:Model", X).head.fan_in == 3


def test_a_neighbor_serves_forward_and_pickle_until_its_name_is_ambiguous(tmp_path):
    def project(name, scale):
        (folder := tmp_path / name).mkdir()
        (folder / "late_parts.py").write_text(
            f"from torch import nn\nSCALE = {scale}\nclass Block(nn.Linear):\n"
            "    def forward(self, x):\n        from late_parts import SCALE\n"
            "        return super().forward(x) * SCALE\n"
        )
        (folder / "net.py").write_text(
            f"import late_parts\ndef build(): return late_parts.Block({X.shape[1]}, 1)"
        )
        return f"{folder / 'net.py'}:build"

    module, x = read_model(project("a", 2), X, 1).trainee(0).module, torch.ones(1, X.shape[1])
    expected = 2 * (module.weight.sum() + module.bias).item()
    assert pickle.loads(pickle.dumps(module))(x).item() == pytest.approx(expected)
    read_model(project("b", 3), X, 1)
    with pytest.raises(ModuleNotFoundError):
        module(x)


def test_a_function_that_works_with_one_output_alone_is_read_in_any_view():
    def build(outputs):
        return torch.nn.Sequential(torch.nn.Linear(4, outputs), torch.nn.Flatten(0))

    reading = read_model(build, np.ones((9, 2, 2), "f4"), 10, shapes=[(2, 2), (4,)])
    assert reading.network(outputs=1).input_shape == (4,)
