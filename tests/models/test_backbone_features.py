"""Pretrained bodies on texts and images, against the libraries' own pipelines; and their cache."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import occamlab as ol
from occamlab.models.reading.adapting import adapt, adapt_split
from occamlab.models.reading.feature_cache import LIMIT, FeatureCache
from occamlab.models.zoo.pretrained import Pretrained
from occamlab.workflows.compare.backbones import as_backbone
from occamlab.workflows.splits import sampled_split

hf = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film"]
TEXTS = ["good film", "bad", "bad bad film", "bad", "film good"]
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
PIXELS = np.random.default_rng(0).integers(256, size=(12, 20, 30, 3), dtype=np.uint8)
LABELS = np.arange(12) % 2
QUICK = {"steps": 5, "calibrate": False}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    path = tmp_path_factory.mktemp("hub")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        hf.BertModel(hf.BertConfig(vocab_size=8, **SIZES)).save_pretrained(path / "bert")
        config = hf.ViTConfig(image_size=16, patch_size=8, initializer_range=0.3, **SIZES)
        hf.ViTForImageClassification(config).save_pretrained(path / "vit")
    hf.BertTokenizer(vocab={w: i for i, w in enumerate(WORDS)}).save_pretrained(path / "bert")
    (path / "vit/preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 16, "image_mean": [0.1, 0.5, 0.7]}'
    )
    for row, pixels in enumerate(PIXELS):
        (path / f"images/{LABELS[row]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path / f"images/{LABELS[row]}/{row:02}.png")
    return path


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OCCAMLAB_CACHE", str(tmp_path))
    monkeypatch.delenv(LIMIT)
    return tmp_path / "features"


def class_tokens(folder, pixels):
    images = [Image.fromarray(each).convert("RGB") for each in pixels]
    batch = hf.AutoImageProcessor.from_pretrained(folder)(images, return_tensors="pt")
    with torch.no_grad():
        return hf.ViTForImageClassification.from_pretrained(folder).vit(**batch)[0][:, 0].numpy()


def test_images_in_any_form_give_the_features_of_the_models_own_pipeline(hub):
    wanted, first = class_tokens(hub / "vit", PIXELS), PIXELS.transpose(0, 3, 1, 2)
    standardised = (first / 255 - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))) / 0.2
    for x in (PIXELS, first / 255, standardised):
        np.testing.assert_allclose(adapt(hub / "vit", x)[1], wanted, atol=1e-5)
    grey = PIXELS[..., 0]
    found = adapt(f"pretrained:name={hub / 'vit'}", grey / 255)[1]
    np.testing.assert_allclose(found, class_tokens(hub / "vit", grey), atol=1e-5)
    for source in (hub / "images", ol.data.load(hub / "images")):
        split = sampled_split(None, source, None, 0, most_rows=100)
        rows = [int(file.stem) for file in split.train.files]
        train = adapt_split(hub / "vit", split)[1].train
        np.testing.assert_allclose(train.x, wanted[rows], atol=1e-5)
        assert np.array_equal(train.y, LABELS[rows])


@pytest.mark.parametrize("in_files", [True, False])
def test_a_head_on_images_predicts_from_its_folder_alone(hub, tmp_path, in_files):
    shutil.copytree(hub / "vit", own := tmp_path / "vit")
    result = ol.train(str(own), hub / "images" if in_files else (PIXELS, LABELS), **QUICK)
    with torch.no_grad():
        wanted = result.model(torch.tensor(class_tokens(own, PIXELS))).softmax(1)
    shutil.rmtree(own)
    result.save(tmp_path / "run")
    rows = list(map(Image.fromarray, PIXELS)) if in_files else PIXELS
    np.testing.assert_allclose(ol.load(tmp_path / "run").predict_proba(rows), wanted, atol=1e-5)


def test_a_timm_model_has_its_own_transform(tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet", num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    result = ol.train(model, (PIXELS, LABELS), **QUICK)
    result.save(tmp_path)
    with torch.no_grad():
        features = model(torch.stack([transform(Image.fromarray(each)) for each in PIXELS]))
        wanted = result.model(features).softmax(1)
    np.testing.assert_allclose(ol.load(tmp_path).predict_proba(PIXELS), wanted, atol=1e-5)


def test_a_loaded_model_is_a_body_only_where_it_cannot_take_the_rows_as_it_is(hub):
    model = hf.BertForSequenceClassification.from_pretrained(hub / "bert").train()
    np.testing.assert_array_equal(adapt(model, TEXTS)[1], adapt(hub / "bert", TEXTS)[1])
    assert model.training
    assert model.bert.pooler is not None
    batch = hf.AutoTokenizer.from_pretrained(hub / "bert")(TEXTS, padding=True)
    assert adapt(model, batch)[0].body is None
    split = ol.data.load((PIXELS, LABELS)).split()
    classifier = hf.ViTForImageClassification.from_pretrained(hub / "vit")
    assert adapt_split(classifier, split)[0] is classifier
    assert adapt_split(hf.ViTModel.from_pretrained(hub / "vit"), split)[0].body


def test_a_comparison_takes_a_trained_classifier_of_images_for_a_body(hub, small_effort):
    sizes = SIZES | {"hidden_size": 64, "intermediate_size": 64, "image_size": 16}
    model = hf.ViTForImageClassification(hf.ViTConfig(**sizes, name_or_path=str(hub / "vit")))
    assert as_backbone(model) is model
    for weight in (p.data.flatten(1) for p in model.parameters() if p.ndim == 2):
        weight += torch.outer(*(torch.arange(side).cos() for side in weight.shape))
    models, least = {"vit": model, "typo": "mpl"}, replace(small_effort, work=1e-4)
    ranked = ol.compare(models, (PIXELS, LABELS), effort=least).summary
    assert "take its base_model" in ranked["findings"][-1]["next_step"]
    trained = ol.train(model.base_model, (PIXELS, LABELS)).summary
    assert trained["model"]["description"] == ranked["ranking"][0]["model"]["description"]
    batch = {"pixel_values": PIXELS[:, :16, :16].transpose(0, 3, 1, 2) / 255}
    assert ol.compare(models, (batch, LABELS), effort=least).summary["heats"]


def test_a_row_runs_once_until_the_weights_change(hub, cache):
    model, seen = hf.BertModel.from_pretrained(hub / "bert"), []
    model.embeddings.register_forward_hook(lambda *call: seen.append(len(call[2])))
    first = adapt(model, TEXTS[:4])[1]
    assert sum(seen) == 3
    named, second, _ = adapt(model, TEXTS)
    assert sum(seen) == 4
    np.testing.assert_array_equal(first, second[:4])
    lengths = np.array([4, 3, 5, 3, 4])  # six 8 x 8 layers, and attention's two products
    assert named.body.multiply_adds == pytest.approx((6 * 64 * lengths + 16 * lengths**2).mean())
    assert not any(path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir()))
    for file in cache.iterdir():
        file.write_bytes(file.read_bytes()[:-40])
    np.testing.assert_allclose(adapt(model, TEXTS)[1], second, atol=1e-6)
    assert sum(seen) == 8
    model.embeddings.word_embeddings.weight.data[6, 0] += 1
    assert not np.allclose(adapt(model, TEXTS)[1], second)


def test_the_cache_keeps_what_was_used_last(cache, monkeypatch):
    monkeypatch.setenv(LIMIT, "1")
    kept, values = FeatureCache("0" * 32), np.zeros(100_000, np.float32)
    kept.add({"a": values})
    kept.add({"b": values})
    for file in cache.iterdir():
        os.utime(file, (0, 0))
    kept.find({"a"})
    kept.add({"c": values})
    assert kept.find({*"abc"}).keys() == {*"ac"}
    monkeypatch.setenv(LIMIT, "0")
    assert not FeatureCache("0" * 32).find({*"abc"})


def test_a_mistyped_file_is_not_looked_up_on_the_hub(hub, monkeypatch):
    monkeypatch.chdir(hub)
    assert Pretrained.parse("owner/net.a1_in1k").name == "owner/net.a1_in1k"
    assert Pretrained.parse("bert").name == "bert"
    for typo in ("images/net", "nets/net.py:build", "nets/net.pt", Path("owner/net")):
        with pytest.raises(ol.InputError, match=r"does not exist|[Nn]o (such )?(model )?file"):
            ol.sample_prior(typo, TEXTS, 1)
    with pytest.raises(ol.InputError, match="does not take texts"):
        ol.sample_prior("vit", TEXTS, 1)
