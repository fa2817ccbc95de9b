"""spconv's layers, with the weights of Plait's."""

from typing import Any

import torch

from bench.harness import Call

COARSEST_STRIDE = 16


def indices_of(rows: torch.Tensor, boundaries: torch.Tensor) -> torch.Tensor:
    """spconv's (cloud, x, y, z) rows, shifted by whole coarse cells so that none is negative."""
    clouds = torch.repeat_interleave(boundaries.diff().long())
    corner = rows.min(dim=0).values // COARSEST_STRIDE * COARSEST_STRIDE
    return torch.column_stack([clouds, rows - corner]).int()


def grid_of(indices: torch.Tensor) -> tuple[list[int], int]:
    """The spatial shape, in whole coarse cells, and the batch size that hold `indices`."""
    last_cloud, *corner = indices.max(dim=0).values.tolist()
    return [(cell // COARSEST_STRIDE + 1) * COARSEST_STRIDE for cell in corner], last_cloud + 1


def load_kernel(layer: Any, kernel: torch.Tensor) -> None:
    """Copies Plait's [taps, C_in, C_out] kernel into a layer of spconv."""
    weight = kernel.detach().permute(2, 0, 1)
    if len(kernel) == 1:  # spconv reads the weight of a single tap as [C_in, C_out]
        weight = kernel.detach()
    layer.weight.data.copy_(weight.reshape(layer.weight.shape))


def with_cpu_biases(model: Any) -> Any:
    """On the CPU, spconv's layers can add a bias only in training mode, so this sets theirs."""
    from spconv.pytorch.conv import SparseConvolution

    for layer in model.modules():
        if isinstance(layer, SparseConvolution) and layer.weight.is_cpu:
            layer.train()
    return model


def submanifold(features: torch.Tensor, kernel: torch.Tensor, indices: torch.Tensor) -> Call:
    """The forward pass of a 3x3x3 submanifold convolution, with its map ready."""
    import spconv.pytorch as spconv

    layer = spconv.SubMConv3d(*kernel.shape[1:], 3, bias=False, indice_key="map")
    layer.to(features).eval().requires_grad_(False)
    load_kernel(layer, kernel)
    mapped = layer(spconv.SparseConvTensor(features, indices, *grid_of(indices)))
    x = mapped.replace_feature(features)
    return lambda: layer(x).features
