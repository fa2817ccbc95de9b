import gzip
import re
import struct
import sys

import numpy as np
import pytest

from plait.io import read_points

XYZ = [[1.5, -2.25, 0.125], [6259242.79, 5.0, 6.0], [7.0, 8.5, -9.0]]
ROWS = ["1.5 -2.25 0.125", "6259242.79 5 6", "7 8.5 -9"]


def joined(template, delimiter=" ", decimal="."):
    rows = (row.replace(" ", delimiter).replace(".", decimal) for row in ROWS)
    return "".join(template.format(row) for row in rows)


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_points(folder / name, **options)


def test_real_files_match_their_sources(data):
    folder = data / "clouds"
    entries = re.findall(
        r"## (\S+)\n(?:.*\n)*?- Points: (\d+).*min \((.*)\), max \((.*)\)",
        (folder / "SOURCES.md").read_text(),
    )
    assert {name for name, *_ in entries} == {path.name for path in folder.iterdir()} - {
        "SOURCES.md"
    }
    for name, count, *box in entries:
        points, fields = read_points(folder / name)
        assert points.shape == (int(count), 3), name
        assert points.dtype == ("float32" if name[-3:] in ("bin", "pcd", "ply") else "float64"), (
            name
        )
        assert all(values.shape == (int(count),) for values in fields.values()), name
        finite = points[np.isfinite(points).all(axis=1)].astype(np.float64)
        expected = [[float(word) for word in corner.split(",")] for corner in box]
        np.testing.assert_allclose([finite.min(0), finite.max(0)], expected, 0, 1e-4, err_msg=name)


def test_real_fields_keep_their_names(data):
    def names(file):
        return list(read_points(data / "clouds" / file).fields)

    assert names("nuscenes.pcd.bin") == ["3", "4"]
    assert names("colored_binary.pcd") == ["rgb", "normal_x", "normal_y", "normal_z", "curvature"]
    assert names("screwdriver_be.ply") == ["confidence"]
    assert {"intensity", "gps_time", "red"} <= set(names("simple.laz"))


