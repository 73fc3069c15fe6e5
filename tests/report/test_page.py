import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import occamlab as ol

CLASSES = ["<script>document.title='x'</script>", "[bold]$\\frac$ \x1b[2J {{ 7*7 }} é"]
COLUMN = '<img src=x onerror="alert(1)">'


@pytest.fixture(scope="module")
def report(theory_effort):
    y = np.arange(100) % 2
    x = np.random.default_rng(0).normal(size=(100, 3)) + y[:, None]
    table = pd.DataFrame(x, columns=["a", "b", "</li><h1>c[bold]\x1b[2J"]).assign(
        **{COLUMN: np.take(CLASSES, y)}
    )
    table.iloc[::9, 2] = np.nan
    return ol.audit("mlp", ol.data.load(table, target=COLUMN), effort=theory_effort)


@pytest.fixture(scope="module")
def browser(unavailable):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        unavailable("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("width", [1200, 375])
@pytest.mark.slow
def test_the_page_opens_offline_and_keeps_names_as_text(report, browser, tmp_path, width):
    address = report.save(tmp_path).as_uri()
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (page.locator("script").count(), page.locator("h1").count()) == (0, 1)
    text = page.inner_text("body")
    for words in (
        CLASSES[0],
        "{{ 7*7 }} é",
        COLUMN,
        "</li><h1>c",
        report.summary["run"]["command"],
    ):
        assert words in text
    assert page.inner_text(".finding h3") == report.summary["findings"][0]["title"]
    assert f"{report.summary['bound']['error']:.1%}" in text
    assert f"{report.summary['training']['test_error']:.1%} ±" in text


@pytest.mark.slow
def test_the_page_shows_in_a_notebook(report, browser):
    page = browser.new_page()
    page.set_content(f"<body>{report._repr_html_()}</body>")
    assert page.frames[1].locator(".finding").count() == len(report.summary["findings"])


def test_the_terminal_text_has_no_markup_or_control_characters(report):
    assert "[bold]" in str(report)
    assert "\x1b" not in str(report)


def test_the_saved_summary_keeps_names_exactly(report, tmp_path):
    report.save(tmp_path / "new" / "folder")
    saved = json.loads((tmp_path / "new" / "folder" / "summary.json").read_text())
    assert saved == report.summary
    assert saved["data"]["class_names"] == CLASSES


def test_a_failed_save_changes_neither_file(report, tmp_path, monkeypatch):
    report.save(tmp_path)
    old = {path: path.read_bytes() for path in tmp_path.iterdir()}
    write_bytes = Path.write_bytes

    def full_at_the_second_file(path, content):
        write_bytes(path, content[:10])
        if content.startswith(b"{"):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_at_the_second_file)
    with pytest.raises(ol.InputError, match="No space left"):
        report.save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == old


def test_saving_spares_a_page_of_the_users(report, tmp_path):
    report.save(tmp_path).write_text("<title>occamlab audit: my notes</title>")
    with pytest.raises(ol.InputError, match="would be replaced"):
        report.save(tmp_path)
    assert "my notes" in (tmp_path / "report.html").read_text()
