"""The viewer's page, as headless Chromium shows it and as a user's mouse drives it."""

import io
import shutil
import sys

import numpy as np
import pytest
from conftest import need
from viewer_tab import opened

from plait._cli import main
from plait.cytometry import viewer_page

colors = pytest.importorskip("plotly.colors")

# Events lie on a lattice, so that a lasso along its gaps has one right count.
X, Y = np.indices((24, 20)).reshape(2, -1)
FILE_OF, CLUSTER_OF = (X + Y) % 3, np.where(X < 21, X // 7, -1)
EVENT_OF = np.array([np.sum(FILE_OF[:i] == file) for i, file in enumerate(FILE_OF)])
VALUES = np.column_stack([X / 3 - 2, np.where(Y == 3, np.nan, Y), np.ones(len(X))])
MEDIANS = np.array([np.nanmedian(VALUES[cluster == CLUSTER_OF], axis=0) for cluster in range(3)])
CORNER = [(1.5, 1.5), (12.5, 1.5), (12.5, 4.5), (4.5, 4.5), (4.5, 13.5), (1.5, 13.5)]
IN_CORNER = (X > 1) & (Y > 1) & (((X < 13) & (Y < 5)) | ((X < 5) & (Y < 14)))

# Names that HTML, a script element, plotly.js, a template or a spreadsheet would act on.
FILES = ["<b>a</b> &amp; é.fcs", '=SUM(1,2) "b".fcs', "</script><!--<script>"]
CHANNELS = ['<a href="x">CD3</a><br>$x$ %{x} $plotly', "@IFN-γ", "x"]  # noqa: RUF001
TITLE = "</title><img src=x onerror=alert(1)>"


def lattice(**changes):
    arguments = {
        "positions": np.column_stack([X, Y]),
        "values": VALUES,
        "channels": CHANNELS,
        "files": FILES,
        "file_of": FILE_OF,
        "event_of": EVENT_OF,
        "totals": np.bincount(FILE_OF),
        "cluster_of": CLUSTER_OF,
        "medians": MEDIANS,
        "title": TITLE,
    }
    return viewer_page(**arguments | changes)


def box(left, right, bottom, top):
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    need("browser", not program and "Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        # The flag lets WebGL run without a GPU.
        yield driver.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="module")
def shared_tab(browser, tmp_path_factory):
    with opened(browser, tmp_path_factory.mktemp("viewer") / "map.html", lattice()) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab):
    """The lattice's page, with nothing selected. Tests share it, since it takes seconds to open."""
    shared_tab.page.keyboard.press("Escape")
    shared_tab.page.click("text='Lasso'")
    shared_tab.expect("#selected", "Draw around events to select them")
    return shared_tab


def group_colors(groups):
    return np.array([colors.hex_to_rgb(c) for c in [*colors.qualitative.D3, "#c3cad3"]])[groups]


def test_each_event_is_drawn_in_the_colour_of_its_cluster_file_or_marker(tab):
    places, unlabelled = np.column_stack([X, Y]), abs(Y - 9.5) > 1
    tab.page.select_option("#coloring", "Cluster")
    assert abs(tab.dots(places) - group_colors(CLUSTER_OF))[unlabelled].max() < 10
    assert tab.dots(places + 0.5)[unlabelled & (Y != 8) & (X < 23)].min() == 255
    assert tab.texts("#map .annotation-text") == ["0", "1", "2"]

    tab.page.select_option("#coloring", "File")
    assert abs(tab.dots(places) - group_colors(FILE_OF)).max() < 10

    tab.page.click(".histogram >> nth=1")
    viridis = np.array(colors.sample_colorscale("Viridis", list(Y / 19), colortype="tuple")) * 255
    expected = np.where(Y[:, None] == 3, group_colors(-1), viridis)
    assert abs(tab.dots(places) - expected).max() < 15
    assert tab.page.input_value("#coloring") == CHANNELS[1]


