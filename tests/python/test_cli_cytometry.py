"""What the commands make of FCS files: default channels and steps, panels, models and `info`."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from fcs_writer import fcs, integer_fcs

import plait
from plait._cli import main
from plait.io._fcs_channels import channel_kind

EVENTS = np.random.default_rng(0).uniform(0, 1000, (60, 3)).astype(np.float32)
MATRIX = {"$SPILLOVER": "2,A,B,1,0.25,0,1"}
COMPENSATED = EVENTS - np.outer(EVENTS[:, 0], [0, 0.25, 0])
SMALL = EVENTS / 100


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Runs a command on files that are given by their stems, and returns what it prints."""

    def run(line, status=0, **files):
        for stem, content in files.items():
            Path(f"{stem}.fcs").write_bytes(content)
        words = line.split()
        words += {"embed": ["--grid", "3x3", "-o", "o.csv"], "knn": ["-o", "n.npz"]}.get(
            words[0], []
        )
        code = main(words)
        printed = capsys.readouterr()
        assert code == status, printed.err
        return printed.err if status else printed.out

    return run


def positions():
    return np.loadtxt("o.csv", delimiter=",", skiprows=1, usecols=(2, 3))


def labelled(*labels, values=EVENTS):
    return fcs(values, keywords={f"$P{n}S": label or None for n, label in enumerate(labels, 1)})


def test_with_no_flags_neighbours_on_the_map_share_their_gate(data, device):
    source = data / "cytometry"
    assert main(["embed", str(source / "68983.fcs"), "-o", "o.csv", "--device", device]) == 0
    with (source / "68983_gates.csv").open(newline="") as file:
        gates = np.array([gate for (gate,) in csv.reader(file)])
    places, gates = positions()[gates != "Unlabeled"], gates[gates != "Unlabeled"]
    nearest = plait.knn(places, places, 1, exclude_self=True).indices[:, 0]
    shares = [np.mean(gates[nearest[gates == gate]] == gate) for gate in set(gates)]
    assert len(shares) == 6
    assert np.mean(shares) >= 0.9


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("clock", "Time|TIME|Time2|TIME_LSW|Time (102.40 sec.)|TimeStamp|HDR-T|hdr-tm"),
        ("bookkeeping", "HDR-CE|Event_length|cell_length|Center|Offset|Width|Residual|beadDist"),
        ("scatter", "FSC|FSC-Width|ssc-a|SSC 488/10-H|FS INT LIN|SS Log|FS-A"),
        ("marker", "CD3|FITC-A|TIM-3|Timer Blue|TIMELESS|SSEA-4|FSP1|Centerin|FL1-Width"),
    ],
)
def test_kinds_by_name_or_label(kind, words):
    for word in words.split("|"):
        assert channel_kind(word, "").value == channel_kind("P1", word).value == kind, word


