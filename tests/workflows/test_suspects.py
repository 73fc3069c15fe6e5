import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import occamlab as ol
from occamlab.workflows.audit import labels
from occamlab.workflows.problem import Problem
from occamlab.workflows.suspects.mixtures import Classes, Numbers


def clusters(rows, names=("a", "b", "c")):
    """A table whose labels are wrong in every tenth row."""
    rng = np.random.default_rng(0)
    truth = rng.integers(len(names), size=rows)
    table = pd.DataFrame(rng.normal(size=(rows, 4)) + 5 * np.eye(4)[truth]).add_prefix("c")
    given = (truth + (np.arange(rows) % 10 == 0)) % len(names)
    return table.assign(label=np.array(names, object)[given]), np.array(names)[truth]


def prepared(data, model="mlp"):
    return Problem.prepare(model, ol.data.load(data).split(0), effort="quick")


@pytest.mark.parametrize("names", [("a", "b"), ("a", "b", "c")])
def test_flipped_rows_are_flagged_by_their_places_in_the_source(names):
    table, truth = clusters(300, names)
    table.loc[3, "label"] = None
    found = ol.suspect_rows("mlp", table)
    assert list(found) == ["row", "label", "suggestion", "score", "flagged"]
    assert sorted(found.row) == [row for row in range(300) if row != 3]
    assert found.score.is_monotonic_decreasing
    assert found.label.tolist() == table.label[found.row].tolist()
    assert len({*found.row[found.flagged]} ^ {*range(0, 300, 10)}) <= 2
    assert np.mean(found.suggestion == truth[found.row]) > 0.98


def test_blocks_and_a_model_without_a_kernel_find_them_too(small_effort):
    digits = ol.data.load("digits").select(np.arange(600))
    wrong = np.arange(600) % 10 == 0
    data = replace(digits, y=(digits.y + 3 * wrong) % 10)
    for model in ("mlp", "mlp:depth=40,width=8"):
        found = ol.suspect_rows(model, data, effort=replace(small_effort, work=1e-4))
        assert roc_auc_score(wrong[found.row], found.score) > 0.98


def test_a_slip_of_the_unit_is_found_in_its_own_target():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    truth = np.column_stack([x[:, 0], 50 + 5 * x[:, 1]])
    y = truth + rng.normal(0, [0.1, 0.5], (200, 2))
    y[[5, 60], 1] *= 1000
    y[9, 0] += 3
    found = ol.suspect_rows("mlp", (x, y)).query("flagged").sort_values("row")
    assert found.row.tolist() == [5, 9, 60]
    assert found.target.tolist() == ["y[1]", "y[0]", "y[1]"]
    np.testing.assert_allclose(found.suggestion, truth[[5, 9, 60], [1, 0, 1]], atol=1)


def test_copies_of_a_wrong_row_do_not_vouch_for_it():
    table = clusters(100)[0]
    found = ol.suspect_rows("mlp", pd.concat([table] * 3, ignore_index=True))
    assert (found.row[:30] % 10 == 0).all()


def test_copies_that_were_labelled_apart_outvote_a_wrong_one():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(25, 30)).repeat(8, 0), rng.integers(2, size=25).repeat(8)
    y[1::16] ^= 1
    assert (ol.suspect_rows("mlp", (x, y)).row[:13] % 16 == 1).all()


def test_words_are_weighed():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    words = rng.choice(["the", "film", "was", "its", "end"], (120, 8))
    texts = [" ".join([*row, ["dull", "fine"][label]]) for row, label in zip(words, y, strict=True)]
    y[:4] ^= 1
    assert {*ol.suspect_rows("bag:width=512", (texts, y)).row[:4]} == {0, 1, 2, 3}


def test_the_audit_warns_and_lists_rows_safely():
    table = clusters(400, ("=1+1", "b", "c"))[0]
    problem = prepared(table)
    section = labels.section(problem)
    assert [(each.key, each.tone) for each in section.findings] == [("label-noise", "warning")]
    assert labels.noise_floor(problem).value == pytest.approx(0.1, abs=0.03)
    listed = pd.read_csv(io.StringIO(section.files["suspect_rows.csv"]()))
    assert sorted(listed.row) == sorted(problem.split.train.source_rows)
    assert {*listed.label} == {"'=1+1", "b", "c"}
    assert float(section.body[-1].contents[0]["c0"]) == table.c0[listed.row[0]]


def test_classes_that_overlap_raise_no_alarm_but_raise_the_floor():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4))
    chances = expit(1.5 * x[:, 0])
    problem = prepared((x, rng.random(600) < chances))
    section = labels.section(problem)
    assert (section.findings, section.passed) == ([], ["labels"])
    assert labels.flagged_share(problem) < 0.01
    best = np.minimum(chances, 1 - chances).mean()
    assert labels.noise_floor(problem).value == pytest.approx(best, abs=0.08)


def test_the_mixtures_slopes_are_those_of_their_logs():
    rng = np.random.default_rng(0)
    for mixture in (
        Classes(rng.normal(size=(9, 3, 2)), rng.integers(3, size=9)),
        Numbers(rng.normal(size=(9, 2)), rng.normal(size=9)),
    ):
        point = rng.normal(size=len(mixture.start()))
        for part, slopes in enumerate(mixture.logs(point, slice(None))[2:]):
            found = approx_fprime(point, lambda p: mixture.logs(p, slice(None))[part])  # noqa: B023
            np.testing.assert_allclose(slopes, found, atol=1e-5)


def test_bad_arguments_are_refused():
    with pytest.raises(ol.InputError, match="folder of images"):
        ol.suspect_rows("mlp", "digits", image_size=32)
    with pytest.raises(ol.InputError, match="takes images"):
        ol.suspect_rows("cnn", clusters(30)[0])


def test_a_regression_is_warned_of_swapped_targets_but_not_of_hard_rows():
    x = np.random.default_rng(0).normal(size=(300, 4))
    y = np.sin(2 * x).sum(1)
    assert not labels.has_label_noise(prepared((x, y)))
    y = x.sum(1) + np.sin(x[:, 0]) / 2
    y[:45] = np.roll(y[:45], 1)
    assert labels.has_label_noise(prepared((x, y)))
