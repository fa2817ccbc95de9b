"""Making, copying and reading tensors."""

import numpy as np
import pytest
from sparse_reference import dense_tensor, layout

import plait
from plait.sparse import NamedFormats as N
from plait.sparse import Tensor, TensorFormat

MATRIX = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 0]], np.float32)
LOOSE = TensorFormat.parse("[i, j] -> (i: dense, j: compressed(unordered))")
SPLIT = TensorFormat.parse("[i, j] -> (i // 2: dense, i % 2: dense, j: compressed)")


def test_results_keep_the_library(kind):
    coordinates = kind([[2, 1], [0, 2], [0, 0]], np.int32)
    tensor = Tensor.from_coo(coordinates, kind([3, 2, 1], np.float32), (3, 3)).convert(N.CSR)
    assert layout(kind, tensor) == ([[], [0, 2, 2, 3]], [[], [0, 2, 1]], [1, 2, 3])
    assert np.array_equal(kind.host(tensor.clone().to_dense()), MATRIX)
    assert (tensor.dtype, tensor.index_type, tensor.device) == ("float32", "int32", kind.device)
    assert (tensor.shape, tensor.extents, tensor.size, tensor.nse) == ((3, 3), [3, 3], 9, 3)
    assert "pos(1): [0 2 2 3]" in repr(tensor)
    assert np.asarray(tensor.to("cpu").val).tolist() == [1, 2, 3]


def test_to_gpu_and_back(cuda, kind):
    tensor = dense_tensor(kind, MATRIX).convert(N.DELTA(4))
    there = tensor.to(0)
    assert (there.device_id, there.to("cuda:0")) == (0, there)
    assert np.array_equal(there.convert(N.CSC).to("cpu").to_dense(), MATRIX)
    with pytest.raises(ValueError, match="device_id must be below"):
        tensor.to(999)


def test_from_coo_reads_any_strides_and_changes_nothing():
    by_axis, values = np.array([[0, 2, 0], [2, 1, 0]]), np.array([1, 9, 3, 9, 2], np.float16)
    tensor = Tensor.from_coo(by_axis.T[::-1], values[::2], (3, 3))
    assert np.array_equal(tensor.to_dense(), MATRIX)
    assert (by_axis.tolist(), values.tolist()) == ([[0, 2, 0], [2, 1, 0]], [1, 9, 3, 9, 2])
    assert (tensor.tensor_format, tensor.index_type) == (N.COO, "int64")
    assert not np.shares_memory(tensor.convert().val, tensor.val)


@pytest.mark.parametrize(
    ("coordinates", "values", "shape", "error", "message"),
    [
        ([[0, 0], [1, 3]], [1, 2], (2, 3), ValueError, r"entry 1, \[1, 3\], is out of range"),
        ([[-1]], [1], (2,), ValueError, "out of range"),
        ([[2**32]], [1], (2,), ValueError, "out of range"),
        ([[0, 0]], [1, 2], (2, 3), ValueError, r"values must have shape \[1\]"),
        ([[0, 0]], [1], (2, 3, 4), ValueError, "rank"),
        ([[0, 0]], [1], (2, -3), ValueError, "negative"),
        ([[0.0]], [1], (2,), TypeError, "int32 or int64"),
    ],
)
def test_bad_coordinates(on, coordinates, values, shape, error, message):
    with pytest.raises(error, match=message):
        Tensor.from_coo(on(coordinates), on(values), shape)