STEPS = EVENTS.astype(int)
LOGARITHMIC = {"$P1E": "4,1", "$P2E": "4,1", "$P3E": "4,1"}
DOUBLES = EVENTS.astype(float) / 7 + 5e6
FLOW, MASS = np.arcsinh(EVENTS / 150), np.arcsinh(EVENTS / 5)
DEFAULTS = {
    "flow": (fcs(EVENTS), "", FLOW),
    "a matrix": (fcs(EVENTS, keywords=MATRIX), "", np.arcsinh(COMPENSATED / 150)),
    "not compensated": (fcs(EVENTS, keywords=MATRIX), "--no-compensate", FLOW),
    "not transformed": (fcs(EVENTS, keywords=MATRIX), "--arcsinh none", COMPENSATED),
    "a singular matrix": (fcs(EVENTS, keywords={"SPILL": "2,A,B,1,1,1,1"}), "", FLOW),
    "compensated by FlowJo": (fcs(EVENTS, ["Comp-A", "Comp-B", "C"], MATRIX), "", FLOW),
    "CyTOF": (fcs(EVENTS, keywords={"$CYT": "DVSSCIENCES-CYTOF-6.7"}), "", MASS),
    "CytoFLEX": (fcs(EVENTS, keywords={"$CYT": "CytoFLEX S"}), "", FLOW),
    "isotopes": (fcs(EVENTS, ["Ir191Di", "(Nd142)Dd", "C"]), "", MASS),
    "event length": (fcs(EVENTS, ["Event_length", "B", "C"]), "", MASS[:, 1:]),
    "a clock": (fcs(EVENTS, ["HDR-T", "B", "C"]), "", FLOW[:, 1:]),
    "two markers": (fcs(EVENTS, ["FSC-A", "B", "C"]), "", FLOW[:, 1:]),
    "one marker": (fcs(EVENTS, ["Time", "FSC-A", "C"]), "", FLOW[:, 1:]),
    "a repeated name": (fcs(EVENTS, ["Time", "B", "B"]), "", FLOW[:, 1:]),
    "excluded": (labelled("CD3"), "--exclude cd3", FLOW[:, 1:]),
    "chosen and excluded": (fcs(EVENTS), "--channels A,B,C --exclude A", FLOW[:, 1:]),
    "exported": (fcs(SMALL, keywords=MATRIX), "", SMALL),
    "exported with scatter": (
        fcs(SMALL * [100, 1, 1], ["FSC-A", "A", "B"], MATRIX),
        "",
        SMALL[:, 1:],
    ),
    "logarithmic": (
        integer_fcs(STEPS, keywords=LOGARITHMIC),
        "",
        np.arcsinh(10 ** (STEPS / 256) / 150),
    ),
    "logarithmic and dim": (
        integer_fcs(STEPS // 4, keywords=LOGARITHMIC),
        "",
        np.arcsinh(10 ** (STEPS // 4 / 256) / 150),
    ),
    "a gain": (fcs(EVENTS * [1, 4, 1], keywords={"$P2G": 4}), "", FLOW),
    "doubles": (
        fcs(DOUBLES, keywords={"$DATATYPE": "D"}, body=DOUBLES.tobytes()),
        "--arcsinh none",
        DOUBLES,
    ),
    "a second data set": (
        fcs(EVENTS[:2], keywords={"$NEXTDATA": 4120}) + fcs(EVENTS, first=58),
        "--dataset 1",
        FLOW,
    ),
}


@pytest.mark.parametrize("case", DEFAULTS)
def test_both_commands_see_what_a_cytometrist_would_choose(run, case):
    content, options, points = DEFAULTS[case]
    run(f"knn a.fcs -k 3 {options}", a=content)
    wanted = plait.knn(points, points, 3).distances
    np.testing.assert_allclose(np.load("n.npz")["distances"], wanted, rtol=1e-3)
    run(f"embed a.fcs --save-model m.npz {options}")
    som = plait.train_som(points, (3, 3))
    np.testing.assert_allclose(np.load("m.npz")["landmarks"], som.landmarks, rtol=1e-4, atol=1e-6)
    first = positions()
    run(f"embed a.fcs --model m.npz {options if 'dataset' in options else ''}")
    np.testing.assert_array_equal(positions(), first)


def test_a_long_clock_does_not_make_the_markers_float64(run):
    ticks = STEPS + np.array([2**30, 0, 0])
    run("knn a.fcs", a=integer_fcs(ticks, ["Time", "B", "C"], {"$P1R": 2**32}, "<u4"))
    assert np.load("n.npz")["distances"].dtype == np.float32


def test_the_choices_are_printed(run):
    content = fcs(EVENTS, ["A", "B", "Time"], MATRIX | {"$P1S": "CD3"})
    steps = (
        "values: scale\ncompensated: yes (the file has a spillover matrix)\n"
        "transform: arcsinh 150 (flow cytometry)\n"
    )
    assert f"channels: A (CD3), B\n{steps}" in run("embed a.fcs", a=content)
    assert f"dimensions: 2 (A, B)\n{steps}" in run("knn a.fcs")
    printed = run("knn a.fcs", a=fcs(EVENTS, keywords={"SPILL": "2,A,B,1,1,1,1"}))
    assert "compensated: no (the spillover matrix is singular" in printed


def test_a_text_table_loses_only_time_and_is_not_transformed(run):
    Path("t.csv").write_text("TIME;Width;FSC;Time2\n0;1,5;0;0\n100;50,5;0;0\n9000;4,5;4;0\n")
    printed = run("knn t.csv -k 1 --exclude-self --separator ; --decimal , --header 1")
    assert "dimensions: 3 (Width, FSC, Time2)\ndevice" in printed
    assert np.load("n.npz")["distances"][0].tolist() == [25]


@pytest.mark.parametrize(
    "line",
    [
        "embed t.fcs b.fcs",
        "embed blank.fcs t.fcs b.fcs",
        "embed t.fcs b.fcs --channels B C --color A",
        "embed b.fcs --model m.npz",
        "knn t.fcs --queries b.fcs",
    ],
)
def test_two_panels_are_not_pooled(run, line):
    files = {"t": labelled("CD3", "CD4"), "b": labelled("CD20", "cd4"), "blank": labelled()}
    run("embed blank.fcs t.fcs --save-model m.npz", **files)
    wanted = "'A' is labelled 'CD3' in (t.fcs|the model), but 'CD20' in b.fcs"
    assert re.search(wanted, run(line, 1))
    run(f"{line} --ignore-labels")


def test_a_marker_chosen_by_label_may_move_between_detectors(run):
    files = {"a": labelled("CD3", "CD4"), "b": labelled("CD4", "CD3", values=EVENTS[:, [1, 0, 2]])}
    run("embed a.fcs --channels CD3 CD4 --save-model m.npz", **files)
    first = positions()
    run("embed b.fcs --model m.npz")
    np.testing.assert_array_equal(positions(), first)


def test_exclude_takes_a_channel_that_only_a_later_file_has(run):
    files = {"a": fcs(EVENTS[:, :2], "AB"), "b": fcs(EVENTS)}
    assert "channels: A, B\n" in run("embed a.fcs b.fcs --exclude C", **files)


@pytest.mark.parametrize(
    ("other", "words", "remedy"),
    [
        (
            fcs(EVENTS),
            "a.fcs would be compensated, but not b.fcs (the file has no",
            "--no-compensate",
        ),
        (fcs(SMALL, keywords=MATRIX), "none (transformed already", "--arcsinh 150 --compensate"),
        (fcs(EVENTS, keywords=MATRIX | {"$CYT": "Helios"}), "5 (mass cytometry)", "--arcsinh 5"),
    ],
    ids=["no matrix", "exported", "mass"],
)
@pytest.mark.parametrize("line", ["embed a.fcs b.fcs", "knn b.fcs --queries a.fcs"])
def test_files_whose_defaults_differ_are_not_compared(run, line, other, words, remedy):
    assert words in run(line, 1, a=fcs(EVENTS, keywords=MATRIX), b=other)
    run(f"{line} {remedy}")


def test_a_file_without_events_joins_any_others(run):
    assert "events: 60\n" in run("embed a.fcs b.fcs", a=fcs(SMALL), b=fcs(EVENTS[:0]))


@pytest.mark.parametrize(("trained", "placed", "cofactor"), [("a", "b", 150), ("b", "a", "none")])
def test_a_model_tells_raw_files_from_exported_ones(run, trained, placed, cofactor):
    run(f"embed {trained}.fcs --save-model m.npz", a=fcs(EVENTS), b=fcs(SMALL))
    assert f"--arcsinh {cofactor}" in run(f"embed {placed}.fcs --model m.npz", 1)
    run(f"embed {placed}.fcs --model m.npz --arcsinh {cofactor}")


def test_what_a_model_stores(run):
    content = fcs(EVENTS, keywords=MATRIX | {"$P1S": "CD3"})
    run("embed a.fcs --channels cd3 B --save-model m.npz", a=content)
    saved = {key: array.tolist() for key, array in np.load("m.npz").items()}
    assert np.shape(saved.pop("landmarks")) == np.shape(saved.pop("layout")) == (9, 2)
    assert saved == {
        "version": 2,
        "grid": [3, 3],
        "channels": ["cd3", "B"],
        "names": ["A", "B"],
        "labels": ["CD3", ""],
        "transforms": ["arcsinh 150", "arcsinh 150"],
        "scale": True,
        "compensate": True,
        "arcsinh": 150,
        "source": "raw",
    }


def test_each_channel_of_a_model_has_its_own_transform(run):
    run("embed a.fcs --save-model m.npz", a=fcs(EVENTS))
    points = np.stack([MASS[:, 0], EVENTS[:, 1], MASS[:, 2]], axis=1)
    som = plait.train_som(points, (3, 3))
    changes = {"landmarks": som.landmarks, "transforms": ["arcsinh 5", "none", "arcsinh 5.0"]}
    np.savez("own.npz", **{**np.load("m.npz"), **changes})
    run("embed a.fcs --model own.npz")
    np.testing.assert_allclose(positions(), plait.embedsom(points, *som), atol=2e-4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"offsets": [1, 2, 3]}, "holds 'offsets', which needs a later Plait"),
        ({"transforms": ["hyperlog 262144"] * 3}, "does not know the transform 'hyperlog"),
        ({"weights": [1, 2]}, "do not describe a map"),
        ({"deviations": [1, 0, 1]}, "do not describe a map"),
        ({"clusters": [-1] * 9}, "do not describe a map"),
        ({"spillover": np.eye(2)}, "no array 'spillover_channels'"),
        ({"transforms": ["arcsinh -1"] * 3}, "positive"),
        ({"labels": ["CD3"]}, "do not describe a map"),
    ],
)
def test_a_model_is_never_applied_in_part(run, changes, words):
    run("embed a.fcs --save-model m.npz", a=fcs(EVENTS))
    np.savez("other.npz", **{**np.load("m.npz"), **changes})
    assert words in run("embed a.fcs --model other.npz", 1)


