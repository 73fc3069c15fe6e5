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
WIDTH, HEIGHT = 900, 560


def photograph(page: Path) -> Image.Image:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        tab.goto(page.as_uri())
        return Image.open(io.BytesIO(tab.screenshot()))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ol.audit("mlp", "digits").save(folder)
        picture = photograph(Path(folder) / "report.html")
    picture.convert("RGB").quantize(128).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
