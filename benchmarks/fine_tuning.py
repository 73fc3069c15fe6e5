"""Modular on a pretrained text encoder: python -m benchmarks.fine_tuning DATA [OPTIMIZER ...]"""

import sys
from pathlib import Path

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.timing import (
    cores,
    describe_machine,
)
from benchmarks.training_runs import OPTIMIZERS, Setup, tuned_adam

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STEPS, BATCH, TOKENS = 40, 32, 32
CONTENDERS = {
    **{f"Adam {rate:g}": tuned_adam(rate) for rate in (3e-5, 1e-4, 3e-4)},
    "Modular": OPTIMIZERS["Modular"],
}


def accuracy(setup: Setup, x: torch.Tensor, y: torch.Tensor) -> float:
    """After one pass over the first rows, on the rest."""
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2).train()
    optimizer, scheduler = setup(model, STEPS)
    for rows in torch.arange(STEPS * BATCH).split(BATCH):
        optimizer.zero_grad()
        model(x[rows], labels=y[rows]).loss.backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
    with torch.no_grad():
        guesses = model.eval()(x[STEPS * BATCH :]).logits.argmax(dim=1)
    return 100 * (guesses == y[STEPS * BATCH :]).double().mean().item()


if __name__ == "__main__":
    reviews = pd.read_csv(Path(sys.argv[1], "imdb", "reviews.csv")).sample(frac=1, random_state=0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, truncation_side="left")  # verdicts come last
    encoded = tokenizer(list(reviews.review), max_length=TOKENS, truncation=True, padding=True)
    tokens = torch.tensor(encoded["input_ids"])
    labels = torch.tensor(list(reviews.sentiment == "positive")).long()
    print(describe_machine())
    with cores(1):
        for name in sys.argv[2:] or CONTENDERS:
            print(f"{name}: {accuracy(CONTENDERS[name], tokens, labels):.1f}%", flush=True)
