import numpy as np
import pandas as pd
import pytest
from PIL import Image

import occamlab as ol
from tests.cli.conftest import run  # noqa: F401


@pytest.fixture(scope="session")
def homes():
    rng = np.random.default_rng(0)
    area, town = rng.uniform(30, 200, 200).round(1), rng.choice(["Ayr", "Köln", "York"], 200)
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=200), "D")
    price = 2000 * area + 40_000 * (town == "York") + rng.normal(0, 5000, 200)
    return pd.DataFrame(
        {
            "area": area,
            "town": town,
            "zone": rng.choice(["007", "012", "300"], 200),
            "sold": np.where(rng.random(200) < 0.1, None, sold.strftime("%Y-%m-%d")),
            "price": price.round(),
            "label": np.where(price > 250_000, "dear", "cheap"),
        }
    )


@pytest.fixture(scope="session")
def classifier(homes):
    return ol.train("mlp:depth=1,width=16", homes.drop(columns="price"), steps=40, calibrate=False)


@pytest.fixture(scope="session")
def regressor(homes):
    data = ol.data.load(homes.drop(columns="label"), target="price")
    return ol.train("perceptron", data, steps=100)


@pytest.fixture(scope="session")
def reviews():
    moods = {"good": "a fine warm film", "bad": "a dull cold film"}
    rows = [(f"{words} number {i} of the year", m) for i in range(20) for m, words in moods.items()]
    return pd.DataFrame(rows, columns=["text", "label"])


@pytest.fixture
def pets(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 6), ("val", 2)):
        for shade, name in enumerate(("cat", "dog")):
            (folder := tmp_path / "pets" / part / name).mkdir(parents=True)
            for index in range(count):
                pixels = rng.integers(100, size=(10, 12, 3), dtype=np.uint8) + 150 * shade
                Image.fromarray(pixels).save(folder / f"{index}.png")
    return tmp_path / "pets"
