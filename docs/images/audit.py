"""Make audit.png, the top of the demo's report on lists: `python docs/images/audit.py`."""

import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from evenrank.cli import run

picture = Path(__file__).with_suffix(".png")
with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
    if status := run(["demo", "-o", folder]):
        sys.exit(status)
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 1200})
    page.goto(Path(folder, "audit-lists.html").as_uri())
    last = page.locator("section.exposure")
    height = last.evaluate("each => each.getBoundingClientRect().bottom")
    page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1000, "height": height + 20})
Image.open(picture).quantize(256, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)
