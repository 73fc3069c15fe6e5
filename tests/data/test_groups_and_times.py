"""Splits and folds that keep a subject on one side, or test on the latest rows."""

import numpy as np
import pandas as pd
import pytest

from occamlab import InputError
from occamlab.data import load
from occamlab.training.folds import deal_folds

ROWS = 200
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(ROWS, 2)), RNG.integers(2, size=ROWS)
WHO, DAYS = RNG.integers(30, size=ROWS), RNG.integers(60, size=ROWS)
WHEN = pd.Timestamp("2024-01-01") + pd.to_timedelta(DAYS, "D")
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(who=WHO, when=WHEN, label=Y)


def said(part):
    return " ".join(part.notes)


def test_every_way_to_give_groups_makes_the_same_split(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y, who=WHO)
    spelled = [f"P{who}" if row % 2 else f" p{who}" for row, who in enumerate(WHO)]
    by_column = [
        load(FRAME, group="who").split(3),
        load(load(FRAME), group="who").split(3),
        load(FRAME).split(3, group=FRAME.who),
        load((FRAME.drop(columns="label"), Y), group="who").split(3),
        load(FRAME.assign(who=spelled), group="who").split(3),
    ]
    others = [
        load((X, Y), group=list(WHO)).split(3),
        load(tmp_path / "a.npz", group="who").split(3),
    ]
    train, test = by_column[0]
    assert not {*WHO[train.source_rows]} & {*WHO[test.source_rows]}
    assert len(train) + len(test) == ROWS
    assert abs(len(test) - ROWS / 5) <= np.bincount(WHO).max() / 2
    assert not any("who" in name for split in by_column for name in split.train.feature_names)
    for split in by_column + others:
        assert split.test_origin == "groups"
        np.testing.assert_array_equal(split.train.source_rows, train.source_rows)
    assert {*load(FRAME, group="who").split(4).test.source_rows} != {*test.source_rows}


def test_an_array_of_groups_outlasts_dropped_rows():
    frame = FRAME.assign(label=np.where(np.arange(ROWS) % 7, Y, np.nan))
    train, test = load(frame, group=WHO).split()
    assert not {*WHO[train.source_rows]} & {*WHO[test.source_rows]}


@pytest.mark.parametrize("seed", range(4))
def test_groups_copies_and_a_rare_class_stay_together(seed):
    x, y, who = X.copy(), Y.copy(), np.arange(ROWS) // 4
    x[:40:4], y[-1] = x[40:80:4], 2
    train = load((x, y), group=who).split(seed).train
    side = np.full(ROWS, -2)
    side[train.source_rows] = deal_folds(train, 5, seed)
    assert (side.reshape(-1, 4) == side[::4, None]).all()
    assert (side[:40] == side[40:80]).all()
    assert (side[-1], {*side}) == (-1, {-2, -1, 0, 1, 2, 3, 4})