def test_a_lasso_gives_counts_medians_and_a_csv(tab):
    tab.drag(CORNER)
    tab.expect_selected(IN_CORNER)
    counts = np.bincount(FILE_OF[IN_CORNER])
    assert tab.table("files") == [
        ["File", "Events", "Selected", "Share"],
        *([name, "160", str(n), f"{n / 160:.1%}"] for name, n in zip(FILES, counts, strict=True)),
    ]
    assert tab.texts("#heat-map .chosen") == ["42", "18", ""]
    for layer, values in (("all", VALUES), ("chosen", VALUES[IN_CORNER])):
        shown = np.array(tab.texts(f".medians .{layer}"), float)
        np.testing.assert_allclose(shown, np.nanmedian(values, axis=0), atol=0.05)

    # The first marker grows with x, so its curve peaks over the lasso's upright arm.
    outline = tab.page.get_attribute(".histogram path.chosen", "d")
    bins, depths = np.array([p.split(",") for p in outline[1:].split()], float).T
    assert 2 <= bins[depths.argmin()] / 64 * 23 <= 4
    assert (depths[bins / 64 * 23 > 15] == 1).all()

    name, (header, *rows) = tab.saved_csv()
    assert name == "selection.csv"
    names = [CHANNELS[0], "'" + CHANNELS[1], "x (channel)"]
    assert header == ["file", "event", "x", "y", "cluster", *names]
    order = [i for i in np.lexsort([EVENT_OF, FILE_OF]) if IN_CORNER[i]]
    cells = [FILES[0], "'" + FILES[1], FILES[2]]
    assert [row[0] for row in rows] == [cells[file] for file in FILE_OF[order]]
    saved = np.array([[cell or "nan" for cell in row[1:]] for row in rows], np.float32)
    expected = np.column_stack([EVENT_OF, X, Y, CLUSTER_OF, VALUES])[order].astype(np.float32)
    np.testing.assert_array_equal(saved, expected)


def test_the_lasso_is_right_after_a_zoom_and_a_pan_and_outlasts_them(tab):
    home = [[-0.46, 23.46], [-2.46, 21.46]]
    np.testing.assert_allclose(tab.view(), home)
    tab.drag(CORNER)
    tab.expect_selected(IN_CORNER)
    tab.page.click("text='Zoom'")
    tab.drag([(5.5, 3.5), (10, 10), (17.5, 15.5)])
    tab.page.wait_for_selector("#unseen:has-text('out of view')")
    zoomed = tab.view()
    assert (np.diff(zoomed) < 0.7 * np.diff(home)).all()
    tab.page.click("text='Pan'")
    tab.drag([(12, 10), (11, 10), (10, 9)])
    np.testing.assert_allclose(tab.view() - zoomed, [[2, 2], [1, 1]], atol=0.1)
    tab.page.select_option("#coloring", "Density")
    tab.expect_selected(IN_CORNER)

    tab.page.click("text='Lasso'")
    tab.drag([(11.5, 7.5), (17, 7.5), (11.5, 13)])
    tab.expect_selected((X > 11) & (Y > 7) & (X + Y < 25))

    before = tab.page.text_content("#unseen")
    tab.page.mouse.move(*tab.pixels([(11, 10)])[0])
    tab.page.mouse.wheel(0, -300)
    tab.page.wait_for_function("(before) => unseen.textContent !== before", arg=before)
    tab.drag(box(9.5, 11.5, 7.5, 11.5))
    tab.expect_selected((X > 9) & (X < 12) & (Y > 7) & (Y < 12))
    tab.page.click("#reset")
    tab.expect("#unseen", "")
    np.testing.assert_allclose(tab.view(), home)


def test_clicks_select_clusters_and_files_and_keys_add_and_take_away(tab):
    def expect_marked(chosen):
        tab.expect_selected(chosen)
        strong = abs(tab.dots(np.column_stack([X, Y])) - group_colors(FILE_OF)).max(axis=1) < 10
        np.testing.assert_array_equal(strong, chosen)

    tab.page.select_option("#coloring", "File")
    tab.page.click("#map .legendtoggle >> nth=1")
    expect_marked(FILE_OF == 1)
    tab.page.click("#heat-map tbody th >> nth=2")
    expect_marked(CLUSTER_OF == 2)
    tab.page.keyboard.down("Shift")
    tab.drag(CORNER)
    tab.expect_selected((CLUSTER_OF == 2) | IN_CORNER)
    tab.page.click("#files tbody th >> nth=0")
    tab.page.keyboard.up("Shift")
    tab.page.keyboard.down("Alt")
    tab.drag(box(2.5, 16.5, 2.5, 8.5))
    tab.page.keyboard.up("Alt")
    cut = (X > 2) & (X < 17) & (Y > 2) & (Y < 9)
    expect_marked(((CLUSTER_OF == 2) | IN_CORNER | (FILE_OF == 0)) & ~cut)
    tab.page.click("#clear")
    assert abs(tab.dots(np.column_stack([X, Y])) - group_colors(FILE_OF)).max() < 10


