import copy
import importlib
import inspect

import pytest
import torch

import plait.compat.spconv.pytorch as spconv
from plait.compat.spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id

SHAPE = [11, 12, 9]


@pytest.fixture
def real():
    """On one thread: with more, spconv 2.3.8's CPU build gives other values in every run."""
    library, threads = pytest.importorskip("spconv.pytorch"), torch.get_num_threads()
    torch.set_num_threads(1)
    yield library
    torch.set_num_threads(threads)


def inputs(library, device="cpu", rows=300):
    torch.manual_seed(0)
    cells = torch.stack(torch.unravel_index(torch.randperm(2 * 11 * 12 * 9)[:rows], (2, *SHAPE)), 1)
    features = torch.randn(rows, 4).to(device).requires_grad_()
    return library.SparseConvTensor(features, cells.int().to(device), SHAPE, 2)


def line(cells, values=None, **options):
    """A tensor of one channel, on cells along the first of three axes."""
    indices = torch.tensor([[0, cell, 0, 0] for cell in cells], dtype=torch.int32)
    features = torch.tensor(values or range(1, len(cells) + 1), dtype=torch.float32)
    return spconv.SparseConvTensor(features[:, None], indices, [8, 3, 3], 1, **options)


def encoder_and_decoder(s):
    return s.SparseSequential(
        s.SubMConv3d(4, 8, 3, bias=False, indice_key="same"),
        torch.nn.BatchNorm1d(8),
        torch.nn.ReLU(),
        s.SparseMaxPool3d(2, 1, 1, indice_key="pool"),
        s.SparseConv3d(8, 6, 3, 2, 1, bias=False, indice_key="first"),
        s.SubMConv3d(6, 5, 1, bias=False),
        s.SubMConv3d(5, 6, (3, 1, 3), dilation=2, bias=False),
        s.SparseConv3d(
            6, 7, (3, 2, 1), (2, 1, 2), (0, 1, 0), (1, 2, 1), bias=False, indice_key="second"
        ),
        s.SparseInverseConv3d(7, 6, (3, 2, 1), "second", bias=False),
        s.SparseInverseConv3d(6, 8, 3, "first", bias=False),
        s.SparseInverseConv3d(8, 4, 2, "pool", bias=False),
        s.SparseConvTranspose3d(4, 3, 3, 2, 1, bias=False),
        s.SparseConvTranspose3d(3, 2, 2, 1, 0, 2, bias=False),
    )


def by_coordinate(x):
    rows = x.indices.tolist()
    order = sorted(range(len(rows)), key=rows.__getitem__)
    return [rows[i] for i in order], x.features[order].cpu()


def test_every_layer_of_an_encoder_and_decoder_equals_spconvs(device, real):
    theirs, ours = encoder_and_decoder(real), encoder_and_decoder(spconv).to(device)
    ours.load_state_dict(theirs.state_dict())
    x, y = inputs(real), inputs(spconv, device)
    for i in range(len(ours)):
        x, y = real.SparseSequential(theirs[i])(x), spconv.SparseSequential(ours[i])(y)
        (their_rows, expected), (our_rows, features) = by_coordinate(x), by_coordinate(y)
        assert (our_rows, y.spatial_shape) == (their_rows, x.spatial_shape), ours[i]
        torch.testing.assert_close(features, expected)
    torch.testing.assert_close(y.dense().cpu(), x.dense())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_voxels_equal_spconvs(device, real, dtype):
    torch.manual_seed(0)
    points = (torch.randn(4000, 4, dtype=dtype) * 10).round() / 10  # many lie on faces of cells
    settings = [0.1, 0.3, 0.7], [-1, -2, -1.4, 1.5, 2, 1.4], 4, 700, 3
    theirs = importlib.import_module("spconv.pytorch.utils").PointToVoxel(*settings)
    ours = PointToVoxel(*settings, device)
    expected = theirs.generate_voxel_with_id(points)
    found = [part.cpu() for part in ours.generate_voxel_with_id(points.to(device))]
    found[0] = found[0].float()  # spconv's voxels are float32 for any points
    order = sorted(range(len(expected[1])), key=expected[1].tolist().__getitem__)
    assert ours.grid_size == theirs.grid_size
    torch.testing.assert_close(found[:3], [part[order] for part in expected[:3]], rtol=0, atol=0)
    cells = [gather_features_by_pc_voxel_id(parts[1], parts[3], -1) for parts in (found, expected)]
    assert torch.equal(*cells)


