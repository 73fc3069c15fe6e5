"""GPy's side of `benchmarks.evidence speed`, run by GPy's own interpreter."""

import statistics
import sys
import time

import GPy
import numpy as np
from GPy.inference.latent_function_inference.expectation_propagation import EP
from GPy.likelihoods.link_functions import Heaviside, Probit

if __name__ == "__main__":
    path, name, rounds = sys.argv[1:]
    problem = np.load(path)
    kernel, y = problem["kernel"], problem["y"].astype(float)[:, None]
    likelihood = GPy.likelihoods.Bernoulli(Heaviside() if name == "heaviside" else Probit())
    seconds = []
    for _ in range(int(rounds) + 1):
        start = time.process_time()
        # Inference alone, on a ready matrix: no model is built.
        result = EP(parallel_updates=True).inference(None, y, likelihood, y, K=kernel)
        seconds.append(time.process_time() - start)
    print(float(np.squeeze(result[1])), statistics.median(seconds[1:]))
