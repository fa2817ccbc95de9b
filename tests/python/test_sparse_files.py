import bz2
import gzip
import io
import lzma
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from plait.sparse import NamedFormats as F
from plait.sparse import Tensor, TensorFormat

BANNER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = BANNER + "% a comment\n2 3 3\n1 1 1500\n2 3 -0.25\n1 2 0\n"
DENSE = np.array([[1.5, 0, 2, 0], [0, 0, 0, 0], [0, -3, 0, 4]])


def mmread(path):
    """SciPy's reader. From 1.15 it can be asked for a sparse array, and later it must be."""
    asks = np.lib.NumpyVersion(scipy.__version__) >= "1.15.0"
    return scipy.io.mmread(path, **({"spmatrix": False} if asks else {}))


@pytest.fixture
def load(tmp_path):
    def from_text(text, name="a.mtx", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Tensor.from_file(tmp_path / name, **options)

    return from_text


def test_every_real_file_has_the_figures_of_its_sources(data):
    folder = data / "sparse"
    table = re.findall(r"^\| (\S+\.(?:mtx|tns)) \|(.*)", (folder / "SOURCES.md").read_text(), re.M)
    assert {name for name, _ in table} == {p.name for p in folder.glob("*.[mt][tn][xs]")}
    for name, row in table:
        kind, shape, _, entries, nonzero = (cell.strip() for cell in row.split("|")[:5])
        tensor = Tensor.from_file(folder / name)
        assert " x ".join(map(str, tensor.shape)) == shape
        assert (tensor.nse, np.count_nonzero(tensor.val)) == (int(entries), int(nonzero))
        types = {"complex": "complex128", "integer": "int64"}
        assert tensor.dtype == types.get(kind.split()[1], "float64")
        if name.endswith(".mtx"):
            assert (tensor.tensor_format == F.COO) == kind.startswith("coordinate")
            expected = sp.csr_array(mmread(folder / name))
            assert (tensor.convert(F.CSR).to_package() != expected).nnz == 0
    assert Tensor.from_file(folder / "splatt_med.tns").val.sum() == 376882


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "complex128", "int64"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_every_field_and_symmetry_that_scipy_writes(load, dense, dtype, symmetry):
    half = (np.arange(16).reshape(4, 4) % 5 * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    other = {"general": 0, "symmetric": half.T, "skew-symmetric": -half.T}
    matrix = half + other.get(symmetry, half.T.conj())
    file = io.BytesIO()
    scipy.io.mmwrite(file, matrix if dense else sp.coo_array(matrix), symmetry=symmetry)
    np.testing.assert_array_equal(load(file.getvalue()).to_dense(), matrix, strict=True)


def test_a_skew_files_diagonal_is_stored_once(load):
    tensor = load(BANNER.replace("general", "skew-symmetric") + "2 2 2\n2 1 5\n1 1 0\n")
    assert (tensor.to_dense().tolist(), tensor.nse) == ([[0, -5], [5, 0]], 3)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n  "),
        CLEAN.replace(" ", "\t"),
        CLEAN.rstrip(),
        CLEAN.upper(),
        "\ufeff\n" + CLEAN + "% the end",
        CLEAN.replace("comment", "caf\xe9").encode("latin-1"),
        CLEAN.replace("1500", "+1.5D+03 % Fortran"),
        CLEAN.replace("1 2 0", "1.000e+00 2.0 1e-400"),
        CLEAN.replace("3 3\n1 1 1500", "3 4\n1 1 1000\n1 1 500"),
        CLEAN.replace("comment", "\u884c\u5217").encode("shift_jis"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("real", "float"),
    ],
    ids=range(14),
)
def test_a_file_reads_the_same_however_it_was_saved(load, text):
    tensor = load(text)
    assert (tensor.to_dense().tolist(), tensor.nse) == ([[1500, 0, 0], [0, 0, -0.25]], 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file must begin"),
        (CLEAN.replace("real", "quaternion"), "line 1: the field must be one of"),
        (CLEAN.replace("real", "pattern"), "line 4: every value of a pattern is 1, got '1500'"),
        (BANNER + "% nothing\n", "line 2: the file ends before the line of sizes"),
        (CLEAN.replace("2 3 3", "2 3"), "line 3: expected the numbers of rows, columns, entries"),
        (CLEAN.replace("2 3 3", "2 -3 3"), "line 3: expected the numbers"),
        (CLEAN.replace("2 3 3", "2 3 2"), "line 6: the header declares 2 entries, but there are 3"),
        (CLEAN.replace("2 3 3", f"2 3 {10**17}"), "line 6: truncated: .* after 3 of its 1000"),
        (CLEAN[:-3], "line 6: an entry has 3 fields, got 2"),
        (CLEAN.replace("1500", "15 00"), "line 4: an entry has 3 fields, got 4"),
        (CLEAN.replace("0.25", "0,25"), "line 5: '-0,25' is not a number; use a decimal point"),
        (CLEAN.replace("1500", "1.#INF"), "line 4: '1.#INF' is not a number"),
        (CLEAN.replace("1500", "15%"), "line 4: '15%' is not a number"),
        (CLEAN.replace("1500", "1e999"), "line 4: '1e999' is too large"),
        (CLEAN.replace("real", "integer"), "line 5: '-0.25' is not a whole number"),
        (CLEAN.replace("1 2 0", "1 4 0"), "line 6: the index 4 is outside the extent 3"),
        (CLEAN.replace("1 2 0", "0 2 0"), "line 6: indices count from 1, got 0"),
        (CLEAN.replace("general", "symmetric"), "line 3: a symmetric matrix must be square"),
        (BANNER.replace("general", "hermitian") + "2 2 2\n2 1 5\n\n1 2 5\n", "line 5: .* has both"),
        (BANNER.replace("general", "skew-symmetric") + "2 2 1\n2 2 5\n", "line 3: .* diagonal"),
        (BANNER.replace("coordinate", "array") + "2 2\n1\n2\n3\n", "line 5: truncated"),
        (BANNER + "9 9 90000\n" + "1 1 1\n" * 60000 + "x 1 1\n" * 30000, "line 60003: 'x'"),
    ],
    ids=range(22),
)
def test_a_bad_matrix_market_file_names_its_line(load, text, message):
    with pytest.raises(ValueError, match=f"from_file: .*a.mtx: .*{message}"):
        load(text)


