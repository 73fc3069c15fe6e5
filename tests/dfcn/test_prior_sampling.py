import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import occamlab as ol
from occamlab.dfcn import DFCN, exact_prior, sample_prior
from occamlab.dfcn.prior_kernel import _fair_word, _next_word
from occamlab.dfcn.sampling import PriorSampler
from tests.statistics import SIGNIFICANCE


def pvalue(counts, prior):
    """Chi-square, with the rare functions pooled."""
    found = dict(counts.most_common())
    assert all(prior[table] for table in found)
    observed = np.array([found.get(table, 0) for table in prior])
    expected = counts.total * np.array(list(prior.values()), float)
    cells = np.where(expected >= 10, 1 + np.arange(len(prior)), 0)
    observed, expected = np.bincount(cells, observed), np.bincount(cells, expected)
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue


@pytest.mark.parametrize(
    ("n", "width"),
    [
        (1, 1),
        (2, 2),
        (2, 5),
        (3, 4),
        (3, 11),
        *(pytest.param(4, w, marks=pytest.mark.slow) for w in (8, 16)),
    ],
)
def test_draws_follow_the_exact_prior(n, width):
    counts = sample_prior(n, width, 2_000_000)
    assert pvalue(counts, exact_prior(n, width)) > SIGNIFICANCE
    if n > 1:
        assert pvalue(counts, exact_prior(n, width + 1)) < 1e-9


@pytest.mark.parametrize("n", [5, 6, 7, 8, pytest.param(9, marks=pytest.mark.slow)])
def test_one_row_is_uniform_on_the_clauses(n):
    rows = np.indices((3,) * n).reshape(n, -1).T - 1
    inputs = 2 * np.asarray(ol.data.hypercube(n)) - 1
    tables = (rows @ inputs.T == np.abs(rows).sum(1, keepdims=True)) & rows.any(1, keepdims=True)
    assert (tables[5] == DFCN(rows[5:6]).table).all()
    sampler = PriorSampler(n, 1)
    networks = Counter(map(bytes, sampler.space.pack(np.concatenate([tables, ~tables]))))
    drawn = Counter(map(bytes, sampler.draw(0, 0, 10 * networks.total())))
    assert drawn.keys() <= networks.keys()
    observed, expected = zip(*((drawn[f], 10 * ways) for f, ways in networks.items()), strict=True)
    assert stats.chisquare(observed, expected).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("n", "width"), [(6, 13), (7, 24), (8, 30), (11, 100)])
def test_inputs_agree_as_often_as_independent_rows_imply(n, width):
    sampler, draws = PriorSampler(n, width), 40_000
    chunks = [sampler.draw(0, chunk, draws // 10) for chunk in range(10)]
    tables = sampler.space.unpack(np.concatenate(chunks))
    assert abs(tables[:, -1].mean() - 0.5) < 4 * 0.5 / math.sqrt(draws)
    for other in (1, 2 ** (n - 1), 2 ** (n - 1) + 6, 2**n - 1):
        one, both = 2**n - 1, 2 ** (n - other.bit_count()) - 1  # the rows true on them
        differ = 2 * ((1 - one / 3**n) ** width - (1 - (2 * one - both) / 3**n) ** width)
        seen = int((tables[:, 0] != tables[:, other]).sum())
        assert stats.binomtest(seen, draws, differ).pvalue > SIGNIFICANCE / 4


def test_the_generator_is_xoshiro256_plus_plus():
    state, words = tuple(map(np.uint64, (1, 2, 3, 4))), []
    for _ in range(3):
        word, state = _next_word(tuple(map(np.uint64, state)))
        words.append(word)
    assert words == [41943041, 58720359, 3588806011781223]


def test_digits_are_fair_where_a_plain_product_is_not():
    span, state = 3 * 2**62, tuple(np.random.SeedSequence(0).generate_state(4, np.uint64))
    residues = []
    for _ in range(3000):
        word, state = _fair_word(tuple(map(np.uint64, state)), *np.uint64([span, 2**64 % span]))
        residues.append((word * span >> 64) % 3)  # without refusals, half of them are 0
    assert stats.chisquare(np.bincount(residues)).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("n", [3, 7, 9])
def test_a_seed_names_one_stream(n):
    sampler = PriorSampler(n, 7)
    assert (sampler.draw(1, 2, 10) == sampler.draw(1, 2, 50)[:10]).all()
    assert (sampler.draw(1, 2, 10) != sampler.draw(1, 3, 10)).any()
    assert (sampler.draw(1, 2, 10) != sampler.draw(2, 2, 10)).any()
    with ThreadPoolExecutor(3) as pool:
        assert sample_prior(n, 7, 150_000, executor=pool) == sample_prior(n, 7, 150_000)


def test_counts_add_only_within_one_prior():
    counts = sample_prior(3, 4, 100)
    assert (counts + sample_prior(3, 4, 50, seed=1)).total == 150
    for other, cause in [(counts, "overlap"), (sample_prior(3, 5, 9, seed=1), "different models")]:
        with pytest.raises(ol.InputError, match=cause):
            counts + other


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((17, 4, 10), "limit of 16"), ((3, 0, 10), "width"), ((3, 4, 0.5), "samples")],
)
def test_refusals(arguments, cause):
    with pytest.raises(ol.InputError, match=cause):
        sample_prior(*arguments)
