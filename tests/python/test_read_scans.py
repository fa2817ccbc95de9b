"""The formats of laser scanners: LAS and LAZ, E57 and PTX."""

import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from plait._cli import main
from plait.io import read_points

NAN = [np.nan] * 3


def las(path, count, point_format=3, version=None, backend="Lazrs", evlr=False):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.create(point_format=point_format, file_version=version)
    cloud.X, cloud.Y, cloud.Z = np.random.default_rng(0).integers(1, 10_000, (3, count))
    if evlr:
        cloud.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("notes", 1, "", b"x" * 500)])
    cloud.write(path, laz_backend=getattr(laspy.LazBackend, backend))
    return cloud.xyz


def declare(path, count):
    content = bytearray(path.read_bytes())
    struct.pack_into(*(("<Q", content, 247) if content[25] >= 4 else ("<I", content, 107)), count)
    path.write_bytes(content)


@pytest.mark.parametrize("fields", [True, False])
@pytest.mark.parametrize(("point_format", "version"), [(3, "1.2"), (7, "1.4"), (6, "1.5")])
def test_laz_from_laszip(tmp_path, point_format, version, fields, capfd):
    """LAS 1.5 is compressed with version 4 of the point coder, which lazrs lacks."""
    expected = las(tmp_path / "a.laz", 60_000, point_format, version, "Laszip")
    cloud = read_points(tmp_path / "a.laz", fields=fields)
    np.testing.assert_array_equal(cloud.points, expected)
    assert ("intensity" in cloud.fields) == fields
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("declared", [1, 50_000, 50_090])
@pytest.mark.parametrize("point_format", [3, 6])
@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_that_counts_too_few_points_is_refused(tmp_path, name, point_format, declared):
    las(tmp_path / name, 50_100, point_format)
    declare(tmp_path / name, declared)
    with pytest.raises(ValueError, match=f" {declared} points.* but "):
        read_points(tmp_path / name)


@pytest.mark.parametrize("point_format", [3, 6])
def test_las_whose_count_was_never_filled_in(tmp_path, point_format):
    for name in ("a.las", "a.laz"):
        expected = las(tmp_path / name, 100, point_format, evlr=point_format == 6)
        declare(tmp_path / name, 0)
    np.testing.assert_array_equal(read_points(tmp_path / "a.las").points, expected)
    with pytest.raises(ValueError, match=" 0 points.* but "):
        read_points(tmp_path / "a.laz")


@pytest.mark.parametrize("count", [0, 1, 10, 50_000])
@pytest.mark.parametrize("backend", ["Lazrs", "Laszip"])
@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_neither_padding_nor_extended_records_are_points(tmp_path, name, backend, count):
    path = tmp_path / name
    for point_format, version in ((1, "1.2"), (1, "1.4"), (6, "1.4")):
        expected = las(path, count, point_format, version, backend, evlr=version == "1.4")
        path.write_bytes(path.read_bytes() + bytes(4096))
        np.testing.assert_array_equal(read_points(path).points, expected)


def test_map_holds_only_the_coordinates_of_a_las_file(tmp_path):
    count = 1_500_000
    las(tmp_path / "a.las", count)
    tracemalloc.start()
    try:
        assert main(["map", str(tmp_path / "a.las"), "--voxel-size", "10", "--device", "cpu"]) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * 24 * count


def e57(path, *scans):
    """Each scan is its columns and its pose, whose parts are written in the order given."""
    pye57 = pytest.importorskip("pye57")
    library = pye57.libe57
    with pye57.E57(str(path), "w") as writer:
        file = writer.image_file

        def structure(children):
            node = library.StructureNode(file)
            for name, child in children.items():
                if isinstance(child, dict):
                    child = structure(child)
                node.set(name, library.FloatNode(file, child) if type(child) is float else child)
            return node

        for columns, pose in scans:
            whole, real = (library.IntegerNode, 0, 0, 65535), (library.FloatNode, 0.0)
            kinds = {n: whole if "color" in n or "State" in n else real for n in columns}
            kinds |= {n: (library.IntegerNode, 0, 0, 0) for n in columns if not np.any(columns[n])}
            prototype = structure({n: node(file, *more) for n, (node, *more) in kinds.items()})
            points = library.CompressedVectorNode(file, prototype, library.VectorNode(file, True))
            writer.data3d.append(structure({"points": points} | ({"pose": pose} if pose else {})))
            rows, buffers = np.array([*columns.values()], float), library.VectorSourceDestBuffer()
            if rows.size:
                for name, row in zip(columns, rows, strict=True):
                    buffers.append(library.SourceDestBuffer(file, name, row, len(row), True, True))
                stream = points.writer(buffers)
                stream.write(rows.shape[1])
                stream.close()


