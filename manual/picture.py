"""Remakes the README's picture from an audit of the embedded digits: `python -m manual.picture`.

It needs Chromium.
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import occamlab as ol

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
WIDTH, HEIGHT, GAP = 800, 560, 4


def photograph(page: Path) -> Image.Image:
    """The top of the page, beside the section that has the rank plots."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        tab.goto(page.as_uri())
        top = tab.screenshot()
        heading = tab.get_by_role("heading", name="Which functions the network favours")
        heading.evaluate("heading => scrollTo(0, heading.getBoundingClientRect().top - 20)")
        plots = tab.screenshot()
    picture = Image.new("RGB", (2 * WIDTH + GAP, HEIGHT), "lightgray")
    for left, shot in (0, top), (WIDTH + GAP, plots):
        picture.paste(Image.open(io.BytesIO(shot)), (left, 0))
    return picture


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ol.audit("mlp", "digits").save(folder)
        picture = photograph(Path(folder) / "report.html")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
