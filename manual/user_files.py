"""Small generated stand-ins for the user's own files that the examples name."""

from pathlib import Path

import numpy as np
import pandas as pd

NET = """
import math

from torch import nn


def build(input_shape, outputs):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(input_shape), 32), nn.ReLU(), nn.Linear(32, outputs)
    )
"""
PLAIN_WORDS = ["the", "film", "plot", "cast", "was", "and", "very", "its", "end", "music"]
ROWS = 60


def write_user_files(folder: Path) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=ROWS)
    (folder / "net.py").write_text(NET)

    patients = {
        "age": rng.normal(50 + 15 * labels, 8).round(),
        "pressure": rng.normal(120 + 10 * labels, 12).round(1),
        "smoker": rng.choice(["no", "yes"], ROWS),
        "outcome": np.array(["well", "ill"])[labels],
    }
    pd.DataFrame(patients).to_csv(folder / "patients.csv", index=False)
    new_patients = pd.DataFrame(patients).drop(columns="outcome").head(5)
    new_patients.to_csv(folder / "new_patients.csv", index=False)

    moods = np.array(["dull", "fine"])[labels]
    reviews = [" ".join([*rng.choice(PLAIN_WORDS, 9), mood]) for mood in moods]
    pd.DataFrame({"review": reviews, "label": labels}).to_csv(folder / "reviews.csv", index=False)
    (folder / "book.txt").write_text(".\n".join(reviews))

    graph = folder / "graph"
    graph.mkdir()
    linked = rng.random((ROWS, ROWS)) < np.where(labels[:, None] == labels, 0.15, 0.02)
    np.savetxt(graph / "edges.txt", np.argwhere(np.triu(linked, 1)), fmt="%d")
    np.savetxt(graph / "labels.txt", labels, fmt="%d")
