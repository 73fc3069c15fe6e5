"""Every size that a user can pass is refused past its limit, before memory runs out."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from occamlab import cli

# Expressions, evaluated among the names of `capped.py`. N is past every limit.
ARGUMENTS = """
ol.data.hypercube(40)
ol.data.load("boolean:n=40")
ol.data.load(f"gaussian:rows={N}")
ol.data.load(f"gaussian:dim={N}")
ol.data.load((["a", "b"], [0, 1]), max_tokens=N)
ol.data.load((rows(10**9), Y))
ol.data.load((sparse.coo_array((8, 10**9)), Y))
ol.data.load(({"ids": rows(10**9)}, Y))
ol.data.load((np.zeros(3003), np.arange(3003) % 1001))
ol.data.from_edges([(0, 1)], Y, features=np.broadcast_to(0.0, (8, 10**9)))
ol.sample_prior(MLP, X, N)
ol.sample_prior(MLP, X, 10, heads=N)
ol.sample_prior(MLP, rows(2 * 10**6), 10)
ol.sample_prior(f"mlp:width={N}", X, 10)
ol.sample_prior(f"mlp:depth={N}", X, 10)
ol.sample_prior("mlp:depth=1000,width=65536", X, 10)
ol.FunctionCounts.from_labels([[0, 1]], classes=N)
ol.FunctionCounts.from_labels([[0, N]])
ol.log_probability(MLP, X, Y, effort=1e300)
ol.log_probability("mlp:depth=2,width=4096", X, Y)
ol.log_probability(MLP, rows(2 * 10**6), np.zeros(2 * 10**6, int))
ol.finite_posterior(MLP, X, Y, effort=N)
ol.sample_trained(MLP, X, Y, N, train_size=4)
ol.sample_trained(MLP, X, Y, 2, train_size=N)
ol.sample_trained(MLP, X, Y, 2, train_size=4, max_steps=N)
ol.sample_trained(MLP, rows(10**5), np.arange(10**5) % 2, 10**8, train_size=4)
ol.effective_prior(MLP, X, N)
ol.effective_prior(MLP, rows(10**4), 2)
ol.train(MLP, (X, Y), steps=N)
ol.train(MLP, (X, Y), epochs=N)
ol.compare([MLP, "perceptron"], "digits", m=N)
ol.compare([f"mlp:width={w}" for w in range(1, 1000)], "digits")
ol.models.mlp(N, 1)
ol.models.mlp(2**62, 1)
ol.models.mlp(2, N)
ol.models.cnn((1, 8, 8), 2, hidden=N)
ol.models.cnn((1, N, N), 2)
ol.models.vgg((1, 8, 8), 2, width=65536)
ol.models.resnet((1, 8, 8), 2, depth=6 * N + 2)
ol.models.resnet18((1, 8, 8), 2, width=65536)
ol.models.bag(4, 2, vocabulary_size=N)
ol.models.lstm(4, 2, vocabulary_size=9, width=65536)
ol.models.transformer(N, 9)
ol.models.transformer(4, 9, heads=N)
ol.models.gcn(ol.data.from_edges([(0, 1)], Y).context["graph"], 2, depth=3, width=65536)
ol.optim.scale_targets(Y, N)
ol.optim.scale_targets(np.zeros(10**6), 60_000)
ol.diagnostics.coordinate_check(build, X, Y, optimizer=sgd, widths=(4, N))
ol.diagnostics.coordinate_check(build, X, Y, optimizer=sgd, steps=N)
ol.diagnostics.coordinate_check(build, X, Y, optimizer=sgd, repeats=N)
ol.diagnostics.signal_propagation(MLP, X, draws=N)
ol.diagnostics.prior_critical_ratios(MLP, X, N)
ol.diagnostics.critical_sample_ratio(build(2), X, steps=N)
ol.diagnostics.phase_diagram("tanh", np.ones(10**4), np.ones(10**4))
ol.features.from_arrays(X, X, Y, X, subsample=N)
ol.features.from_arrays(X, X, Y, np.zeros((8, 10**5)))
ol.kernels.nngp(MLP, rows(10**6))
ol.kernels.nngp(MLP, X, rows(10**6))
ol.kernels.ntk(MLP, rows(10**6))
ol.kernels.empirical_ntk(build(2), rows(10**6))
ol.kernels.KernelClassifier().fit(rows(2 * 10**6), np.arange(2 * 10**6) % 2)
ol.kernels.model_evidence(MLP, rows(10**5), np.arange(10**5) % 2)
ol.gp.log_evidence(np.broadcast_to(1.0, (10_001, 10_001)), np.ones(10_001))
ol.gp.equicorrelated(N, 0.5)
ol.gp.rbf(rows(10**6))
ol.gp.prior(K, outputs=N)
ol.gp.prior(K).sample(N)
ol.gp.prior(K).count(N)
ol.gp.bound_curve(K, Y, sizes=[N])
ol.gp.bound_curve(K, Y, sizes=[4], repeats=N)
ol.gp.effective_prior(K, N)
ol.gp.effective_prior(np.eye(300), 2)
ol.rank_curve(K, samples=N)
ol.rank_curve(np.eye(2001))
ol.bounds.pac_bayes(-1, 10**400)
ol.zipf.PowerLaw(1, N)
ol.zipf.predictive_information(1, N)
ol.zipf.equicorrelated(N, 0.5)
ol.zipf.structured_prior(Y, N, decay=1)
ol.zipf.structured_prior(np.arange(10**5), 2, decay=1)
ol.complexity.lz("01" * 2**20)
ol.complexity.dnf("01" * 2**15)
ol.complexity.dnf_costs(["01" * 2**15])
ol.complexity.targets_by_lz(40)
ol.complexity.targets_by_lz(7, samples=N)
ol.dfcn.Formula(N, [])
ol.dfcn.DFCN.from_table("0110", width=N)
ol.dfcn.targets.parity(40)
ol.dfcn.targets.entropy(40, 1)
ol.dfcn.targets.sparse(40, 1)
ol.dfcn.targets.repeated(40, "01")
ol.dfcn.probability("0110", N)
ol.dfcn.probability("01" * 2**15, 2)
ol.dfcn.exact_prior(40, 2)
ol.dfcn.best_width(N)
ol.dfcn.bounds.constant(N, 2)
ol.dfcn.bounds.parity(4, 2, 10**400)
ol.dfcn.sample_prior(40, 2, 10)
ol.dfcn.sample_prior(2, N, 10)
ol.dfcn.sample_prior(2, 2, N)
ol.dfcn.metropolis("0110", **CHAIN | {"width": N})
ol.dfcn.metropolis("0110", **CHAIN | {"steps": N**2})
ol.dfcn.metropolis("01" * 2**15, **CHAIN)
ol.dfcn.greedy("0110", train_indices=[0], width=2, steps=1, batch_size=N)
ol.dfcn.run_chains(ol.dfcn.metropolis, "0110", N, **CHAIN)
ol.dfcn.sample_posterior("0110", N, **CHAIN)
ol.dfcn.sample_posterior("0110", N // 10, draws_per_chain=N // 10, **CHAIN)
ol.occam.error_by_complexity(MLP, X, [Y], N, train_size=4)
ol.occam.neighbors("01" * 8, top=N)
ol.occam.neighbors("01" * 8, samples=N)
ol.occam.neighbors("01" * 8, particles=N)
ol.occam.class_sizes(N)
ol.occam.class_sizes(64, limit=N)
ol.occam.unbiased_learner("01" * 8, train_indices=[0, 1], particles=N)
ol.two_layer.Network(N)
ol.two_layer.sparse_parity(N, 4, 2)
ol.two_layer.sparse_parity(4, N, 2)
ol.two_layer.langevin(ol.two_layer.Network(10**9), X, Y, noise_variance=1)
ol.two_layer.langevin(TWO_LAYER, X, Y, noise_variance=1, draws=N)
ol.two_layer.langevin(TWO_LAYER, X, Y, noise_variance=1, duration=N)
ol.two_layer.langevin(TWO_LAYER, X, Y, noise_variance=1, step_size=1 / N)
ol.two_layer.single_neuron(TWO_LAYER, X, Y, noise_variance=1, copies=N)
"""
FLAGS = """
command(f"audit gaussian:rows={N}")
command(f"audit boolean --model mlp:width={N}")
command(f"audit boolean --max-tokens {N}")
command(f"compare boolean --model mlp --model perceptron --m {N}")
command(f"train boolean --steps {N}")
command(f"train boolean --epochs {N}")
command(f"train {written('book.txt', b'ab' * 400)} --model transformer --context {N}")
command(f"train {pictures(4)} --image-size {N}")
command("prior boolean --samples 1e13")
command(f"prior boolean --m {N}")
command(f"prior boolean --heads {N}")
command(f"prior boolean --shard 1/{N}")
command(f"posterior boolean --m {N}")
command(f"posterior boolean --test-size {N}")
command(f"posterior boolean --runs {N}")
command(f"posterior boolean --max-steps {N}")
command("complexity " + "01" * 2**15)
command("complexity --bits " + "01" * 2**16)
command("dfcn parity:n=40,k=2")
command(f"dfcn --train-size {N}")
command(f"dfcn --chains {N}")
command(f"dfcn --width {N}")
command(f"dfcn --steps {N**2}")
"""
FILES = """
ol.data.load(hollow("long.csv", 10**10))
ol.data.load(gzipped("long.csv.gz", b"1,2\\n", megabytes=600))
ol.data.load(gzipped("wide.csv.gz", b"1,", megabytes=101))
ol.data.load(gzipped("empty.csv.gz", b"\\n", megabytes=51))
ol.data.load(written("cell.csv", b"a,label\\n" + b"a" * 10**6 + b",1\\n"))
ol.data.load(workbook(last_row=10**12))
ol.data.load(workbook(claimed_bytes=4 * 10**9))
ol.data.load(parquet(rows=10**7, columns=6))
ol.data.load(npz(["x", "y"], (10**6, 10**6), "f4"))
ol.data.load(npz(["x", "y"], (4,), "U500000000"))
ol.data.load(mnist_claiming(2**31))
ol.data.load(graph_with_feature(10**12))
command(f"features {npz(REQUIRED, (10**6, 10**6), 'f4')}")
command(f"train {hollow('long.txt', 10**10)} --model transformer")
command(f"train {pictures(60_000)} --model cnn")
command(f"features boolean --checkpoint {checkpoint_claiming(10**12)}")
command(f"features boolean --checkpoint {safetensors_claiming(10**12)}")
"""
CASES = [line for line in (ARGUMENTS + FLAGS + FILES).splitlines() if line]
NAMES_THE_CAUSE = re.compile(
    r"limit|fewer|between|at least|(up|1|0) to \d|multiple of|truncated|but the data has|has only"
)


def test_running_out_of_memory_is_a_message(monkeypatch, capsys):
    monkeypatch.setattr(cli, "app", lambda **_: bytearray(2**62))
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "Out of memory" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.slow
def test_sizes_past_their_limits_are_refused(tmp_path):
    child = subprocess.run(
        [sys.executable, Path(__file__).with_name("capped.py")],
        input="\n".join(CASES),
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    outcomes = [json.loads(line) for line in child.stdout.splitlines()]
    assert len(outcomes) == len(CASES), f"{CASES[len(outcomes)]} ended the process: {child.stderr}"
    wrong = [
        f"{case} -> {kind}: {message}"
        for case, (kind, message) in zip(CASES, outcomes, strict=True)
        if kind != "InputError" or not NAMES_THE_CAUSE.search(message)
    ]
    assert not wrong, "\n".join(wrong)
