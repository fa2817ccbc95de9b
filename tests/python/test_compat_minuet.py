import json
import random

import numpy as np
import pytest
import torch

from plait import nn
from plait.compat import convert_weights, minuet
from plait.compat.minuet.nn import functional
from plait.compat.minuet.nn.functional.indexing import arg_sort_coordinates
from plait.compat.minuet.nn.functional.voxelize import voxelize


def clouds(device, count=60):
    points = [minuet.utils.random.random_unique_points(3, count, -3, 3) for _ in range(2)]
    coordinates = torch.tensor(np.concatenate(points), device=device)
    batch_dims = torch.tensor([0, count, 2 * count], device=device)
    coordinates = coordinates[arg_sort_coordinates(coordinates, batch_dims=batch_dims)]
    features = torch.randn(2 * count, 4, device=device)
    return minuet.SparseTensor(features=features, coordinates=coordinates, batch_dims=batch_dims)


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    torch.manual_seed(0)


class Doubled(torch.nn.Module):
    def forward(self, x):
        return minuet.SparseTensor(2 * x.F, x.C, stride=x.stride, batch_dims=x.batch_dims)


def network(layers):
    up = layers.SparseConv(3, 8, 2, 3, stride=2, transposed=True)
    return torch.nn.Sequential(
        layers.SparseConv3d(4, 8, 3, 2, bias=True),
        layers.BatchNorm(8),
        Doubled(),
        layers.ReLU6(),
        up,
    )


def test_a_minuet_program_runs_without_a_reset(device, tmp_path):
    model, native = network(minuet.nn).to(device), network(nn).to(device)
    native.load_state_dict(model.state_dict())
    cache = minuet.nn.KernelMapCache(ndim=3, dtype=torch.int32, device=device)
    minuet.set_kernel_map_cache(module=model, cache=cache)
    path = tmp_path / "tuned" / "model.json"
    minuet.autotune(model, cache, data=[clouds(device)], cache_path=str(path))
    config = json.loads(path.read_text())
    assert config["1"] == {}
    config["4"]["threshold"] = None
    path.write_text(json.dumps(config))
    assert minuet.dump_tunable_config(minuet.autotune(model, cache, [], path)) == config
    minuet.set_gemm_parallel_level(2)
    for count in (60, 45):
        x = clouds(device, count)
        y = model(x)
        assert type(y) is minuet.SparseTensor
        assert torch.equal(y.C, x.C)
        assert torch.equal(y.F, native(x).F)
        assert functional.global_avg_pool(functional.cat([x, y])).shape == (2, 6)


def test_a_tensor_on_a_copy_of_the_coordinates_returns_through_the_cache(device):
    model, cache = network(minuet.nn).to(device), minuet.nn.KernelMapCache(3, torch.int32, device)
    minuet.set_kernel_map_cache(model, cache)

    def rebuilt(y):
        return minuet.SparseTensor(y.F, y.C.clone(), stride=y.stride, batch_dims=y.batch_dims)

    earlier, x = model[0](clouds(device, 5)), clouds(device)
    coarse = model[0](x)
    y = model[4](rebuilt(coarse))
    assert torch.equal(y.C, x.C)
    assert torch.equal(y.F, model[4](coarse).F)
    assert model[4](earlier).n == 10
    with pytest.raises(ValueError, match="nothing to return to"):
        model[4](rebuilt(earlier))
    cache.reset()
    with pytest.raises(ValueError, match="nothing to return to"):
        model[4](rebuilt(coarse))


@pytest.mark.parametrize("text", ["{", "[1]", '{"0": 3}'])
def test_a_bad_tuning_file_is_named(tmp_path, text):
    (tmp_path / "tuned.json").write_text(text)
    with pytest.raises(ValueError, match="autotune: .*tuned.json"):
        minuet.autotune(network(minuet.nn), None, [], tmp_path / "tuned.json")


