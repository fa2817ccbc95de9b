import csv
from pathlib import Path

import numpy as np
import pytest
from fcs_writer import fcs

import plait
from plait._cli import main

EVENTS = np.random.default_rng(0).normal(0, 300, (200, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.fcs").write_bytes(fcs(EVENTS[:120], ["Time", "A", "B", "C"], {"$P2S": "CD3"}))
    Path("b.fcs").write_bytes(fcs(EVENTS[120:, ::-1], ["C", "B", "A", "Time"], {"$P3S": "CD3"}))
    Path("less.fcs").write_bytes(fcs(EVENTS[:, 1:3], "AB"))
    Path("cut.fcs").write_bytes(Path("a.fcs").read_bytes()[:-9])


def run(line):
    try:
        return main(line.split())
    except SystemExit as exit:
        return exit.code


def rows(name="o.csv"):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def numbers(*columns, name="o.csv"):
    return np.array([[float(row[column]) for column in columns] for row in rows(name)])


def test_files_share_a_map_by_channel_name(device):
    assert run(f"embed a.fcs b.fcs --arcsinh 5 --grid 4x3 -o o.csv --device {device}") == 0
    points = np.arcsinh(EVENTS[:, 1:] / 5)
    som = plait.train_som(points, (4, 3))
    np.testing.assert_allclose(numbers("x", "y"), plait.embedsom(points, *som), atol=2e-4)
    np.testing.assert_array_equal(numbers("landmark"), plait.knn(points, som.landmarks, 1).indices)
    assert [(row["file"], row["event"]) for row in rows()[119:121]] == [
        ("a.fcs", "119"),
        ("b.fcs", "0"),
    ]


def test_a_model_keeps_its_map_and_settings():
    trained = "embed a.fcs b.fcs --channels cd3,C --arcsinh 150 --grid 3x2x2 --save-model m"
    assert run(f"{trained} -o o.csv") == run("embed b.fcs --model m -o again.csv") == 0
    assert rows("again.csv") == rows()[120:]
    assert list(rows()[0]) == ["file", "event", "x", "y", "z", "landmark"]
    assert run("embed b.fcs --model m --channels C A --arcsinh 150 -o again.csv") == 0
    assert rows("again.csv") == rows()[120:]


def test_a_version_1_model_opens():
    square = np.float32([[0, 0], [1, 0], [0, 1], [1, 1]])
    arrays = {"landmarks": square, "layout": square, "arcsinh": 0.0, "compensate": False}
    np.savez("m.npz", version=1, channels=["B", "A"], **arrays)
    Path("t.csv").write_text("A,B\n0.25,0.75\nnan,1\n")
    assert run("embed t.csv --model m.npz -o o.csv") == 0
    wanted = [[0.75, 0.25, 1], [np.nan, np.nan, -1]]
    np.testing.assert_allclose(numbers("x", "y", "landmark"), wanted, atol=1e-4)


@pytest.mark.parametrize("start", "=+-@")
def test_names_stay_text(start):
    Path(f'{start}%s,"$^$.fcs').write_bytes(fcs(EVENTS, ["A", "B", "C", f"{start}$^$"]))
    plot = "--plot o.png" if start == "=" else ""
    assert run(f'embed ./{start}%s,"$^$.fcs --grid 3x3 --color={start}$^$ -o o.csv {plot}') == 0
    assert rows()[0]["file"] == f"'{start}%s,\"$^$.fcs"
    np.testing.assert_allclose(numbers(f"'{start}$^$"), np.arcsinh(EVENTS[:, 3:] / 150), rtol=1e-6)


@pytest.mark.parametrize("name", ["100715", "68983", "G11", "data1", "cyflow_cube_8"])
def test_instruments_files_embed(data, device, name):
    path = data / "cytometry" / f"{name}.fcs"
    assert main(["embed", str(path), "-o", "o.csv", "--device", device]) == 0
    positions = np.loadtxt("o.csv", delimiter=",", skiprows=1, usecols=(2, 3))
    assert len(positions) == len(plait.io.read_table(path).values)
    assert np.isfinite(positions).all()
    assert (abs(positions - 7.5) < 10).mean() > 0.98
    assert (positions.std(axis=0) > 3).all()


def test_an_empty_column_is_no_channel(capsys):
    Path("t.csv").write_text("note,u,v\n,0,0\n,3,4\n,nan,1\n")
    assert run("knn t.csv -k 1 --exclude-self -o n.npz") == 0
    assert "without neighbours: 1\ndimensions: 2 (u, v)" in capsys.readouterr().out
    assert np.load("n.npz")["distances"].tolist() == [[25], [25], [np.inf]]


def test_text_options_reach_only_the_text_files():
    np.save("r.npy", [[0.0, 0], [1.234, 2]])
    Path("q.csv").write_text("400;410\n1,234;5\n")
    assert run("knn r.npy --queries q.csv --header 1 --decimal , -k 1 -o n.npz") == 0
    assert np.load("n.npz")["distances"].tolist() == [[9]]
    assert run("knn r.npy --header 1 -o n.npz") == 1


def test_knn_takes_a_clouds_axes():
    Path("r.xyz").write_text("1 0.5 0.5 0.5\n2 3.5 4.5 0.5\n")
    assert run("knn r.xyz --axes 1,2,3 --exclude-self -k 1 -o n.npz") == 0
    assert np.load("n.npz")["distances"].tolist() == [[25], [25]]


def test_knn_takes_the_axes_of_any_sheet():
    book = pytest.importorskip("openpyxl").Workbook()
    for sheet, height in (book.active, 1), (book.create_sheet(), 4):
        for row in [["E", "N", "H", "code"], [0, 0, 0, 7], [3, 0, height, 9]]:
            sheet.append(row)
    book.save("r.xlsx")
    assert run("knn r.xlsx --axes E,N,H --dataset 1 --exclude-self -k 1 -o n.npz") == 0
    assert np.load("n.npz")["distances"].tolist() == [[25], [25]]


def test_float64_is_not_rounded(device):
    """Two clusters lie far from the origin and from each other, so no shift would help float32."""
    points = np.random.default_rng(0).random((100, 2)) * 0.4 + 5_400_000
    points[50:] *= -1
    np.savetxt("t.csv", points, "%.17g", ",", header="u,v", comments="")
    line = f"embed t.csv --color u --device {device}"
    assert run(f"{line} --grid 4x4 --save-model m.npz -o o.csv") == 0
    som = plait.train_som(points, (4, 4))
    landmarks = np.load("m.npz")["landmarks"]
    assert (landmarks.dtype, landmarks.shape) == (som.landmarks.dtype, som.landmarks.shape)
    np.testing.assert_allclose(landmarks, som.landmarks, rtol=1e-13)
    np.testing.assert_allclose(numbers("x", "y"), plait.embedsom(points, *som), atol=1e-3)
    assert len(np.unique(numbers("x", "y"), axis=0)) > 90
    np.testing.assert_array_equal(numbers("u"), points[:, :1])
    assert run(f"{line} --model m.npz -o again.csv") == 0
    assert rows("again.csv") == rows()


def test_a_model_and_a_file_may_differ_in_type(device):
    np.save("narrow.npy", EVENTS)
    np.save("wide.npy", EVENTS.astype(float))
    for trained, placed in ("narrow", "wide"), ("wide", "narrow"):
        assert run(f"embed {trained}.npy --grid 3x3 --save-model m.npz -o o.csv") == 0
        assert run(f"embed {placed}.npy --model m.npz -o again.csv --device {device}") == 0
        np.testing.assert_allclose(
            numbers("x", "y", name="again.csv"), numbers("x", "y"), atol=2e-4
        )


def test_each_colour_has_a_column_and_a_panel():
    pytest.importorskip("matplotlib")
    assert (
        run("embed a.fcs --grid 3x3 --color CD3 --color Time --color C -o o.csv --plot o.svg") == 0
    )
    wanted = np.arcsinh(EVENTS[:120] / 150)
    np.testing.assert_allclose(numbers("CD3", "C"), wanted[:, 1::2], rtol=1e-6)
    np.testing.assert_array_equal(np.float32(numbers("Time")), EVENTS[:120, :1])
    picture = Path("o.svg").read_text()
    assert all(
        f"<!-- {text} -->" in picture for text in ("arcsinh(CD3 / 150)", "Time", "arcsinh(C / 150)")
    )


def test_the_picture():
    image = pytest.importorskip("matplotlib.image")
    assert run("embed a.fcs --grid 4x4 -o o.csv --plot o.png") == 0
    pixels = image.imread("o.png")[:, :800, :3]  # without the colour bar
    assert (np.ptp(pixels, axis=2) > 0.3).sum() > 500


def test_knn_of_tables_and_clouds(device):
    def expect(line, queries, references, k, **options):
        assert run(f"knn {line} -k {k} -o n.npz --device {device}") == 0
        wanted = plait.knn(queries, references, k, **options)
        with np.load("n.npz") as saved:
            assert saved["version"] == 1
            np.testing.assert_array_equal(saved["distances"], wanted.distances, strict=True)
            np.testing.assert_array_equal(saved["indices"], wanted.indices, strict=True)

    markers = np.arcsinh(EVENTS[:, 1:] / 150)
    expect("a.fcs --queries b.fcs", markers[120:], markers[:120], 5)
    expect("a.fcs --channels CD3 C --arcsinh none", EVENTS[:120, 1::2], EVENTS[:120, 1::2], 130)
    EVENTS.tofile("c.bin")
    cloud = EVENTS[:, :3]
    options = {"exclude_self": True, "metric": "euclidean"}
    expect("c.bin --columns 4 --exclude-self --metric euclidean", cloud, cloud, 3, **options)
    Path("q.csv").write_text(",z,y,x\n0,3,2,1\n")
    expect("c.bin --columns 4 --queries q.csv", np.array([[1.0, 2, 3]]), cloud.astype(float), 2)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("knn a.fcs -k 0", "must be at least 1"),
        ("knn a.fcs --queries less.fcs", "less.fcs has no channel 'C'"),
        ("knn a.fcs --queries wide.npy --arcsinh none", "dimensions differ"),
        ("embed cut.fcs", "truncated"),
        ("embed a.fcs less.fcs", "less.fcs has no channel 'C'"),
        ("embed less.fcs a.fcs", "less.fcs has no channel 'C'"),
        ("embed a.fcs --channels A CD3", "chosen twice"),
        ("embed a.fcs --color CD8", "'CD8'; did you mean A (CD3)? Its channels are Time, A (CD3),"),
        ("embed a.fcs --grid 3x1", "too few landmarks"),
        ("embed a.fcs --grid 2x2x2x2", "2-D or 3-D"),
        ("embed a.fcs", "120 events are too few for 256 landmarks"),
        ("embed a.fcs --arcsinh 0", "positive"),
        ("embed a.fcs --compensate", "no spillover matrix"),
        ("embed less.fcs --model m", "trained on other channels (A, B, C)"),
        ("embed a.fcs --model m --channels A B", "trained on other channels"),
        ("embed a.fcs --model m --arcsinh 5", "whose transform is arcsinh 150"),
        ("embed a.fcs --model m --compensate", "trained without compensation"),
        ("embed a.fcs --model m --exclude CD3", "than --exclude leaves"),
        ("embed a.fcs --grid 3x3 --exclude CD8", "'CD8', which no file has"),
        ("knn a.fcs --exclude A,B C", "leaves no channel"),
        ("knn a.fcs --dataset 1", "dataset must be below 1"),
        ("embed --save-model b.fcs a.fcs --grid 3x3", "cannot be b.fcs"),
        ("embed a.fcs --model m --grid 4x4", "model's, 3x3"),
        ("embed a.fcs --model b.fcs", "not a valid model file"),
        ("embed a.fcs --model later.npz", "format version 3"),
        ("embed a.fcs --model m --save-model m", "already reads or writes"),
    ],
)
def test_bad_input_loses_nothing(line, words, capsys):
    np.save("wide.npy", np.zeros((3, 9)))
    np.savez("later.npz", version=3)
    assert run("embed a.fcs --grid 3x3 --save-model m -o o.csv") == run("knn a.fcs -o n.npz") == 0
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(f"{line} -o {'n.npz' if line.startswith('knn') else 'o.csv'}") != 0
    message = capsys.readouterr().err
    assert words in message
    assert message.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
