"""`plait run`, with a network whose class is the floor of a voxel's mean intensity."""

import csv
from pathlib import Path

import numpy as np
import pytest

import plait
from plait._cli import main
from plait._network_file import Operand, network_file

laspy = pytest.importorskip("laspy")

NAMES = ["=1+1", "_tree, $\\old$", "end_header\nroof"]
ROWS = np.float32([[0, 0, 0, 0.5], [5, 1, 2, 2.5], [0.25, 0, 0, 2.5], [9, 9, 1, 0.25]])
LABELS = [1, 2, 1, 0]


def write_network(path="net.plait", count=3, more="", **lists):
    """Class k scores k * (value - (k + 1) / 2), which is highest from k to k + 1."""
    graph = (
        f"input axes=3\nfeatures channels=1 dtype=float32\noperand shape=1,1,{count}\n"
        f"operand shape={count}\nconv in=0 channels={count} weight=0 bias=1\nresult node=1{more}"
    )
    k = np.arange(count, dtype=np.float32)
    arrays = k.reshape(1, 1, -1), -k * (k + 1) / 2
    given = {"stride": [1] * 3, "returns": [0], "voxel_size": [1] * 3, "axes": [*"xyz"]}
    given |= {"fields": ["intensity"], "classes": NAMES, **lists}
    operands = [Operand(None, "float32", array.shape, array.tobytes()) for array in arrays]
    kept = {key: value for key, value in given.items() if value is not None}
    Path(path).write_bytes(network_file(graph, operands, kept))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_network()
    ROWS.tofile("scan.bin")

    def run(*words, fails=None):
        before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
        status = main(["run", "net.plait", *map(str, words)])
        printed = capsys.readouterr()
        assert status == bool(fails), printed.err
        if fails:
            assert fails in printed.err
            assert before == {p: p.is_file() and p.read_bytes() for p in tmp_path.rglob("*")}
        return printed

    return run


def labels_in(name):
    if name.endswith(".npz"):
        return np.load(name)["labels"].tolist()
    fields = plait.io.read_points(name).fields
    return fields["classification" if ".la" in name else "label"].tolist()


@pytest.mark.parametrize("name", ["a.las", "a.laz", "a.ply", "a.csv", "a.npz"])
def test_each_point_gets_its_voxels_class_in_every_format(run, device, name):
    printed = run("scan.bin", "-o", name, "--device", device).out
    assert labels_in(name) == LABELS
    assert "label 1 (_tree, $\\old$): 2\nlabel 2 ('end_header\\nroof'): 1\n" in printed
    points = np.load(name)["points"] if ".npz" in name else plait.io.read_points(name).points
    np.testing.assert_allclose(points, ROWS[:, :3], atol=1e-6)
    run("scan.bin", "-o", name, "--codes", "2,6,40")  # its own output may be replaced
    assert labels_in(name) == [6, 40, 6, 2]


def test_fields_are_kept_and_text_stays_text(run):
    Path("in.csv").write_text(
        "x,y,z,Intensity,label,@note,red\n0.1,0,0,0.5,7,=A1,3\n5,0,0,1.5,8,ok,4\n9,0,0,nan,9,-,5\n"
    )
    run("in.csv", "-o", "out.csv", "--plot", "labels.png")
    with Path("out.csv").open(newline="") as file:
        assert [*csv.reader(file)] == [
            ["label", "class", "x", "y", "z", "Intensity", "input_label", "'@note", "red"],
            ["0", "'=1+1", "0.1", "0.0", "0.0", "0.5", "7.0", "'=A1", "3.0"],
            ["1", NAMES[1], "5.0", "0.0", "0.0", "1.5", "8.0", "ok", "4.0"],
            ["-1", "", "9.0", "0.0", "0.0", "nan", "9.0", "'-", "5.0"],
        ]
    assert Path("labels.png").read_bytes().startswith(b"\x89PNG")

    run("in.csv", "-o", "out.npz")
    assert np.load("out.npz")["field_@note"].tolist() == ["=A1", "ok", "-"]
    assert np.load("out.npz")["classes"].tolist() == NAMES
    assert "['@note'] are left out" in run("in.csv", "-o", "out.ply").err
    assert plait.io.read_points("out.ply").fields["input_label"].tolist() == [7, 8, 9]
    assert "no voxel have the class 255" in run("in.csv", "-o", "out.laz").err
    fields = plait.io.read_points("out.laz").fields
    assert fields["classification"].tolist() == [0, 1, 255]
    assert (fields["label"].tolist(), fields["Intensity"][1]) == ([7, 8, 9], 1.5)


