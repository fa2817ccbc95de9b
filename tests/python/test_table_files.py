"""The encodings, compressions and containers that tables come in."""

import argparse
import bz2
import decimal
import gzip
import lzma

import numpy as np
import pytest

from plait._cli import reading_options
from plait.io import read_points, read_table

PACKERS = {"": bytes, ".gz": gzip.compress, ".BZ2": bz2.compress, ".xz": lzma.compress}


@pytest.mark.parametrize("ending", PACKERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["Area µm²", "°C", "ÄÖÜ €"])
def test_encodings_and_compressions(tmp_path, ending, encoding, name):
    path = tmp_path / f"a.tsv{ending}"
    path.write_bytes(PACKERS[ending](f"{name}\tv\r\n1.5\t2\r\n".encode(encoding)))
    table = read_table(path)
    assert (table.names, table.values.tolist()) == ([name, "v"], [[1.5, 2]])


def test_a_byte_far_down_decides_the_encoding(tmp_path):
    text = "x,y,z,site\n" + f"1,2,3,{'a' * 1000}\n" * 11_000 + "4,5,6,Orléans\n"
    (tmp_path / "a.csv").write_bytes(text.encode("cp1252"))
    assert read_points(tmp_path / "a.csv").fields["site"][-1] == "Orléans"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_ascii_ply_from_windows(tmp_path, encoding):
    axes = "".join(f"property float {axis}\r\n" for axis in "xyz")
    text = f"ply\r\nformat ascii 1.0\r\ncomment µm\r\nelement vertex 2\r\n{axes}end_header\r\n"
    (tmp_path / "a.ply").write_bytes(f"{text}1 2 3\r\n-nan(ind) 1.#QNAN -1.#INF".encode(encoding))
    expected = [[1, 2, 3], [np.nan, np.nan, -np.inf]]
    np.testing.assert_array_equal(read_points(tmp_path / "a.ply").points, expected)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", b"u,v\x81\n1,2\n", "not text in UTF-8, UTF-16 or cp1252"),
        ("a.csv", b"u,v\n1," + b"a" * 200_000, "not a table of numbers"),
        ("a.csv.gz", gzip.compress(b"1,2\n")[:-9], "truncated, or not a valid gzip"),
        ("a.csv.xz", b"1,2\n", "not a valid lzma"),
        ("a.csv.bz2", bz2.compress(b"1" * 2**20) * 200, "unpack it first"),
        ("a.npy.gz", gzip.compress(b"1,2\n"), "unpack it first"),
        ("a.xlsx", b"1,2\n", "not a valid xlsx"),
        ("a.parquet", b"1,2\n", "not a valid Parquet"),
    ],
    ids=range(8),
)
def test_a_bad_file(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=words):
        read_table(tmp_path / name)


def test_a_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on run 7"])
    first, second = book.create_sheet("Run"), book.create_sheet("Spectra")
    rows = [["Run 7"], [], ["well", "Area\nµm²", "n"], ["A1", 1 / 3, 975], ["A2", None, 1.234]]
    for row in rows:
        first.append([None, *row])
    first["C4"].number_format = "0%"
    for row in [["sample", 400, 410], ["a", 0.1, 0.2]]:
        second.append(row)
    book.save(path := tmp_path / "a.XLSX")
    with pytest.warns(UserWarning, match="several sheets; only 'Run' is read"):
        table = read_table(path)
    assert table.names == ["Area µm²", "n"]
    np.testing.assert_array_equal(table.values, [[1 / 3, 975], [np.nan, 1.234]])
    assert read_table(path, dataset=1, header=1).names == ["400", "410"]
    with pytest.raises(ValueError, match="2 sheets with numbers"):
        read_table(path, dataset=2)


def saved_sheet(path, *rows):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_decimal_settles_numbers_that_a_workbook_holds_as_text(tmp_path):
    path = saved_sheet(tmp_path / "a.xlsx", ["u", "v"], ["1,234", 5], [6, 7])
    with pytest.raises(ValueError, match="give decimal"):
        read_table(path)
    assert read_table(path, decimal=".").values.tolist() == [[1234, 5], [6, 7]]
    saved_sheet(path, ["u", "v"], ["1,234", 2.125], [1e-7, 7])
    assert read_table(path, decimal=",").values.tolist() == [[1.234, 2.125], [1e-7, 7]]


def test_a_workbook_without_numbers(tmp_path):
    with pytest.raises(ValueError, match="no sheet has a number"):
        read_table(saved_sheet(tmp_path / "a.xlsx", ["u", "v"]))


def test_parquet(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "cell": ["T", "B"],
        "count": [1, None],
        "price": [decimal.Decimal("1.25"), None],
        "live": [True, None],
        "umap": [[0.5, 1.5], [2.5, 3.5]],
        "at": [{"x": 7.0}, {"x": 8.0}],
        "__index_level_0__": [10, 20],
    }
    parquet.write_table(arrow.table(columns), path := tmp_path / "a.parquet")
    values, names, _ = read_table(path)
    assert names == ["count", "price", "live", "umap_0", "umap_1", "at.x"]
    np.testing.assert_array_equal(values, [[1, 1.25, 1, 0.5, 1.5, 7], [np.nan] * 3 + [2.5, 3.5, 8]])
    with pytest.raises(ValueError, match="do not apply to Parquet"):
        read_table(path, header=1)
    parquet.write_table(arrow.table({"u": np.float32([0.1])}), path)
    np.testing.assert_array_equal(read_table(path).values, np.float32([[0.1]]), strict=True)


def test_flags_become_keywords():
    parser = argparse.ArgumentParser()
    reading_options.add_arguments(parser)
    assert reading_options.chosen(parser.parse_args([])) == {}
    given = parser.parse_args(["--header", "none", "--separator", "tab", "--decimal", ","])
    assert reading_options.chosen(given) == {"header": False, "separator": "\t", "decimal": ","}
