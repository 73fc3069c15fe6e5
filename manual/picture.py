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
WIDTH, HEIGHT = 1040, 800


def photograph(page: Path) -> Image.Image:
    """The page's first screen, down to the heading of its first question."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT}, device_scale_factor=1.5)
        tab.goto(page.as_uri())
        bottom = tab.locator(".first").evaluate("first => first.getBoundingClientRect().bottom")
        shot = tab.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 16})
    return Image.open(io.BytesIO(shot)).convert("RGB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ol.audit("mlp", "digits").save(folder)
        picture = photograph(Path(folder) / "report.html")
    picture.save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