def test_truncated_real_files_are_refused(data, tmp_path):
    for path in (data / "clouds").iterdir():
        if path.suffix in (".md", ".xyz"):  # plain rows declare no length
            continue
        whole = path.read_bytes()
        for size in (7, len(whole) // 3 | 1, len(whole) * 5 // 6 | 1):
            with pytest.raises(ValueError, match=re.escape(path.name)):
                read(tmp_path, path.name, whole[:size])


TABLES = {
    "spaces": joined("  {}  \n", "   "),
    "tabs": joined("{}\n", "\t"),
    "commas and spaces": joined("{}\n", ", "),
    "trailing commas": "x,y,z,\n" + joined("{},\n", ","),
    "a spreadsheet's": "\ufeffX;Y;Z\r\n;;\r\n" + joined("{}\r\n", ";", ",") + ";;\r\n",
    "spaces and decimal commas": joined("{}\n", " ", ","),
    "quoted decimal commas": joined('"{}"\n', '","', ","),
    "title and comments": "Scan 2024 10 03\n\nx y z\n# first\n" + joined("{}\n\n"),
    "title alone": "North field, second pass\n" + joined("{}\n", ","),
    "commented header": "//X,Y,Z\n3\n" + joined("{}\n", ","),
    "units": "x (m) y (m) z (m)\n" + joined("{}\n"),
    "labels": joined("bench mark,{}\n", ","),
    "index column": ",x,y,z\n" + joined("0,{}\n", ","),
    "other order": "Height,Northing,Easting\n" + "".join(f"{z},{y},{x}\n" for x, y, z in XYZ),
    "several scans": f"1\n{ROWS[0]}\n2\n{ROWS[1]}\n{ROWS[2]}",
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_as_people_save_them(tmp_path, form):
    assert read(tmp_path, "POINTS.CSV", TABLES[form]).points.tolist() == XYZ


def test_a_trailing_delimiter_is_no_column(tmp_path):
    assert read(tmp_path, "a.csv", TABLES["trailing commas"]).fields == {}


def test_tables_keep_every_digit(tmp_path):
    values = np.random.RandomState(0).rand(500, 3) * 1e7
    np.savetxt(tmp_path / "a.xyz", values, "%.17g", header="x y z")
    assert np.array_equal(read_points(tmp_path / "a.xyz").points, values)


def test_tables_keep_labels_and_non_finite_rows(tmp_path):
    points, fields = read(tmp_path, "a.csv", "name,x,y,z,i\nNA,nan,nan,nan,1\nb,1,,inf,\n")
    np.testing.assert_array_equal(points, [[np.nan] * 3, [1, np.nan, np.inf]])
    assert fields["name"].tolist() == ["NA", "b"]
    np.testing.assert_array_equal(fields["i"], [1, np.nan])


PCD = "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH 3\nHEIGHT 1\nDATA ascii\n"
PLY = "ply\nformat ascii 1.0\nelement vertex 3\n{}end_header\n".format(
    "".join(f"property double {axis}\n" for axis in "xyz")
)


@pytest.mark.parametrize(("name", "header"), [("a.pcd", PCD), ("a.ply", PLY)])
@pytest.mark.parametrize(
    "change",
    [
        str,
        str.upper,
        str.lower,
        lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n# a note\n").replace("5 6", "5\t6 # here"),
    ],
)
def test_text_formats_as_people_save_them(tmp_path, name, header, change):
    assert read(tmp_path, name, change(header + joined("{}\n"))).points.tolist() == XYZ


@pytest.mark.parametrize("data", ["ascii", "binary", "binary_compressed"])
def test_a_pcd_field_with_several_values(tmp_path, data):
    header = f"FIELDS x y z h/2\nSIZE 1 1 1 1\nTYPE U U U U\nCOUNT 1 1 1 2\nPOINTS 2\nDATA {data}\n"
    body = {
        "ascii": b"1 2 3 4 5\n6 7 8 9 10.0\n",
        "binary": bytes(range(1, 11)),
        # One literal run of LZF. PCL stores field after field, each with a point's values together.
        "binary_compressed": struct.pack("<II", 11, 10) + bytes([9, 1, 6, 2, 7, 3, 8, 4, 5, 9, 10]),
    }
    points, fields = read(tmp_path, "a.pcd", header.encode() + body[data])
    assert points.tolist() == [[1, 2, 3], [6, 7, 8]]
    assert {name: v.tolist() for name, v in fields.items()} == {"h/2_0": [4, 9], "h/2_1": [5, 10]}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("faces_first", [False, True])
@pytest.mark.parametrize(("name", "order"), [("big", ">"), ("little", "<")])
def test_binary_ply_whose_lists_differ_in_length(tmp_path, name, order, faces_first, line_end):
    axes = ["property double x", "property list ushort int views", "property double y"]
    vertices = (
        ["element vertex 3", *axes, "property double z"],
        b"".join(
            struct.pack(f"{order}dH{n}idd", x, n, *range(n), y, z)
            for n, (x, y, z) in enumerate(XYZ)
        ),
    )
    faces = (
        ["element face 2", "property list uchar uchar vertex_indices", "property uchar red"],
        bytes([3, 0, 1, 2, 9, 4, 0, 1, 2, 0, 9]),
    )
    first, second = (faces, vertices) if faces_first else (vertices, faces)
    header = ["ply", f"format binary_{name}_endian 1.0", *first[0], *second[0], "end_header", ""]
    content = line_end.join(header).encode() + first[1] + second[1]
    points, fields = read(tmp_path, "a.ply", content)
    assert (points.tolist(), points.dtype, fields) == (XYZ, np.float64, {})
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path, "a.ply", content[: -2 - 11 * (not faces_first)])


def test_binary_ply_whose_line_ends_were_converted(tmp_path):
    faces = "element face 1\nproperty list uchar uchar vertex_indices\nend_header"
    header = PLY.replace("ascii", "binary_big_endian").replace("end_header", faces)
    content = header.replace("double", "uchar").encode() + bytes([1, 10, *[3] * 7, 3, 0, 1, 2])
    assert read(tmp_path, "a.ply", content).points[0].tolist() == [1, 10, 3]
    with pytest.raises(ValueError, match="its elements end at byte"):
        read(tmp_path, "a.ply", content.replace(b"\n", b"\r\n"))


def test_a_vertexs_list_is_left_out(tmp_path):
    header = PLY.replace("end_header", "property list uchar int views\nend_header")
    points, fields = read(tmp_path, "a.ply", header + joined("{} 2 7 8\n"))
    assert (points.tolist(), fields) == (XYZ, {})


@pytest.mark.parametrize("count", [0, 120_000])
@pytest.mark.parametrize(("name", "point_format"), [("a.las", 1), ("a.laz", 3), ("a.laz", 10)])
def test_las_of_no_chunk_or_several(tmp_path, name, point_format, count):
    laspy = pytest.importorskip("laspy")
    cloud = laspy.create(point_format=point_format)
    cloud.add_extra_dim(laspy.ExtraBytesParams("pair", "2f8"))
    cloud.X = cloud.Y = cloud.Z = np.arange(count)
    cloud.write(tmp_path / name, laz_backend=laspy.LazBackend.Lazrs)
    points, fields = read_points(tmp_path / name)
    np.testing.assert_array_equal(points[:, 2], np.arange(count) * 0.01)
    assert fields["pair_1"].shape == (count,)


@pytest.mark.parametrize("name", ["a.asc", "a.xyzn", "a.XYZRGB", "a.xyz.gz"])
def test_text_under_its_other_endings(tmp_path, name):
    text = joined("{} 0 0 1\n").encode()
    points, fields = read(tmp_path, name, gzip.compress(text) if "gz" in name else text)
    assert (points.tolist(), [*fields]) == (XYZ, ["3", "4", "5"])


@pytest.mark.parametrize(
    ("names", "axes"), [("", (2, 1, 3)), ("P,N,E,H\n", ["e", "N", "H"]), ("P,x,y,z\n", "yxz")]
)
def test_axes_choose_the_columns(tmp_path, names, axes):
    content = names + "1,50.5,10.5,3\n5,51.5,11.5,4\n"
    points, fields = read(tmp_path, "a.csv", content, axes=[*axes])
    assert points.tolist() == [[10.5, 50.5, 3], [11.5, 51.5, 4]]
    assert [values.tolist() for values in fields.values()] == [[1, 5]]


def test_a_workbooks_second_sheet(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append([1, 2, 3])
    sheet = book.create_sheet()
    for row in [["x", "y", "z"], *XYZ]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_points(tmp_path / "a.xlsx", dataset=1).points.tolist() == XYZ


def test_a_grid_of_whole_x_is_not_taken_for_point_numbers(tmp_path):
    rows = [[x, y + 0.5, 0.25, 7] for x in range(3) for y in range(3)]
    np.savetxt(tmp_path / "a.xyz", rows)
    assert read_points(tmp_path / "a.xyz").points.tolist() == [row[:3] for row in rows]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a.xyz", {"axes": "xyz"}, "three names or numbers"),
        ("a.xyz", {"axes": (0, 1, 3)}, "asks for 3, which is not one of the columns 0, 1, 2"),
        ("a.xyz", {"axes": (0, 1, 1)}, "three different columns"),
        ("a.las", {"axes": (0, 1, 2)}, "fixes its own"),
        ("a.ply", {"decimal": ","}, "only to tables"),
    ],
)
def test_options_that_do_not_fit(tmp_path, name, options, words):
    with pytest.raises(ValueError, match=words):
        read(tmp_path, name, joined("{}\n"), **options)


