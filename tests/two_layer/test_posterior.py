import numpy as np
import pytest
from scipy import optimize, stats

from occamlab.two_layer import Network, langevin, single_neuron

X = np.array([[1.0, 0.2], [-0.7, 0.4], [0.9, -0.3], [-1.2, -0.1]])
Y = np.array([1.5, -1.0, 1.0, 0.5])
NOISE = 0.4
PHI = {"relu": lambda z: np.maximum(z, 0), "tanh": np.tanh}


def assert_mean(series, expected, *, slack=0.0, power=0.1):
    """Within the error of 25 batch means, which must be small enough to tell."""
    means = series.reshape(25, -1, *series.shape[1:]).mean(axis=1, dtype=float)
    error = means.std(axis=0, ddof=1) / 5
    reach = stats.t.isf(1e-3 / 2 / error.size, 24) * error + slack
    assert reach.max() < power * np.abs(expected).max()
    assert (np.abs(means.mean(axis=0) - expected) < reach).all(), (means.mean(axis=0), expected)


@pytest.mark.slow
def test_a_linear_model_has_the_exact_gaussian_posterior_even_at_a_large_step():
    network = Network(3, gamma=0.5, sigma_a=2.5, sigma_w=1.5, activation="tanh")
    found = langevin(
        network, X, Y, noise_variance=NOISE, frozen=True, step_size=1, duration=2e4, draws=20_000
    )
    assert (found.w == found.w[0]).all()
    design = np.tanh(X @ found.w[0].T) / 3**0.5
    precision = design.T @ design / NOISE + np.eye(3) / 2.5**2
    mean = np.linalg.solve(precision, design.T @ Y / NOISE)
    # Euler's step would inflate the stiffest variance by 1 / (1 - stiffness / 2), over 1.5.
    assert found.step_size * np.linalg.eigvalsh(precision * 2.5**2).max() > 0.7
    white = (found.a - mean) @ np.linalg.cholesky(precision)
    assert_mean(white + 1, np.ones(3))
    assert_mean(white[:, :, None] * white[:, None, :], np.eye(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "gamma", "ard_shape"),
    [("relu", 0.5, None), ("tanh", 1, None), ("relu", 0.75, 8)],
)
def test_a_network_agrees_with_importance_sampling_from_its_prior(activation, gamma, ard_shape):
    rng, n = np.random.default_rng(0), 500_000
    rho = np.full((n, 1, 2), 2 / 1.2**2)
    if ard_shape:
        rho = rng.gamma(ard_shape, rho / ard_shape)
    a, w = rng.normal(0, 1.5, (n, 2)), rng.normal(size=(n, 2, 2)) / np.sqrt(rho)
    f = np.einsum("ni,nip->np", a, PHI[activation](w @ X.T)) / 2**gamma
    weights = np.exp(-((f - Y) ** 2).sum(axis=1) / (2 * NOISE))
    weights /= weights.sum()
    values = np.column_stack([f, f**2, (w**2).mean(axis=1)])
    expected = weights @ values
    error = np.sqrt(weights**2 @ (values - expected) ** 2)

    network = Network(
        2, gamma=gamma, sigma_a=1.5, sigma_w=1.2, activation=activation, ard_shape=ard_shape
    )
    found = langevin(network, X, Y, noise_variance=NOISE, duration=1e4, draws=10_000)
    f = found.outputs(X)
    assert_mean(np.column_stack([f, f**2, (found.w**2).mean(axis=1)]), expected, slack=3 * error)


def theory_by_quadrature(network):
    """The fixed point, with a integrated exactly and w on a grid: mean f, and each mean w_j²."""
    axis = np.linspace(-9, 9, 241)
    w = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    n, shape, plain = network.width, network.ard_shape, 2 / network.sigma_w**2
    g = PHI[network.activation](w @ X.T) / n**network.gamma
    a_precision = network.sigma_a**-2 + (g**2).sum(axis=1) / NOISE

    def update(state):
        f, squares = state[:4], np.exp(state[4:])
        rho = (shape + n / 2) / (shape / plain + n * squares / 2) if shape else plain
        field = g @ (Y - f * (n - 1) / n) / NOISE
        log_q = field**2 / a_precision - np.log(a_precision) - (rho * w**2).sum(axis=1)
        q = np.exp((log_q - log_q.max()) / 2)
        q /= q.sum()
        return np.concatenate([n * (q * field / a_precision) @ g, np.log(q @ w**2)])

    root = optimize.root(lambda state: update(state) - state, np.r_[Y / 2, 0, 0])
    assert root.success
    return np.r_[root.x[:4], np.exp(root.x[4:])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "width", "ard_shape"), [("relu", 3, None), ("tanh", 1, None), ("relu", 4, 2)]
)
def test_the_theory_solves_its_equations(activation, width, ard_shape):
    network = Network(width, sigma_a=1.5, sigma_w=1.2, activation=activation, ard_shape=ard_shape)
    found = single_neuron(
        network, X, Y, noise_variance=NOISE, copies=200, duration=300, draws=300, step_size=0.005
    )
    expected = theory_by_quadrature(network)
    series = np.column_stack([found.outputs(X), (found.w**2).mean(axis=1)])
    assert_mean(series, expected, slack=np.abs(expected) / 200, power=0.05)


def test_a_wide_theory_at_gamma_one_half_is_regression_with_the_arc_cosine_kernel():
    lengths = np.outer(*[np.linalg.norm(X, axis=1)] * 2)
    angle = np.arccos(np.clip(X @ X.T / lengths, -1, 1))
    kernel = lengths * (np.sin(angle) + (np.pi - angle) * np.cos(angle)) / (2 * np.pi) / 2
    found = single_neuron(
        Network(500, gamma=0.5), X, Y, noise_variance=NOISE, copies=4, duration=500, draws=500
    )
    mean = kernel @ np.linalg.solve(kernel + NOISE * np.eye(4), Y)
    assert_mean(found.outputs(X), mean, slack=0.01, power=0.15)  # the slack is 5 / width
    np.testing.assert_allclose(found.kernel(X), kernel, atol=0.01)
    np.testing.assert_allclose(found.relevance, 1, atol=0.02)