@pytest.mark.parametrize(
    ("named", "pos", "crd", "count", "message"),
    [
        (N.CSR, {1: [0, 1, 2]}, {1: [0, 1]}, 2, "pos of level 1 must have 4"),
        (N.CSR, {1: [1, 1, 2, 2]}, {1: [0, 1]}, 2, "start at 0"),
        (N.CSR, {1: [0, 9, 1, 2]}, {1: [0, 1]}, 2, "never descend"),
        (N.CSR, {1: [0, 1, 1, 3]}, {1: [0, 1]}, 2, "end at the length"),
        (N.CSR, {1: [0, 1, 1, 2]}, {1: [0, 3]}, 2, "out of range at place 1"),
        (N.CSR, {1: [0, 1, 1, 2]}, {1: [-1, 0]}, 2, "out of range at place 0"),
        (N.CSR, {1: [0, 2, 2, 2]}, {1: [1, 0]}, 2, "sorted"),
        (N.CSR, {1: [0, 2, 2, 2]}, {1: [1, 1]}, 2, "duplicate"),
        (N.CSR, {1: [0, 2, 2, 2]}, {1: [0, 1]}, 3, "val must have 2"),
        (N.CSR, {0: [0], 1: [0, 0, 0, 0]}, {}, 0, "DENSE level has none"),
        (N.COO, {0: [0, 2]}, {0: [0, 0], 1: [1]}, 2, "crd of level 1 must have 2"),
        (N.COO, {0: [0, 2]}, {0: [1, 0], 1: [0, 1]}, 2, "sorted"),
        (N.COO, {0: [0, 2]}, {0: [0, 0], 1: [1, 0]}, 2, "sorted"),
        (N.COO, {0: [0, 2]}, {0: [0, 0], 1: [1, 1]}, 2, "duplicate"),
        (N.DIAI, {0: [0, 1]}, {0: [-3]}, 3, "from -2 to 2"),
        (N.DIAI, {0: [0, 3]}, {0: [-1, 1, -1]}, 9, "duplicate"),
        (LOOSE, {1: [0, 3, 3, 3]}, {1: [1, 0, 1]}, 3, "duplicate"),
        (SPLIT, {2: [0, 0, 0, 0, 1]}, {2: [0]}, 1, "out of range"),
        (N.DELTA(2), {1: [0, 2, 2, 2]}, {1: [1, 1]}, 2, "out of range at place 1"),
        (N.DELTA(1), {1: [0, 1, 1, 1]}, {1: [2]}, 1, "fit 1 bits"),
        (N.DenseMatrixLeft, {}, {}, 8, "val must have 9"),
        (N.CSFd(3), {}, {}, 0, "3 extents"),
    ],
)
def test_contradictory_levels(on, named, pos, crd, count, message):
    pos, crd = ({level: on(array) for level, array in given.items()} for given in (pos, crd))
    with pytest.raises(ValueError, match=message):
        Tensor.from_levels(named, (3, 3), pos, crd, on(np.ones(count)))


def test_from_levels_is_a_view():
    pos, crd, val = np.array([0, 1, 2]), np.array([1, 9, 0])[::2], np.array([5.0, 6.0])
    tensor = Tensor.from_levels(N.CSR, (2, 2), [None, pos], [[], crd], val)
    assert tensor.pos(1) is pos
    assert tensor.val is val
    assert tensor.crd(1).tolist() == [1, 0]
    with pytest.raises(TypeError, match="crd of level 1 must be int64, got int32"):
        Tensor.from_levels(N.CSR, (2, 2), [None, pos], [None, crd.astype(np.int32)], val)
    with pytest.raises(ValueError, match="each of the 2 levels"):
        Tensor.from_levels(N.CSR, (2, 2), [pos], [crd], val)


def test_a_resized_array_is_refused():
    torch = pytest.importorskip("torch")
    pos, crd, val = torch.tensor([0, 1, 2]), torch.tensor([1, 0]), torch.tensor([5.0, 6.0])
    tensor = Tensor.from_levels(N.CSR, (2, 2), [None, pos], [None, crd], val)
    val.unsqueeze_(0)
    with pytest.raises(ValueError, match="resized"):
        tensor.to_dense()


def test_no_entries_from_lists():
    tensor = Tensor.from_coo([], [], (2, 3))
    assert (tensor.nse, tensor.dtype, tensor.to_dense().tolist()) == (0, "float64", [[0] * 3] * 2)


def test_get_value(on):
    blocks = dense_tensor(on, MATRIX).convert(N.BSRRight((2, 2)))
    assert [blocks.get_value(index) for index in [(2, 1), (1, 1), (2, 2)]] == [3, 0, None]
    assert dense_tensor(on, np.array(7)).get_value(()) == 7
    for index in [(3, 0), (0, -1), (0,)]:
        with pytest.raises(ValueError, match="inside the shape"):
            blocks.get_value(index)


def test_copy_overwrites_or_changes_nothing(on):
    tensor = dense_tensor(on, MATRIX).convert(N.CSR)
    before, val = tensor.clone(), tensor.val
    for other in (tensor.convert(N.CSC), dense_tensor(on, MATRIX + 1).convert(N.CSR)):
        with pytest.raises(ValueError, match="other must"):
            tensor.copy_(other)
    with pytest.raises(TypeError, match="float32 values"):
        tensor.copy_(tensor.convert(dtype="float64"))
    assert layout(on, tensor) == layout(on, before)
    tensor.copy_(dense_tensor(on, MATRIX.T * 2).convert(N.CSR))
    assert np.array_equal(on.host(tensor.to_dense()), MATRIX.T * 2)
    assert tensor.val is val
    assert np.array_equal(on.host(before.to_dense()), MATRIX)


