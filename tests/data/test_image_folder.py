import shutil

import numpy as np
import pytest
from PIL import Image

import occamlab as ol
from occamlab.data import read_image_folder
from occamlab.data.readers.image_folder import image_files, load_images
from occamlab.workflows.splits import sampled_split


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
    shutil.rmtree(folder / "train")
    with pytest.raises(ol.InputError, match="has val/, but no train/"):
        read_image_folder(folder)
    with pytest.raises(ol.InputError, match="have no labels"):
        ol.data.load(folder / "val" / "blue")


def test_other_names_for_the_test_set(folder):
    (folder / "val").rename(folder / "Test")
    assert read_image_folder(folder).test_origin == "official"
    assert read_image_folder(folder / "train", test=folder).test.root == folder / "Test"
    train, test = ol.data.load(folder / "train").split(test=folder / "Test")
    assert (train.x.shape, len(test)) == ((6, 3, 64, 64), 6)


def test_class_folders_alone_are_split_as_in_memory_with_copies_together(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 15, 4, 4, 3), dtype=np.uint8)
    for label, images in zip(("bus", "train"), pixels, strict=True):
        (tmp_path / label).mkdir()
        for number, image in enumerate([*images, *images]):
            Image.fromarray(image).save(tmp_path / label / f"{number}.png")
    split = read_image_folder(tmp_path, size=64, seed=3)
    train, test = (part.take(np.arange(len(part)))[0] for part in split)
    assert (split.train.classes, len(test)) == (("bus", "train"), 12)
    assert not {x.tobytes() for x in train} & {x.tobytes() for x in test}
    assert np.array_equal(test, ol.data.load(tmp_path).split(3).test.x)
    files = image_files(tmp_path / "bus")
    assert np.array_equal(load_images(files, 64), ol.data.load(tmp_path).x[:30])

    some = sampled_split(None, tmp_path, None, 3, most_rows=20)
    assert (some.train.x.shape, some.train.source_size) == ((16, 3, 32, 32), 48)
    assert {*some.test.source_rows} < {*split.test.index.source_rows}
