"""The audit's first screen, its rows and its further files, from sections made by hand."""

import base64
import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from rich.console import Console

import occamlab as ol
from occamlab.report.reports import Report
from occamlab.report.result_files import AUDIT
from occamlab.report.section import Finding, Rows, Section
from occamlab.report.terminal import summary_text
from occamlab.workflows.summaries import run_summary

VERDICT = Finding(
    "verdict-data", "neutral", "The rows hold it back", "It still falls.", "Buy rows."
)
FACTS = {
    "data": {"name": "t.csv", "rows": 50, "features": 3, "classes": 2, "target": "y", "notes": []},
    "model": {"description": "mlp"},
    "forecast": {"error": 0.12, "low": 0.08, "high": 0.17},
    "learning_curve": {"state": "flat", "rows": 40, "more_rows": [{"rows": 200, "error": 0.11}]},
    "baseline": {"linear_error": 0.2, "majority_error": 0.45},
}


def report_of(*sections, verdict=VERDICT, facts=FACTS):
    sections = [Section("Verdict", facts, [verdict], passed=["leaks", "dead units"]), *sections]
    return Report(AUDIT, "mlp on t.csv", sections, run_summary(0, command=""))


def warnings_of(*gains, words=""):
    findings = [
        Finding("fault", "warning", f"Fault {n}{words}", "Seen.", f"Mend {n}{words}", gain)
        for n, gain in enumerate(gains)
    ]
    return Section("Broken", findings=findings)


def lines_of(renderable, width=80):
    console = Console(width=width, file=io.StringIO())
    console.print(renderable, crop=False)
    return console.file.getvalue().splitlines()


@pytest.mark.parametrize(
    ("gains", "actions", "further"),
    [
        ((), ["Buy rows"], []),
        ((0, 0.1), ["Mend 1", "Mend 0", "Buy rows"], []),
        ((0, 0.1, 0, 0.3, 0), ["Mend 3", "Mend 1", "Mend 0"], ["Mend 2", "Mend 4"]),
    ],
)
def test_actions_go_by_gain_then_order_then_the_verdicts_own(gains, actions, further, tmp_path):
    report = report_of(warnings_of(*gains))
    lists = re.findall(r'(?s)class="actions.*?</[ou]l>', report.save(tmp_path).read_text())
    steps = [re.findall(r"Mend \d|Buy rows", each) for each in (*lists, str(report))]
    assert steps == [actions, *[further] * bool(further), actions]
    assert all(each.replace("Mend", "Fault") in str(report) for each in further)


def test_the_fault_that_the_verdict_names_is_the_first_action_and_is_given_once():
    verdict = replace(VERDICT, next_step="Mend 0")
    assert re.findall(r"Mend \d", str(report_of(warnings_of(0, 1), verdict=verdict))) == [
        "Mend 0",
        "Mend 1",
    ]


def test_the_terminal_has_the_pages_figures_and_a_saved_summary_shows_alike(tmp_path):
    report = report_of()
    page = report.save(tmp_path).read_text()
    for words in ("12.0%", "8.0% to 17.0%", "20.0%", "45.0%", "leaks, dead units", VERDICT.detail):
        assert words in page
        assert words in str(report)
    assert "11.0% at 5x. It has flattened." in str(report)
    saved = json.loads((tmp_path / "summary.json").read_text())
    assert lines_of(summary_text("audit", saved)) == lines_of(report)
    assert repr(report) == "<Report: 'The rows hold it back'>"


@pytest.mark.parametrize("words", [" and so on" * 9, " 模型\n" * 300, " " + "x" * 900])
def test_the_terminal_keeps_to_one_screen_however_much_there_is(words):
    verdict = Finding("verdict-data", "neutral", f"Title{words}", f"Detail{words}", words)
    facts = FACTS | {"data": FACTS["data"] | {"name": words, "notes": [words] * 9}}
    lines = lines_of(report_of(warnings_of(*range(9), words=words), verdict=verdict, facts=facts))
    assert len(lines) <= 22  # and three for the page's path
    assert max(map(len, lines)) <= 80
    assert re.findall(r"Mend \d", "".join(lines)) == ["Mend 8", "Mend 7", "Mend 6"]
    assert any(line.startswith("6 more warnings") for line in lines)


def test_rows_are_announced_at_the_top_or_left_out(tmp_path):
    image = np.arange(6.0).reshape(1, 2, 3) - 9
    blocks = [Rows([each], ["Row 7"]) for each in (image, "<b>a secret", {"name": "a secret"})]
    section = Section("Rows", body=blocks, files={"list.csv": lambda: "7"})
    page = report_of(section).save(tmp_path).read_text()
    assert "shows 3 training rows" in page.partition("</header>")[0]
    assert (page.count("a secret"), page.count("<b>")) == (2, 0)
    picture = base64.b64decode(re.search('image/png;base64,([^"]+)', page)[1])
    assert np.array(Image.open(io.BytesIO(picture))).tolist() == [[0, 51, 102], [153, 204, 255]]

    page = report_of(section.without_rows()).save(tmp_path).read_text()
    assert not re.search("secret|image/png|Row 7|training rows", page)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "summary.json"]


def listing(text):
    return report_of(Section("Rows", files={"list.csv": lambda: text}))


@pytest.mark.parametrize("earlier", [False, True])
def test_a_list_that_the_user_wrote_or_edited_is_neither_replaced_nor_removed(tmp_path, earlier):
    if earlier:
        listing("old").save(tmp_path)
        listing("new").save(tmp_path)
        assert (tmp_path / "list.csv").read_text() == "new"
    (tmp_path / "list.csv").write_text("checked by me")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ol.InputError, match=r"list\.csv would be replaced"):
        listing("newer").save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    report_of().save(tmp_path)
    assert (tmp_path / "list.csv").read_text() == "checked by me"
