"""Saved random models give the models' own results, on other clouds and other numbers of them."""

import numpy as np
import pytest

import plait

torch = pytest.importorskip("torch")

from random_networks import RandomNetwork, RandomSpconvNetwork, random_cloud  # noqa: E402
from test_nn_compile_random import flat  # noqa: E402

import plait.compat.minkowski as ME  # noqa: E402
import plait.compat.spconv.pytorch as spconv  # noqa: E402
from plait import nn  # noqa: E402


def compare(folder, device, model_for, tensor_of, tensors_of=lambda y: flat(y)[0]):
    example = tensor_of(*random_cloud(0, 3, 3, [40, 30]), 2)
    model = model_for(example)
    nn.compile(model, example).save(folder / "net.plait")
    features, indices = random_cloud(1, 3, 3, [90, 5, 140])
    wanted = tensors_of(model.eval()(tensor_of(features, indices, 3)))
    batch_dims = np.searchsorted(indices[:, 0].numpy(), range(4))
    network = plait.Network(folder / "net.plait", device)
    found = network(features.numpy(), indices[:, 1:].numpy(), batch_dims)
    found = [torch.from_numpy(y.features) for y in (found if isinstance(found, list) else [found])]
    torch.testing.assert_close(found, wanted, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_models_of_plait_nn(tmp_path, device, seed):
    def tensor_of(features, indices, clouds):
        return nn.SparseTensor.from_indices(features, indices, batch_size=clouds, spatial_shape=12)

    compare(tmp_path, device, lambda x: RandomNetwork(seed, x), tensor_of)


@pytest.mark.parametrize("seed", range(4))
def test_models_of_spconv(tmp_path, device, seed):
    def tensor_of(features, indices, clouds):
        return spconv.SparseConvTensor(features, indices, [12] * 3, clouds)

    compare(tmp_path, device, lambda x: RandomSpconvNetwork(seed, x), tensor_of)


def test_a_model_of_minkowski_engine(tmp_path, device):
    model = torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 4, kernel_size=2, stride=2, dimension=3),
        ME.MinkowskiBatchNorm(4),
        ME.MinkowskiConvolutionTranspose(4, 2, kernel_size=2, stride=2, dimension=3),
    ).double()
    compare(
        tmp_path, device, lambda _: model, lambda f, i, _: ME.SparseTensor(f, i), lambda y: [y.F]
    )
