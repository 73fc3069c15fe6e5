"""Models from Hugging Face, loaded as their users load them."""

from itertools import product

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader

from occamlab.features import analyze, extract, from_arrays

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::occamlab.features.FiniteSizeWarning"),
]

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.fixture(scope="module")
def transformers(unavailable):
    try:
        import transformers
    except ImportError:
        unavailable("needs transformers")
    return transformers


@pytest.fixture(scope="module")
def pretrained(transformers, unavailable):
    def load(kind, name):
        try:
            return getattr(transformers, kind).from_pretrained(name)
        except OSError as error:
            unavailable(f"needs {name} from Hugging Face: {error}")

    return load


def test_resnet_18(pretrained):
    model = pretrained("AutoModelForImageClassification", "microsoft/resnet-18")
    digits = load_digits()
    images = torch.tensor(digits.images[:100, None] / 8 - 1, dtype=torch.float32)
    images = torch.nn.functional.interpolate(images, 32).expand(-1, 3, -1, -1)
    labels = digits.target[:100]
    rows = [{"pixel_values": x, "label": y} for x, y in zip(images, labels, strict=True)]
    train, test = DataLoader(rows[:30], batch_size=16), DataLoader(rows[30:], batch_size=16)
    with torch.no_grad():
        inside = model.resnet(images, output_hidden_states=True)
        logits = model.classifier(inside.pooler_output)[30:]
    for layer, values in (
        (None, inside.pooler_output),
        ("resnet.encoder.stages.1", inside.hidden_states[2]),
    ):
        result = analyze(model, train, test, layer=layer)
        expected = from_arrays(values[:30], values[30:], labels[30:], logits)
        np.testing.assert_allclose(result.eigenvalues, expected.eigenvalues, rtol=1e-3)
        np.testing.assert_allclose(result.quality, expected.quality, atol=1e-4)
        assert result.kappa_cka == pytest.approx(expected.kappa_cka, abs=1e-4)
        assert "10 of the 1,000 classes" in " ".join(result.warnings)


def test_distilbert_with_padded_batches(transformers, pretrained):
    model = pretrained("AutoModelForSequenceClassification", DISTILBERT)
    tokenizer = pretrained("AutoTokenizer", DISTILBERT)
    words = ["awful", "wonderful", "very dull indeed", "great", "a mess", "a joy to watch"]
    subjects = ["It", "The film", "Every scene", "The acting"]
    texts = [f"{subject} was {word}." for subject, word in product(subjects, words)]
    rows = [{**tokenizer(text), "label": row % 2} for row, text in enumerate(texts)]
    collate = transformers.DataCollatorWithPadding(tokenizer)
    train, test = (DataLoader(part, 5, collate_fn=collate) for part in (rows[:6], rows[6:]))
    result = analyze(model, train, test)
    assert (result.layer, result.width) == ("the input of 'classifier'", 768)
    assert result.regime == "minimum"
    assert result.cumulative_quality[1] > 0.95  # it was fine-tuned for sentiment

    block = "distilbert.transformer.layer.2"
    with torch.no_grad():
        unpadded = [tokenizer(text, return_tensors="pt") for text in texts[:6]]
        states = [model(**each, output_hidden_states=True).hidden_states[3] for each in unpadded]
    means = torch.cat([each.mean(1) for each in states])
    np.testing.assert_allclose(extract(model, train, layer=block), means, atol=1e-4)
    whole = tokenizer(texts, padding=True, return_tensors="pt"), np.arange(24) % 2
    early = analyze(model, train, whole, layer=block)
    np.testing.assert_allclose(early.eigenvalues, np.linalg.svd(means)[1] ** 2 / 6, rtol=1e-3)
    assert early.regime == "extended"


def test_a_decoders_classifier_is_read_at_the_token_that_it_uses(transformers):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "vocab_size": 20, "pad_token_id": 0}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**sizes)).eval()
    ids = torch.tensor([[3, 4, 5, 6], [7, 8, 0, 0], [9, 1, 2, 0]])
    batch = {"input_ids": ids, "attention_mask": ids > 0}
    expected = model.transformer(**batch).last_hidden_state[[0, 1, 2], [3, 1, 2]].detach()
    np.testing.assert_allclose(extract(model, batch), expected, atol=1e-6)
