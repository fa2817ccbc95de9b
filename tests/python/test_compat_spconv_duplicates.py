"""Rows that share a cell, which spconv takes without a word."""

import pickle

import pytest
import torch
from test_compat_spconv import by_coordinate, encoder_and_decoder, line, real  # noqa: F401

import plait.compat.spconv.pytorch as spconv

SHAPE = [5, 6, 4]


def mixed(library, device="cpu", rows=200, dtype=torch.float32, in_order=False):
    """Two clouds whose rows interleave, with up to five rows in a cell."""
    torch.manual_seed(0)
    places = torch.randint(2 * 5 * 6 * 4, (rows,))
    places = places.sort().values if in_order else places
    cells = torch.stack(torch.unravel_index(places, (2, *SHAPE)), 1).int()
    features = torch.randn(rows, 4, dtype=dtype).to(device).requires_grad_()
    return library.SparseConvTensor(features, cells.to(device), SHAPE, 2)


def weighted(layer, *taps):
    layer.load_state_dict({"weight": torch.tensor(taps).view(layer.weight.shape)})
    return layer


@pytest.mark.parametrize("in_order", [False, True])
def test_every_layer_equals_spconvs(device, real, in_order):  # noqa: F811
    theirs, ours = encoder_and_decoder(real), encoder_and_decoder(spconv).to(device)
    ours.load_state_dict(theirs.state_dict())
    x, y = mixed(real, in_order=in_order), mixed(spconv, device, in_order=in_order)
    for i in range(len(ours)):
        x, y = real.SparseSequential(theirs[i])(x), spconv.SparseSequential(ours[i])(y)
        (their_rows, expected), (our_rows, features) = by_coordinate(x), by_coordinate(y)
        assert our_rows == their_rows
        torch.testing.assert_close(features, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda s: s.SubMConv3d(4, 3, (3, 1, 5), dilation=(2, 1, 1), bias=False),
        lambda s: s.SparseConv3d(4, 3, 3, 2, 1, bias=False),
        lambda s: s.SparseConv3d(4, 3, 1, 2, bias=False),
        lambda s: s.SparseSequential(torch.nn.ReLU(), s.pool.SparseMaxPool(3, 3, subm=False)),
    ],
)
def test_a_first_layer_equals_spconvs(device, real, make):  # noqa: F811
    theirs, ours = make(real), make(spconv).to(device)
    ours.load_state_dict(theirs.state_dict())
    expected, found = theirs(mixed(real)), ours(mixed(spconv, device))
    torch.testing.assert_close(by_coordinate(found), by_coordinate(expected))


def test_scenes_that_share_cells_need_no_option():
    layer = weighted(spconv.SubMConv3d(1, 1, (3, 1, 1), bias=False), 1.0, 10, 100)
    assert layer(line([0, 1, 1, 2])).features.ravel().tolist() == [210, 421, 430, 45]
    last = line([0, 1, 1, 2], duplicates="last")
    assert layer(last).features.ravel().tolist() == [310, 431, 431, 43]


@pytest.mark.parametrize("duplicates", ["keep", "last"])
def test_a_strided_layer_adds_the_rows_of_one_cell(duplicates):
    layer = weighted(spconv.SparseConv3d(1, 1, (2, 1, 1), (2, 1, 1), bias=False), 1.0, 10)
    assert layer(line([0, 1, 1, 2], duplicates=duplicates)).features.ravel().tolist() == [51, 4]


def test_pools_count_every_row():
    x = line([1, 0, 1, 2, 2], [9, 1, 2, -4, -6])
    assert spconv.SparseMaxPool3d((2, 1, 1))(x).features.ravel().tolist() == [9, -4]
    assert spconv.SparseAvgPool3d((2, 1, 1))(x).features.ravel().tolist() == [4, -5]
    around = spconv.SparseMaxPool(3, 3, subm=True)
    assert around(x).features.ravel().tolist() == [9, 9, 9, 9, 9]
    assert around(x.minus()).features.ravel().tolist() == [6, -1, 6, 6, 6]


def test_a_maximum_of_zero_keeps_its_whole_gradient():
    x = line([0, 0], [0, -1])
    x.features.requires_grad_()
    spconv.SparseMaxPool3d(2)(x).features.sum().backward()
    assert x.features.grad.ravel().tolist() == [1, 0]


def test_many_16_bit_rows_of_one_cell_are_summed_in_float32():
    x = line([0] * 1024, [1] * 1024)
    layer = weighted(spconv.SparseConv3d(1, 1, 1, 2, bias=False), 1.0).bfloat16()
    assert layer(x.replace_feature(x.features.bfloat16())).features.item() == 1024


@pytest.mark.parametrize(
    "make",
    [
        lambda: spconv.SubMConv3d(4, 2, 3, groups=2),
        lambda: spconv.SparseConvTranspose3d(4, 2, 2, 2),
        lambda: spconv.SparseMaxPool3d(3, 2, 1),
        lambda: spconv.SparseAvgPool3d(3, 2, 1),
        lambda: spconv.SparseSequential(
            spconv.SparseConv3d(4, 2, 3, 2, 1, indice_key="down"),
            spconv.SparseInverseConv3d(2, 2, 3, "down"),
        ),
    ],
)
def test_gradients_are_right_and_repeat(device, make):
    x, layer = mixed(spconv, device, dtype=torch.float64), make().to(device, torch.float64)

    def run(features, *_):
        return layer(x.replace_feature(features)).features

    leaves = x.features, *layer.parameters()
    assert torch.autograd.gradcheck(run, leaves, fast_mode=True)
    first, second = (torch.autograd.grad(run(x.features).sin().sum(), leaves) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_a_pickle_keeps_duplicates_and_the_way_back_to_them():
    x, up = line([2, 1, 1, 0]), spconv.SparseInverseConv3d(1, 1, 2, "pool")
    y = spconv.SparseMaxPool3d(2, indice_key="pool")(x)
    assert torch.equal(up(pickle.loads(pickle.dumps(y))).features, up(y).features)


def test_duplicates_can_be_refused():
    x = line([0, 1, 1])
    x.dense()  # its coordinates are known by now
    with pytest.raises(ValueError, match="duplicate coordinates: rows 1 and 2"):
        spconv.SparseConvTensor(x.features, x.indices, [8, 3, 3], 1, duplicates="error").dense()
    with pytest.raises(ValueError, match='duplicates must be "keep", "error" or "last"'):
        line([0], duplicates="first")
