"""The page, opened from disk in Chromium."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.evaluation.conftest import ODD
from tests.evaluation.test_compare import command
from tests.imaging.samples import noise, save

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, faults = browser.new_page(offline=True), []
        for event in ("pageerror", "requestfailed", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        yield page
        browser.close()
    assert not faults


def shown(page):
    page.wait_for_function("[...document.images].every(image => image.complete && image.style.transform)")
    return page.locator(".tag").all_inner_texts()


def test_keys_zoom_views_and_sorting(page):
    command("compare far near --gt gt -o out")
    page.goto(Path("out/index.html").resolve().as_uri())
    assert shown(page) == ["ground truth", "near"] and page.input_value("#image") == ODD
    for key in ("ArrowUp", "ArrowRight", "x"):
        page.keyboard.press(key)
        shown(page)
    assert shown(page) == ["far", "ground truth"] and page.input_value("#image") == "a"

    page.select_option("#view", "difference")
    shown(page)
    pixels = np.array(Image.open(io.BytesIO(page.locator("#stage").screenshot())).convert("L"))
    assert set(np.unique(pixels[len(pixels) * 3 // 5])) == {0, 8 * 4}

    page.select_option("#view", "all")
    shown(page)
    page.mouse.move(200, 300)
    page.mouse.wheel(0, -100)
    page.mouse.down()
    page.mouse.move(250, 320)
    page.wait_for_function("camera.zoom > 1 && camera.x < 0.5")
    styles = page.evaluate(
        "[...document.images].map(x => x.style.transform + getComputedStyle(x).imageRendering)"
    )
    assert len(styles) == 3 and len(set(styles)) == 1 and styles[0].endswith("pixelated")
    page.mouse.up()

    page.click("#scores th:has-text('far psnr')")
    assert page.locator("#scores td:first-child").all_inner_texts() == ["sub/c", ODD, "a"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_restore_writes_a_page_also_for_what_browsers_cannot_show(page):
    save(Path("scan.tif"), noise(10, 10))
    command("restore scan.tif -m sr-x2 -o out --page out/look.html")
    page.goto(Path("out/look.html").resolve().as_uri())
    assert shown(page) == ["input", "result"]
    assert (
        len(set(page.evaluate("[...document.images].map(x => Math.round(x.getBoundingClientRect().width))")))
        == 1
    )
