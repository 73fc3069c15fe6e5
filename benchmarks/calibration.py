"""The probabilities of `train` by default, beside a plain run's and logistic regression's."""

import argparse
import time

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import occamlab as ol
from occamlab.data import Dataset

METHODS = ("default", "calibrate=False", "logistic regression")


def log_probabilities(method: str, data: Dataset, seed: int) -> np.ndarray:
    train, test = data.split(seed)
    if method == "logistic regression":
        return LogisticRegression(max_iter=1000).fit(train.x, train.y).predict_log_proba(test.x)
    model = ol.train("mlp", data, seed=seed, calibrate=method == "default").model
    return model(torch.tensor(test.x)).detach().log_softmax(1).numpy()


def report(data: Dataset, method: str, seeds: int) -> None:
    start, rows = time.process_time(), []
    for seed in range(seeds):
        logs, y = log_probabilities(method, data, seed), data.split(seed).test.y
        rows.append([-logs[np.arange(len(y)), y], logs.argmax(1) != y, logs.max(1) > np.log(0.99)])
    loss, wrong, sure = np.hstack(rows)
    print(
        f"{data.name}, {method}: log loss {loss.mean():.3f}, error {wrong.mean():.1%}, "
        f"{sure @ wrong:.0f} wrong of {sure.sum():.0f} above 99%, "
        f"{(time.process_time() - start) / seeds:.1f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="a name, or TABLE=TARGET")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for source in arguments.data:
        path, _, target = source.partition("=")
        data = ol.data.load(path, target=target or None)
        for method in METHODS:
            report(data, method, arguments.seeds)


if __name__ == "__main__":
    main()
