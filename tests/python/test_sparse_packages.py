"""Views to and from other libraries. Their own conversions run on the CPU, where they are quick."""

import numpy as np
import pytest
import scipy.sparse as sp

from plait.sparse import NamedFormats as F
from plait.sparse import Tensor

pytestmark = pytest.mark.filterwarnings("ignore:Sparse.*(beta state|invariant)")

DENSE = np.array([[1.0, 0, 2, 0, 0, 0], [0, 3, 0, 0, 0, 4], [0] * 6, [5, 0, 6, 0, 0, 0]])
SCIPY = {"coo": F.COO, "csr": F.CSR, "csc": F.CSC, "dia": F.DIAJ, "bsr": F.BSRRight((2, 3))}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("name", SCIPY)
def test_scipy_arrays_are_viewed_both_ways(name):
    source = (
        sp.bsr_array(DENSE, blocksize=(2, 3))
        if name == "bsr"
        else sp.csr_array(DENSE).asformat(name)
    )
    if name == "bsr":
        source.sort_indices()
    tensor = Tensor.from_package(source)
    assert tensor.tensor_format == SCIPY[name]
    assert tensor.base is source
    assert tensor.clone().base is None
    np.testing.assert_array_equal(tensor.to_dense(), DENSE)
    back = tensor.to_package()
    assert type(back) is getattr(sp, f"{name}_array")
    assert np.shares_memory(back.data, source.data)
    converted = Tensor.from_package(DENSE).convert(SCIPY[name]).to_package()
    np.testing.assert_array_equal(converted.toarray(), DENSE)


@pytest.mark.parametrize("kind", [sp.lil_array, sp.dok_array, sp.csr_matrix, np.asmatrix])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_scipy_types_are_read(kind):
    np.testing.assert_array_equal(Tensor.from_package(kind(DENSE)).to_dense(), DENSE)


@pytest.mark.parametrize(
    ("kind", "dense", "since"),
    [
        (sp.coo_array, DENSE[1], "1.13"),
        (sp.csr_array, DENSE[1], "1.14"),
        (sp.coo_array, DENSE.reshape(2, 2, 6), "1.15"),
    ],
)
def test_scipy_arrays_of_other_ranks(kind, dense, since):
    pytest.importorskip("scipy", minversion=since)
    np.testing.assert_array_equal(Tensor.from_package(kind(dense)).to_package().toarray(), dense)


@pytest.mark.parametrize("name", ["coo", "csr", "bsr"])
def test_disorder_gives_a_sorted_summed_copy(name):
    data, indices = np.array([1.0, 5, 3, 0]), np.array([2, 0, 2, 1])
    source = {
        "coo": lambda: sp.coo_array((data, (0 * indices, indices))),
        "csr": lambda: sp.csr_array((data, indices, [0, 4])),
        "bsr": lambda: sp.bsr_array((data.reshape(4, 1, 1), indices, [0, 4])),
    }[name]()
    tensor = Tensor.from_package(source)
    kept = ([0, 2], [5, 4]) if name == "bsr" else ([0, 1, 2], [5, 0, 4])
    assert (tensor.crd(1).tolist(), tensor.val.tolist()) == kept
    assert source.data.ravel().tolist() == [1, 5, 3, 0]