def test_voxels_are_zyx_and_padded_with_the_mean(device):
    points = torch.tensor([[2.5, 0, 1], [2, 0.5, 1], [9, 0, 0]], device=device)
    voxels, cells, counts = PointToVoxel([1] * 3, [0, 0, 0, 4, 4, 4], 3, 9, 3)(
        points, empty_mean=True
    )
    assert (cells.tolist(), counts.tolist()) == ([[1, 0, 2]], [2])
    assert voxels.tolist() == [[[2.5, 0, 1], [2, 0.5, 1], [2.25, 0.25, 1]]]
    with pytest.raises(TypeError, match="pc must be a torch.Tensor, got list"):
        PointToVoxel([1] * 3, [0, 0, 0, 4, 4, 4], 3, 9, 3)(points.tolist())


@pytest.mark.parametrize("transposed", [False, True])
def test_layers_and_their_gradients_equal_dense_ones(device, transposed):
    x = inputs(spconv, device)
    x = x.replace_feature(x.features.double())
    kind = spconv.SparseConvTranspose3d if transposed else spconv.SparseConv3d
    layer = kind(4, 5, (3, 2, 3), 2, (1, 0, 2), bias=False).to(device, torch.float64)
    weight, functional = layer.weight.movedim(-1, 1), torch.nn.functional
    if transposed:
        expected = functional.conv_transpose3d(
            x.dense(), weight.transpose(0, 1), None, 2, (1, 0, 2)
        )
    else:
        expected = functional.conv3d(x.dense(), weight, None, 2, (1, 0, 2))
    results = [
        (y, torch.autograd.grad(y.sin().sum(), [x.features, layer.weight]))
        for y in (layer(x).dense(), expected)
    ]
    torch.testing.assert_close(*results)


def test_tensors_that_a_model_rebuilds_or_edits_get_the_right_maps(device):
    x, layer = inputs(spconv, device), spconv.SubMConv3d(4, 4, 3, indice_key="same").to(device)
    down = spconv.SparseConv3d(4, 4, 3, 2, 1, indice_key="down", record_voxel_count=True).to(device)
    up = spconv.SparseInverseConv3d(4, 4, 3, "down").to(device)
    y = down(x)
    assert down.state_dict()["max_num_voxels_during_training"].item() == len(y.indices)
    rebuilt = spconv.SparseConvTensor(
        y.features, y.indices.clone(), y.spatial_shape, 2, indice_dict=y.indice_dict
    )
    for same in rebuilt, copy.deepcopy(y.replace_feature(y.features.detach())):
        assert torch.equal((up(same) + x).features, up(y).features + x.features)
    layer(y)
    y.indices[:, 1] *= 2
    y.spatial_shape[0] *= 2
    fresh = spconv.SparseConvTensor(y.features, y.indices.clone(), y.spatial_shape, 2)
    assert torch.equal(layer(y).features, layer(fresh).features)
    with pytest.raises(ValueError, match="not on the outputs of indice_key 'down'"):
        up(y)


def test_a_buffer_of_indices_that_is_refilled_unseen_gets_new_maps(device):
    x, layer = inputs(spconv, device), spconv.SubMConv3d(4, 4, 3).to(device)
    expected = layer(x).features.flip(0)
    x.indices.data.copy_(x.indices.flip(0))
    refilled = spconv.SparseConvTensor(x.features.flip(0), x.indices, SHAPE, 2)
    torch.testing.assert_close(layer(refilled).features, expected)


def test_selected_rows_are_a_tensor_of_their_own(device):
    x = spconv.SparseMaxPool3d(2, indice_key="pool")(inputs(spconv, device))
    first = x.select_by_index(x.indices[:, 0] == 0).minus()
    assert torch.equal(first.dense()[0], -x.dense()[0])
    assert not first.dense()[1].any()
    assert (list(x.indice_dict), first.indice_dict) == (["pool"], {})


