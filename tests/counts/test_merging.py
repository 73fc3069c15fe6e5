"""Adding and storing any pieces of runs, against a plain count of their draws."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import occamlab as ol
from occamlab.counts.budget import DEFAULT_MEMORY
from occamlab.counts.running.counting import tally_draws
from occamlab.counts.storage.merging import merge
from occamlab.counts.storage.plan import shortfall
from occamlab.counts.tally import Accumulator
from tests.runs.toys import Zipfian, in_folder, plan_of

SAMPLER = Zipfian(chunk_size=6)
DRAWS = 24
ON_DISK = 0  # a budget that nothing fits

SPAN = st.builds(lambda a, n: range(a, min(a + n, DRAWS)), st.integers(0, 23), st.integers(0, 9))
PIECE = st.tuples(st.integers(0, 1), SPAN)
# For each draw of each seed, which of three samples holds it, if any.
DEAL = st.lists(st.integers(0, 3), min_size=2 * DRAWS, max_size=2 * DRAWS)


def piece(seed, span):
    accumulator = Accumulator(SAMPLER.space.words)
    for _, tally in tally_draws(SAMPLER, seed, [span], None, ""):
        accumulator.add(tally)
    origin = plan_of(DRAWS, SAMPLER, seed).origin([span])
    return ol.FunctionCounts(SAMPLER.space, origin, accumulator.finish())


@pytest.fixture(scope="module")
def singles():
    return [piece(seed, range(draw, draw + 1)) for seed in (0, 1) for draw in range(DRAWS)]


def dealt(singles, deal):
    hands = ([s for s, to in zip(singles, deal, strict=True) if to == hand] for hand in range(3))
    return [sum(hand, piece(0, range(0))) for hand in hands]


def plain_count(draws):
    words = (SAMPLER.draw(seed, draw // 6, 6)[draw % 6] for seed, draw in draws)
    return Counter(SAMPLER.space.spell(SAMPLER.space.unpack(row[None])[0]) for row in words)


@settings(max_examples=20)
@given(deal=DEAL)
def test_adding_is_associative_and_commutative(singles, deal):
    a, b, c = dealt(singles, deal)
    assert (a + b) + c == a + (b + c) == (c + a) + b
    held = [divmod(place, DRAWS) for place, hand in enumerate(deal) if hand < 3]
    assert dict((a + b + c).most_common()) == plain_count(held)


@given(pieces=st.lists(PIECE, min_size=2, max_size=4))
def test_a_sum_is_refused_exactly_when_a_draw_repeats(pieces):
    draws = [(seed, draw) for seed, span in pieces for draw in span]
    parts = [piece(*one) for one in pieces]
    if len(set(draws)) < len(draws):
        with pytest.raises(ol.InputError, match="count twice"):
            sum(parts)
    else:
        assert dict(sum(parts).most_common()) == plain_count(draws)


@pytest.mark.slow
@settings(max_examples=12)
@given(deal=DEAL, memory=st.sampled_from([ON_DISK, DEFAULT_MEMORY]))
def test_merging_files_is_adding(tmp_path_factory, singles, deal, memory):
    folder, parts = tmp_path_factory.mktemp("merge"), dealt(singles, deal)
    a, b, c, out = (folder / f"{name}.parquet" for name in ("a", "b", "c", "out"))
    for path, part in zip((a, b, c), parts, strict=True):
        part.save(path)
        assert ol.load(path) == part
    merge([c, a], out, memory)
    merge([b, out], out, memory)
    assert ol.load(out) == sum(parts)


@given(old=PIECE, new=PIECE)
def test_a_merge_replaces_only_draws_that_it_holds(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("merge")
    source, out = folder / "new.parquet", folder / "old.parquet"
    piece(*old).save(out)
    piece(*new).save(source)
    if old[0] == new[0] and set(old[1]) <= set(new[1]):
        merge([source], out, DEFAULT_MEMORY)
        assert ol.load(out) == piece(*new)
    else:
        with pytest.raises(ol.InputError, match="would lose"):
            merge([source], out, DEFAULT_MEMORY)
        assert ol.load(out) == piece(*old)


def test_a_merge_spares_counts_of_other_inputs_that_pack_alike(tmp_path):
    source, out = tmp_path / "new.parquet", tmp_path / "old.parquet"
    ol.FunctionCounts.from_labels(["01"]).save(out)
    ol.FunctionCounts.from_labels(["010"]).save(source)
    with pytest.raises(ol.InputError, match="would lose"):
        merge([source], out, DEFAULT_MEMORY)


def test_a_merge_of_several_seeds_keeps_the_inputs_and_can_grow(tmp_path):
    runs = [tmp_path / str(seed) for seed in range(3)]
    expected = sum(in_folder(run, 50, seed=seed) for seed, run in enumerate(runs))
    merge(runs[:2], tmp_path / "all", DEFAULT_MEMORY)
    merge([tmp_path / "all", runs[2]], tmp_path / "all", DEFAULT_MEMORY)
    assert ol.load(tmp_path / "all") == expected
    assert np.array_equal(np.load(tmp_path / "all/inputs.npy"), np.load(runs[0] / "inputs.npy"))


def test_what_is_missing_is_named_by_plan_or_by_shard():
    first, third = (plan_of(600, shard=(index, 3)) for index in (1, 3))
    merged = first.origin(first.wanted() + third.wanted())
    gaps = [{"seed": 0, "start": start, "stop": start + 100} for start in (100, 400)]
    lacking = {"missing_samples": 200, "gaps": gaps, "missing_shards": []}
    assert shortfall(merged, None) == shortfall(merged, plan_of(600)) == lacking
    assert shortfall(merged, None, [first, third]) == lacking | {"missing_shards": ["2/3"]}
    assert shortfall(first.origin(first.wanted()), first)["missing_samples"] == 0
