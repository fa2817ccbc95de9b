"""What `plait embed` writes: counts, medians, FCS files, AnnData, plots and the page."""

import csv
import os
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from fcs_writer import fcs, integer_fcs

from plait._cli import main
from plait.cytometry import Experiment, Export, Model, _export, _medians, train
from plait.io import Table, read_table, write_fcs

EVENTS = np.random.default_rng(0).uniform(-50, 1000, (300, 4)).astype(np.float32)
EVENTS[5, 3] = np.nan
NAMES = ["FSC-A", "A", "B", "C"]
KEYWORDS = {"$P2S": "=CD3", "$P3S": "CD4/|γ", "$SPILLOVER": "2,A,B,1,0.25,0,1"}  # noqa: RUF001
VALUES = np.arcsinh((EVENTS - np.outer(EVENTS[:, 1], np.float32([0, 0, 0.25, 0]))) / 150)
FILES = "in/a.fcs in/empty.fcs in/=b.fcs --grid 4x4 --clusters 3"
FILE_OF = np.repeat([0, 2], [180, 120])
ALL = "-o o.h5ad --counts c.csv --medians m.csv --fcs out --plot o.png --html o.html --save-model m"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for package in ("anndata", "flowio", "matplotlib", "pandas", "plotly"):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name, events in {"a": EVENTS[:180], "empty": EVENTS[:0], "=b": EVENTS[180:]}.items():
        Path(f"in/{name}.fcs").write_bytes(fcs(events, NAMES, KEYWORDS))


def run(line):
    try:
        return main(["embed", *line.split()])
    except SystemExit as stop:
        return stop.code


def rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def events():
    """The columns event, x, y, landmark and cluster of the CSV."""
    return np.array([row[1:] for row in rows("o.csv")[1:]], float)


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("memory", [1 << 28, 100])
def test_counts_and_medians(monkeypatch, memory):
    monkeypatch.setattr(_medians, "_MOST_IN_MEMORY", memory)
    assert run(f"{FILES} -o o.csv --counts c.csv --medians m.csv --color FSC-A A") == 0
    assert rows("o.csv")[0] == ["file", "event", "x", "y", "landmark", "cluster", "FSC-A", "A"]
    cluster = events()[:, 4]
    assert np.flatnonzero(cluster < 0).tolist() == [5]
    wanted = [
        [name, str(n), str(np.sum((place == FILE_OF) & (cluster == n)))]
        for place, name in enumerate(["a.fcs", "empty.fcs", "'=b.fcs"])
        for n in [0, 1, 2, -1][: 3 + (place == 0)]
    ]
    assert [row[:3] for row in rows("c.csv")[1:]] == wanted
    assert float(rows("c.csv")[4][3]) == pytest.approx(100 / 180)
    header, *medians = rows("m.csv")
    assert header == ["cluster", "events", "'=CD3", KEYWORDS["$P3S"], "C", "FSC-A"]
    for n, row in enumerate(np.array(medians, float)):
        members = VALUES[cluster == n][:, [1, 2, 3, 0]]
        np.testing.assert_allclose(row, [n, len(members), *np.median(members, axis=0)], atol=1e-6)


def test_fcs_files_hold_every_channel_uncompensated_and_then_the_map():
    import flowio

    assert run(f"{FILES} -o o.csv --fcs out") == 0
    assert sorted(os.listdir("out")) == ["=b.fcs", "a.fcs", "empty.fcs"]  # noqa: PTH208
    assert read_table("out/empty.fcs").values.shape == (0, 8)
    for place, name in (0, "a"), (2, "=b"):
        read = flowio.FlowData(f"out/{name}.fcs")
        assert read.version == "3.1"
        assert read.pnn_labels == [*NAMES, "EmbedSOM1", "EmbedSOM2", "landmark", "cluster"]
        assert read.pns_labels[:3] == ["", "=CD3", KEYWORDS["$P3S"]]
        assert read.text["spillover"] == "2,A,B,1.0,0.25,0.0,1.0"
        values = read.as_array()
        np.testing.assert_array_equal(values[:, :4], EVENTS[place == FILE_OF])
        np.testing.assert_allclose(values[:, 4:], events()[place == FILE_OF, 1:], rtol=1e-6)
        assert (np.nanmax(values, axis=0) < read.pnr_values).all()


