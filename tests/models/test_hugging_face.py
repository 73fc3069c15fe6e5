import json
import shutil

import numpy as np
import pytest
import torch

import occamlab as ol
from occamlab.models.reading.adapting import adapt
from occamlab.models.reading.network import read

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

TEXTS = ["a good film", "bad", "a bad , bad film indeed", "", "bad"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "good", "bad", "film", ","]
SCALE = 0.3


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny BERT whose weights are far from those that its initialiser gives."""
    path = tmp_path_factory.mktemp("bert")
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
        initializer_range=SCALE,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.BertModel(config)
        for parameter in model.parameters():
            parameter.data.normal_()
    model.save_pretrained(path)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(path)
    return path


def unpadded_features(name, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    body = transformers.AutoModel.from_pretrained(name)
    with torch.no_grad():
        states = [body(**tokenizer(text, return_tensors="pt"))[0][0] for text in texts]
    return np.array([each.mean(0).numpy() for each in states])


def test_the_heads_kernel_is_that_of_the_bodys_features(folder):
    features, state = unpadded_features(folder, TEXTS), torch.get_rng_state()
    kernel = np.asarray(ol.kernels.nngp(f"pretrained:name={folder}", TEXTS, TEXTS[:2]))
    np.testing.assert_allclose(kernel, SCALE**2 * features @ features[:2].T, rtol=1e-4)
    assert state.equal(torch.get_rng_state())


def test_a_model_from_the_hub(unavailable):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        features = unpadded_features(name, TEXTS[:3])
    except OSError as error:
        unavailable(f"needs {name} from Hugging Face: {error}")
    counts = ol.sample_prior(f"pretrained:name={name}", TEXTS[1:3], 100_000, heads=1)
    one, other = features[1:] / np.linalg.norm(features[1:], axis=1, keepdims=True)
    differ = counts.probability("01")
    assert abs(differ.value - np.arccos(one @ other) / (2 * np.pi)) < 4 * np.sqrt(0.25 / 100_000)


def test_everything_is_redrawn_by_the_models_own_initialiser(folder):
    model, x, _ = adapt(f"pretrained:name={folder},redraw=all", TEXTS)
    network = read(model, x)
    one, other = (dict(network.draw(seed).named_parameters()) for seed in (0, 1))
    for name, weight in one.items():
        if weight.ndim == 2:
            assert not weight.equal(other[name])
            assert abs(weight.std().item() / SCALE - 1) < 4 / np.sqrt(2 * weight.numel())
        else:
            assert (weight == ("LayerNorm.weight" in name)).all()
    assert ol.sample_prior(model, x, 200).total == 200


def test_a_classifier_of_ones_own_takes_a_batch_encoding(folder):
    with torch.random.fork_rng():
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    batch = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True)
    with torch.no_grad():
        pooled = model.bert(**{key: torch.tensor(value) for key, value in batch.items()})[1].numpy()
    kernel = ol.kernels.nngp(ol.models.head_only(model), batch)
    np.testing.assert_allclose(kernel, SCALE**2 * pooled @ pooled.T, rtol=1e-4, atol=1e-6)


def test_a_models_own_code_is_never_run(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    config |= {"model_type": "own", "auto_map": classes}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for redraw in ("head", "all"):
        with pytest.raises(ol.InputError, match="never runs"):
            ol.sample_prior(f"pretrained:name={tmp_path},redraw={redraw}", TEXTS, 1)
    assert not (tmp_path / "ran").exists()


def test_a_folder_without_a_tokenizer_is_refused(folder, tmp_path):
    shutil.copytree(folder, tmp_path, ignore=shutil.ignore_patterns("*oken*"), dirs_exist_ok=True)
    with pytest.raises(ol.InputError, match="tokenizer"):
        ol.sample_prior(f"pretrained:name={tmp_path}", TEXTS, 1)


def test_the_audit_of_a_head_says_what_it_is(folder, theory_effort, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=60)
    texts = [" ".join([WORDS[6 + y]] * 6 + list(rng.choice(WORDS[5:], 3))) for y in labels]
    report = ol.audit(f"pretrained:name={folder}", (texts, labels), effort=theory_effort)
    summary = report.summary
    assert (summary["data"]["features"], summary["model"]["parameters"]) == (8, 27)
    assert summary["training"]["test_error"] is not None
    assert "Only the head" in summary["phase"]["name_reason"]
    assert "The body keeps its trained weights" in report.save(tmp_path).read_text()
