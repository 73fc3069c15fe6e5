import importlib
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import pytest
from numba.core.dispatcher import Dispatcher

import occamlab
from occamlab._simd import caching
from tests.simd.workload import use_all_compiled_code

PACKAGE = Path(occamlab.__file__).parent
# The constant reaches the cached function through a module that compiles nothing, and a helper.
TOY = {
    "__init__.py": "",
    "toy_base.py": "BASE = 1",
    "toy_constant.py": "from occamlab import toy_base; STEP = toy_base.BASE",
    "_simd/toy_helper.py": """
from numba import njit
from occamlab.toy_constant import STEP

@njit(inline="always")
def advance(x):
    return x + STEP
""",
    "toy.py": """
from occamlab._simd.caching import cached_jit
from occamlab._simd.toy_helper import advance

@cached_jit
def once(x):
    return advance(x)

@cached_jit
def unused(x):
    return x
""",
}
CALL_TOY = """
import json
from occamlab.toy import once
print(json.dumps([once(10), "loaded" if once.stats.cache_hits else "compiled"]))
"""


class Install:
    """A copy of the package that holds a small compiled function, and a home for its user."""

    def __init__(self, folder):
        self.site, self.home, self.prefix = folder / "site", folder / "home", []
        self.package = self.site / "occamlab"
        (self.package / "_simd").mkdir(parents=True)
        shutil.copy(caching.__file__, self.package / "_simd")
        self.home.mkdir()
        for name, text in TOY.items():
            (self.package / name).write_text(text)

    def python(self, script):
        ignored = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "PYTHONWARNINGS"
        environment = {name: value for name, value in os.environ.items() if name not in ignored}
        environment |= {"PYTHONPATH": str(self.site), "HOME": str(self.home)}
        # Without bytecode files, which miss an edit of the same length within the same second.
        command = [*self.prefix, sys.executable, "-B", "-c", script]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def call(self):
        done = self.python(CALL_TOY)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


@pytest.fixture
def read_only(install, tmp_path, unavailable):
    if os.geteuid() == 0:  # who ignores permissions, unless the process gives that up
        install.prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        if not shutil.which("setpriv") or install.python("").returncode:
            unavailable("as root, needs setpriv to make a folder read-only")
    subprocess.run(["chmod", "-R", "a-w", install.site], check=True)
    assert "PermissionError" in install.python(f"open({str(install.package / 'x')!r}, 'w')").stderr
    yield install
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


@pytest.mark.slow
def test_a_change_in_another_file_renews_the_cache(install):
    assert install.call() == [11, "compiled"]
    (install.package / "toy_base.py").write_text("BASE = 2")
    assert install.call() == [12, "compiled"]
    (install.package / "text.py").write_text("# nothing compiled imports this")
    assert install.call() == [12, "loaded"]
    assert len(list(install.site.rglob("*.nbc"))) == 1  # the old code is gone


@pytest.mark.slow
def test_a_read_only_install_caches_in_the_users_home(read_only):
    assert [read_only.call(), read_only.call()] == [[11, "compiled"], [11, "loaded"]]
    assert list(read_only.home.rglob("*.nbc"))
    assert not list(read_only.site.rglob("*.nbc"))


@pytest.mark.slow
def test_with_nowhere_to_write_it_runs_and_warns_once(read_only):
    read_only.home.chmod(0o500)
    done = read_only.python(CALL_TOY)
    assert json.loads(done.stdout) == [11, "compiled"]
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1


@pytest.mark.slow
def test_a_full_disk_only_warns(install):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    done = install.python(no_room + CALL_TOY)
    assert json.loads(done.stdout) == [11, "compiled"]
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1


def used_by(code, names):
    """The globals that a function uses, and the members that it takes from modules among them."""
    used = [names[name] for name in code.co_names if name in names]
    modules = [vars(each) for each in used if isinstance(each, ModuleType)]
    used += [members[name] for members in modules for name in code.co_names if name in members]
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return used + [each for part in inner for each in used_by(part, names)]


def compiled_in(function, found):
    """Add the Python functions, of dispatchers and intrinsics, that compiling this one reads."""
    found.add(function)
    for each in used_by(function.__code__, function.__globals__):
        source = getattr(each, "py_func", None) or inspect.unwrap(getattr(each, "_defn", each))
        ours = isinstance(source, FunctionType) and source.__module__.startswith("occamlab")
        if ours and source not in found:
            compiled_in(source, found)
    return found


@pytest.fixture(scope="module")
def dispatchers():
    found = set()
    for file in PACKAGE.rglob("*.py"):
        if re.search(
            r"^(from numba |from occamlab._simd|@compiled)", file.read_text(), re.MULTILINE
        ):
            parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
            members = vars(importlib.import_module(".".join(parts))).values()
            found |= {each for each in members if isinstance(each, Dispatcher)}
    return found


def cached(dispatchers):
    return {each.py_func for each in dispatchers if each.stats.cache_path}


def test_compiled_code_without_a_cache_is_only_ever_part_of_cached_code(dispatchers):
    covered = set().union(*(compiled_in(each, set()) for each in cached(dispatchers)))
    assert [each for each in dispatchers if each.py_func not in covered] == []


def test_a_cache_watches_every_file_that_its_code_comes_from(dispatchers):
    helpers = set()
    for function in cached(dispatchers):
        home = Path(function.__code__.co_filename)
        files = {Path(each.__code__.co_filename) for each in compiled_in(function, set())}
        assert files <= caching.sources(home), function
        helpers |= files - {home}
    assert {PACKAGE / "_simd" / name for name in ("lanes.py", "random.py", "tile.py")} <= helpers


def test_compiled_files_import_few_others_so_that_few_edits_renew_them(dispatchers):
    for home in {Path(each.__code__.co_filename) for each in cached(dispatchers)}:
        assert len(caching.sources(home)) < 20, home


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    use_all_compiled_code()
    script = """
from numba.core.event import install_recorder
from tests.simd.workload import use_all_compiled_code

with install_recorder("numba:compile") as recorder:
    use_all_compiled_code()
print(sorted({event.data["dispatcher"].__name__ for _, event in recorder.buffer}))
"""
    checkout = Path(__file__).parents[2]
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=checkout, text=True) == "[]\n"
