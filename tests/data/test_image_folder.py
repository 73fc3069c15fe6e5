import shutil

import numpy as np
import pytest
from PIL import Image

import occamlab as ol
from occamlab.data.readers.image_folder import read_image_folder


@pytest.fixture
def folder(tmp_path):
    for part in ("train", "val"):
        for color in ("red", "blue"):
            (place := tmp_path / part / color).mkdir(parents=True)
            for mode, name in (("RGB", "a.JPEG"), ("RGBA", "b.png"), ("CMYK", "c.jpg")):
                Image.new("RGB", (30, 17), color).convert(mode).save(place / name)
            (place / "._a.JPEG").write_text("not an image")
            (place / "notes.txt").write_text("nor this")
    return tmp_path


def test_images_come_standardised_with_their_folders_labels(folder):
    shutil.rmtree(folder / "val" / "blue")
    train, test = read_image_folder(folder, size=8)
    x, y = test.take(np.arange(3))
    assert (train.classes, len(train), y.tolist()) == (("blue", "red"), 6, [1, 1, 1])
    assert (x.shape, x.dtype) == ((3, 3, 8, 8), np.float32)
    red = [(1 - 0.485) / 0.229, -0.456 / 0.224, -0.406 / 0.225]
    np.testing.assert_allclose(x.mean((2, 3)), [red] * 3, atol=0.05)


def test_only_augmented_training_batches_vary_and_the_generator_fixes_them(folder):
    ramp = np.tile(np.arange(0, 60_000, 2000, dtype=np.uint16), (20, 1))
    Image.fromarray(ramp).save(folder / "train" / "blue" / "0.png")
    rows = np.zeros(20, int)
    plain, varied = (read_image_folder(folder, size=8, augment=a)[0] for a in (False, True))
    middle, first, again = (
        part.take(rows, np.random.default_rng(0))[0] for part in (plain, varied, varied)
    )
    assert np.array_equal(middle, varied.take(rows)[0])
    assert np.array_equal(first, again)
    assert len(np.unique(first, axis=0)) > 15
    assert set(np.sign(first[:, 0, 0, -1] - first[:, 0, 0, 0])) == {-1, 1}


@pytest.mark.slow
def test_a_model_trains_on_a_folder(folder):
    result = ol.train("cnn:width=4", folder, image_size=8, augment=True, steps=20)
    assert result.summary["data"]["input_shape"] == [3, 8, 8]
    assert result.history[-1]["test_loss"] < result.history[0]["test_loss"] / 2


def test_a_damaged_image_is_named_when_it_is_first_needed(folder):
    (folder / "train" / "red" / "b.png").write_bytes(b"\x89PNG")
    train, _ = read_image_folder(folder)
    with pytest.raises(ol.InputError, match=r"red.b\.png is truncated"):
        train.take(np.arange(6))


def test_a_wrong_layout_is_refused(folder):
    (folder / "val" / "red").rename(folder / "val" / "green")
    with pytest.raises(ol.InputError, match="lacks: 'green'"):
        read_image_folder(folder)
    shutil.rmtree(folder / "val")
    with pytest.raises(ol.InputError, match="val must hold a folder of images for each class"):
        read_image_folder(folder)