BINARY_HEADERS = {
    "a.pcd": PCD.replace("ascii", "binary"),
    "a.ply": PLY.replace("ascii", "binary_little_endian"),
}


@pytest.mark.parametrize("name", BINARY_HEADERS)
def test_a_header_that_counts_too_few_points_loses_none(tmp_path, name):
    header, body = BINARY_HEADERS[name].encode(), np.array(XYZ, "<f8").tobytes()
    assert read(tmp_path, name, header + body + bytes(4096)).points.tolist() == XYZ
    assert read(tmp_path, name, header.replace(b" 3\n", b" 0\n") + body).points.tolist() == XYZ
    with pytest.raises(ValueError, match="header"):
        read(tmp_path, name, header.replace(b" 3\n", b" 2\n") + body)


@pytest.mark.parametrize("sizes", [[3] * 70_000, [3] * 69_999 + [4], [2, 0, 1, 1]], ids=len)
def test_ply_with_faces_or_a_range_grid_after_its_vertices(tmp_path, sizes):
    lists = f"element range_grid {len(sizes)}\nproperty list uchar int vertex_indices\n"
    header = BINARY_HEADERS["a.ply"].replace("end_", f"property bool chosen\n{lists}end_").encode()
    body = b"".join(struct.pack("<3d?", *row, True) for row in XYZ)
    body += b"".join(struct.pack(f"<B{n}i", n, *range(1, n + 1)) for n in sizes)
    points, fields = read(tmp_path, "a.ply", header + body)
    assert (points.tolist(), fields["chosen"].tolist()) == (XYZ, [1] * 3)
    with pytest.raises(ValueError, match="not a valid PLY"):
        read(tmp_path, "a.ply", header.replace(b"vertex 3", b"vertex 2") + body)