def test_the_heat_map_gives_each_clusters_medians(tab):
    header, *rows = tab.table("heat-map")
    assert header == ["Cluster", "Events", "Selected", *CHANNELS]
    assert [row[:2] for row in rows] == [["0", "140"], ["1", "140"], ["2", "140"]]
    np.testing.assert_allclose(np.array([row[3:] for row in rows], float), MEDIANS, atol=0.05)
    cells = tab.page.locator("#heat-map td:nth-child(4)")
    painted = cells.evaluate_all("(cells) => cells.map((cell) => cell.style.background)")
    viridis = colors.sample_colorscale("Viridis", [3 / 23, 10 / 23, 17 / 23])
    shades = [[colors.unlabel_rgb(color) for color in each] for each in (painted, viridis)]
    np.testing.assert_allclose(*shades, atol=8)


def test_names_stay_text(tab):
    assert tab.page.title() == tab.page.text_content("h1") == TITLE
    assert tab.texts("#coloring option") == ["Cluster", "Density", "File", *CHANNELS]
    assert tab.texts(".histogram .name") == CHANNELS
    tab.page.select_option("#coloring", "File")
    tab.expect("#map .legendtext", FILES)
    tab.page.select_option("#coloring", CHANNELS[0])
    tab.expect("#map .cbtitle text", CHANNELS[0])
    tab.page.mouse.move(*tab.pixels([(0, 3)])[0])
    tab.expect("#pointed", f"{FILES[0]} · event 1 · cluster 0 · {CHANNELS[0]}: -2.0")
    assert tab.page.locator("body :is(img, a, b, br)").count() == 0
    assert tab.page.is_hidden("#sample")


def test_the_map_is_saved_as_a_picture(tab):
    from PIL import Image

    tab.page.select_option("#coloring", "File")
    name, content = tab.download("#save-png")
    pixels = np.array(Image.open(io.BytesIO(content)).convert("RGB"), int)
    assert name == "map.png"
    assert (abs(pixels - group_colors(1)).max(axis=2) < 10).sum() > 160 * 30


def test_a_sample_says_what_its_counts_mean(browser, tmp_path):
    stats = pytest.importorskip("scipy.stats")
    positions = np.column_stack([X, Y]).astype(float)
    positions[-3:] = [(np.nan, 1), (np.inf, 1), (1e6, 1)]
    words = ["big", "whole", "twice", "unseen", "empty"]
    files, totals = (
        [f"2024-03-01/donor_{word}_unstimulated.fcs" for word in words],
        [10**6, 160, 320, 9, 0],
    )
    html = lattice(
        positions=positions, files=files, totals=totals, cluster_of=None, medians=None, seed=7
    )
    with opened(browser, tmp_path / "map.html", html) as tab:
        assert "sample of 480 of the 1,000,489 events (seed 7)" in tab.page.inner_text("#sample")
        tab.expect("#unseen", "1 event out of view · 2 events without a position")
        assert tab.page.is_hidden("#clusters")
        tab.drag(CORNER)
        tab.expect_selected(IN_CORNER, "sampled events")
        header, *rows = tab.table("files")
        name, saved = tab.saved_csv()
        tab.page.select_option("#coloring", "File")
        tab.expect("#map .legendtext", words)
    assert header == ["File", "Events", "Shown", "Selected", "Share", "In whole file (95%)"]
    assert rows[0][:5] == ["big", "1,000,000", "160", "20", "12.5%"]
    big, whole, twice, unseen, empty = (row[5].replace(",", "").split(" to ") for row in rows)
    assert (whole, unseen, empty) == (["20"], ["unknown"], ["0"])
    wilson = stats.binomtest(20, 160).proportion_ci(method="wilson")
    np.testing.assert_allclose(np.array(big, int) / 10**6, wilson, rtol=1e-3)
    # Half of this file is shown. These are the counts that a draw of 20 does not rule out.
    draws = stats.hypergeom(320, np.arange(321), 160)
    plausible = np.flatnonzero((draws.cdf(20) > 0.025) & (draws.sf(19) > 0.025))
    np.testing.assert_allclose(np.array(twice, int), plausible[[0, -1]], atol=2)
    assert (name, len(saved)) == ("selection-of-sample.csv", 61)
    assert "cluster" not in saved[0]
    assert saved[1][0] == files[0]