def test_signatures_begin_as_spconvs(real):
    names = [name for name in dir(real) if name.startswith(("Sparse", "SubM"))]
    assert len(names) > 25
    for name in names:
        ours, theirs = (inspect.signature(getattr(s, name).__init__) for s in (spconv, real))
        positional = [p for p in ours.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        for our, their in zip(positional, theirs.parameters.values(), strict=False):
            assert (our.name, our.default) == (their.name, their.default), name


def test_pools_and_tables(device):
    x = spconv.SparseConvTensor.from_dense(torch.tensor([[[-1.0], [-3], [0], [4]]], device=device))
    assert spconv.SparseAvgPool1d(2)(x).features.tolist() == [[-2], [4]]
    assert spconv.SparseMaxPool1d(2)(x).features.tolist() == [[-1], [4]]
    assert [
        pool()(x).item() for pool in (spconv.SparseGlobalAvgPool, spconv.SparseGlobalMaxPool)
    ] == [0, 4]
    both = spconv.ConcatTable().add(spconv.SparseIdentity()).add(spconv.SparseReLU())
    added = spconv.SparseSequential(both, spconv.AddTable(), spconv.ToDense())
    assert added(x).tolist() == [[[-1, -3, 0, 8]]]
    assert spconv.JoinTable()(both(x)).features.tolist() == [[-1, 0], [-3, 0], [4, 4]]


def test_an_empty_cloud_passes_through(device):
    model = encoder_and_decoder(spconv).to(device)
    y = model(inputs(spconv, device, rows=0))
    y.features.sum().backward()
    assert y.features.shape == (0, 2)
    assert not any(p.grad.any() for p in model.parameters())


@pytest.mark.usefixtures("fullgraph")
def test_a_submanifold_block_compiles_to_one_graph():
    torch.compiler.reset()
    x, block = inputs(spconv), spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), torch.nn.ReLU())
    expected = block(x).features
    assert torch.equal(torch.compile(block, fullgraph=True, backend="eager")(x).features, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: spconv.SubMConv3d(4, 4, 2), "must be odd"),
        (lambda x: spconv.SparseConv3d(4, 4, 12)(x), "leaves nothing"),
        (lambda x: spconv.SparseInverseConv3d(4, 4, 3, "a")(x), "nothing to return to"),
        (
            lambda x: spconv.SparseInverseConv3d(4, 4, 3, "a")(
                spconv.SparseMaxPool3d(2, indice_key="a")(x)
            ),
            "kernel_size must be",
        ),
        (lambda x: x + type(x)(x.features, x.indices.flip(0), SHAPE, 2), "different coordinates"),
        (lambda x: type(x)(x.features, x.indices, SHAPE[::-1], 2).dense(), "within spatial_shape"),
        (lambda x: type(x)(x.features, x.indices, SHAPE, 1).dense(), "batch_size - 1, got 1"),
        (lambda x: PointToVoxel([1, 1, 0], [0, 0, 0, 1, 1, 1], 3, 1, 1), "must be positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(inputs(spconv))


def test_indices_edited_through_numpy_get_a_new_map():
    indices = torch.tensor([[0, 0], [0, 1], [0, 2]], dtype=torch.int32)
    x = spconv.SparseConvTensor(torch.tensor([[1.0], [2], [3]]), indices, [8], batch_size=1)
    layer = spconv.SubMConv1d(1, 1, 3, bias=False)
    torch.nn.init.ones_(layer.weight)
    assert layer(x).features.ravel().tolist() == [3, 6, 5]
    indices.numpy()[2, 1] = 7
    assert layer(x).features.ravel().tolist() == [3, 3, 3]


def test_batch_norm_still_takes_a_sparse_tensor_once_synchronized(device):
    indices = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32, device=device)
    x = spconv.SparseConvTensor(torch.tensor([[1.0], [3]], device=device), indices, [2], 1)
    layer = torch.nn.SyncBatchNorm.convert_sync_batchnorm(spconv.SparseBatchNorm(1, eps=1e-12))
    assert isinstance(layer, torch.nn.SyncBatchNorm)
    assert copy.deepcopy(layer).to(device)(x).features.ravel().tolist() == pytest.approx([-1, 1])


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.usefixtures("fullgraph")
def test_a_compiled_block_refuses_indices_edited_in_place(device, inside):
    indices = torch.tensor([[0, 0], [0, 1], [0, 2]], dtype=torch.int32, device=device)
    x = spconv.SparseConvTensor(torch.ones(3, 1, device=device), indices, [8], batch_size=1)
    layer = spconv.SubMConv1d(1, 1, 3, bias=False).to(device)

    def block(x, edit):
        if edit:
            x.indices[2, 1] = 7
        return layer(x).features

    torch.compiler.reset()
    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
    assert torch.equal(block(x, False), compiled(x, False))
    if not inside:
        x.indices[2, 1] = 7
    with pytest.raises(ValueError, match="edited in place"):
        compiled(x, inside)


def test_voxels_pass_a_gradient_to_the_points_that_they_keep(device):
    points = torch.tensor([[0.5], [0.25], [0.75], [2.5], [9]], device=device, requires_grad=True)
    voxelizer = spconv.PointToVoxel([1], [0, 4], 1, 4, 2)
    voxels = voxelizer(points)[0]
    assert (
        voxels.tolist() == voxelizer(points.detach())[0].tolist() == [[[0.5], [0.25]], [[2.5], [0]]]
    )
    assert torch.autograd.grad(voxels.sum(), points)[0].ravel().tolist() == [1, 1, 0, 1, 0]