@pytest.mark.parametrize("name", ["100715", "68983", "G11", "data1", "cyflow_cube_8"])
def test_instruments_files_read_back_and_embed_again_alike(data, name):
    import flowio

    path = data / "cytometry" / f"{name}.fcs"
    assert run(f"{path} --grid 4x4 --epochs 2 --fcs out -o o.csv") == 0
    original, written = read_table(path, scale=True), read_table(f"out/{name}.fcs")
    values = flowio.FlowData(f"out/{name}.fcs").as_array()
    np.testing.assert_array_equal(values, written.values)
    np.testing.assert_array_equal(values[:, :-3], np.float32(original.values))
    for key in {"cyt", "date", "btim", "p3s", "p4v"} & original.metadata.keys():
        assert written.metadata.get(key, "") == original.metadata[key]
    first = events()
    assert run(f"out/{name}.fcs --grid 4x4 --epochs 2 --fcs again -o o.csv") == 0
    np.testing.assert_array_equal(events(), first)
    assert read_table(f"again/{name}.fcs").names[-4:-2] == ["landmark", "EmbedSOM1_2"]


def test_written_keywords_describe_the_written_values():
    keywords = {
        "$TIMESTEP": 0.5,
        "$P2E": "4,1",
        "$P3G": 4,
        "$OP": "",
        "$COM": "a|b/c",
        "tube": "|x",
    }
    keywords |= {"$R1W": "1,2", "$ENDANALYSIS": 99, "SPILL": "2,B,C,1,0.5,0,1"}
    Path("i.lmd").write_bytes(integer_fcs([[3, 512, 10]], ["Time", "B", "C"], keywords))
    for reading in ({}, {"scale": True}):
        write_fcs("o.fcs", read_table("i.lmd", **reading))
        assert read_table("o.fcs", compensate=True).values.tolist() == [[1.5, 100, -47.5]]
    text = Path("o.fcs").read_bytes()
    for wanted in (
        "$COM/a|b//c",
        "TUBE/|x",
        "$P2R/10000",
        "$P3R/256",
        "$ENDANALYSIS/0",
        "$P2E/0,0",
    ):
        assert f"/{wanted}/".encode() in text
    assert not {"op", "p3g", "r1w", "spill"} & read_table("o.fcs").metadata.keys()
    write_fcs("o.fcs", read_table("i.lmd", compensate=True))
    assert "spillover" not in read_table("o.fcs").metadata
    with pytest.raises(ValueError, match="too large"):
        write_fcs("o.fcs", Table(np.array([[1e300]]), ["A"], {}))


def test_the_header_of_a_large_file_leaves_the_offsets_to_text():
    values = np.tile(EVENTS.reshape(-1, 100), (21_000, 1))
    write_fcs("o.fcs", Table(values, [f"M{n}" for n in range(100)], {}))
    with Path("o.fcs").open("rb") as file:
        assert file.read(42)[26:].split() == [b"0", b"0"]
    assert read_table("o.fcs").values.tobytes() == values.tobytes()
    Path("o.fcs").unlink()


def test_a_value_that_ends_in_the_usual_delimiter():
    import flowio

    write_fcs("o.fcs", Table(EVENTS, NAMES, {"src": "/data/", "p1s": "/"}))
    assert flowio.FlowData("o.fcs").text["src"] == read_table("o.fcs").metadata["src"] == "/data/"


def test_an_exported_file_carries_the_matrix_that_was_used():
    Path("s.csv").write_text("C,=CD3\n1,0.5\n0,1\n")
    assert run("in/a.fcs --grid 3x3 --spillover s.csv --fcs out -o out/o.csv") == 0
    assert read_table("out/a.fcs").metadata["spillover"] == "2,C,A,1.0,0.5,0.0,1.0"


def test_anndata():
    import anndata

    assert run(f"{FILES} -o o.csv --distance") == run(f"{FILES} -o o.h5ad --color FSC-A B") == 0
    read, wanted = anndata.read_h5ad("o.h5ad"), events()
    np.testing.assert_allclose(read.X, VALUES[:, 1:], atol=1e-6)
    assert list(read.var_names) == ["=CD3", KEYWORDS["$P3S"], "C"]
    assert list(read.var["name"]) == NAMES[1:]
    assert list(read.var["label"]) == ["=CD3", KEYWORDS["$P3S"], ""]
    assert list(read.obs) == ["file", "event", "landmark", "distance", "cluster", "FSC-A"]
    assert read.obs_names.is_unique
    assert list(read.obs["file"]) == ["a.fcs"] * 180 + ["=b.fcs"] * 120
    assert list(read.obs["cluster"].cat.categories) == ["0", "1", "2"]
    obs = [read.obs["landmark"], read.obs["cluster"].cat.codes, read.obs["distance"]]
    found = np.column_stack([read.obs["event"], read.obsm["X_embedsom"], *obs])
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


