"""neural-tangents' side of `benchmarks.kernels`, run by the interpreter of its own environment.

python kernels_peer.py JOB FOLDER ROUNDS reads FOLDER/x.npy, and writes FOLDER/peer.npz.
"""

import resource
import sys
import time

import jax
import numpy as np
from neural_tangents import stax

jax.config.update("jax_enable_x64", True)
SCALES = {"W_std": 2**0.5, "b_std": 0.1}


def layers(job: str) -> list[object]:
    if job == "mlp":
        return [stax.Dense(64, **SCALES), stax.Relu()] * 3
    convolution = [stax.Conv(64, (3, 3), padding="SAME", **SCALES), stax.Relu()]
    if job == "flatten":
        return [*convolution * 4, stax.Flatten()]
    return [*convolution * 2, stax.GlobalAvgPool()]


def main(job: str, folder: str, rounds: str) -> None:
    kernel = stax.serial(*layers(job), stax.Dense(1, **SCALES))[2]
    compiled = jax.jit(lambda x: kernel(x, None, "nngp"))
    x = jax.numpy.asarray(np.moveaxis(np.load(f"{folder}/x.npy"), 1, -1))
    compiled = compiled.lower(x).compile()
    seconds = []
    for _ in range(int(rounds)):
        start = time.process_time()
        matrix = compiled(x).block_until_ready()
        seconds.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    np.savez(f"{folder}/peer.npz", matrix=matrix, seconds=min(seconds), peak=peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