@pytest.mark.parametrize(("cofactor", "compensate"), [(0.0, False), (150.0, True)])
def test_a_version_1_model_goes_on_seeing_stored_values(run, cofactor, compensate):
    points = np.float32(STEPS - compensate * np.outer(STEPS[:, 0], [0, 0.25, 0]))
    points = np.arcsinh(points / cofactor) if cofactor else points
    som = plait.train_som(points, (3, 3))
    settings = {"channels": ["Time", "CD4", "C"], "arcsinh": cofactor, "compensate": compensate}
    np.savez("old.npz", version=1, **som._asdict(), **settings)
    keywords = {"$TIMESTEP": 0.01, "$P2E": "4,1", "$P2S": "CD4", "$P3G": 8}
    content = integer_fcs(STEPS, ["Time", "B", "C"], keywords | {"SPILL": "2,Time,B,1,0.25,0,1"})
    for options in ("--model old.npz --save-model new.npz", "--model new.npz"):
        assert "values: stored" in run(f"embed a.fcs {options}", a=content)
        np.testing.assert_allclose(positions(), plait.embedsom(points, *som), atol=2e-4)
    assert np.load("new.npz")["version"] == 2


def test_info(run):
    keywords = {
        "$TIMESTEP": 0.5,
        "$P2G": 2,
        "$P3E": "4,0",
        "$P3S": "CD3\x1b\n+",
        "SPILL": "2,2,3,1,0,0,1",
    }
    content = integer_fcs([[0, 10, 256], [9, 20, 768]], ["Time", "FSC-H", "FL1"], keywords)
    Path("Sample.001").write_bytes(content)
    assert run("info Sample.001").splitlines() == [
        "events: 2",
        "spillover matrix: yes, of 2 channels",
        "default transform: arcsinh 150 (flow cytometry)",
        "channels: 3",
        "  name   label   kind     scale                  range  values",
        "  Time   -       clock    linear, steps of 0.5   1024   0 to 4.5",
        "  FSC-H  -       scatter  linear, gain 2         1024   5 to 10",
        "  FL1    CD3  +  marker   log, 4 decades from 1  1024   10 to 1000",
    ]
    two = fcs(EVENTS[:2], keywords={"$NEXTDATA": 4120}) + fcs(EVENTS[:0])
    assert run("info a.fcs --dataset 1", a=two).startswith("events: 0\nspillover matrix: no (")
    assert "plait embed draws an FCS file" in run("info a.fcs --plot o.png", 1)