def test_a_large_gzip_that_packs_as_text_does_is_read(load):
    noise = np.random.default_rng(0).bytes(10_000).hex().encode()
    mebibyte = gzip.compress((b"% " + noise).ljust(2**20 - 1) + b"\n")
    assert load(gzip.compress(CLEAN.encode()) + mebibyte * 140, "a.mtx.gz").nse == 3


@pytest.mark.parametrize(("ending", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text_is_read_and_written(load, tmp_path, ending, module):
    packed = module.compress(CLEAN.encode())
    load(packed, f"a.mtx.{ending}").to_file(tmp_path / f"b.tns.{ending}")
    lines = module.decompress((tmp_path / f"b.tns.{ending}").read_bytes()).splitlines()
    assert lines == [b"# plait tns 1, shape: 2 3", b"1 1 1500", b"1 2 0", b"2 3 -0.25"]
    with pytest.raises(ValueError, match="truncated, or not a valid"):
        load(packed[:-12], f"a.mtx.{ending}")


def test_a_pattern_may_list_its_ones(load):
    tensor = load(BANNER.replace("real", "pattern") + "2 2 2\n1 2 1\n2 1 1.0\n")
    assert tensor.to_dense().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("shape", [(9,), (4, 9), (2, 3, 9), (0, 3)])
@pytest.mark.parametrize("entries", [0, 1])
def test_frostt_keeps_its_shape(tmp_path, shape, entries):
    dense = np.zeros(shape)
    dense.flat[:entries] = 5
    Tensor.from_package(dense).to_file(tmp_path / "a.tns")
    back = Tensor.from_file(tmp_path / "a.tns")
    np.testing.assert_array_equal(back.to_dense(), dense, strict=True)


@pytest.mark.parametrize(
    ("text", "dense"),
    [
        ("# extended FROSTT format\n1 1\n3\n2 5\n", [0, 5, 0]),
        ("2 1\n2 3\n1 2 5\n", [[0, 5, 0], [0, 0, 0]]),
        ("3 1\n\n1 1 3 # extents\n1 1 2 5\n", [[[0, 5, 0]]]),
        ("3 0\n1 1 2\n", [[[0, 0]]]),
        ("2 1\n3 3\n1 2\n", [2, 1, 3]),  # a plain vector
    ],
)
def test_extended_frostt_gives_its_shape(load, text, dense):
    assert load(text, "a.tns").to_dense().tolist() == dense


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 2\n2 3\n1 2 5\n", "line 3: truncated"),
        ("2 1\n2 3\n1 4 5\n", "line 3: the index 4 is outside the extent 3"),
        ("2 1\n2 x\n1 1 5\n", "line 2: expected the extents"),
        ("# plait tns 1, shape: 2\n3 5\n", "line 2: the index 3 is outside the extent 2"),
        ("# plait tns 1, shape:\n", "line 1: expected a shape"),
        ("# plait tns 2, shape: 2\n", "version 2 needs a later release"),
    ],
)
def test_frostt_is_held_to_its_header(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text, "a.tns")