def test_the_command_writes_a_page_that_agrees_with_its_table(browser, data, tmp_path):
    source, page, table = data / "cytometry/68983.fcs", tmp_path / "map.html", tmp_path / "map.csv"
    assert main(["embed", *map(str, [source, "--clusters", 10, "--html", page, "-o", table])]) == 0
    events = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2, 3, 5))
    with opened(browser, page) as tab:
        tab.expect("#summary", "19,225 events in 1 file · 11 markers · 10 clusters")
        assert {"CD3", "CD19"} < set(tab.texts(".histogram .name"))
        sizes = [row[1] for row in tab.table("heat-map")[1:]]
        assert sizes == [f"{size:,}" for size in np.bincount(events[:, 3].astype(int))]
        corners = box(2, 9, 3, 12)
        tab.drag(corners)
        tab.page.wait_for_selector("#save-csv:enabled")
        (left, bottom), _, (right, top), _ = tab.pixels(corners).round()
        across, down = tab.pixels(events[:, 1:3]).T
        _, (_, *rows) = tab.saved_csv()
        assert tab.table("files")[1][:3] == ["68983.fcs", "19,225", f"{len(rows):,}"]
    saved = np.array([row[1:5] for row in rows], float)
    np.testing.assert_allclose(saved, events[saved[:, 0].astype(int)], rtol=1e-6)
    # Only events within a tenth of a pixel of the lasso may fall on either side.
    depth = np.min([across - left, right - across, bottom - down, down - top], axis=0)
    clear = abs(depth) > 0.1
    np.testing.assert_array_equal(np.isin(events[:, 0], saved[:, 0])[clear], depth[clear] > 0)
    assert len(rows) > 1000


def test_the_same_events_give_the_same_page():
    assert lattice() == lattice() != lattice(values=-VALUES)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("count", "value"), [(0, 0), (1, 0), (5, np.nan), (5, 3e38), (5, 1e300)])
def test_events_without_a_spread_still_give_a_page(count, value):
    same, events = np.full((count, 2), value), np.arange(count)
    html = viewer_page(
        same,
        same,
        ["a", "b"],
        files=["\udcff"],
        file_of=events * 0,
        event_of=events,
        totals=[count],
    )
    assert f'"total": {count}'.encode() in html.encode()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"positions": np.zeros((100_001, 2))}, "at most 100,000 events, got 100,001"),
        ({"positions": np.zeros((480, 3))}, r"positions must have the shape \[480, 2\]"),
        ({"channels": ["a"]}, r"values must have the shape \[480, 1\], got \[480, 3\]"),
        ({"medians": MEDIANS[:, :2]}, r"medians must have the shape \[3, 3\]"),
        ({"medians": None}, "must be given together"),
        ({"medians": MEDIANS[:2]}, r"cluster_of\[280\] must be from -1 to 1, got 2"),
        ({"file_of": FILE_OF - 1}, r"file_of\[0\] must be from 0 to 2, got -1"),
        ({"file_of": FILE_OF / 1}, "file_of must hold integers, got float64"),
        ({"totals": [160, 160]}, r"totals must have the shape \[3\]"),
        ({"totals": [160, 100, 160]}, r"event_of\[\d+\] must be from 0 to 99, got 100"),
        ({"event_of": EVENT_OF // 2}, "name an event twice"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=f"viewer_page: .*{message}"):
        lattice(**changes)


def test_without_plotly_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.colors", None)
    with pytest.raises(ModuleNotFoundError, match=r"extra \[viewer\], or with pip install plotly"):
        lattice()
