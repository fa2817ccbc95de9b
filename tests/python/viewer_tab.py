"""Opens the viewer's page in a Playwright browser, and works it as a user would."""

import csv
import io
from contextlib import contextmanager

import numpy as np


class Tab:
    """An open page, and the things that a user does with it."""

    def __init__(self, page):
        self.page = page

    def view(self):
        axes = self.page.evaluate("['xaxis', 'yaxis'].map((axis) => map.layout[axis].range)")
        return np.array(axes)

    def pixels(self, places):
        frame = self.page.locator("#map .nsewdrag").bounding_box()
        low, high = self.view().T
        shares = (np.array(places) - low) / (high - low)
        size = np.array([frame["width"], frame["height"]])
        return (frame["x"], frame["y"] + size[1]) + shares * size * (1, -1)

    def drag(self, places):
        first, *others = self.pixels(places).round().tolist()
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for pixel in others:
            self.page.mouse.move(*pixel)
        self.page.mouse.up()

    def dots(self, places):
        """The colour on the screen at each place."""
        from PIL import Image

        image = np.array(Image.open(io.BytesIO(self.page.screenshot())).convert("RGB"), int)
        columns, rows = self.pixels(places).astype(int).T
        return image[rows, columns]

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def table(self, name):
        cells = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
        return self.page.locator(f"#{name} tr").evaluate_all(cells)

    def expect(self, selector, text):
        from playwright.sync_api import expect

        expect(self.page.locator(selector)).to_have_text(text, timeout=60_000)

    def expect_selected(self, chosen, noun="events"):
        self.expect("#selected", f"{chosen.sum():,} {noun} selected ({chosen.mean():.1%})")

    def download(self, button):
        with self.page.expect_download() as started:
            self.page.click(button)
        return started.value.suggested_filename, started.value.path().read_bytes()

    def saved_csv(self):
        name, content = self.download("#save-csv")
        return name, list(csv.reader(io.StringIO(content.decode())))


@contextmanager
def opened(browser, path, html=None):
    """Opens a page, which must make no request and no error until it is closed."""
    if html is not None:
        path.write_text(html, "utf-8")
    page = browser.new_page(viewport={"width": 1200, "height": 700}, offline=True)
    page.set_default_timeout(60_000)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    assert not errors, errors
    page.wait_for_selector("body:not([aria-busy])")
    yield Tab(page)
    page.close()
    assert not errors, errors
    fetched = [url for url in requests if not url.startswith(("data:", "blob:"))]
    assert fetched == [path.as_uri()], fetched