@pytest.mark.parametrize("transposed", [False, True])
def test_masks_from_the_cache_give_the_layers_result(device, transposed):
    x, cache = clouds(device), minuet.nn.KernelMapCache(3, torch.int32, device)
    layer = minuet.nn.SparseConv(3, 4, 4, 3, 2, transposed=transposed, device=device)
    if transposed:
        cache.get_target_coordinates(x.C, x.batch_dims, 1, 2)
        x = nn.AvgPool(3, 2)(x)
    rows, stride, batch_dims = cache.get_target_coordinates(
        x.C, x.batch_dims, x.stride, 2, transposed
    )
    masks = cache.get_kernel_map(
        x.C, x.stride, x.batch_dims, rows, stride, batch_dims, 3, 1, transposed=transposed
    )
    assert (masks[3].diff() >= 0).all()
    assert torch.equal(rows, layer(x).C)
    torch.testing.assert_close(
        functional.sparse_convolution_forward(x.F, layer.kernel, *masks, 1, 1), layer(x).F
    )


def test_small_functions(device):
    table = torch.tensor([[2, -1, 0], [-1, 1, -1]], dtype=torch.int32, device=device)
    sizes = functional.compute_kernel_map_sizes(table)
    masks = functional.compute_kernel_map_masks(3, table, sizes)
    assert [m.tolist() for m in (sizes, *masks)] == [
        [2, 1],
        [[1, -1, 0], [-1, 0, -1]],
        [[0, -1, 1], [-1, 0, -1]],
    ]
    with pytest.raises(ValueError, match="a row below 2"):
        functional.compute_kernel_map_masks(2, table, sizes)
    expected = 14695981039346656037
    for value in (0, -1, 2):
        expected = (expected * 1099511628211 + value) % 2**64
    assert functional.simple_hash(table, reverse=True)[0].item() % 2**64 == expected
    cells, inverse = voxelize(table.T, 2, return_reverse_indices=True)
    assert (cells.tolist(), inverse.tolist()) == ([[-1, 0], [0, -1], [1, -1]], [2, 0, 1])


def test_the_tensor_keeps_minuets_habits(device):
    x = clouds("cpu")
    assert x.to(device, torch.float64) is x
    assert (x.dtype, x.C.device.type, x.batch_dims.device.type) == (torch.float64, device, device)
    for other in x.clone(), x.to(device, copy=True):
        other.C.add_(1)
        assert torch.equal(other.C, x.C + 1)
    assert x.contiguous().detach_() is x
    x.requires_grad = True
    x.backward(gradient=x.F.detach())
    assert torch.equal(x.F.grad, x.F)
    assert (x.half().dtype, x.dtype) == (torch.float16, torch.float64)
    assert minuet.SparseTensor(x.F[:60], x.C[:60], batch_dims=x.batch_dims[:2]).batch_dims is None
    with pytest.raises(ValueError, match=r"from 0 to the 120 rows, got \[0, 60\]"):
        minuet.SparseTensor(x.F, x.C, batch_dims=x.batch_dims[:2])


@pytest.mark.parametrize(
    ("layout", "expected"), [("minuet", 7), ("minkowski", 5), ("torchsparse", 5)]
)
def test_tap_orders_by_cache_and_by_conversion(layout, expected):
    x = minuet.SparseTensor(torch.tensor([[0.0], [1]]), torch.tensor([[0, 0], [1, 0]]))
    stored = {"kernel": torch.arange(9.0).view(9, 1, 1)}
    layer = minuet.nn.SparseConv(2, 1, 1, 3)
    layer.load_state_dict(stored)
    minuet.set_kernel_map_cache(layer, minuet.nn.KernelMapCache(2, torch.int64, "cpu", layout))
    assert layer(x).F[0].item() == expected
    if layout != "minuet":
        layer = nn.SparseConv(2, 1, 1, 3)
        layer.load_state_dict(convert_weights(stored, layer, layout))
        assert layer(x).F[0].item() == expected