@pytest.mark.parametrize("width", [2, 4, 7])
def test_stripes_of_any_length_and_order(width):
    data = np.arange(1.0, 4 * width + 1).reshape(4, width)
    source = sp.dia_array((data, [1, -9, -1, 4]), shape=(3, 4))
    np.testing.assert_array_equal(Tensor.from_package(source).to_dense(), source.toarray())


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 2)])
@pytest.mark.parametrize("name", SCIPY)
def test_empty_scipy_arrays(name, shape):
    back = Tensor.from_package(sp.coo_array(shape).asformat(name)).to_package()
    assert (back.format, back.shape, back.nnz) == (name, shape, 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_dense_arrays_are_viewed_in_any_axis_order(kind, order):
    dense = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    array = kind(dense)
    array = array.permute(order) if kind.library == "torch" else array.transpose(order)
    tensor = Tensor.from_package(array)
    np.testing.assert_array_equal(kind.host(tensor.to_dense()), dense.transpose(order))
    back = tensor.to_package()
    if kind.library != "jax":
        array += 1
    np.testing.assert_array_equal(kind.host(back), kind.host(array))


@pytest.mark.parametrize(
    "array", [DENSE[::-1, ::2], np.broadcast_to(DENSE[0], (3, 6)), np.array(2.0)]
)
def test_other_dense_arrays_keep_their_values(array):
    np.testing.assert_array_equal(Tensor.from_package(array).to_package(), array, strict=True)


@pytest.mark.parametrize("dense_dim", [0, 1, 2])
@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
@pytest.mark.parametrize("name", ["coo", "csr", "csc", "bsr", "bsc"])
def test_pytorch_layouts_are_viewed_both_ways(torch, device, name, batch, dense_dim):
    slices = (3, 2)[:dense_dim]
    scales = torch.arange(1.0, np.prod(batch + slices) + 1).reshape(*batch, 1, 1, *slices)
    dense = torch.tensor(DENSE).reshape(4, 6, *[1] * dense_dim) * scales
    blocksize = (2, 3) if name[0] == "b" else None
    layout = getattr(torch, f"sparse_{name}")
    source = dense.to_sparse(layout=layout, blocksize=blocksize, dense_dim=dense_dim).to(device)
    tensor = Tensor.from_package(source)
    assert torch.equal(tensor.to_dense().cpu(), dense)
    back = tensor.to_package()
    assert (back.layout, back.dense_dim(), back.device) == (layout, dense_dim, source.device)
    if source.values().is_contiguous():
        assert back.values().data_ptr() == source.values().data_ptr()
    if name == "coo":
        assert back.indices().data_ptr() == source.indices().data_ptr()
    converted = Tensor.from_package(dense.to(device)).convert(tensor.tensor_format).to_package()
    assert torch.equal(converted.cpu().to_dense(), dense)


def test_transposed_blocks_stay_a_view(torch, device):
    source = torch.tensor(DENSE).to_sparse_bsr((2, 3)).to(device).t()
    tensor = Tensor.from_package(source)
    assert tensor.tensor_format == F.BSCLeft((3, 2))
    assert tensor.to_dense().tolist() == DENSE.T.tolist()
    assert tensor.to_package().values().data_ptr() == source.values().data_ptr()
    assert tensor.to_package().cpu().to_dense().tolist() == DENSE.T.tolist()


@pytest.mark.parametrize("rows", [[1, 0, 1], [0, 1, 1]])
@pytest.mark.parametrize("slices", [(), (2,)])
def test_uncoalesced_coo_is_summed(torch, device, rows, slices):
    values = torch.ones(3, *slices)
    source = torch.sparse_coo_tensor([rows, rows], values, (2, 2, *slices))
    back = Tensor.from_package(source.to(device)).to_package().cpu()
    assert torch.equal(back.indices(), source.coalesce().indices())
    assert torch.equal(back.values(), source.coalesce().values())


def test_one_librarys_memory_is_viewed_by_another(torch):
    source = sp.csr_array(DENSE)
    viewed = Tensor.from_package(source).to_package(torch)
    assert viewed.to_dense().tolist() == DENSE.tolist()
    assert np.shares_memory(Tensor.from_package(viewed).to_package("scipy").data, source.data)


@pytest.mark.parametrize("name", ["coo", "csr", "csc", "dia"])
def test_cupy_matrices_are_viewed_both_ways(cuda, torch, name):
    sparse = pytest.importorskip("cupyx.scipy.sparse")
    source = getattr(sparse, f"{name}_matrix")(sp.csr_matrix(DENSE).asformat(name))
    tensor = Tensor.from_package(source)
    assert (tensor.tensor_format, tensor.to_dense().tolist()) == (SCIPY[name], DENSE.tolist())
    back = tensor.to_package()
    assert (type(back), back.data.data.ptr) == (type(source), source.data.data.ptr)
    assert back.get().toarray().tolist() == DENSE.tolist()
    through_torch = tensor.convert(F.CSR).to_package("torch")
    again = Tensor.from_package(through_torch).to_package("cupy")
    assert again.get().toarray().tolist() == DENSE.tolist()


@pytest.mark.parametrize(
    ("changes", "package", "error", "message"),
    [
        ({"tensor_format": F.DCSR}, None, TypeError, "scipy has no DCSR.*COO.*CSR.*DIAJ"),
        ({"tensor_format": F.DIAJ}, "torch", TypeError, "torch has no DIAJ.*CSRd"),
        ({"tensor_format": F.CSR}, np, TypeError, "numpy has no CSR"),
        ({"tensor_format": F.BSRRight((3, 3))}, None, TypeError, "blocks that divide"),
        ({"tensor_format": F.CSR, "dtype": "float16"}, None, TypeError, "float16"),
        ({}, "cupy", ValueError, "cannot view a tensor on cpu"),
        ({}, "pandas", ValueError, "package must be one of"),
    ],
)
def test_what_a_library_lacks_is_named(changes, package, error, message):
    with pytest.raises(error, match=message):
        Tensor.from_package(DENSE).convert(**changes).to_package(package)


def test_bad_sources_are_refused(torch):
    broken = sp.csr_array(DENSE)
    broken.indices[0] = 6
    with pytest.raises(ValueError, match="from_package: .*out of range"):
        Tensor.from_package(broken)
    with pytest.raises(TypeError, match="got list"):
        Tensor.from_package([[1.0]])
    with pytest.raises(ValueError, match="uint64 value that does not fit int64"):
        Tensor.from_package(sp.csr_array(np.uint64([[2**63]])))
    with pytest.raises(TypeError, match="masked"):
        Tensor.from_package(np.ma.masked_equal(DENSE, 1))
    with pytest.raises(TypeError, match="layout"):
        Tensor.from_package(torch.eye(2).to_mkldnn())
    for source in (torch.eye(2), torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr()):
        with pytest.raises(ValueError, match="gradient"):
            Tensor.from_package(source.requires_grad_())


@pytest.mark.parametrize("name", ["coo", "csr"])
def test_unchecked_indices_are_taken_as_they_are(name):
    source = sp.csr_array(([1.0, 2], [1, 0], [0, 2])).asformat(name)
    assert Tensor.from_package(x=source).crd(1).tolist() == [0, 1]
    assert Tensor.from_package(source, validate=False).crd(1).tolist() == [1, 0]


def test_memory_that_does_not_hold_its_values_plainly_is_copied(torch):
    assert Tensor.from_package(DENSE.astype(">f8")).to_package(torch).tolist() == DENSE.tolist()
    conjugate = Tensor.from_package(torch.tensor(DENSE * 1j).conj())
    np.testing.assert_array_equal(conjugate.to_package(np), DENSE * -1j)


def test_jax_narrows_nothing_silently():
    jax = pytest.importorskip("jax")
    with pytest.raises(TypeError, match="int64 only with jax_enable_x64"):
        Tensor.from_package(np.array([2**40])).to_package(jax)
    tensor = Tensor.from_package(Tensor.from_package(DENSE).convert(dtype="f4").to_package(jax))
    for types in ({"dtype": "float64"}, {"dtype": "int64"}, {"index_type": "int64"}):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            tensor.convert(F.CSR, **types)


@pytest.mark.parametrize("package", ["jax", "torch"])
def test_bfloat16_crosses_libraries(package):
    theirs = Tensor.from_package(DENSE).convert(dtype="bfloat16")
    back = Tensor.from_package(theirs.to_package(pytest.importorskip(package))).to_package(np)
    assert (back.dtype.name, back.tolist()) == ("bfloat16", DENSE.tolist())


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint8", "uint16", "uint32"])
def test_booleans_and_short_integers_are_widened(kind, dtype):
    dense = DENSE.astype(dtype)
    places = np.argwhere(dense)
    for tensor in (
        Tensor.from_package(kind(dense)),
        Tensor.from_coo(kind(places, np.int32), kind(dense[tuple(places.T)]), dense.shape),
    ):
        assert tensor.dtype == ("int32" if kind.library == "jax" else "int64")
        assert kind.host(tensor.to_dense()).tolist() == dense.tolist()


@pytest.mark.parametrize("name", SCIPY)
def test_an_adjacency_matrix_reads_as_its_file_does(name, tmp_path):
    matrix = sp.coo_array(DENSE > 0).asformat(name)
    sp.save_npz(tmp_path / "a.npz", matrix)
    tensor = Tensor.from_package(matrix)
    assert repr(tensor) == repr(Tensor.from_file(tmp_path / "a.npz"))
    assert tensor.to_dense().tolist() == (DENSE > 0).tolist()


def test_a_repeated_true_stays_1(torch):
    rows, flags = [0, 0, 1], np.array([True, True, False])
    for tensor in (
        Tensor.from_package(sp.coo_array((flags, (rows, rows)))),
        Tensor.from_package(torch.sparse_coo_tensor([rows, rows], torch.tensor(flags))),
        Tensor.from_coo(np.transpose([rows, rows]), flags, (2, 2)),
    ):
        assert tensor.val.tolist() == [1, 0]


@pytest.mark.parametrize("use", [np.asarray, np.count_nonzero, np.mean, np.sqrt])
def test_numpy_does_not_take_a_tensor_for_one_object(use):
    with pytest.raises(TypeError, match="Tensor"):
        use(Tensor.from_package(DENSE))


def test_numpys_sum_is_the_tensors_own():
    tensor = Tensor.from_package(DENSE)
    assert np.sum(tensor) == DENSE.sum()
    assert np.sum(tensor, axis=1).tolist() == DENSE.sum(axis=1).tolist()
    with pytest.raises(TypeError, match="out must be None"):
        np.sum(tensor, out=np.zeros(()))


def test_an_old_scipy_is_named_as_what_lacks_rank_3(monkeypatch):
    tensor = Tensor.from_coo([[0, 0, 0]], [1.0], (2, 2, 2))
    monkeypatch.setattr("scipy.__version__", "1.13.1")
    with pytest.raises(TypeError, match="rank 3 needs SciPy 1.15 or later, got 1.13.1"):
        tensor.to_package()