def test_frostt_counts_from_1_unless_told(load):
    text = "# a comment\n1 2 1 4\n0 0 0 1.5\n"
    with pytest.raises(ValueError, match="line 3: indices count from 1, got 0.*index base"):
        load(text, "a.tns")
    tensor = load(text, "a.tns", index_base=0)
    assert (tensor.shape, tensor.val.tolist(), tensor.index_type) == ((2, 3, 2), [1.5, 4], "int64")
    with pytest.raises(ValueError, match="line 2: an entry has 3 fields, got 4"):
        load("1 1 2\n1 1 1 2\n", "a.tns")
    with pytest.raises(ValueError, match="ends before its first entry"):
        load("# nothing\n", "a.tns")


@given(
    values=st.lists(st.floats(), min_size=1), ending=st.sampled_from(["mtx", "tns.gz", "MTX.gz"])
)
def test_text_keeps_every_value_exactly(tmp_path_factory, values, ending):
    path = tmp_path_factory.getbasetemp() / f"exact.{ending}"
    coordinates = [[2**40, column] for column in range(len(values))]
    tensor = Tensor.from_coo(coordinates, values, (2**40 + 1, len(values)))
    tensor.to_file(path)
    back = Tensor.from_file(path)
    assert (back.shape, back.crd(0).tolist()) == (tensor.shape, tensor.crd(0).tolist())
    np.testing.assert_array_equal(back.val, values)


@pytest.mark.parametrize("dtype", ["float16", "complex64", "int32"])
@pytest.mark.parametrize("tensor_format", [F.CSC, F.DIAI, F.DenseMatrixLeft], ids=lambda f: f.name)
def test_scipy_reads_the_entries_that_we_write(kind, tmp_path, tensor_format, dtype):
    Tensor.from_package(kind(DENSE, dtype)).convert(tensor_format).to_file(tmp_path / "a.mtx.gz")
    matrix = mmread(tmp_path / "a.mtx.gz")
    assert (matrix.nnz, matrix.toarray().tolist()) == (4, DENSE.astype(dtype).tolist())


@pytest.mark.parametrize(
    ("tensor_format", "shape"),
    [
        (F.Scalar, ()),
        (F.DELTA(1), (3, 4)),
        (F.DCSR, (0, 4)),
        (F.DenseMatrixLeft, (3, 4)),
        (F.BSRLeft((2, 3)), (3, 4)),
        (F.CSRd(1), (2, 3, 4)),
        (TensorFormat.parse("[r, c] -> (r + c: compressed, c: range)"), (3, 4)),
        (F.SkewDIAJCompact, (3, 4)),
        (F.Structured(2, 4), (3, 4)),
        (F.Structured(2, 4), (0, 4)),
        (F.ConstJagged(2), (3, 4)),
        (F.VarJagged(3), (2, 3, 4)),
    ],
    ids=range(12),
)
@pytest.mark.parametrize(("dtype", "index_type"), [("complex64", "int32"), ("bfloat16", "int64")])
def test_our_npz_keeps_a_tensor_whole(on, tmp_path, tensor_format, shape, dtype, index_type):
    pytest.importorskip("ml_dtypes")
    dense = on(np.resize(DENSE, shape))
    tensor = Tensor.from_package(dense).convert(tensor_format, index_type, dtype)
    tensor.to_file(tmp_path / "a.npz")
    back = Tensor.from_file(tmp_path / "a.npz")
    assert repr(back) == repr(tensor.to("cpu"))
    np.testing.assert_array_equal(
        back.convert(dtype=dtype).val.astype(complex).sum(), dense.sum().item()
    )


