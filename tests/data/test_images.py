"""MNIST and CIFAR files, from a folder or from a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import socket
import struct
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest

from occamlab import InputError
from occamlab.data import load
from occamlab.data.readers import downloads

PIXELS = np.random.default_rng(0).integers(256, size=(6, 3, 32, 32), dtype=np.uint8)
LABELS = np.array([3, 1, 3, 7, 1, 7], dtype=np.uint8)


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def records(rows, *labels):
    return np.column_stack([*labels, PIXELS.reshape(6, -1)])[rows].tobytes()


MNIST = {
    "train-images-idx3-ubyte": idx(PIXELS[:4, 0]),
    "train-labels-idx1-ubyte": idx(LABELS[:4]),
    "t10k-images-idx3-ubyte": idx(PIXELS[4:, 0]),
    "t10k-labels-idx1-ubyte": idx(LABELS[4:]),
}
MNIST_GZ = {f"{name}.gz": gzip.compress(content) for name, content in MNIST.items()}
CIFAR = {
    "data_batch_1.bin": records(slice(4), LABELS),
    "test_batch.bin": records(slice(4, 6), LABELS),
    "batches.meta.txt": b"a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n\n",
}


@pytest.fixture
def folder(write, tmp_path):
    def folder(files, under=""):
        for name, content in files.items():
            write(content, f"set/{under}{name}")
        return tmp_path / "set"

    return folder


def assert_is_the_sample(data, channels, labels):
    assert np.array_equal(data.x, PIXELS[:, :channels].astype(np.float32) / 255)
    assert (data.kind, data.image_shape) == ("image", (channels, 32, 32))
    assert "".join(data.classes[label] for label in data.y) == labels
    train, test = data.split()
    assert len(train) == 4
    assert np.array_equal(test.x, data.x[4:])


@pytest.mark.parametrize(
    ("files", "under"),
    [
        (MNIST, ""),
        (MNIST_GZ, "MNIST/raw/"),
        ({name.replace("-idx", ".idx"): content for name, content in MNIST.items()}, ""),
    ],
    ids=["plain", "torchvision", "dotted"],
)
def test_idx_folders(folder, files, under):
    assert_is_the_sample(load(folder(files, under)), 1, "313717")


def test_cifar_binary(folder):
    data = load(folder(CIFAR))
    assert_is_the_sample(data, 3, "dbdhbh")
    assert "absent: 'data_batch_2'" in data.notes[0]


def test_cifar_100_has_two_sets_of_labels(folder):
    parts = {"train.bin": slice(4), "test.bin": slice(4, 6)}
    path = folder({name: records(rows, LABELS // 2, LABELS) for name, rows in parts.items()})
    assert_is_the_sample(load(path), 3, "313717")
    assert_is_the_sample(load(path, target="coarse"), 3, "101303")


@pytest.mark.parametrize(("protocol", "order"), [(2, "C"), (4, "F"), (5, "C"), (5, "F")])
def test_cifar_pickles(folder, protocol, order):
    def batch(rows):
        pixels = PIXELS.reshape(6, -1)[rows].copy(order)
        return {b"data": pixels, b"labels": LABELS[rows].tolist()}

    contents = {
        "data_batch_1": batch(slice(4)),
        "test_batch": batch(slice(4, 6)),
        "batches.meta": {b"label_names": CIFAR["batches.meta.txt"].split()},
    }
    path = folder({name: pickle.dumps(content, protocol) for name, content in contents.items()})
    assert_is_the_sample(load(path), 3, "dbdhbh")


def test_a_pickle_runs_no_code(folder, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="mkdir, which is refused"):
        load(folder({"data_batch_1": pickle.dumps({b"data": MakesAFolder()})}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "name"),
    [(files, name) for files in (MNIST, MNIST_GZ, CIFAR) for name in files]
    + [({"train": pickle.dumps({b"data": PIXELS})}, "train")],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("keep", [0, 9, -5])
def test_truncated_files(folder, files, name, keep):
    with pytest.raises(InputError, match=f"{name} is truncated"):
        load(folder(files | {name: files[name][:keep]}))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (MNIST | {"t10k-labels-idx1-ubyte": idx(LABELS)}, "2 images but 6 labels"),
        ({"test_batch": pickle.dumps({b"data": PIXELS.view("i1")})}, "'i1', not of bytes"),
        (dict(list(MNIST.items())[:3]), "not its labels, t10k-labels"),
        (CIFAR | {"test_batch.bin": records(slice(2), LABELS + 10)}, "labels outside 0-9"),
        ({f"{copy}/{name}": MNIST[name] for copy in "ab" for name in MNIST}, "several data sets"),
    ],
)
def test_inconsistent_folders(folder, files, cause):
    with pytest.raises(InputError, match=cause):
        load(folder(files))


@pytest.mark.slow
def test_real_mnist(real_data):
    data = load(real_data / "mnist")
    assert (data.name, data.x.shape) == ("mnist", (70_000, 1, 28, 28))
    assert data.y[:5].tolist() == [5, 0, 4, 1, 9]
    train, test = data.split()
    assert train.x.mean() == pytest.approx(0.1307, abs=1e-4)
    assert test.y[:5].tolist() == [7, 2, 1, 0, 4]
    for name, md5 in downloads.RELEASES["mnist"].md5.items():
        assert hashlib.md5((real_data / "mnist" / name).read_bytes()).hexdigest() == md5


@pytest.mark.slow
def test_real_cifar(real_data):
    data = load(real_data / "cifar-10")
    assert [data.classes[label] for label in data.y[:3]] == ["frog", "truck", "truck"]
    assert data.x.mean(axis=(0, 2, 3)) == pytest.approx([0.491, 0.482, 0.447], abs=0.005)
    fine, coarse = (load(real_data / "cifar-100", target=level) for level in ("fine", "coarse"))
    groups = coarse.y[fine.y == fine.classes.index("whale")]
    assert {coarse.classes[group] for group in groups} == {"aquatic_mammals"}


@pytest.mark.slow
def test_real_fashion_mnist_is_recognised(unavailable):
    path = Path("/usr/share/datasets/fashion-mnist")
    if not path.is_dir():
        unavailable("needs Debian's dataset-fashion-mnist package")
    data = load(path)
    assert (data.classes[data.y[0]], np.bincount(data.y).tolist()) == ("Ankle boot", [7000] * 10)


@pytest.fixture
def serve(folder, tmp_path, monkeypatch):
    """Publish files on loopback as a named data set. No real host is left to contact."""
    monkeypatch.setattr(downloads, "RELEASES", dict.fromkeys(downloads.RELEASES))
    monkeypatch.setenv("OCCAMLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "set")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # ours, but not listening
        ports = {"up": server.server_port, "down": deaf.getsockname()[1]}

        def serve(name, files, mirrors=("up",)):
            urls = tuple(f"http://127.0.0.1:{ports[mirror]}/" for mirror in mirrors)
            md5 = {file: hashlib.md5(content).hexdigest() for file, content in files.items()}
            downloads.RELEASES[name] = downloads.Release(urls, md5)
            return folder(files)

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield serve
        server.shutdown()


def test_download_tries_mirrors_caches_and_repairs(serve, tmp_path):
    serve("mnist", MNIST_GZ, mirrors=("down", "up"))
    assert_is_the_sample(load("MNIST"), 1, "313717")
    (tmp_path / "cache/mnist/train-images-idx3-ubyte.gz").write_bytes(b"damaged")
    assert_is_the_sample(load("mnist"), 1, "313717")
    serve("mnist", MNIST_GZ, mirrors=("down",))
    assert_is_the_sample(load("mnist"), 1, "313717")


def test_download_of_an_archive(serve, tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in CIFAR.items():
            member = tarfile.TarInfo(f"batches/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    serve("cifar-10", {"cifar.tar.gz": archive.getvalue()})
    assert_is_the_sample(load("cifar10"), 3, "dbdhbh")
    (tmp_path / "cache/cifar-10/test_batch.bin").unlink()
    assert_is_the_sample(load("CIFAR_10"), 3, "dbdhbh")


def test_failed_downloads_name_the_cause_and_leave_nothing(serve, tmp_path):
    served = serve("mnist", MNIST_GZ) / "train-images-idx3-ubyte.gz"
    served.write_bytes(b"something else")
    with pytest.raises(InputError, match="wrong checksum"):
        load("mnist")
    served.unlink()
    with pytest.raises(InputError, match="HTTP 404"):
        load("mnist")
    serve("mnist", MNIST_GZ, mirrors=("down",))
    with pytest.raises(InputError, match=r"ConnectionError.*Put the file in"):
        load("mnist")
    assert not list((tmp_path / "cache/mnist").iterdir())


def test_a_local_folder_called_mnist_is_not_downloaded(serve, folder):
    folder(MNIST).rename("mnist")
    assert_is_the_sample(load("mnist"), 1, "313717")