@pytest.mark.parametrize("data", ["ascii", "binary"])
def test_a_pcd_field_of_no_values(tmp_path, data):
    header = f"FIELDS x _ y z\nSIZE 8 1 8 8\nTYPE F U F F\nCOUNT 1 0 1 1\nPOINTS 3\nDATA {data}\n"
    body = joined("{}\n").encode() if data == "ascii" else np.array(XYZ, "<f8").tobytes()
    points, fields = read(tmp_path, "a.pcd", header.encode() + body)
    assert (points.tolist(), fields) == (XYZ, {})


def test_npy_with_a_second_array_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, XYZ)
        np.save(file, XYZ)
    with pytest.raises(ValueError, match=r"shape \[3, 3\], but the file holds more"):
        read_points(tmp_path / "a.npy")


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[XYZ, [4, 5, 6]].astype(">f8"))
    points, fields = read_points(tmp_path / "a.npy")
    assert (points.tolist(), points.dtype, fields["3"].tolist()) == (XYZ, np.float64, [4, 5, 6])
    np.save(tmp_path / "a.npy", np.rec.fromarrays(np.transpose(XYZ)[::-1], names="z,y,x"))
    assert read_points(tmp_path / "a.npy").points.tolist() == XYZ


BAD_FILES = [
    ("a.obj", "v 1 2 3", "unknown file type"),
    ("a.bin", "", "empty"),
    ("a.bin", bytes(24), "24 bytes are not whole rows of 4"),
    ("a.npy", "1 2 3", "not a valid npy"),
    ("a.las", "1 2 3", "not a valid LAS"),
    ("a.pcd", PCD + "1 2 3\n", "declares 3 points, but the file holds 1"),
    ("a.ply", PLY + "1 2 3\n4 5 6\n7 8", "truncated"),
    ("a.ply", PLY + joined("{}\n", decimal=","), "line 8 .* use decimal points"),
    ("a.ply", PLY + joined("{} 0\n"), "line 8 has 4 values, not 3"),
    ("a.ply", PLY.replace("double", "uchar") + "1 2 3\n4 5 300\n7 8 9", "line 9 has '4 5 300'"),
    ("a.pts", "4\n" + joined("{}\n"), "declares 4 rows, but holds 3"),
    ("a.xyz", joined("{}\n") + "1 2", "line 4 has 2 values, not 3"),
    ("a.xyz", joined("{}\n") + "1 2 3 4", "line 4 has 4 values, not 3"),
    ("a.xyz", "1 2\n3 4\n", "3 columns of numbers, got 2"),
    ("a.xyz", "\n\n", "no rows"),
    ("a.csv", "x,y,z\n\n" + joined("{}\n", ",") + "1,two,3", "line 6 has 'two'"),
    ("a.csv", "id,a,b,c\n1,2,3,4\n", "named x, y and z"),
    ("a.csv", "x,y,z,X\n1,2,3,4\n", "named x, y and z"),
    ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but the rows have 6"),
    ("a.csv", 'x,y,z\n"1,234",5,6\n', "decimals or thousands"),
    ("a.asc", "ncols 3\nnrows 1\ncellsize 1\n1 2 3\n", "Esri ASCII grid"),
    ("a.asc", "ncols 3\nnrows 1\ncellsize 1\n1 2 3\n".encode("utf-16"), "Esri ASCII grid"),
    ("a.las.gz", "x", "unpack it first"),
    ("a.csv", "1,50.5,10.5,3,PIN\n5,51.5,11.5,4,TREE\n", "points' numbers.*--axes.*1,2,3"),
]


@pytest.mark.parametrize(("name", "content", "words"), BAD_FILES)
def test_bad_files_are_named(tmp_path, name, content, words):
    with pytest.raises(ValueError, match=f"read_points: .*{name}: .*{words}"):
        read(tmp_path, name, content)


def test_a_missing_reader_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(ImportError, match="pip install laspy"):
        read(tmp_path, "a.las", "LASF")
