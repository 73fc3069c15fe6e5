from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from torch import nn

import occamlab as ol
from occamlab.workflows.audit.data_checks import leak, overlap, scale, shift
from occamlab.workflows.audit.data_checks.section import section
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import full_trial

MODEL = "mlp:depth=1,width=16"
CANCER = datasets.load_breast_cancer(as_frame=True).frame.iloc[:, 22:].sample(400, random_state=0)
DIABETES = datasets.load_diabetes(as_frame=True).frame
DIGITS = datasets.load_digits()
ORDER = np.random.default_rng(0).permutation(len(DIGITS.target))[:700]
IMAGES, LABELS = DIGITS.images[ORDER, None] / 16, DIGITS.target[ORDER]


def noise(like):
    return np.random.default_rng(1).standard_normal(np.shape(like))


def leaking(data):
    return {str(each.variable) for each in leak.find_leaks(ol.data.load(data).split().train)}


def texts(rows, words, seed=0):
    rng, often = np.random.default_rng(seed), 1 / np.arange(1, len(words) + 1)
    return [" ".join(rng.choice(words, 30, p=often / often.sum())) for _ in range(rows)]


WORDS = [f"w{i}" for i in range(2000)]


@pytest.fixture
def prepared(small_effort):
    def prepare(data, model=MODEL, **options):
        return Problem.prepare(model, ol.data.load(data).split(**options), effort=small_effort)

    return prepare


@pytest.mark.parametrize(
    ("table", "plant"),
    [
        (CANCER, lambda y: y.map({0: "sent home", 1: "kept"})),
        (CANCER, lambda y: y ^ (noise(y) > 1.7)),
        (CANCER, lambda y: y + 0.22 * noise(y)),
        (CANCER, lambda y: np.where(y == 0, noise(y), np.nan)),
        (CANCER, lambda y: y.where(noise(y) > 0)),
        (DIABETES, np.log),
        (
            DIABETES.assign(target=DIABETES.bmi + DIABETES.bp + DIABETES.s5),
            lambda y: np.where(noise(y) > 0, 3 * y, 0),
        ),
        (DIABETES, lambda y: y + 0.25 * y.std() * noise(y)),
        (DIABETES, lambda y: pd.qcut(y, 3, labels=["low", "middle", "high"])),
        (DIABETES, lambda y: y.where(noise(y) > 0, y.to_numpy()[::-1])),
    ],
)
def test_a_leak_is_named_by_its_own_column(table, plant):
    assert leaking(table.assign(extra=plant(table.target))) == {"column 'extra'"}


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_strong_columns_are_no_leak(load):
    table = load(as_frame=True).frame
    assert leaking(table) == leaking(table[table.target < 2]) == set()


def test_a_cause_with_a_few_equally_common_values_is_no_partial_leak():
    age = np.tile([3, 5, 10, 15, 20, 25], 14)
    table = pd.DataFrame({"age": age, "plot": np.arange(84) % 5, "target": 2.5 * age + noise(age)})
    assert leaking(table) == set()


def test_leaks_in_pixels_and_inputs():
    assert leaking((IMAGES[LABELS < 2], LABELS[LABELS < 2])) == set()
    marked = IMAGES.copy()
    marked[:, 0, 7, 1] = LABELS / 9
    assert leaking((marked, LABELS)) == {"pixel (0, 7, 1)"}
    one_hot = np.hstack([np.eye(10)[LABELS], IMAGES.reshape(-1, 64)])
    assert leaking((one_hot, LABELS)) == {f"input {i}" for i in range(10)}


def test_a_leaking_word_is_quoted_only_among_the_rows(prepared):
    y, plain = LABELS[:300] % 2, texts(300, WORDS)
    assert leaking((plain, y)) == set()
    honest = np.where(noise(y) > np.where(y, 1.9, 0.3), " pleased", "")
    told = [f"{t}{h}{' refunded' * label}" for t, h, label in zip(plain, honest, y, strict=True)]
    found = section(prepared((told, y), "bag:width=8"))
    assert [each.title for each in found.findings] == ["A word gives the target away"]
    assert found.body[0].contents == ["refunded"]
    assert "refunded" not in str(found.without_rows())


def test_the_error_without_a_leak_is_that_of_a_model_that_lacks_it(prepared):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.random(500), "target": rng.integers(0, 2, 500)})
    outcome = leak.run(prepared(table.assign(ward=table.target.map({0: "east", 1: "west"}))))
    assert outcome.measured["inputs"] == ["ward"]
    assert outcome.measured["error_without"] == pytest.approx(0.5, abs=0.15)  # 100 coin flips
    assert "east" not in str(outcome)


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_repeats_are_counted_and_left_out_of_the_error(prepared, jitter):
    x = np.vstack([IMAGES[500:], IMAGES[:50] + jitter * noise(IMAGES[:50])])
    y = np.append(LABELS[500:], LABELS[:50])
    train = IMAGES[:500], LABELS[:500]
    found = overlap.run(prepared(train, test=(x, y))).measured
    assert (found["rows"], found["exact"]) == (pytest.approx(50, abs=3 * bool(jitter)), not jitter)
    clean = full_trial(prepared(train, test=(x[:200], y[:200]))).test_error
    assert found["error_on_new"] == pytest.approx(clean.value, abs=jitter)


