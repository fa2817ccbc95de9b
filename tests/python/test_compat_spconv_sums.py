"""Sums of tensors on different cells."""

import pytest
import torch
from test_compat_spconv import by_coordinate, line, real  # noqa: F401
from test_compat_spconv_duplicates import mixed

import plait.compat.spconv.pytorch as spconv
from plait.compat.spconv.pytorch import functional


def listed(x):
    return list(zip(x.indices[:, 1].tolist(), x.features.ravel().tolist(), strict=True))


@pytest.mark.parametrize(
    "add",
    [
        functional.sparse_add,
        functional.sparse_add_hash_based,
        lambda *tensors: spconv.tables.AddTableMisaligned()(list(tensors)),
    ],
)
def test_the_sum_is_on_the_union(add):
    assert listed(add(line([0, 1, 2]), line([2, 3]))) == [(0, 1), (1, 2), (2, 4), (3, 2)]
    assert listed(add(line([5, 1]), line([1]), line([7, 5]))) == [(1, 3), (5, 3), (7, 1)]
    assert listed(add(line([4, 0, 4]))) == [(0, 2), (4, 4)]


def test_the_sum_and_its_gradients_equal_spconvs(device, real):  # noqa: F811
    results = []
    for library, place in (real, "cpu"), (spconv, device):
        parts = [mixed(library, place, rows) for rows in (150, 0, 40)]
        y = library.functional.sparse_add(*parts)
        grads = torch.autograd.grad(y.features.sin().sum(), [x.features for x in parts[::2]])
        results.append([by_coordinate(y), y.spatial_shape, [grad.cpu() for grad in grads]])
    torch.testing.assert_close(*results)


def test_an_inverse_layer_can_follow_if_one_tensor_has_every_cell():
    y = spconv.SparseMaxPool3d((2, 1, 1), indice_key="pool")(line([5, 0, 1]))
    up = spconv.SparseInverseConv3d(1, 1, (2, 1, 1), "pool")
    inside, outside = (
        spconv.SparseConvTensor(z.features, z.indices, y.spatial_shape, 1)
        for z in (line([2], [10]), line([3]))
    )
    expected = up(y + torch.tensor([[0.0], [10]])).features
    assert torch.equal(up(functional.sparse_add(inside, y)).features, expected)
    with pytest.raises(ValueError, match="nothing to return to"):
        up(functional.sparse_add(y, outside))
    assert list(y.indice_dict) == ["pool"]


def test_bad_input_is_named():
    x = line([0])
    with pytest.raises(ValueError, match=r"same spatial_shape.*\[8, 3, 3\].*\[4, 1, 1\]"):
        functional.sparse_add(x, spconv.SparseMaxPool3d(2)(x))
    with pytest.raises(TypeError, match="must be a SparseConvTensor, got list"):
        functional.sparse_add([x, x])
    with pytest.raises(ValueError, match="at least one tensor"):
        functional.sparse_add()
    with pytest.raises(ImportError, match="does not support.*use the convolution layers"):
        functional.indice_conv  # noqa: B018