def test_only_a_npz_that_needs_version_2_has_it(tmp_path):
    for version, tensor_format in [
        (1, F.DIAI),
        (1, F.DELTA(2)),
        (2, F.DIAICompact),
        (2, F.ConstJagged(2)),
    ]:
        Tensor.from_package(DENSE).convert(tensor_format).to_file(tmp_path / "a.npz")
        with np.load(tmp_path / "a.npz") as arrays:
            assert arrays["version"] == version


def test_version_2_of_our_npz_stays_readable(tmp_path):
    np.savez(
        tmp_path / "a.npz",
        version=2,
        tensor_format="[i, j] -> ((j - i): <LevelFormat.COMPRESSED>, "
        "j: (<LevelFormat.RANGE>, False))",
        name="DIAJCompact",
        shape=[1, 2],
        dtype="float64",
        index_type="int64",
        **{"pos0": [0, 1], "crd0": [1], "pos1": [-1], "crd1": np.int64([])},
        val=[7.0],
    )
    assert Tensor.from_file(tmp_path / "a.npz").to_dense().tolist() == [[0, 7]]


def test_version_1_of_our_npz_stays_readable(tmp_path):
    none = np.int32([])
    arrays = {
        "version": 1,
        "tensor_format": "[i, j] -> (i: <LevelFormat.DENSE>, j: <LevelFormat.COMPRESSED>)",
        "name": "CSR",
        "shape": [1, 2],
        "dtype": "float64",
        "index_type": "int32",
        **{"pos0": none, "crd0": none, "pos1": np.int32([0, 1]), "crd1": np.int32([1])},
        "val": [7.0],
    }
    np.savez(tmp_path / "a.npz", **arrays)
    assert Tensor.from_file(tmp_path / "a.npz").to_dense().tolist() == [[0, 7]]
    for changes, message in [
        ({"version": 3}, "version 3"),
        ({"crd1": np.int32([2])}, "out of range"),
        ({"crd1": [1]}, "must be int32"),
        ({"shape": 3}, "'shape' cannot be"),
        ({"dtype": "int64"}, "should be 'int64'"),
        ({"val": np.array([7.0], object)}, "not a valid .npz"),
    ]:
        np.savez(tmp_path / "a.npz", **{**arrays, **changes})
        with pytest.raises(ValueError, match=message):
            Tensor.from_file(tmp_path / "a.npz")


@pytest.mark.parametrize("dtype", ["float32", "bool"])
@pytest.mark.parametrize("name", ["coo", "csr", "csc", "bsr", "dia"])
def test_scipys_npz_is_read(tmp_path, name, dtype):
    sp.save_npz(tmp_path / "a.npz", sp.coo_array(DENSE.astype(dtype)).asformat(name))
    back = Tensor.from_file(tmp_path / "a.npz").to_package()
    assert (back.format, back.toarray().tolist()) == (name, DENSE.astype(dtype).tolist())


def test_other_files_are_refused(load, tmp_path):
    file = io.BytesIO()
    np.savez(file, points=DENSE)
    for text, name, message in [
        (file.getvalue(), "a.npz", "not a sparse tensor.*points"),
        (file.getvalue()[:-30], "a.npz", "truncated"),
        (CLEAN, "a.npz", "not a valid .npz"),
        (gzip.compress(CLEAN.encode()), "a.mtx", "add .gz to its name"),
        (CLEAN, "a.txt", "must end in .mtx"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(text, name)
    with pytest.raises(FileNotFoundError):
        Tensor.from_file(tmp_path / "missing.mtx")


@pytest.mark.parametrize(
    ("dense", "name", "message"),
    [
        (np.ones((2, 2, 2)), "a.mtx", "holds a matrix"),
        (DENSE * 1j, "a.tns", "real values"),
        (np.array(1.0), "a.tns.gz", "a scalar"),
        (np.array([2**53 + 1]), "a.tns", "rounds 9007199254740993"),
        (DENSE, "a.csv", "must end in"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, dense, name, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        Tensor.from_package(dense).to_file(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