def cartesian(points, **more):
    return dict(zip((f"cartesian{a}" for a in "XYZ"), np.transpose(points), strict=True)) | more


def test_e57_scans_are_joined_in_one_frame(tmp_path):
    quarter_turn = {"x": 0.0, "y": 0.0, "z": 0.5**0.5, "w": 0.5**0.5}
    pose = {"rotation": quarter_turn, "translation": {"z": 30.0, "y": 5400000.25, "x": 10.0}}
    first = cartesian([[1, 2, 3], [4, 5, 6]], colorRed=[65535, 7], cartesianInvalidState=[0, 2])
    second = {"sphericalRange": [2], "sphericalAzimuth": [np.pi / 2], "sphericalElevation": [0]}
    e57(tmp_path / "a.e57", (first, pose), (cartesian(np.empty((0, 3))), None), (second, None))
    points, fields = read_points(tmp_path / "a.e57")
    np.testing.assert_allclose(points, [[8, 5400001.25, 33], NAN, [0, 2, 0]], 0, 1e-8)
    np.testing.assert_equal(fields, {"colorRed": [65535, 7, np.nan], "scan": [0, 0, 2]})
    np.testing.assert_equal([*read_points(tmp_path / "a.e57", fields=False)], [points, {}])


def test_e57_of_several_pieces_whole_or_damaged(tmp_path):
    path, expected = tmp_path / "a.e57", np.random.default_rng(0).random((400_000, 3))
    e57(path, (cartesian(expected), None))
    np.testing.assert_array_equal(read_points(path).points, expected)
    whole = path.read_bytes()
    for content in (whole[:-1024], whole[:5000] + b"damage" + whole[5006:], b"1 2 3"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="a.e57: truncated, or not a valid E57"):
            read_points(path)
        assert path.read_bytes() == content


def test_e57_that_declares_more_points_than_it_has_bits(tmp_path):
    e57(tmp_path / "a.e57", (cartesian(np.zeros((100_000, 3))), None))
    with pytest.raises(ValueError, match="declares 100000 points in"):
        read_points(tmp_path / "a.e57")


TURNED = "10 20 30\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"
STILL = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
PTX = f"2\n1\n{TURNED}1 2 3 0.25 9 8 7\n0 0 0 0.5\n1\n1\n{STILL}4.5 5 6 0.75\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ptx", PTX.encode()),
        ("a.PTX", PTX.replace("\n", " \r\n\r\n").replace(" ", "\t").encode("utf-16")),
        ("a.ptx.gz", gzip.compress(PTX.encode(), mtime=0)),
    ],
    ids=["plain", "Windows", "gzip"],
)
def test_ptx_scans_are_joined_in_one_frame(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    points, fields = read_points(tmp_path / name)
    np.testing.assert_array_equal(points, [[8, 21, 33], NAN, [4.5, 5, 6]])
    np.testing.assert_equal(
        [fields[name] for name in ("intensity", "red", "scan")],
        [[0.25, 0.5, 0.75], [9, 0, np.nan], [0, 0, 1]],
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PTX + "7 8 9 0.5\n", "line 24 has '7 8 9 0.5', not the count of columns or rows"),
        (PTX.removesuffix("4.5 5 6 0.75\n"), "declares 1 points, but the file holds 0"),
        (PTX + "1\n1\n", "truncated: the scan at line 24"),
        (PTX.replace("4.5", "4,5"), "line 23 .* use decimal points"),
        (PTX.replace("0 0 0 0.5", "1 1 1 0.5"), "line 12 .* not a point of 7 numbers"),
        (PTX.replace("0 1 0 0\n-1", "0 1 0 10\n-1"), "translation in its last row"),
    ],
    ids=["more", "fewer", "header", "commas", "short", "transposed"],
)
def test_bad_ptx_is_named(tmp_path, content, words):
    (tmp_path / "a.ptx").write_text(content)
    with pytest.raises(ValueError, match=words):
        read_points(tmp_path / "a.ptx")
