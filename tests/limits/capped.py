"""Evaluates each line of standard input with little memory, and prints what it raised."""

import gzip
import json
import resource
import signal
import struct
import sys
import zipfile
import zlib
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from scipy import sparse

import occamlab as ol
from occamlab.cli import app
from occamlab.features.array_files import REQUIRED

SPARE_BYTES = 1_500_000_000
CPU_SECONDS = 30  # only ends a call that would run for days

N = 10**13
X, Y, K = np.linspace(-1, 1, 16).reshape(8, 2), np.arange(8) % 2, np.eye(8)
MLP, TWO_LAYER = "mlp:depth=1,width=4", ol.two_layer.Network(2)
CHAIN = {"train_indices": [0, 1], "width": 2, "kappa": 1, "weight_decay": 0, "steps": 1}


def rows(count):
    return np.broadcast_to(np.float32(1), (count, 2))


def build(width):
    return torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.Linear(width, 2))


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1)


def command(line):
    app(line.split(), standalone_mode=False)


def written(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def hollow(name, size):
    with open(name, "wb") as file:
        file.truncate(size)
    return name


def gzipped(name, unit, megabytes):
    return written(name, gzip.compress(unit * (10**6 // len(unit))) * megabytes)


def workbook(last_row=2, claimed_bytes=None):
    book = openpyxl.Workbook()
    book.active["A2"] = 1
    book.save("small.xlsx")
    with zipfile.ZipFile("small.xlsx") as small, zipfile.ZipFile("book.xlsx", "w") as changed:
        for name in small.namelist():
            changed.writestr(name, small.read(name).replace(b'r="2"', b'r="%d"' % last_row))
        if claimed_bytes:
            changed.getinfo("xl/worksheets/sheet1.xml").file_size = claimed_bytes
    return "book.xlsx"


def parquet(rows, columns):
    pq.write_table(pa.table({f"c{i}": pa.nulls(rows) for i in range(columns)}), "t.parquet")
    return "t.parquet"


def npz(names, shape, dtype):
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    with zipfile.ZipFile("arrays.npz", "w") as archive:
        for name in names:
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
    return "arrays.npz"


def mnist_claiming(images):
    written("idx/train-labels-idx1-ubyte", struct.pack(">2I", 2049, images))
    return written("idx/train-images-idx3-ubyte", struct.pack(">4I", 2051, images, 28, 28)).parent


def graph_with_feature(number):
    written("graph/edges.txt", b"0 1\n1 2\n")
    written("graph/labels.txt", b"0\n1\n0\n")
    return written("graph/features.txt", b"0\n1 %d\n2\n" % number).parent


def pictures(claimed_side):
    Image.new("L", (4, 4)).save("small.png")
    png = Path("small.png").read_bytes()
    header = b"IHDR" + struct.pack(">2I", claimed_side, claimed_side) + png[24:29]
    png = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    for folder in ("train/a", "train/b", "val/a"):
        written(f"pictures/{folder}/1.png", png)
    return "pictures"


def checkpoint_claiming(size):
    with zipfile.ZipFile("weights.pt", "w") as archive:
        archive.writestr("weights/data.pkl", b"")
        archive.getinfo("weights/data.pkl").file_size = size
    return "weights.pt"


def safetensors_claiming(numbers):
    entry = {"dtype": "F32", "shape": [numbers], "data_offsets": [0, 4 * numbers]}
    header = json.dumps({"weight": entry}).encode()
    return written("weights.safetensors", struct.pack("<Q", len(header)) + header)


class StillRunning(BaseException):
    """Not an Exception, which the product could take for a fault in the user's model."""


def outcome(expression):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with redirect_stdout(sys.stderr):
            eval(expression, globals() | {"sparse": sparse, "REQUIRED": REQUIRED})
    except (Exception, StillRunning) as error:
        return type(error).__name__, str(error)
    return "accepted", ""


def stop(*_):
    raise StillRunning


if __name__ == "__main__":
    signal.signal(signal.SIGPROF, stop)
    ol.data.load("boolean:n=2")  # loads Arrow, which reserves a gigabyte that it does not use
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES,) * 2)
    for line in sys.stdin:
        print(json.dumps(outcome(line)), flush=True)