def test_repeats_of_few_values_are_natural_but_copies_made_before_a_split_are_not():
    rng = np.random.default_rng(0)

    def repeats(x):
        y = np.arange(len(x)) % 2
        split = ol.data.load((x[:600], y[:600])).split(test=(x[600:], y[600:]))
        return overlap.find_repeats(*split, rng)

    assert repeats(rng.integers(0, 4, (800, 5)).astype(float)) is None
    assert repeats(rng.random((500, 5))[rng.integers(0, 500, 800)]).rows.mean() > 0.5


def moved(train, test):
    return [move.name for move in shift.find_moves(*ol.data.load(train).split(test=test))]


def test_what_moved_is_named():
    train, test = DIABETES[::2], DIABETES[1::2]
    assert moved(train, test) == []
    assert moved(train, test.assign(bmi=3 * test.bmi)) == ["column 'bmi'"]
    assert moved(train, test.assign(bp=test.bp.where(test.age > 0))) == ["column 'bp'"]
    x, y = DIABETES.iloc[:, :10].to_numpy(), DIABETES.target.to_numpy()
    assert moved((x[::2], y[::2]), (x[1::2] + 0.1 * np.eye(10)[4], y[1::2])) == ["input 4"]
    train, x, y = (IMAGES[:500], LABELS[:500]), IMAGES[500:], LABELS[500:]
    assert moved(train, (x, y)) == moved(train, (x + 1e-4 * noise(x), y)) == []
    assert moved(train, (1 - x, y))[0] == "brightness"
    assert moved(train, (x[y < 4], y[y < 4]))[0] == "the shares of the classes"
    train, y = (texts(300, WORDS), LABELS[:300] % 2), LABELS[:150] % 2
    assert moved(train, (texts(150, WORDS, 1), y)) == []
    assert "the vocabulary" in moved(train, (texts(150, WORDS[::-1], 1), y))


def test_drift_in_time_is_no_warning(prepared):
    table = DIABETES.assign(bmi=DIABETES.bmi + np.linspace(0, 1, len(DIABETES)))
    (finding,) = shift.run(prepared(table, time=np.arange(len(table)))).findings
    assert (finding.tone, "'bmi'" in finding.title) == ("neutral", True)
    (finding,) = shift.run(prepared(table[:350], test=table[350:])).findings
    assert finding.tone == "warning"


@pytest.mark.parametrize(
    ("change", "kind", "places"),
    [
        (lambda x: 255 * x, "too large", None),
        (lambda x: x / 1000, "too small", None),
        (lambda x: x + np.eye(6)[2] * 2000, "far from 0", [2]),
        (lambda x: x * [1, 1, 1, 1, 1e-3, 1], "far smaller than the other inputs", [4]),
    ],
)
def test_each_kind_of_unscaled_input(change, kind, places):
    x = noise(np.zeros((200, 6)))
    assert scale.find_misfit(x, False) is None
    misfit = scale.find_misfit(change(x), False)
    assert (misfit.kind, misfit.is_grave) == (kind, True)
    assert np.array_equal(misfit.places, places)


class Dividing(nn.Sequential):
    def forward(self, x):
        return super().forward(x / 255)


def test_unscaled_inputs_are_a_fault_unless_the_model_scales_them(prepared):
    data = 255 * IMAGES.reshape(-1, 64), LABELS
    for model in (
        Dividing(nn.Linear(64, 10)),
        nn.Sequential(nn.BatchNorm1d(64), nn.Linear(64, 10)),
        nn.Sequential(nn.Linear(64, 16), nn.LayerNorm(16), nn.Linear(16, 10)),
    ):
        assert scale.run(prepared(data, model)).status == "passed"
    x = noise(np.zeros((400, 6)))
    (finding,) = scale.run(prepared((x * [1, 1, 1, 3000, 1, 1], x[:, :3].sum(1) > 0))).findings
    assert finding.title == "Input 3 is too large"
    assert finding.gain > 0.2


def test_healthy_data_of_any_form_gives_no_finding(prepared):
    healthy = prepared(CANCER[:300], test=CANCER[300:])
    assert len(section(healthy).passed) == 4
    x = noise(np.zeros((80, 3)))
    ring = np.column_stack([np.arange(80), np.roll(np.arange(80), 1)])
    for data in (
        (x[:8], np.arange(8) % 2),
        (x, x @ noise(np.eye(3)) + np.roll(x, 1, 0)),
        ({"size": x, "ids": LABELS[:400].reshape(80, 5)}, LABELS[:80] % 2),
        ol.data.from_edges(ring, LABELS[:80] % 2),
    ):
        assert not section(replace(healthy, split=ol.data.load(data).split())).findings
