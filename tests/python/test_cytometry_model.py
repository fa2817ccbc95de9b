"""The pipeline in Python, and the options of `plait embed` that shape a model."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
from fcs_writer import fcs

import plait
from plait._cli import main
from plait.cytometry import Experiment, Model, logicle, plot_map, train
from plait.io import Table, read_table

EVENTS = np.random.default_rng(0).uniform(-50, 1000, (200, 4)).astype(np.float32)
NAMES = ["FSC-A", "A", "B", "C"]
KEYWORDS = {"$P2S": "CD3", "$P3S": "CD4", "$P4G": 2, "$SPILLOVER": "2,A,B,1,0.25,0,1"}
SCALED = EVENTS / np.float32([1, 1, 1, 2])
OWN = SCALED - np.outer(SCALED[:, 1], np.float32([0, 0, 0.25, 0]))
GIVEN = SCALED - np.outer(SCALED[:, 3], np.float32([0, 0.5, 0, 0]))
USUAL = np.arcsinh(OWN[:, 1:] / 150)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    Path("a.fcs").write_bytes(fcs(EVENTS, NAMES, KEYWORDS))
    Path("s.csv").write_text("c,CD3\n1,0.5\n0,1\n")


def run(line):
    return main(line.split())


def columns(*names):
    with Path("o.csv").open(newline="") as file:
        return np.array([[float(row[name]) for name in names] for row in csv.DictReader(file)])


POINTS = {
    "--arcsinh 5 CD3=500 c=none FSC-A=none": np.column_stack(
        [np.arcsinh(OWN[:, 1:3] / [500, 5]), OWN[:, 3]]
    ),
    "--arcsinh B=5": np.arcsinh(OWN[:, 1:] / [150, 5, 150]),
    "--logicle": lambda: logicle(OWN[:, 1:]),
    "--logicle 1000,1 B= --arcsinh C=5": lambda: np.column_stack(
        [logicle(OWN[:, 1], 1000, 1), logicle(OWN[:, 2]), np.arcsinh(OWN[:, 3] / 5)]
    ),
    "--spillover s.csv": np.arcsinh(GIVEN[:, 1:] / 150),
    "--weights cd4=3 C=0": USUAL * [1, 3, 0],
    "--standardize --weights A=2": (USUAL - USUAL.mean(axis=0)) / USUAL.std(axis=0) * [2, 1, 1],
}


@pytest.mark.parametrize("options", POINTS)
def test_each_step_shapes_the_map_and_is_kept_in_the_model(options):
    points = np.float32(POINTS[options]() if callable(POINTS[options]) else POINTS[options])
    assert run(f"embed a.fcs --grid 3x3 --save-model m.npz -o o.csv --distance {options}") == 0
    som = plait.train_som(points, (3, 3))
    np.testing.assert_allclose(Model.load("m.npz").landmarks, som.landmarks, rtol=1e-4, atol=1e-5)
    first = columns("x", "y", "distance")
    np.testing.assert_allclose(first[:, :2], plait.embedsom(points, *som), atol=1e-3)
    distances = plait.knn(points, som.landmarks, 1, metric="euclidean").distances
    np.testing.assert_allclose(first[:, 2:], distances, rtol=1e-3)
    for again in ("", options):
        assert run(f"embed a.fcs --model m.npz -o o.csv --distance {again}") == 0
        np.testing.assert_array_equal(columns("x", "y", "distance"), first)
    if "weights" not in options:
        assert run(f"knn a.fcs -k 2 -o n.npz {options}") == 0
        wanted = plait.knn(points, points, 2).distances
        np.testing.assert_allclose(np.load("n.npz")["distances"], wanted, rtol=1e-2)


def test_a_channel_outside_the_map_keeps_its_transform():
    assert run("embed a.fcs --grid 3x3 --logicle --arcsinh FSC-A=none --save-model m.npz") == 0
    assert run("embed a.fcs --model m.npz --color FSC-A CD4 -o o.csv") == 0
    wanted = np.column_stack([OWN[:, 0], logicle(OWN[:, 2])])
    np.testing.assert_allclose(columns("FSC-A", "CD4"), wanted, atol=1e-6)


def test_a_given_matrix_compensates_a_text_table():
    np.savetxt("t.csv", SCALED, delimiter=",", header="FSC-A,CD3,CD4,C", comments="")
    values = Experiment("t.csv", spillover="s.csv").read().values
    np.testing.assert_allclose(values, GIVEN, atol=1e-3)


@pytest.mark.parametrize("option", ["--arcsinh 5", "--logicle", "--color CD3", "--weights A=2"])
def test_files_may_follow_an_option_of_several_words(option, capsys):
    Path("b.fcs").write_bytes(fcs(EVENTS[:7], NAMES, KEYWORDS))
    for line in (f"{option} b.fcs a.fcs", f"b.fcs {option} a.fcs"):
        assert run(f"embed {line} --grid 3x3 -o o.csv") == 0
        assert columns("event")[6:8, 0].tolist() == [6, 0]
    assert run("knn --arcsinh 5 a.fcs -o n.npz") == 0
    assert "references: 200" in capsys.readouterr().out


def test_the_projections_settings_reach_embedsom_and_stay():
    assert run("embed a.fcs --grid 4x4 -k 7 --smooth -1.5 --adjust 2 --save-model m.npz") == 0
    som = plait.train_som(USUAL, (4, 4))
    for options, k in ("", 7), ("-k 5", 5):
        assert run(f"embed a.fcs --model m.npz -o o.csv {options}") == 0
        wanted = plait.embedsom(USUAL, *som, k=k, boost=np.exp(0.5), adjust=2)
        np.testing.assert_allclose(columns("x", "y"), wanted, atol=1e-3)


def test_a_sample_takes_at_most_so_many_of_each_file():
    tables = [Table(np.arange(n, dtype=float)[:, None] + n, ["u"], {}) for n in (1000, 7, 3000)]
    values = Experiment(tables).read(sample=100, seed=-1).values[:, 0]
    assert values[100:107].tolist() == [*range(7, 14)]
    assert len(values) == len(set(values)) == 207
    assert 1400 < values[:100].mean() < 1600 < 4200 < values[107:].mean() < 4800
    assert (Experiment(tables).read(sample=100, seed=-1).values[:, 0] == values).all()
    assert (Experiment(tables).read(sample=100).values[:, 0] != values).any()
    assert run("embed a.fcs --grid 3x3 --sample 50 --seed 2 --save-model m.npz -o o.csv") == 0
    wanted = train(Experiment("a.fcs").read(sample=50, seed=2), (3, 3), seed=2)
    np.testing.assert_array_equal(Model.load("m.npz").landmarks, wanted.landmarks)
    assert len(columns("x")) == 200


def test_standardising_skips_missing_values_and_keeps_a_constant_channel():
    values = np.column_stack([np.arange(11.0), np.full(11, 0.1)])
    values[10, 1] = np.nan
    model = train(Experiment(Table(values, ["u", "v"], {})).read(), (2, 2), standardize=True)
    assert [(c.mean, c.deviation) for c in model.channels] == [(4.5, np.arange(10).std()), (0.1, 1)]
    placed = model.with_clusters(2).place(values)
    assert (placed.landmark[10], placed.cluster[10]) == (-1, -1)
    assert np.isnan([*placed.positions[10], placed.distance[10]]).all()


@pytest.mark.parametrize("reading", [{}, {"scale": True}, {"compensate": True}])
def test_a_model_does_no_step_twice_and_leaves_the_table_alone(reading, device):
    assert run("embed a.fcs --grid 3x3 --clusters 3 --save-model m.npz -o o.csv") == 0
    table = read_table("a.fcs", **reading)
    before = table.values.copy(), dict(table.metadata)
    placed = Model.load("m.npz").apply(table, device=device)
    np.testing.assert_allclose(placed.values, USUAL, atol=1e-5)
    np.testing.assert_allclose(placed.positions, columns("x", "y"), atol=1e-3)
    np.testing.assert_array_equal(placed.cluster, columns("cluster")[:, 0])
    np.testing.assert_equal((table.values, table.metadata), before)


def test_a_table_that_went_too_far_is_refused():
    table = read_table("a.fcs", compensate=True)
    for options in ({"compensate": False}, {"spillover": "s.csv"}):
        with pytest.raises(ValueError, match="compensated already"):
            train(Experiment("a.fcs", **options).read(), (3, 3)).apply(table)


def test_a_table_whose_keywords_are_for_other_columns_is_refused():
    values, names, keywords = read_table("a.fcs")
    with pytest.raises(ValueError, match="has 3 channels, but its keywords describe 4"):
        Experiment(Table(values[:, 1:], names[1:], keywords)).read()


def test_an_experiment_sees_a_file_that_has_changed():
    experiment = Experiment("a.fcs")
    assert len(experiment.read().values) == 200
    Path("a.fcs").write_bytes(fcs(EVENTS[:7], NAMES, KEYWORDS))
    assert len(experiment.read().values) == 7


def test_a_model_of_the_first_release_gains_clusters_and_a_layout():
    stored = Path(__file__).parents[1] / "data" / "stored"
    model = Model.load(stored / "som-model.npz")
    assert not model.preparation.scale
    np.testing.assert_array_equal(model.with_layout("grid").layout, model.layout)
    model.with_clusters(2).save("new.npz")
    old, new = (m.apply(read_table(stored / "events.csv")) for m in (model, Model.load("new.npz")))
    np.testing.assert_array_equal(new.positions, old.positions)
    np.testing.assert_array_equal(new.cluster, plait.metacluster(model.landmarks, 2)[old.landmark])


def test_a_model_and_its_results_pickle():
    experiment = Experiment("a.fcs", transform="logicle", spillover="s.csv")
    model = train(experiment.read(), (3, 3), standardize=True).with_clusters(2)
    data = pickle.dumps([model, next(experiment.apply(model))])
    assert b"._model" not in data
    copy, placed = pickle.loads(data)
    np.testing.assert_equal(tuple(copy.apply(read_table("a.fcs"))), tuple(placed))


def gates_of(data):
    with (data / "cytometry" / "68983_gates.csv").open(newline="") as file:
        gates = np.array([gate for (gate,) in csv.reader(file)])
    return gates != "Unlabeled", np.unique(gates[gates != "Unlabeled"], return_inverse=True)[1]


def test_clusters_match_the_gates_of_a_real_file(data):
    """The F1 of each gate with its cluster, matched one to one, over the gated events."""
    assign = pytest.importorskip("scipy.optimize").linear_sum_assignment
    path, (gated, gates) = data / "cytometry" / "68983.fcs", gates_of(data)
    markers = np.array(read_table(path).names)[[8, 11, 13, 14, 15, 16, 17]].tolist()
    scores = []
    for seed in range(5):
        words = f"--clusters 10 --seed {seed} -o o.csv --channels".split()
        assert main(["embed", str(path), *words, *markers]) == 0
        shared = np.zeros((6, 10))
        np.add.at(shared, (gates, columns("cluster")[gated, 0].astype(int)), 1)
        f1 = 2 * shared / (shared.sum(axis=0) + shared.sum(axis=1, keepdims=True))
        scores.append(f1[assign(f1, maximize=True)].mean())
    assert np.mean(scores) >= 0.9, scores


def test_tsne_sets_populations_apart():
    pytest.importorskip("sklearn")
    random, population = np.random.default_rng(0), np.arange(900) % 3
    np.save("p.npy", random.normal(size=(900, 5)) + 12 * np.eye(5)[population])
    assert run("embed p.npy --grid 6x6 --layout tsne --save-model m.npz -o o.csv") == 0
    layout, places = Model.load("m.npz").layout, columns("x", "y")
    gaps = plait.knn(layout, layout, 1, metric="euclidean", exclude_self=True).distances
    assert np.median(gaps) == pytest.approx(1)
    own, others = places[population == 0], places[population > 0]
    assert plait.knn(own, others, 1, metric="euclidean").distances.min() > 3


def test_a_plot_has_a_panel_of_each_kind_and_counts_far_events():
    pytest.importorskip("matplotlib")
    positions = np.random.default_rng(0).random((9000, 2)) * 10
    positions[:3] = [[1e4, 0], [np.nan, np.nan], [0, -1e4]]
    side = np.where(positions[:, 0] < 5, "$left$", "right")
    figure = plot_map(positions, {"all": None, "x": positions[:, 0], "side": side}, title="T")
    assert figure.texts[0].get_text() == "T, 2 outside the frame"
    assert [axes.get_title() for axes in figure.axes] == ["all", "x", "side"]
    _, scale, groups = (axes.images[0].get_array() for axes in figure.axes)
    half = scale.shape[1] // 2
    assert scale[:, :half].mean() == pytest.approx(2.5, abs=0.2)
    left = groups[:, : half - 2]
    assert len(np.unique(left[left[..., 3] > 0], axis=0)) == 1
    assert "$left$" in figure.axes[2].get_legend().get_texts()[0].get_text()
