"""Environments for the peers that cannot be installed beside occamlab."""

import subprocess
import sys
from pathlib import Path

# The arguments of each `pip install`. neural-tangents fails on import with current JAX.
RECIPES = {
    "gpy": ["GPy==1.16.1 matplotlib"],
    "neural-tangents": [
        "jax==0.4.30 jaxlib==0.4.30 numpy==1.26.4 scipy==1.13.1 tensorflow-cpu==2.16.2 "
        "frozendict dm-tree",
        "--no-deps neural-tangents==0.6.5 tf2jax==0.3.6",
    ],
}


def interpreter(name: str, folder: Path) -> Path:
    return folder / name / "bin" / "python"


def install(name: str, folder: Path) -> None:
    """Make the peer's environment in `folder`, unless this recipe has already been followed."""
    done, recipe = folder / name / "installed", "\n".join(RECIPES[name])
    if done.exists() and done.read_text() == recipe:
        return
    subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
    for arguments in RECIPES[name]:
        pip = [interpreter(name, folder), "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *arguments.split()], check=True)
    done.write_text(recipe)