def test_anndata_widens_for_a_later_file():
    import anndata

    tables = [Table(EVENTS[10:], NAMES, {}), Table(EVENTS[10:] / np.float64(7), NAMES, {})]
    experiment = Experiment(tables)
    Export(experiment, output="o.h5ad").write(train(experiment.read(), (3, 3)))
    wanted = np.concatenate([table.values for table in tables])
    np.testing.assert_array_equal(anndata.read_h5ad("o.h5ad").X, wanted, strict=True)


@pytest.mark.parametrize("most", [1000, 150])
def test_the_page_gets_a_seeded_sample(monkeypatch, most):
    pages = []
    monkeypatch.setattr(_export, "MAX_EVENTS", most)
    monkeypatch.setattr(_export, "viewer_page", lambda **given: pages.append(given) or "")
    assert run(f"{FILES} --save-model m.npz --medians m.csv -o o.csv") == 0
    for seed in (0, 0, 1):
        assert run(f"{FILES} --model m.npz --html o.html --seed {seed}") == 0
    page, same, other = pages
    chosen = page["event_of"] + 180 * (page["file_of"] == 2)
    assert len(set(chosen)) == len(chosen) == min(most, 300)
    assert np.mean(page["file_of"] == 0) == pytest.approx(0.6, abs=0.1)
    assert (page["files"], page["totals"]) == (["a.fcs", "empty.fcs", "=b.fcs"], [180, 0, 120])
    np.testing.assert_allclose(page["values"], VALUES[chosen, 1:], atol=1e-6)
    np.testing.assert_allclose(page["positions"], events()[chosen, 1:3], rtol=1e-6)
    np.testing.assert_array_equal(page["cluster_of"], events()[chosen, 4])
    np.testing.assert_array_equal(page["medians"], np.float32(rows("m.csv")[1:])[:, 2:])
    np.testing.assert_equal(page, same)
    assert np.array_equal(page["event_of"], other["event_of"]) == (most > 300)


def test_the_plot_has_its_panels_and_tells_of_events_outside(capsys):
    assert run(f"{FILES} --save-model m.npz") == 0
    Path("far.fcs").write_bytes(
        fcs(np.float32([[0, -1e9, 1e9, 0], [0, 1e9, 0, 0]]), NAMES, KEYWORDS)
    )
    line = "in/a.fcs far.fcs --model m.npz --smooth 3 -o o.csv --plot o.svg"
    assert run(f"{line} --color cluster,file density A") == 0
    outside = (abs(events()[:, 1:3] - 1.5) > 1 + 1.12 * 1.5).any(axis=1).sum()
    assert outside > 0
    assert f"outside the plot: {outside}\n" in capsys.readouterr().out
    picture = Path("o.svg").read_text()
    texts = ["cluster", "density", " far.fcs: 2", "arcsinh(=CD3 / 150)"]
    for text in [*texts, f"2 files: 182 events, {outside} outside the frame"]:
        assert f"<!-- {text} -->" in picture


def test_memory_does_not_grow_with_the_files(monkeypatch):
    monkeypatch.setattr(_medians, "_MOST_IN_MEMORY", 100)
    values = np.random.default_rng(0).uniform(0, 1000, (20_000, 10))
    Path("big.fcs").write_bytes(fcs(values, [f"M{n}" for n in range(10)]))
    peaks = []
    for count in (2, 12):
        tracemalloc.start()
        assert run("big.fcs " * count + "--grid 3x3 --sample 50 --clusters 9 --medians m.csv") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + values.nbytes / 2


