from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import occamlab as ol
from occamlab.counts.space import Space


def plain_counts(labels, classes):
    separator = "" if classes <= 10 else ","
    return Counter(separator.join(map(str, row)) for row in labels.tolist())


def repeating_labels(seed, draws, m, classes):
    rng = np.random.default_rng(seed)
    pool = rng.integers(classes, size=(max(1, draws // 3), m))
    return pool[rng.integers(len(pool), size=draws)]


sizes = {
    "seed": st.integers(0, 99),
    "m": st.sampled_from([1, 2, 7, 63, 64, 65, 128, 200]),
    "classes": st.sampled_from([2, 3, 10, 11, 300]),
}


@given(**sizes)
def test_packing_loses_nothing(seed, m, classes):
    labels = repeating_labels(seed, 9, m, classes)
    space = Space(m, classes)
    assert np.array_equal(space.unpack(space.pack(labels)), labels)


@given(draws=st.integers(1, 400), **sizes)
def test_counts_equal_a_plain_counter(seed, draws, m, classes):
    labels = repeating_labels(seed, draws, m, classes)
    counts = ol.FunctionCounts.from_labels(labels, classes=classes)
    expected = plain_counts(labels, classes)
    assert dict(counts.most_common()) == expected
    assert (counts.total, counts.distinct) == (draws, len(expected))
    assert [n for _, n in counts.most_common(3)] == [n for _, n in expected.most_common(3)]
    function, count = expected.most_common(1)[0]
    assert counts.probability(function).value == count / draws


@given(**sizes)
def test_adding_pools_the_draws_in_any_order(seed, m, classes):
    labels = repeating_labels(seed, 90, m, classes)
    a, b, c = (
        ol.FunctionCounts.from_labels(part, classes=classes) for part in np.split(labels, [20, 50])
    )
    assert dict((a + b + c).most_common()) == plain_counts(labels, classes)
    assert (a + b) + c == c + (b + a) == sum([b, c, a])


@pytest.mark.slow
def test_many_batches_add_up_like_numpy_and_fill_several_row_groups(tmp_path):
    values = np.random.default_rng(0).zipf(1.1, size=1_500_000).astype(np.uint32)
    labels = np.unpackbits(values[:, None].view(np.uint8), axis=1)
    counts = sum(ol.FunctionCounts.from_labels(part) for part in np.array_split(labels, 5))
    expected = np.sort(np.unique(values, return_counts=True)[1])[::-1]
    assert np.array_equal(np.repeat(*counts.spectrum), expected)
    assert np.array_equal(counts.frequent(50)[1].sum(axis=1), expected[expected >= 50])
    counts.save(tmp_path / "c.parquet")
    assert pq.read_metadata(tmp_path / "c.parquet").num_row_groups > 1
    assert ol.load(tmp_path / "c.parquet") == counts


def test_adding_refuses_what_would_count_twice_or_does_not_match():
    a, b = (ol.FunctionCounts.from_labels(rows) for rows in (["01", "11"], ["00"]))
    with pytest.raises(ol.InputError, match="count twice"):
        a + b + a
    with pytest.raises(ol.InputError, match="3 inputs"):
        a + ol.FunctionCounts.from_labels(["011"])


def test_independent_draws_have_the_binomial_error():
    counts = ol.FunctionCounts.from_labels(["01"] * 30 + ["11"] * 70)
    assert counts.probability([0, 1]).stderr == pytest.approx(np.sqrt(0.3 * 0.7 / 100))


def test_an_unseen_function_is_flagged_and_not_called_certain():
    estimate = ol.FunctionCounts.from_labels(["01"] * 100).probability("10")
    assert estimate.value == 0
    assert estimate.stderr > 0
    assert "never drawn" in estimate.warning


@pytest.mark.slow
def test_unseen_mass_covers_the_true_missing_mass():
    law = 1 / np.arange(1, 2**14 + 1)
    law /= law.sum()
    scores = []
    for seed in range(200):
        drawn = np.random.default_rng(seed).choice(len(law), size=3000, p=law)
        labels = (drawn[:, None] >> np.arange(14)) & 1
        estimate = ol.FunctionCounts.from_labels(labels).unseen_mass()
        scores.append((estimate.value - (1 - law[np.unique(drawn)].sum())) / estimate.stderr)
    assert abs(np.mean(scores)) < 4 / np.sqrt(200)
    assert abs(np.std(scores) - 1) < 4 / np.sqrt(2 * 200)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([0, 1], "2-D"),
        (np.empty((0, 4), int), "empty"),
        ([[0, -1]], "class indices"),
        ([[0, 0.5]], "class indices"),
        ([[0, np.nan]], "NaN"),
        (["01", "011"], "rectangular"),
        (["0x"], "position 1"),
    ],
)
def test_bad_labels_are_refused_by_name(labels, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.FunctionCounts.from_labels(labels)


@pytest.mark.parametrize(("function", "cause"), [("011", "has 3"), ("02", "0 to 1")])
def test_a_function_from_another_space_is_refused(function, cause):
    with pytest.raises(ol.InputError, match=cause):
        ol.FunctionCounts.from_labels(["01"]).probability(function)
