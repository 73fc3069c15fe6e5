import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
import torch

import occamlab as ol
from occamlab.complexity import targets_by_lz
from occamlab.complexity.ordering import neighbor_order

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/lz.json").read_text())


def plain_phrases(text):
    phrases, start = 0, 0
    while start < len(text):
        stop = start + 1
        while stop <= len(text) and text[start:stop] in text[: stop - 1]:
            stop += 1
        phrases, start = phrases + 1, stop
    return phrases


def plain_lz(labels):
    text = "".join(chr(48 + int(label)) for label in labels)
    both = 2 if len(set(text)) == 1 else plain_phrases(text) + plain_phrases(text[::-1])
    return math.log2(len(text)) * both / 2


@pytest.mark.parametrize("case", REFERENCE["strings"], ids=lambda case: case["name"])
def test_reference_strings(case):
    assert ol.complexity.lz(case["string"]) == pytest.approx(case["K_LZ"])


@pytest.mark.parametrize("m", [1, 2, 3, 10])
def test_every_short_string(m):
    strings = list(itertools.product([0, 1], repeat=m))
    np.testing.assert_allclose(ol.complexity.lz(strings), [plain_lz(f) for f in strings])


@pytest.mark.parametrize("classes", [2, 3, 10, 300])
@pytest.mark.parametrize("m", [63, 64, 65, 127, 128, 129, 192, 333])
def test_agrees_with_the_definition(m, classes):
    rng = np.random.default_rng(m)
    random = rng.integers(0, classes, (40, m))
    sparse = random * (rng.random((40, m)) < 0.03)
    periodic = [np.resize(row[:period], m) for period, row in enumerate(random, 1)]
    lone = (classes - 1) * np.eye(m, dtype=int)[[0, 62, m - 1]]
    labels = np.vstack([random, sparse, periodic, lone, np.full((1, m), classes - 1)])
    np.testing.assert_allclose(ol.complexity.lz(labels), [plain_lz(f) for f in labels])


def test_many_blocks_keep_their_order():
    labels = np.random.default_rng(0).integers(0, 2, (20_000, 128))
    found, expected = ol.complexity.lz(labels), REFERENCE["random_length_128"]
    np.testing.assert_allclose(found[::487], [plain_lz(f) for f in labels[::487]])
    assert found.mean() == pytest.approx(expected["mean"], abs=4 * expected["std"] / 100)


def test_documented_offset_from_the_published_scan():
    # Mingard, Rees, Valle-Pérez and Louis give this target a complexity of 31.5.
    assert ol.complexity.lz(np.isin(np.arange(128), [9, 125])) == 35


@pytest.mark.parametrize("measure", [ol.complexity.lz, ol.complexity.entropy])
def test_every_spelling_of_a_function(measure):
    f = [0, 1, 1, 0, 1, 1]
    expected = measure("011011")
    assert type(expected) is float
    for spelling in (f, np.array(f, bool), np.array(f, float), torch.tensor(f), "0,1,1,0,1,1"):
        assert measure(spelling) == expected
    for rows in (["011011"] * 2, np.array([f, f], order="F"), torch.tensor([f, f])):
        assert measure(rows).tolist() == [expected] * 2


@pytest.mark.parametrize("classes", [2, 7, 256])
def test_entropy(classes):
    labels = np.random.default_rng(0).integers(0, classes, (50, 100))
    labels[0], labels[1, :90] = classes - 1, 0
    expected = [scipy.stats.entropy(np.bincount(row), base=2) for row in labels]
    np.testing.assert_allclose(ol.complexity.entropy(labels), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        ("", "empty"),
        ("01x", "digits"),
        ([0, 0.5], "whole numbers"),
        (["01", "011"], "rectangular"),
        (np.zeros((2, 2, 2)), "2-D"),
        (np.zeros(2**16 + 1), "limit"),
    ],
)
def test_bad_input(f, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.complexity.lz(f)


def test_neighbor_order_walks_along_a_curve():
    position = np.random.default_rng(0).permutation(np.linspace(0, 3, 50))
    x = np.stack([np.sin(position), np.cos(position)], axis=1)
    steps = np.diff(position[neighbor_order(x)])
    assert (steps > 0).all() or (steps < 0).all()


@pytest.mark.parametrize("m", [1, 2, 40])
def test_neighbor_order_ignores_the_given_order_even_with_ties(m):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (m, 2, 3))
    shuffled = rng.permutation(x)
    assert sorted(neighbor_order(x)) == list(range(m))
    np.testing.assert_array_equal(x[neighbor_order(x)], shuffled[neighbor_order(shuffled)])


def test_groups_hold_distinct_tables_of_their_complexity_over_the_whole_range():
    groups = targets_by_lz(7, samples=50)
    assert list(groups) == sorted(groups)
    assert (min(groups), len(groups[7.0])) == (7, 2)
    assert max(groups) > 149  # the mean of random strings
    assert all((ol.complexity.lz(tables) == k).all() for k, tables in groups.items())
    tables = np.concatenate(list(groups.values()))
    assert len(np.unique(tables, axis=0)) == len(tables)
    assert np.bincount(tables.sum(axis=1, dtype=int))[4:-4].tolist() == [50] * 121
    assert (np.diff(groups[140.0].sum(axis=1, dtype=int)) < 0).any()  # not sorted by weight
    assert np.array_equal(groups[140.0], targets_by_lz(7, samples=50)[140.0])


def test_too_many_samples_are_refused():
    with pytest.raises(ol.InputError, match=r"past the limit of .* at n=7"):
        targets_by_lz(7, samples=1e9)