BAD_INPUT = {
    "--spillover singular.csv": "singular.csv: the spillover matrix is singular",
    "--spillover other.csv": "in/a.fcs: cannot compensate: the spillover matrix names 'FSC', which "
    "is no channel of the file; did you mean FSC-A?",
    "--spillover other.csv --no-compensate": "forbids",
    "--channels CD3 B": "no channel 'CD3'; did you mean A (=CD3)",
    "--exclude fsc": "which no file has; did you mean FSC-A?",
    "--arcsinh CD3=5": "no channel 'CD3'; did you mean",
    "--weights FSC-A=2": "--weights: the map has no channel 'FSC-A'",
    "--weights A=-1": "must be from 0",
    "--weights A=0 B=0 C=0": "every channel the weight 0",
    "--weights 2": "as in CD3=2",
    "--color clusters": "no channel 'clusters'",
    "--logicle 262144,3": "--logicle 262144,3: logicle: W must be from 0 to M / 2 = 2.25, got 3",
    "--logicle B=1,1,4,3": "A must be from -W = -1 to M - 2 W = 2, got 3",
    "--logicle 1,,4": "up to four numbers",
    "--logicle --arcsinh 5": "all channels have arcsinh 5 already",
    "--logicle A= --arcsinh =CD3=5": "chosen twice",
    "--clusters 17": "17 clusters, but the map has only 16 landmarks",
    "--clusters 17 --model kept.npz": "from 1 to the 16 landmarks, got 17",
    "--grid 200x200": "at most 16384 landmarks",
    "--layout umap": "must be grid, tsne or a file",
    "--layout other.csv": "each of the 16 landmarks, got 2 x 2",
    "-k 3": "k must be at least 4",
    "--smooth nan": "smooth must be a finite number",
    "--model kept.npz --standardize": "--standardize differs",
    "--model kept.npz --weights A=2": "--weights differs",
    "--model kept.npz --arcsinh A=5": "differs from the model's, arcsinh 150",
    "--model kept.npz --sample 5": "--sample is for training",
    "--fcs in": "the folder in holds the input a.fcs",
    "--fcs link": "the folder link holds the input a.fcs",
    "--fcs day2": "day2/a.fcs: it exists and is no earlier export",
    "--fcs other.csv": "needs a folder",
    "--fcs no/such": "No such file",
    "--counts other.csv": "must not replace",
    "--counts m.csv": "already reads or writes",
}


@pytest.fixture
def earlier():
    """Every file of a folder in which some outputs exist already."""
    Path("singular.csv").write_text("A,B\n1,1\n1,1\n")
    Path("other.csv").write_text("FSC,B\n1,0.5\n0,1\n")
    Path("link").symlink_to("in")
    Path("day2").mkdir()
    Path("day2/a.fcs").write_bytes(fcs(EVENTS, NAMES, KEYWORDS))
    Path("cut.fcs").write_bytes(Path("in/a.fcs").read_bytes()[:-9])
    assert run(f"{FILES} --save-model kept.npz --counts c.csv") == 0
    return everything()


@pytest.mark.parametrize("options", BAD_INPUT)
def test_bad_input_gets_one_line_and_changes_nothing(earlier, options, capsys):
    assert run(f"{FILES} {ALL} {options}") in (1, 2)
    message = capsys.readouterr().err
    assert BAD_INPUT[options] in message
    assert message.count("\n") == 1
    assert everything() == earlier


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("in/a.fcs", "nothing to write"),
        ("in/a.fcs --counts c.csv", "give --clusters"),
        ("in/a.fcs --color cluster --plot o.png", "give --clusters"),
        ("in/a.fcs day2/a.fcs --fcs out", "would both become out/a.fcs"),
    ],
)
def test_outputs_that_cannot_be(earlier, line, words, capsys):
    assert run(line) == 1
    assert words in capsys.readouterr().err
    assert everything() == earlier


def test_a_file_that_fails_midway_leaves_no_output_half_written(earlier, capsys):
    failing = f"in/a.fcs cut.fcs --model kept.npz {ALL}"
    assert run(failing) == 1
    assert "cut.fcs: truncated" in capsys.readouterr().err
    assert everything() == earlier
    assert run(f"{FILES} {ALL}") == run(f"{FILES} {ALL}") == 0
    assert "Plotly" in Path("o.html").read_text("utf-8")
    assert Model.load("m").cluster_count == 3
    whole = everything()
    assert run(failing) == 1
    assert everything() == whole


def test_a_full_disk_under_anndata_and_more_files_than_may_be_open(earlier):
    def limited(line, limit, most):
        return subprocess.run(
            [sys.executable, "-B", "-m", "plait", "embed", "--device", "cpu", *line.split()],
            preexec_fn=lambda: resource.setrlimit(limit, (most, most)),
            capture_output=True,
            text=True,
        )

    result = limited(f"{FILES} -o o.h5ad", resource.RLIMIT_FSIZE, 4_300_000)
    assert (result.returncode, result.stderr) == (1, "plait embed: o.h5ad: File too large\n")
    assert everything() == earlier
    for well in range(40):
        Path(f"in/{well}.fcs").symlink_to("a.fcs")
    wells = " ".join(f"in/{well}.fcs" for well in range(40))
    assert (
        limited(f"{wells} --model kept.npz --fcs out", resource.RLIMIT_NOFILE, 30).returncode == 0
    )
    assert len(list(Path("out").iterdir())) == 40
