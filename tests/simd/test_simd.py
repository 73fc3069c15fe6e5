import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from occamlab._simd.activations import CODES, activate
from occamlab._simd.gram import gram_root
from occamlab._simd.lanes import LANES
from occamlab._simd.random import fill_normal, fill_uniform, generator_state
from occamlab._simd.tile import ROWS, affine_tile, finite_bits, positive_bits


@njit
def activated(values, code):
    values = values.copy()
    activate(values, 0, len(values) // LANES, code)
    return values


@njit
def drawn(state, count, normal, scale):
    out = np.empty(count, np.float32)
    if normal:
        fill_normal(state, out, count, scale)
    else:
        fill_uniform(state, out, count, scale)
    return out


@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("identity", lambda x: x),
        ("relu", lambda x: np.maximum(x, 0)),
        ("tanh", np.tanh),
        ("erf", special.erf),
        ("gelu", lambda x: x * special.ndtr(x)),
    ],
)
def test_activations_match_scipy_to_float32(name, exact):
    positive = np.r_[0, np.geomspace(1e-30, 1e30, 999), np.linspace(0, 12, 7000)]
    x = np.r_[positive, -positive].astype(np.float32)
    # GELU's negative tail is 1 + erf, which has an absolute error in float32.
    tail = 2e-7 * np.minimum(np.abs(x), 6) if name == "gelu" else 0
    expected = exact(x.astype(float))
    assert (np.abs(activated(x, CODES[name]) - expected) <= 5e-7 * np.abs(expected) + tail).all()
    assert np.isnan(activated(np.full(LANES, np.nan, np.float32), CODES[name])).all()


def plain_xoshiro(state, steps):
    s0, s1, s2, s3 = state.reshape(4, LANES).copy()
    for _ in range(steps):
        yield s0 + s3
        shifted = s1 << 9
        s2 ^= s0
        s3 ^= s1
        s1 ^= s2
        s0 ^= s3
        s2 ^= shifted
        s3 = (s3 << 11) | (s3 >> 21)


def test_draws_equal_the_generator_and_transform_in_plain_numpy():
    bits = np.array(list(plain_xoshiro(generator_state(1, 2), 2000)))
    uniform = drawn(generator_state(1, 2), bits.size, False, 3.0)
    assert np.allclose(uniform, 3.0 * bits.view(np.int32).ravel() / 2**31, rtol=1e-6, atol=0)

    first, second = bits[0::2], bits[1::2]
    radius = np.sqrt(-2 * np.log(((first >> 1) + 0.5) / 2**31))
    angle = (second << 1).view(np.int32) * np.pi / 2**32
    expected = np.stack([np.where(second >> 31, -1, 1) * np.cos(angle), np.sin(angle)], axis=1)
    normal = drawn(generator_state(1, 2), bits.size, True, 1.0)
    assert np.allclose(normal, (radius[:, None] * expected).ravel(), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("normal", "law"), [(True, stats.norm(0, 2)), (False, stats.uniform(-2, 4))]
)
def test_draws_have_their_law_out_to_the_tails(normal, law):
    values = drawn(generator_state(0, 0), 2**22, normal, 2.0)
    tail = np.array([1e-5, 1e-4, 1e-3])
    levels = np.r_[0, tail, np.linspace(0.01, 0.99, 99), 1 - tail[::-1], 1]
    observed = np.histogram(law.cdf(values), levels)[0]
    assert stats.chisquare(observed, len(values) * np.diff(levels)).pvalue > 1e-3


def test_lanes_fills_and_chunks_are_uncorrelated():
    state, size = generator_state(0, 0), 2**19
    fills = [drawn(source, size, True, 1.0) for source in (state, state, generator_state(0, 1))]
    columns = np.hstack([fill.reshape(-1, 2 * LANES) for fill in fills])
    for values in (columns, columns**2):
        scores = np.corrcoef(values.T)[np.triu_indices(values.shape[1], 1)] * np.sqrt(len(values))
        assert np.abs(scores).max() < stats.norm.isf(1e-3 / 2 / len(scores))


@pytest.mark.parametrize("depth", [1, 7, 40])
def test_the_tile_is_a_matrix_product(depth):
    rng = np.random.default_rng(0)
    weights, inputs, biases = (
        rng.standard_normal(shape, np.float32) for shape in ((depth, ROWS), (depth, LANES), ROWS)
    )
    out = np.zeros(3 + ROWS * LANES, np.float32)
    tile = njit(lambda o, w, x, b, depth: affine_tile(o, 3, w, 0, x, 0, b, 0, depth))
    tile(out, weights.ravel(), inputs.ravel(), biases, depth)
    assert np.allclose(
        out[3:].reshape(ROWS, LANES), weights.T @ inputs + biases[:, None], atol=1e-5
    )


def test_sign_and_finite_masks():
    values = np.array([1, 0, -0.0, -1, 1e-30, np.inf, np.nan, -np.inf] + [-1] * 7 + [2], np.float32)
    positive, finite = njit(lambda v: (positive_bits(v, 0), finite_bits(v, 0)))(values)
    assert (positive, finite) == (0b1000_0000_0011_0001, 0b1111_1111_0001_1111)


@pytest.mark.parametrize(("m", "features", "rank"), [(5, 70, 70), (37, 130, 130), (37, 130, 3)])
def test_the_gram_root_keeps_tiny_differences_zeros_and_twins(m, features, rank):
    rng = np.random.default_rng(0)
    h = np.zeros((features, -(-m // LANES) * LANES), np.float32)
    h[:, :m] = 1 + 1e-4 * rng.normal(size=(features, rank)) @ rng.normal(size=(rank, m))
    twins = np.arange(m)
    h[:, 1], h[:, 4], twins[4] = 0, h[:, 2], 2
    panels = h.reshape(features, -1, LANES).transpose(1, 0, 2).flatten()
    root = np.empty(h.shape[1] * m, np.float32)
    gram_root(panels, features * LANES, features, twins, root)
    root = root.reshape(-1, m, LANES).transpose(1, 0, 2).reshape(m, -1)

    def distances(columns):
        return np.linalg.norm(columns[:, :m, None].astype(float) - columns[:, None, :m], axis=0)

    assert np.allclose(distances(root), distances(h), rtol=0, atol=1e-6 * np.sqrt(features))
    assert not root[:, 1].any()
    assert np.array_equal(root[:, 4], root[:, 2])
    assert not np.tril(root, -1).any()
