"""Folders from `save_pretrained`, against the tiny random models that were saved in them."""

import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import occamlab as ol
from occamlab.cli import main
from occamlab.training.weight_files import read_weights
from occamlab.training.weight_names import load_weights

pytestmark = pytest.mark.slow
hf = pytest.importorskip("transformers")

LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
IMAGES = {"image_size": 8, "patch_size": 2, "num_labels": 3}
PLAIN = {**LAYERS, **IMAGES, "intermediate_size": 12}
SWIN = {**IMAGES, "embed_dim": 4, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2}
VISION = {
    "ViT": lambda **other: hf.ViTForImageClassification(hf.ViTConfig(**PLAIN | other)),
    "DeiT": lambda: hf.DeiTForImageClassification(hf.DeiTConfig(**PLAIN)),
    "Swin": lambda: hf.SwinForImageClassification(hf.SwinConfig(**SWIN)),
    "DINOv2": lambda: hf.Dinov2ForImageClassification(hf.Dinov2Config(**LAYERS, **IMAGES)),
}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film"]
T5 = {"vocab_size": 9, "d_model": 8, "d_kv": 4, "d_ff": 12, "num_layers": 1, "num_heads": 2}
OPT = {**LAYERS, "vocab_size": 9, "ffn_dim": 12, "word_embed_proj_dim": 6, "init_std": 0.02}
TEXT = {
    "T5 encoder": lambda: hf.T5EncoderModel(hf.T5Config(**T5)),
    "UMT5 encoder": lambda: hf.UMT5EncoderModel(hf.UMT5Config(**T5)),
    "T5": lambda: hf.T5Model(hf.T5Config(**T5)),
    "OPT-350m": lambda: hf.OPTModel(hf.OPTConfig(**OPT, do_layer_norm_before=False)),
}
TEXTS = ["a good film", "bad", "a bad bad film"]


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def save(model, folder, **options):
    for parameter in model.parameters():
        parameter.data.normal_(std=0.5)
    model.save_pretrained(folder, **options)
    return model.eval()


def assert_loads(fresh, folder, saved):
    state = torch.get_rng_state()
    load_weights(fresh, read_weights(folder))
    assert state.equal(torch.get_rng_state())
    pairs = zip(fresh.state_dict().values(), saved.state_dict().values(), strict=True)
    assert all(ours.equal(theirs) for ours, theirs in pairs)


@pytest.mark.parametrize("build", VISION.values(), ids=VISION)
def test_a_vision_model_gets_its_weights_back(tmp_path, build):
    assert_loads(build(), tmp_path, save(build(), tmp_path))


def test_shards_load_into_a_model_inside_ones_own(tmp_path):
    saved = save(VISION["ViT"](), tmp_path, max_shard_size=1000)
    assert_loads(nn.ModuleDict({"vit": VISION["ViT"]()}), tmp_path, saved)
    next(tmp_path.glob("model-00002-*")).unlink()
    with pytest.raises(ol.InputError, match="shard 'model-00002-"):
        read_weights(tmp_path)


@pytest.mark.parametrize("head", [lambda: nn.Linear(8, 5), lambda: nn.Sequential(nn.Linear(8, 5))])
def test_a_head_that_the_config_does_not_know(tmp_path, head):
    saved, fresh = VISION["ViT"](), VISION["ViT"]()
    saved.classifier, fresh.classifier = head(), head()
    assert_loads(fresh, tmp_path, save(saved, tmp_path))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"intermediate_size": 10}, r"has shape \(12.* in the file and \(10"),
        ({"num_hidden_layers": 2}, r"lacks the model's '[\w.]+\.1\."),
        ({"qkv_bias": False}, r"the model has no '[\w.]+bias'"),
    ],
)
def test_another_architecture_is_refused(tmp_path, other, message):
    save(VISION["ViT"](), tmp_path)
    with pytest.raises(ol.InputError, match=message):
        load_weights(VISION["ViT"](**other), read_weights(tmp_path))


@pytest.mark.filterwarnings("ignore::occamlab.features.FiniteSizeWarning")
def test_the_features_command_reads_a_folder(tmp_path, monkeypatch, capsys):
    options = PLAIN | {"num_labels": 10, "num_channels": 1}
    saved = save(VISION["ViT"](**options), tmp_path / "vit")
    (tmp_path / "net.py").write_text(
        "import transformers as hf\n\ndef build():\n"
        f"    return hf.ViTForImageClassification(hf.ViTConfig(**{options}))\n"
    )
    monkeypatch.chdir(tmp_path)
    command = "occamlab features digits --model net.py:build --checkpoint vit --json"
    monkeypatch.setattr(sys, "argv", command.split())
    with pytest.raises(SystemExit, match="0"):
        main()
    expected = ol.features.analyze(saved, *ol.data.load("digits").split(0))
    found = json.loads(capsys.readouterr().out)["features"]["kappa_cka"]
    assert found == pytest.approx(expected.kappa_cka, rel=1e-4)


def save_text_model(name, folder):
    tokenizer = hf.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})
    tokenizer.save_pretrained(folder)
    return save(TEXT[name](), folder), tokenizer


@pytest.mark.parametrize("name", TEXT)
def test_a_text_models_kernel_is_that_of_its_last_states(tmp_path, name):
    saved, tokenizer = save_text_model(name, tmp_path)
    body = saved.encoder if name == "T5" else saved
    with torch.no_grad():
        states = [body(tokenizer(text, return_tensors="pt").input_ids)[0][0] for text in TEXTS]
    features = np.array([each.mean(0).numpy() for each in states])
    kernel = ol.kernels.nngp(f"pretrained:name={tmp_path}", TEXTS)
    np.testing.assert_allclose(kernel, 0.02**2 * features @ features.T, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("name", ["T5 encoder", "OPT-350m"])
def test_a_text_model_is_redrawn(tmp_path, name):
    save_text_model(name, tmp_path)
    counts = ol.sample_prior(f"pretrained:name={tmp_path},redraw=all", TEXTS, 100)
    assert counts.distinct > 1


def test_an_encoder_that_lacks_a_weight_is_refused(tmp_path):
    save_text_model("T5 encoder", tmp_path)
    state = load_file(path := tmp_path / "model.safetensors")
    del state["encoder.final_layer_norm.weight"]
    save_file(state, path, {"format": "pt"})
    with pytest.raises(ol.InputError, match=r"lack 'encoder\.final_layer_norm\.weight'\.$"):
        ol.kernels.nngp(f"pretrained:name={tmp_path}", TEXTS)