def test_a_checkpoints_shapes_and_keys_are_converted():
    model = torch.nn.Sequential(
        nn.SparseConv(2, 2, 2, (2, 3), groups=2),
        nn.SparseConv(2, 2, 3, 1, bias=True),
        nn.BatchNorm(3),
    )
    stored = {
        "0.kernel": torch.arange(12.0).view(6, 2),
        "1.kernel": torch.rand(2, 3),
        "1.bias": torch.rand(1, 3),
    }
    norm = {f"2.bn.{key}": value + 1 for key, value in model[2].state_dict().items()}
    model.load_state_dict(convert_weights(stored | norm, model, "minkowski"))
    assert model[0].kernel[:, 0, 0].tolist() == [0, 4, 8, 2, 6, 10]
    assert torch.equal(model[1].kernel[0], stored["1.kernel"])
    assert model[2].running_var.tolist() == [2, 2, 2]
    assert convert_weights({"kernel": stored["0.kernel"]}, model[0], "torchsparse")[
        "kernel"
    ].ravel().tolist() == list(range(12))
    for layer, source, message in [
        (nn.SparseConv(1, 1, 1, 4), "minkowski", "even kernels"),
        (nn.SparseConv(1, 1, 1, 4, dilation=2), "torchsparse", "TorchSparse ignores"),
        (nn.SparseConv(1, 1, 1, 3), "minkowski", "has shape"),
        (nn.ReLU(), "minkowski", "no SparseConv"),
    ]:
        with pytest.raises(ValueError, match=message):
            convert_weights({"kernel": torch.ones(4, 1, 1)}, layer, source)


@pytest.mark.parametrize(("source", "inner"), [("minkowski", "linear."), ("torchsparse", "")])
def test_a_converted_layer_loads_into_pointwise(source, inner):
    model = torch.nn.Sequential(nn.Pointwise(torch.nn.Dropout(0), torch.nn.Linear(1, 1)))
    stored = {f"0.{inner}weight": torch.tensor([[2.0]]), f"0.{inner}bias": torch.tensor([1.0])}
    model.load_state_dict(convert_weights(stored, model, source))
    x = nn.SparseTensor(torch.tensor([[3.0]]), torch.zeros(1, 3, dtype=torch.int32))
    assert model(x).F.item() == 7


def test_a_checkpoint_that_would_not_load_is_refused():
    model = torch.nn.Sequential(nn.SparseConv(1, 1, 2, 1), nn.BatchNorm(2))
    names = "weight", "bias", "running_mean", "running_var"
    stored = {"0.kernel": torch.ones(1, 2)} | {f"1.bn.{name}": torch.ones(2) for name in names}
    model.load_state_dict(convert_weights(stored, model, "minkowski"))
    part = {"0.kernel": stored["0.kernel"], "head.weight": torch.ones(1)}
    for checkpoint, message in [
        (stored | {"0.bias": torch.ones(1, 2)}, "no place for 0.bias"),
        (stored | {"1.bn.bias": torch.ones(3)}, r"1.bn.bias has shape \(3,\)"),
        (stored | {"1.bias": torch.ones(2)}, "second value for 1.bias"),
        ({"0.kernel": stored["0.kernel"]}, "has no 1.weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            convert_weights(checkpoint, model, "minkowski")
    assert convert_weights(part, model, "minkowski", strict=False).keys() == part.keys()


@pytest.mark.parametrize(
    ("layer", "source", "refusal"),
    [
        (nn.SparseConv3d(1, 1, 2, 2), "torchsparse", None),
        (nn.SparseConv3d(1, 1, (2, 2, 1), (2, 2, 1)), "torchsparse", None),
        (nn.SparseConv3d(1, 1, 3, 2), "torchsparse", "other outputs"),
        (nn.SparseConv3d(1, 1, 3, 3), "torchsparse", "other outputs"),
        (nn.SparseConv3d(1, 1, 1, 2), "torchsparse", "other outputs"),
        (nn.SparseConv3d(1, 1, 4), "torchsparse", "even kernel"),
        (nn.SparseConv3d(1, 1, 3, 2), "minkowski", None),
        (nn.MaxPool(3, 4), "minkowski", None),
        (nn.MaxPool(3, 4, 2), "minkowski", "even kernels"),
        (nn.MaxPool(2, 3, (3, 1)), "minkowski", "whole blocks"),
    ],
)
def test_only_layers_with_the_same_rule_are_converted(layer, source, refusal):
    if refusal is None:
        assert (
            convert_weights(layer.state_dict(), layer, source).keys() == layer.state_dict().keys()
        )
    else:
        with pytest.raises(ValueError, match=refusal):
            convert_weights(layer.state_dict(), layer, source)
