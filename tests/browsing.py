"""A page in headless Chromium."""

import contextlib
import shutil

import pytest


@contextlib.contextmanager
def page(width=1400):
    """It fails the test if a script throws. The test is skipped without Playwright or Chromium."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-quic", "--disable-gpu", "--disable-3d-apis"]  # WebGL in software is very slow.
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        opened, thrown = browser.new_page(viewport={"width": width, "height": 1000}), []
        opened.set_default_timeout(120_000)
        opened.on("pageerror", lambda error: thrown.append(error))
        yield opened
        assert not thrown