def test_from_kernel_map(on):
    cells = on([[0], [1], [3]], np.int32)
    kernel_map = plait.query_sorted_index_with_offsets(cells, cells, [[1], [0]])
    tensor = Tensor.from_kernel_map(kernel_map, 3)
    assert on.host(tensor.to_dense()).tolist() == [
        [[0, 1, 0], [0] * 3, [0] * 3],
        np.eye(3).tolist(),
    ]
    with pytest.raises(ValueError, match=r"below 2, but the one at \[1, 2\]"):
        Tensor.from_kernel_map(kernel_map, 2)
    with pytest.raises(ValueError, match="num_sources must not be negative"):
        Tensor.from_kernel_map(kernel_map, -1)


def test_from_neighbors(on):
    neighbors = on([[0, 2, np.inf], [1, 3, 4]]), on([[3, 1, -1], [2, 0, 1]])
    tensor = Tensor.from_neighbors(neighbors, 4)
    assert (tensor.tensor_format, tensor.shape) == (N.CSR, (2, 4))
    assert layout(on, tensor) == ([[], [0, 2, 5]], [[], [1, 3, 0, 1, 2]], [2, 0, 3, 4, 1])


def test_bad_arguments():
    tensor = dense_tensor(np.array, MATRIX)
    for error, call in [
        (TypeError, Tensor),
        (TypeError, lambda: tensor.convert("CSR")),
        (TypeError, lambda: tensor.convert(N.CSR, index_type="int16")),
        (TypeError, lambda: tensor.convert(N.CSR, dtype=bool)),
        (ValueError, lambda: tensor.convert(N.SparseVector)),
        (ValueError, lambda: tensor.pos(2)),
        (TypeError, lambda: tensor.crd("i")),
        (ValueError, lambda: Tensor.from_coo([[0], [0, 1]], [1, 2], (3,))),
        (ValueError, lambda: tensor.to("tpu")),
        (ValueError, lambda: tensor.to(None)),
    ]:
        with pytest.raises(error, match="Tensor"):
            call()


def test_repr_is_short():
    text = repr(dense_tensor(np.array, np.arange(10**5)).convert(N.SparseVector))
    assert (
        text.splitlines()[0]
        == "Tensor(shape=(100000,), nse=99999, dtype=int64, index_type=int32, device=cpu)"
    )
    assert (
        text.splitlines()[-1] == "  val:    [1 2 3 4 5 6 ... 99994 99995 99996 99997 99998 99999]"
    )


@pytest.mark.parametrize("tensor_format", [N.DenseVector, N.SparseVector], ids=lambda f: f.name)
@pytest.mark.parametrize(
    ("dtype", "fits", "overflows"),
    [
        ("float16", 65519.99, -65520.0),
        ("float16", 65519, 65520),
        ("float16", np.float32(65519), np.float32(1e6)),
        ("float32", float(np.finfo("f4").max) * (1 + 2**-26), 1e39),
        ("bfloat16", np.float32(3.39e38), np.float32(3.4e38)),
        ("complex64", 1e38j, 1e39j),
    ],
)
def test_a_cast_does_not_make_a_finite_value_infinite(on, tensor_format, dtype, fits, overflows):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    cast = dense_tensor(on, np.array([fits])).convert(tensor_format, dtype=dtype)
    assert cast.get_value([0]) == pytest.approx(fits, rel=0.01)
    with pytest.raises(ValueError, match=f"fit dtype {dtype}, but one overflows"):
        dense_tensor(on, np.array([fits, overflows])).convert(tensor_format, dtype=dtype)


def test_a_cast_keeps_infinities_and_nan(on):
    values = np.array([np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(on.host(dense_tensor(on, values).convert(dtype="f2").val), values)


def test_values_can_be_scaled_and_assigned(kind):
    tensor = dense_tensor(kind, MATRIX).convert(N.CSR)
    tensor.val *= 2
    assert kind.host(tensor.to_dense()).tolist() == (2 * MATRIX).tolist()
    tensor.val = kind([7, 8, 9], np.float32)
    with pytest.raises(ValueError, match=r"val: must have shape \(3,\)"):
        tensor.val = kind([1], np.float32)
    with pytest.raises(TypeError, match="val: must be float32, got int32"):
        tensor.val = kind([1, 2, 3], np.int32)
    assert kind.host(tensor.to_dense()).tolist() == [[7, 0, 8], [0, 0, 0], [0, 9, 0]]


def test_duplicates_whose_sum_overflows_float16_are_refused(on):
    rows = on([[0], [1], [0], [2], [2]])
    values = [30000, -0.5, 30000, np.inf, 1]
    summed = Tensor.from_coo(rows, on(values, np.float16), (3,))
    assert on.host(summed.val).tolist() == [60000, -0.5, np.inf]
    with pytest.raises(ValueError, match="fit dtype float16, but one overflows"):
        Tensor.from_coo(rows, on([40000, *values[1:]], np.float16), (3,))
