import sys

import numpy as np
import pytest
from PIL import Image

from occamlab.cli import main


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("OCCAMLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "occamlab.data.readers.downloads.fetch", lambda name: pytest.fail("downloaded")
    )


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["occamlab", "reproduce", *words])
        with pytest.raises(SystemExit) as exit_:
            main()
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Noise in the layouts of CIFAR-10, CIFAR-100 and ImageNet."""
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    layouts = {
        "cifar-10": (["data_batch_1.bin", "test_batch.bin"], 1),
        "cifar-100": (["train.bin", "test.bin"], 2),
    }
    for name, (files, label_bytes) in layouts.items():
        (root / name).mkdir()
        for file in files:
            rows = rng.integers(256, size=(10, label_bytes + 3072), dtype=np.uint8)
            rows[:, :label_bytes] = np.arange(10)[:, None]
            (root / name / file).write_bytes(rows.tobytes())
    for part in ("train/a", "train/b", "val/a", "val/b"):
        (root / "imagenet" / part).mkdir(parents=True)
        for number in range(2):
            pixels = rng.integers(256, size=(20, 24, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(root / "imagenet" / part / f"{number}.png")
    return root
