import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import occamlab as ol
from occamlab.cli import app

ROWS = 100


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    """One word, at a random place, decides the label."""
    rng = np.random.default_rng(0)
    labels = rng.choice(["good", "bad"], ROWS)
    texts = [" ".join(rng.permutation([y, *rng.choice(list("abcde"), 8)])) for y in labels]
    path = tmp_path_factory.mktemp("text") / "reviews.csv"
    pd.DataFrame({"review": texts, "label": labels}).to_csv(path, index=False)
    return path


class Mixed(nn.Module):
    def __init__(self, input_shape, outputs):
        super().__init__()
        self.kinds = nn.Embedding(2, 8)
        self.side, self.head = nn.Linear(*input_shape["sizes"], 8), nn.Linear(8, outputs)

    def forward(self, kind, sizes):
        return self.head((self.kinds(kind) + self.side(sizes)).tanh())


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    x = {"kind": rng.integers(2, size=ROWS), "sizes": rng.normal(size=(ROWS, 3))}
    return x, x["kind"]


@pytest.mark.slow
def test_the_audit_command_reads_text_and_picks_a_model(reviews, tmp_path):
    arguments = ["audit", str(reviews), "--max-tokens", "9", "--out", str(tmp_path), "--json"]
    result = CliRunner().invoke(app, [*arguments, "--effort", "quick"])
    summary = json.loads(result.stdout)
    assert summary["model"]["description"].startswith("bag")
    assert summary["training"]["test_error"] < 0.2
    assert summary["bound"]["log_evidence"] > -summary["bound"]["m"] * np.log(2)
    assert "--max-tokens 9" in summary["run"]["command"]


def test_the_audit_of_a_dictionary(mixed, theory_effort):
    summary = ol.audit(Mixed, mixed, effort=theory_effort).summary
    assert summary["training"]["test_error"] == 0
    assert summary["bound"]["error"] < summary["baseline"]["majority_error"]
    assert summary["features"]["kappa_cka"] is not None


@pytest.mark.parametrize("model", ["lstm:width=8", "transformer:width=8,depth=1"])
@pytest.mark.slow
def test_text_models_train(reviews, model):
    assert ol.train(model, reviews, steps=60).summary["training"]["test_error"] < 0.2


def test_training_on_a_dictionary_returns_the_users_own_module(mixed):
    x, y = mixed
    module = ol.train(Mixed, mixed, steps=40).model
    scores = module(kind=torch.tensor(x["kind"]), sizes=torch.tensor(x["sizes"]).float())
    assert scores.argmax(1).tolist() == y.tolist()


def test_a_comparison_lists_a_model_that_cannot_take_tokens(reviews):
    models = ["bag:width=32", "transformer:width=32,depth=1", "mlp"]
    summary = ol.compare(models, reviews, m=30, effort="quick").summary
    assert {row["name"] for row in summary["ranking"]} == set(models[:2])
    assert "indices of tokens" in summary["failed"][0]["reason"]
