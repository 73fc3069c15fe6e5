"""Fetching the standard image sets into the user's cache, with their published checksums."""

import os
import shutil
import sys
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from occamlab._core.errors import InputError
from occamlab._core.files import replacing
from occamlab.data.readers.opening import reading

TIMEOUT_SECONDS = 30


class Release(NamedTuple):
    mirrors: tuple[str, ...]
    md5: Mapping[str, str]


RELEASES = {
    "mnist": Release(
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Release(
        (
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar-10": Release(
        ("https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/"),
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
    "cifar-100": Release(
        ("https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/"),
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
    ),
}


def cache_folder() -> Path:
    """Where downloads are kept: `$OCCAMLAB_CACHE`, or else the user's cache."""
    import pooch

    return Path(os.environ.get("OCCAMLAB_CACHE") or pooch.os_cache("occamlab")).expanduser()


def fetch(name: str) -> Path:
    """The folder that holds this data set, after downloading whatever is missing or damaged."""
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create the cache {folder}: {error.strerror}. Set OCCAMLAB_CACHE to a folder."
        ) from error
    for file, md5 in RELEASES[name].md5.items():
        _download(RELEASES[name].mirrors, folder / file, md5)
        if file.endswith(".tar.gz"):
            _unpack(folder / file)
    return folder


def _download(mirrors: tuple[str, ...], path: Path, md5: str) -> None:
    import pooch

    failures = []
    for mirror in mirrors:
        url = mirror + path.name
        downloader = pooch.HTTPDownloader(
            progressbar=sys.stderr.isatty(), chunk_size=1 << 16, timeout=TIMEOUT_SECONDS
        )
        try:
            pooch.retrieve(url, f"md5:{md5}", path.name, path.parent, downloader=downloader)
        except OSError as error:  # the errors of `requests` are among these
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
            failures.append(f"{url}: {cause}")
        except ValueError:
            failures.append(f"{url}: wrong checksum, so the file was discarded")
        else:
            return
    raise InputError(
        f"Could not download {path.name} ({'; '.join(failures)}). "
        f"Put the file in {path.parent}, or pass a folder that holds the data set."
    )


def _unpack(archive: Path) -> None:
    """Extract beside the archive. The marker comes last, so an interrupted run is done again."""
    marker = archive.with_name("unpacked.txt")
    with reading(archive, "a tar archive"):
        names = marker.read_text().split() if marker.exists() else []
        if names and all(archive.with_name(name).exists() for name in names):
            return
        names = []
        with tarfile.open(archive, "r|gz") as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    names.append(Path(member.name).name)
                    with replacing(archive.with_name(names[-1])) as new, new.open("wb") as file:
                        shutil.copyfileobj(content, file)
    with replacing(marker) as new:
        new.write_text("\n".join(names))