def test_a_giant_group_trains():
    who = np.maximum(np.arange(ROWS) // 10, 13)
    train, test = load((X, Y), group=who).split()
    assert (len(test), test.source_rows.min() >= 140) == (40, True)
    assert "One group has 140 of the 200 rows" in said(train)
    np.testing.assert_array_equal(deal_folds(train, 2, seed=0) < 0, train.source_rows < 140)


def test_copies_that_would_chain_all_groups_are_only_counted():
    x, who = X.copy(), np.arange(ROWS) // 4
    x[4::4] = x[3:-1:4]
    train, test = load((x, Y), group=who).split()
    seen = sum(row in train.x.tolist() for row in test.x.tolist())
    assert (len(test), f"{seen} of the test rows repeat" in said(test)) == (40, True)


@pytest.mark.parametrize("form", ["%m.%Y", "%m/%Y", "%Y-%m", "%b %Y", "%YQ%q", "Q%q %Y"])
def test_months_and_quarters_are_in_order_of_time(form):
    quarters = pd.period_range("2001", periods=60, freq="Q").strftime(form)[DAYS]
    train, test = load(FRAME.assign(when=quarters), time="when").split()
    assert DAYS[train.source_rows].max() < DAYS[test.source_rows].min()


@pytest.mark.parametrize("column", [WHEN, WHEN.strftime("%d.%m.%Y"), DAYS, pd.Categorical(DAYS)])
def test_the_latest_rows_are_tested_and_held_out_first(column):
    split = load(FRAME.assign(when=column), time="when").split(2)
    train, test = (DAYS[part.source_rows] for part in split)
    nearest = min(range(60), key=lambda day: abs(np.sum(day <= DAYS) - ROWS / 5))
    assert train.max() < nearest <= test.min()
    assert (split.test_origin, len(train) + len(test)) == ("latest", ROWS)
    assert abs(np.corrcoef(train, np.arange(len(train)))[0, 1]) < 4 / len(train) ** 0.5
    folds = deal_folds(split.train, 4, seed=0)
    assert all(train[folds == fold].min() > train[folds == fold + 1].max() for fold in range(3))
    assert np.ptp(np.bincount(folds)) <= 2 * np.bincount(train).max()


def test_only_the_cycles_that_training_covers_are_inputs():
    train = load(FRAME, time="when").split().train
    assert train.feature_names == ("a", "b", "who", "when (week, sin)", "when (week, cos)")
    later = FRAME.assign(when=WHEN + pd.Timedelta(weeks=500))
    np.testing.assert_allclose(train.encoding.apply(later)[train.source_rows], train.x, atol=1e-6)
    assert load(FRAME.assign(when=DAYS), time="when").feature_names == ("a", "b", "who")
    assert "beyond the training range in 'when'," in said(load(FRAME, time=DAYS).split().test)


def test_texts_have_groups_and_times():
    texts = [f"this is remark w{row} of many" for row in range(ROWS)]
    frame = pd.DataFrame({"said": texts, "who": DAYS // 3, "when": WHEN, "label": Y})
    train, test = load(frame, group="who", time="when").split()
    assert train.kind == "tokens"
    assert DAYS[train.source_rows].max() < DAYS[test.source_rows].min()


def test_groups_and_times_together():
    days = 2 * WHO + DAYS % 9
    split = load((X, Y), group=WHO, time=days).split()
    train, test = (part.source_rows for part in split)
    assert days[train].max() < days[test].min()
    assert not {*WHO[train]} & {*WHO[test]}
    assert f"Left out {ROWS - len(train) - len(test)} rows" in said(split.train)
    folds = pd.Series(deal_folds(split.train, 3, seed=0))
    assert (folds.groupby(WHO[train]).nunique() == 1).all()
    assert pd.Series(days[train]).groupby(folds).mean().is_monotonic_decreasing


def test_a_given_test_set_is_checked_and_folds_keep_groups():
    data, given = load(FRAME[:40], group="who"), FRAME[150:]
    train, test = data.split(test=given.assign(who=given.who.astype(float)))
    assert f"{np.isin(WHO[150:], WHO[:40]).sum()} of the 50 test rows share a group" in said(train)
    assert (test.origin, test.source_rows.tolist()) == ("given", list(range(50)))
    folds = pd.Series(deal_folds(train, 3, seed=0))
    assert (folds.groupby(WHO[train.source_rows]).nunique() == 1).all()
    assert "have no groups" in said(data.split(test=given.drop(columns="who")).train)
    train = load(FRAME[DAYS <= 40]).split(test=FRAME[DAYS >= 35], time="when").train
    early, late = np.sum((DAYS >= 35) & (DAYS <= 40)), np.sum(DAYS >= 35)
    assert f"{early} of the {late} test rows are no later" in said(train)


@pytest.mark.parametrize(
    ("role", "column", "message"),
    [
        ("group", [*WHO[:-2], None, None], "no group for 2 rows, first in row 198"),
        ("group", WHO % 2, "form 2 groups"),
        ("group", np.minimum(np.arange(ROWS), 2), "One group has 198 of the 200 rows"),
        ("time", [*WHEN.astype(str)[:-1], "soon"], "no time for 1 row, first in row 199"),
        ("time", ["early", "late"] * 100, "must be a date or a number.*holds 'early'"),
        ("time", WHEN.strftime("%d%m%Y"), "with the year last"),
        ("time", [2020] * ROWS, "200 of the 200 rows have one time, 2020"),
        ("time", ["01/02/2024", "02/01/2024"] * 100, "day/month or month/day"),
    ],
)
def test_bad_columns(role, column, message):
    with pytest.raises(InputError, match=message):
        load(FRAME.assign(tag=column), **{role: "tag"}).split()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (FRAME, {"group": "woh"}, "Did you mean 'who'"),
        (FRAME, {"group": "label", "target": "label"}, "both the target and the group"),
        (FRAME, {"group": FRAME.who[::-1]}, "same index in different orders"),
        ((X, Y), {"group": "who"}, "not a table"),
        ((X, Y), {"time": DAYS[1:]}, "an entry for each of the 200 rows"),
        ((X, Y), {"group": WHO % 10, "time": np.arange(ROWS)}, "too few groups begin late"),
        ((X, WHO % 3), {"group": WHO % 3}, "all of a class"),
    ],
)
def test_bad_options(source, options, message):
    with pytest.raises(InputError, match=message):
        load(source, **options).split()
