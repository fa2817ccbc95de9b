import numpy as np
import pytest
from fcs_writer import VALUES

from plait.io import read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, name="a.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(folder / name, **options)

    return read


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("CD3,CD4\n1.5,2\n3,4\n", ["CD3", "CD4"]),
        ("\ufeffExport\r\n\r\nCD3;FSC A\r\n1,5;2\r\n3;4\r\n", ["CD3", "FSC A"]),
        ("# CD3,CD4\n1.5,2\n3,4\n", ["CD3", "CD4"]),
        ("# made today\nCD3,CD4\n# raw,raw\n1.5,2\n3,4\n", ["CD3", "CD4"]),
        ('cell,=A,"b,c"\nT,1.5,2\nB,3,4\n', ["=A", "b,c"]),
        ("a,b,c\nm,m,-\n1.5,2,T\n3,4,B\n", ["a", "b"]),
        ('"a"\t"b"\n"T"\t1.5\t2\n"B"\t3\t4\n', ["a", "b"]),
        ("1.5\t2\n3\t4\n", ["0", "1"]),
    ],
)
def test_text(read, text, names):
    table = read(text, "a.csv")
    assert (table.values.tolist(), *table[1:]) == ([[1.5, 2], [3, 4]], names, {})


def test_no_column_is_lost_in_silence(read):
    assert read("a,b,c\n1,2,\n3,4,\n", "a.csv").names == ["a", "b", "c"]
    with pytest.raises(ValueError, match="line 2 has '1 000,5' where a number belongs"):
        read("a;b;c\n1;2;1 000,5\n3;4;2 000\n", "a.csv")
    with pytest.raises(ValueError, match="names 4 columns, but the rows have 2"):
        read("a,b,c,d\n1,2\n", "a.csv")


def test_one_column_of_whole_numbers(read):
    assert read("count\n2\n5\n7\n", "a.csv").values.tolist() == [[2], [5], [7]]


def test_npy_with_a_second_array_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, VALUES)
        np.save(file, VALUES)
    with pytest.raises(ValueError, match="holds more"):
        read_table(tmp_path / "a.npy")


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(VALUES.astype(">f4")))
    values, names, _ = read_table(tmp_path / "a.npy")
    np.testing.assert_array_equal(values, VALUES, strict=True)
    assert names == ["0", "1", "2"]
    with pytest.raises(ValueError, match="only an FCS file has a spillover matrix"):
        read_table(tmp_path / "a.npy", compensate=True)