def test_a_new_las_file_keeps_each_axis_and_each_value(run):
    Path("in.csv").write_text(
        "x,y,z,intensity,gps_time,red,green,blue\n0,0.0001,3,1,0.5,1,2,70000\n1e8,2,3,2,7,3,4,5\n"
    )
    run("in.csv", "-o", "out.las")
    las = laspy.read("out.las")
    np.testing.assert_allclose(las.xyz, [[0, 0.0001, 3], [1e8, 2, 3]], rtol=1e-9)
    kept = [las[name].tolist() for name in ("intensity", "gps_time", "red", "input_blue")]
    assert kept == [[1, 2], [0.5, 7], [1, 3], [70000, 5]]


def records(listed):
    kept = (r for r in listed or () if type(r).__name__ not in ("ExtraBytesVlr", "LasZipVlr"))
    return [(r.user_id, r.record_id, r.record_data_bytes().rstrip(b"\0")) for r in kept]


def expect_a_relabelled_copy(source, output):
    old, new = laspy.read(source), laspy.read(output)
    assert (new.header.version, new.point_format) == (old.header.version, old.point_format)
    for name in {*old.point_format.dimension_names} - {"classification"}:
        np.testing.assert_array_equal(new[name], old[name], name)
    np.testing.assert_array_equal(new.xyz, old.xyz)
    assert records(new.vlrs) == records(old.vlrs)
    assert records(new.evlrs) == records(old.evlrs)
    return np.asarray(new.classification)


@pytest.mark.parametrize(
    "name", ["1_4_w_evlr.laz", "airborne_1_4.las", "lambert93_1_4.laz", "warsaw_small.las"]
)
@pytest.mark.parametrize("output", ["out.las", "out.laz"])
def test_a_real_las_file_changes_only_in_its_classification(run, data, name, output):
    write_network(fields=["return_number"])
    run(data / "clouds" / name, "-o", output)
    classes = expect_a_relabelled_copy(data / "clouds" / name, output)
    points, fields = plait.io.read_points(data / "clouds" / name)
    voxels = plait.voxelize(points, 1, features=fields["return_number"][:, None] * 1.0)
    means = voxels.features[voxels.inverse, 0]
    np.testing.assert_array_equal(classes, np.clip(np.ceil(means) - 1, 0, 2))


def write_las(name, point_format, one_scanner=False):
    las = laspy.create(point_format=point_format)
    las.add_extra_dim(laspy.ExtraBytesParams("more", np.int32))
    las.points = laspy.ScaleAwarePointRecord.zeros(200, header=las.header)
    content = np.random.default_rng(0).bytes(las.points.array.nbytes)
    las.points.array[:] = np.frombuffer(content, las.points.array.dtype)
    las.X, las.intensity = np.arange(200) * 100, np.full(200, 50)
    if one_scanner:
        las.scanner_channel[:] = 0
    las.header.system_identifier = b"Pe\xf1a"
    with laspy.open(name, "w", header=las.header, encoding_errors="ignore") as writer:
        writer.write_points(las.points)


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_keeps_its_other_bits(run, point_format):
    write_las("in.las", point_format, one_scanner=point_format >= 9)
    run("in.las", "-o", "out.laz", "--codes", "0,1,31")
    assert (expect_a_relabelled_copy("in.las", "out.laz") == 31).all()


def test_wave_packets_that_would_be_garbled_are_not_compressed(run):
    write_las("in.las", 9)
    run("in.las", "-o", "out.laz", fails="need .las")
    run("in.las", "-o", "out.las")
    expect_a_relabelled_copy("in.las", "out.las")


