"""Each result on a device against the CPU's. These run on CUDA, or on OCCAMLAB_TEST_DEVICE."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import occamlab as ol
from occamlab.cli import app
from occamlab.counts.running.pickling import pack
from occamlab.diagnostics.coordinates import measure
from occamlab.models import for_data, head_only
from occamlab.models.reading.model import read_model
from occamlab.models.reading.network import read
from occamlab.models.running.devices import Batches, checked_device, using
from occamlab.priors.sampling import choose_sampler

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 6)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)
IMAGES = RNG.normal(size=(12, 1, 6, 6)).astype(np.float32)
TEXTS = ["a good film", "a bad film", "good good bad", "film a", "bad"]
GRAPH = ol.data.from_edges(RNG.integers(24, size=(40, 2)), Y, features=X)


def dense(outputs=1):
    return nn.Sequential(nn.Linear(6, 64), nn.Softsign(), nn.Linear(64, outputs))


def normalized():
    body = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*body, nn.Linear(16, 3))


def orthogonal():
    model = dense()
    nn.init.orthogonal_(model[0].weight)
    return model


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = dense()

    def forward(self, values, mask):
        return self.top(values * mask)


def seeded(build):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return build()


MODELS = {
    "dense": lambda: (dense, X),
    "batch norm": lambda: (normalized, IMAGES),
    "unknown law": lambda: (orthogonal, X),
    "dictionary": lambda: (Masked, {"values": X, "mask": X > -1}),
    "lstm": lambda: ("lstm:width=4", TEXTS),
    "transformer": lambda: ("transformer:width=8,depth=1,heads=2", TEXTS),
    "graph": lambda: (for_data("gcn:width=8", GRAPH), GRAPH.x),
    "fixed body": lambda: (head_only(seeded(dense)), X),
}


def assert_same_draws(counts, expected):
    """Rounding flips about one label in 10^6, so one draw may differ."""
    found, wanted = dict(counts.most_common()), dict(expected.most_common())
    assert counts.total == expected.total
    assert len(wanted) > 1
    assert sum(max(0, n - found.get(f, 0)) for f, n in wanted.items()) <= 1


@pytest.mark.parametrize(
    ("name", "path", "heads"),
    [
        ("dense", "batched", 1),
        ("dense", "batched", 8),
        ("dense", "loop", 8),
        ("batch norm", "batched", 4),
        ("batch norm", "loop", 1),
        ("unknown law", "batched", 2),
        ("dictionary", "batched", 2),
        ("lstm", "loop", 8),
        ("transformer", "loop", 8),
        ("graph", "loop", 8),
        ("fixed body", "batched", 1),
    ],
)
def test_the_prior_has_the_cpus_draws(device, name, path, heads):
    model, x = MODELS[name]()
    samples = heads * (300 if name == "dense" and path == "batched" else 4) + 1
    options = {"path": path, "heads": heads, "seed": 3}
    counts = ol.sample_prior(model, x, samples, device=device, **options)
    assert counts.method == f"{path} on {torch.device(device).type}"
    assert_same_draws(counts, ol.sample_prior(model, x, samples, **options))


def test_threads_and_the_count_change_no_draw(device):
    sampler = choose_sampler(read(dense, X, device=device), X, heads=2)
    size, packed = sampler.chunk_size, len(pack(sampler))
    with ThreadPoolExecutor(3) as pool:
        whole, again, part = pool.map(sampler.draw, [1] * 3, [0] * 3, [size, size, 5])
    assert (whole == again).all()
    assert (whole[:5] == part).all()
    assert len(pack(sampler)) == packed  # what is on the device is not sent to workers


def test_a_run_does_not_resume_on_another_kind_of_device(device, tmp_path):
    ol.sample_prior(dense, X, 10, path="loop", heads=1, folder=tmp_path)
    with pytest.raises(ol.InputError, match="its path is loop, not loop on"):
        ol.sample_prior(dense, X, 20, path="loop", heads=1, folder=tmp_path, device=device)


def test_counts_from_two_devices_add_only_if_their_seeds_differ(device):
    here, there, other = (
        ol.sample_prior(dense, X, 3, path="loop", heads=1, seed=seed, device=each)
        for seed, each in ((0, "cpu"), (0, device), (1, device))
    )
    assert (here + other).total == 6
    with pytest.raises(ol.InputError, match="count twice"):
        here + there


def test_the_callers_model_and_settings_are_kept(device):
    model, cudnn = dense(), torch.backends.cudnn
    before = torch.get_rng_state(), cudnn.conv.fp32_precision, cudnn.deterministic
    with using(checked_device(device)):
        assert (cudnn.conv.fp32_precision, cudnn.deterministic) == ("ieee", True)
    ol.sample_prior(model, X, 10, device=device)
    ol.sample_trained(model, X, Y, 1, train_size=4, stop="steps", max_steps=1, device=device)
    ol.kernels.empirical_ntk(model, X[:2], device=device)
    ol.features.extract(model, X, device=device)
    ol.train(model, (X, Y), steps=1, device=device)
    assert all(parameter.is_cpu for parameter in model.parameters())
    assert before[0].equal(torch.get_rng_state())
    assert before[1:] == (cudnn.conv.fp32_precision, cudnn.deterministic)


def test_a_model_that_lives_on_the_device_stays_there(device):
    model = dense().to(device)
    assert_same_draws(ol.sample_prior(model, X, 50), ol.sample_prior(dense(), X, 50))
    assert not any(parameter.is_cpu for parameter in model.parameters())


def test_a_tensor_that_a_model_leaves_on_the_cpu_is_named(device):
    class Shifted(nn.Linear):
        def forward(self, x):
            return super().forward(x + torch.ones(6))

    with pytest.raises(ol.InputError, match=r"fails on .*same device.*device=x.device"):
        ol.sample_prior(Shifted(6, 1), X, 10, device=device)


@pytest.mark.filterwarnings("ignore:The work budget")
@pytest.mark.parametrize("kernel", ["nngp", "ntk"])
def test_monte_carlo_kernels_are_the_cpus(device, kernel):
    compute = getattr(ol.kernels, kernel)
    found, expected = (
        compute(normalized, IMAGES[:4], IMAGES[4:6], max_work=0, device=each)
        for each in (device, "cpu")
    )
    assert found.method.startswith(f"Monte Carlo on {torch.device(device).type}")
    for part in ("matrix", "stderr"):
        np.testing.assert_allclose(getattr(found, part), getattr(expected, part), 1e-3, 1e-5)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("batched", {"optimizer": "adam", "stop": "fit"}),
        ("batched", {"optimizer": "advsgd", "stop": "converged", "weight_decay": 0.01}),
        ("batched", {"optimizer": "agd"}),
        ("batched", {"optimizer": "sgld", "loss": "mse"}),
        ("loop", {"optimizer": "advsgd", "stop": "converged", "weight_decay": 0.01}),
        ("loop", {"optimizer": "agd"}),
        ("loop", {"optimizer": "sgld"}),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ensembles_are_the_cpus(device, path, options):
    found, expected = (ensemble(2, path=path, device=each, **options) for each in (device, "cpu"))
    np.testing.assert_allclose(found.outputs, expected.outputs, atol=1e-3)


def ensemble(runs, **options):
    settings = {"train_size": 12, "batch_size": 5, "lr": 0.02, "stop": "steps", "max_steps": 4}
    return ol.sample_trained(dense, X, Y, runs, keep_outputs=True, **settings | options)


def test_the_effective_prior_is_the_cpus(device):
    options = {"lr": 0.2, "max_steps": 30}
    found, expected = (
        ol.effective_prior(dense, X[:3], 4, device=each, **options) for each in (device, "cpu")
    )
    assert_same_draws(found.counts, expected.counts)


def test_features_are_the_cpus(device):
    model, data = seeded(normalized), (IMAGES, np.arange(12) % 3)
    with pytest.warns(ol.features.FiniteSizeWarning):
        found, expected = (ol.features.analyze(model, data, data, device=d) for d in (device, None))
    np.testing.assert_allclose(found.eigenvalues, expected.eigenvalues, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("optimizer", ["agd", "modular"])
def test_training_is_the_cpus(device, optimizer):
    found, expected = (
        ol.train(dense, (X, Y), steps=3, optimizer=optimizer, device=each).model[0].weight
        for each in (device, "cpu")
    )
    assert not found.is_cpu
    torch.testing.assert_close(found.cpu(), expected, atol=2e-3, rtol=0)


def test_training_that_resumes_on_another_device_says_so(device, tmp_path):
    ol.train(dense, (X, Y), steps=2, checkpoint=tmp_path / "run.pt")
    with pytest.warns(RuntimeWarning, match="was trained on cpu, and resumes on"):
        ol.train(dense, (X, Y), steps=2, checkpoint=tmp_path / "run.pt", device=device)


def test_the_commands(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("rows.npz", x=X, y=Y)
    torch.save(ol.models.mlp((6,), 2, depth=1, width=16).state_dict(), "weights.pt")

    def run(words):
        common = f"rows.npz --model mlp:depth=1,width=16 --device {device} --json"
        result = CliRunner().invoke(app, f"{words} {common}".split(), catch_exceptions=False)
        return json.loads(result.stdout)

    kind = torch.device(device).type
    assert run("prior --samples 100")["path"] == f"batched on {kind}"
    assert (
        kind
        in run("posterior --m 4 --runs 8 --lr 0.1 --effort quick")["samplers"]["trained"]["method"]
    )
    assert run("compare --sigma-w 1 --sigma-w 2 --effort quick")["failed"] == []
    audited, saved = run("audit --effort quick"), run("features --checkpoint weights.pt")
    assert audited["training"]["test_error"] is not None
    for summary in (run("audit --effort quick --checkpoint weights.pt"), saved):
        assert summary["features"]["before"]["kappa_cka"] is not None
        assert summary["run"]["device"].startswith(kind)
        assert f"--device {device}" in summary["run"]["command"]


def test_batches_follow_the_total_memory_and_not_the_free(device, machine):
    machine.total, machine.free = 4000, 8
    sizes = [Batches(checked_device(device), each, most=50).size for each in (1, 100, 5000)]
    assert sizes == [50, 10, 1]


def outputs_of_ensemble(device):
    return ensemble(6, device=device, optimizer="sgld").outputs


def prior_draws(device, path):
    x = np.tile(X, (8, 1))
    sampler = choose_sampler(read(dense, x, device=device), x, heads=2, path=path)
    return np.append(sampler.draw(0, 0, 20), np.uint64(sampler.chunk_size))


def iterated_fit(device):
    x = np.random.default_rng(0).normal(size=(260, 6))
    fit = ol.kernels.KernelRegressor(dense, ridge=0.1, memory="1MB", device=device)
    return fit.fit(x, x[:, 0]).predict(X)


def test_an_iterated_kernel_fit_is_the_cpus(device):
    np.testing.assert_allclose(iterated_fit(device), iterated_fit("cpu"), atol=1e-4)


WORK = {
    "batched prior": lambda device: prior_draws(device, "batched"),
    "prior in a loop": lambda device: prior_draws(device, "loop"),
    "ensemble": outputs_of_ensemble,
    "gradients": lambda device: (
        ol.kernels.empirical_ntk(seeded(dense), X[:8], device=device).matrix
    ),
    "features": lambda device: ol.features.extract(
        seeded(dense), np.tile(X, (3, 1)), device=device
    ),
    "kernel fit": iterated_fit,
}


@pytest.mark.parametrize("name", WORK)
def test_running_out_of_memory_changes_no_result(device, machine, name):
    expected = WORK[name](device)
    machine.free = machine.peak // 2
    found = WORK[name](device)
    assert machine.refusals > 0
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, atol=1e-5)
    else:
        np.testing.assert_array_equal(found, expected)


def test_a_small_device_is_not_overfilled(device, machine):
    expected = prior_draws(device, "batched")
    machine.total = machine.free = machine.peak // 4
    np.testing.assert_array_equal(prior_draws(device, "batched"), expected)
    assert machine.refusals == 0


@pytest.mark.parametrize("name", WORK)
def test_too_little_memory_is_named(device, machine, name):
    machine.free = 1000
    with pytest.raises(ol.InputError, match="memory"):
        WORK[name](device)


def test_training_does_not_shrink_its_batches(device, machine):
    machine.free = 20_000
    with pytest.raises(ol.InputError, match=r"batches of 128\. Lower batch_size"):
        ol.train(dense, (np.tile(X, (8, 1)), np.tile(Y, 8)), steps=2, device=device)


def test_a_device_without_float64(device, machine):
    machine.float64, model = False, seeded(dense)
    found, expected = (ol.kernels.empirical_ntk(model, X[:3], device=d) for d in (device, "cpu"))
    np.testing.assert_allclose(found.matrix, expected.matrix, rtol=1e-5)
    assert np.isfinite(ensemble(2, device=device, optimizer="agd").outputs).all()
    for call in (ol.sample_prior, lambda m, x, _, device: ol.features.extract(m, x, device=device)):
        with pytest.raises(ol.InputError, match="float64, which simulated does not have"):
            call(model.double(), X, 5, device=device)


def test_nothing_is_widened_on_its_way_off_the_device(device, machine):
    machine.float64, model = False, seeded(dense)
    expected = ol.kernels.nngp(model, X[:3]).matrix
    np.testing.assert_array_equal(ol.kernels.nngp(model.to(device), X[:3]), expected)
    np.testing.assert_array_equal(ol.kernels.nngp(lambda: dense().to(device), X[:3]), expected)
    fields = [ol.diagnostics.mean_field(nn.PReLU().to(d), 1.0, 0.5).chi for d in (device, "cpu")]
    assert fields[0] == fields[1]
    rest = (X, Y, 1, None)
    sizes = [
        measure(m, torch.optim.SGD(m.parameters(), 0.1), *rest)["0"] for m in (model, seeded(dense))
    ]
    assert sizes[0] == pytest.approx(sizes[1], rel=1e-3)


def test_a_forward_pass_that_branches_needs_no_float64(device, machine):
    class Branching(nn.Sequential):
        def forward(self, x):
            return super().forward(x if x.abs().max() < 99 else x / 99)

    machine.float64 = False
    found, expected = (
        ol.sample_prior(lambda: Branching(*dense()), X, 8, heads=4, device=each)
        for each in (device, "cpu")
    )
    assert_same_draws(found, expected)


def built_on(device):
    return nn.Linear(6, 1, device=device)


def test_a_factory_that_ends_on_a_device_keeps_its_laws(device):
    assert read(lambda: dense().to(device), X).parameters == read(dense, X).parameters
    assert read(lambda: built_on(device), X).mlp == read(lambda: built_on("cpu"), X).mlp


def test_a_devices_generator_is_seeded_and_put_back(device):
    def skewed():
        layer = built_on(device)
        layer.weight.data.pow_(3)  # no known law, so it is built for every draw
        return layer

    backend, there = torch.get_device_module(device), checked_device(device)
    before = backend.get_rng_state(there)
    network = read(skewed, X)
    weights = [network.draw(seed).weight for seed in (1, 1, 2)]
    weights += [read_model(skewed, X, 1).trainee(s).module.weight for s in (1, 1, 2)]
    assert [weights[n].equal(weights[n + 1]) for n in (0, 1, 3, 4)] == [True, False] * 2
    assert backend.get_rng_state(there).equal(before)


def test_precisions_that_were_inherited_still_follow(device, monkeypatch):
    with using(checked_device(device)):
        pass
    monkeypatch.setattr(torch.backends, "fp32_precision", "ieee")
    assert torch.backends.cudnn.conv.fp32_precision == "ieee"


def test_images_go_channels_last_only_on_the_cpu(device):
    def looking():
        model = normalized()
        model[1].register_forward_pre_hook(
            lambda _, given: seen.add((given[0].is_cpu, given[0].is_contiguous()))
        )
        return model

    seen = set()
    ol.sample_prior(looking, IMAGES, 1, path="loop", heads=1, device=device)
    assert (True, False) in seen
    assert {contiguous for on_cpu, contiguous in seen if not on_cpu} == {True}


@pytest.mark.parametrize(
    "call",
    [
        lambda model: read(model, X),
        lambda model: ol.kernels.nngp(head_only(model), X[:2]),
        lambda model: ol.kernels.empirical_ntk(model, X[:2]),
        lambda model: ol.diagnostics.critical_sample_ratio(model, X, steps=1),
        lambda model: read_model(model, X, 1).trainee(0),
    ],
)
def test_a_model_is_not_doubled_on_the_device_that_it_leaves(device, machine, call):
    model = nn.Sequential(*dense(64), *(nn.Linear(64, 64) for _ in range(7)), nn.Linear(64, 1))
    model.to(device)
    weights = machine.peak
    call(model)
    assert machine.peak < 1.3 * weights


@pytest.mark.parametrize(("model", "y"), [("table:width=8", Y), (dense, 50 + 9 * X[:, 0])])
def test_a_model_trained_on_a_device_predicts_as_its_folder_does(
    model, y, device, small_effort, tmp_path
):
    result = ol.train(model, (X, y), effort=replace(small_effort, steps=4), device=device)
    opened = ol.load(result.save(tmp_path).parent, model=dense if callable(model) else None)
    method = "predict_interval" if callable(model) else "predict_proba"
    here, there = (getattr(each, method)(X) for each in (opened, result))
    np.testing.assert_allclose(there, here, rtol=1e-3)