@pytest.mark.parametrize(("place", "value"), [(25, b"\0"), (107, bytes(4))])
def test_las_1_0_and_a_file_with_no_count_are_copied_whole(run, place, value):
    write_las("in.las", 1)
    content = bytearray(Path("in.las").read_bytes())
    content[place : place + len(value)] = value
    Path("odd.las").write_bytes(content)
    run("odd.las", "-o", "out.las")
    np.testing.assert_array_equal(laspy.read("out.las").user_data, laspy.read("in.las").user_data)


def test_an_extended_record_is_held_against_the_files_size(run, data):
    content = bytearray((data / "clouds" / "1_4_w_evlr.las").read_bytes())
    start = int.from_bytes(content[235:243], "little")
    content[start + 20 : start + 28] = (1 << 40).to_bytes(8, "little")
    Path("in.las").write_bytes(content)
    run("in.las", "-o", "out.las", fails="an extended record ends at byte")


def test_a_class_that_las_cannot_hold_is_refused(run):
    write_las("in.las", 3)
    write_network(count=33, classes=None)
    run("in.las", "-o", "out.las", fails="point format 3 holds classes up to 31")
    assert "label 32 (class 32): 200" in run("in.las", "-o", "out.ply").out


def test_several_scans_go_to_a_folder(run):
    Path("b.csv").write_text("x,y,z,intensity\n0,0,0,2.5\n")
    np.save("empty.npy", np.zeros((0, 4)))
    run("scan.bin", "b.csv", "empty.npy", "-o", "out", "--plot", "all.svg")
    assert {path.name for path in Path("out").iterdir()} == {"scan.ply", "b.csv", "empty.ply"}
    assert (labels_in("out/scan.ply"), labels_in("out/b.csv")) == (LABELS, [2])
    run("scan.bin", "empty.npy", "-o", "out", "--format", "laz")
    assert (labels_in("out/scan.laz"), labels_in("out/empty.laz")) == (LABELS, [])


def test_no_scan_is_ever_replaced(run):
    write_las("a.las", 0)
    write_las("b.las", 0)
    np.save("scan.npy", ROWS)
    Path("mine.csv").write_text("x,y,z\n1,2,3\n")
    run("-o", "a.las", "b.las", fails="plait run did not write it")
    run("a.las", "-o", "mine.csv", fails="must not replace")
    run("a.las", "-o", "a.las", fails="already reads or writes")
    run("a.las", "b.las", "-o", ".", fails="already reads or writes")
    run("scan.bin", "scan.npy", "-o", "out", fails="already reads or writes")
    run("a.las", "b.las", "-o", "c.las", fails="must be a folder")
    run("a.las", "-o", "a.txt", fails="cannot be a.txt")


def test_fields_are_found_by_name_or_given(run):
    Path("in.csv").write_text("x,y,z,heat,kind\n0,0,2.5,1.5,a\n")
    run("in.csv", fails="in.csv: the network needs the field 'intensity'")
    run("in.csv", "--fields", "kind", fails="must hold numbers")
    run("in.csv", "--fields", "heat,z", fails="network's 1 fields")
    run("in.csv", "--fields", "heat", "-o", "out.ply")
    assert labels_in("out.ply") == [1]
    write_network(fields=None)
    run("scan.bin", fails="does not name its 1 features")
    run("in.csv", "--fields", "z", "-o", "out.ply")
    assert labels_in("out.ply") == [2]


def test_a_network_that_cannot_label_is_refused(run):
    write_network(voxel_size=None, axes=None)
    run("scan.bin", fails="save it with a voxel_size")
    write_network(more="\nglobal_pool in=1 reduce=max\nresult node=2", returns=[1])
    run("scan.bin", fails="cannot label points")
    write_network(more="\nactivation in=1 function=affine a=-1\nresult node=2", returns=[1, 0])
    run("scan.bin", fails="give --result 0 or 1")
    run("scan.bin", "--result", 1, "-o", "out.ply")
    assert labels_in("out.ply") == LABELS
    write_network()
    run("scan.bin", "--codes", "1,2", fails="each of the 3 classes")
    np.save("bright.npy", [[0, 0, 0, 1e6]])
    run("bright.npy", "--dtype", "float16", "-o", "a.ply", fails="not finite in float16")
    Path("net.plait").write_bytes(Path("net.plait").read_bytes()[:-1])
    run("scan.bin", fails="net.plait: the file is truncated")
