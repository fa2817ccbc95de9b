"""What model files and their wrappers touch, beyond the layers' arithmetic."""

import pickle
from pathlib import Path

import pytest
import torch
from test_compat_spconv import line

import plait.compat.spconv.pytorch as spconv

COPIED = ["benchmark_record", "thrust_allocator", "_timer", "force_algo", "int8_scale"]


@pytest.mark.parametrize("name", COPIED)
def test_members_that_wrappers_copy_follow_the_tensor(name):
    x, value = line([0, 1]), object()
    assert not getattr(x, name)
    setattr(x, name, value)
    assert getattr(spconv.SparseConv3d(1, 1, 2, 2)(x), name) is value


def test_a_tensor_of_the_first_release_gains_those_members():
    stored = pickle.loads(
        (Path(__file__).parents[1] / "data/stored/spconv-tensors.pkl").read_bytes()
    )
    for x in stored.values() if isinstance(stored, dict) else stored:
        assert not any(getattr(x.shadow_copy(), name) for name in COPIED)


def test_features_follow_their_backing_member():
    x = line([0, 1])
    x._features = x.features * 10
    assert x.features.ravel().tolist() == x.dense()[0, 0, :2, 0, 0].tolist() == [10, 20]
    x._features = torch.zeros(2, 3, 4)  # as attention layers store their heads
    assert x.features is x._features is x.shadow_copy().features
    with pytest.raises(ValueError, match=r"features must be \[N, C\]"):
        spconv.SubMConv3d(3, 1, 3)(x)


@pytest.mark.filterwarnings("ignore")  # PyTorch warns that it is dropping quantized tensors
def test_quantized_features_turn_back_into_floats():
    x = line([0, 1])
    y = x.replace_feature(torch.quantize_per_tensor(x.features, 0.5, 0, torch.qint8))
    assert (x.is_quantized, y.is_quantized, y.q_scale()) == (False, True, 0.5)
    assert torch.equal(y.dequantize().features, x.features)


def test_the_pairs_of_a_step_are_refused_with_advice():
    step = spconv.SparseMaxPool3d(2, indice_key="pool")(line([0])).find_indice_pair("pool")
    with pytest.raises(AttributeError, match="indice_pairs is not supported; use the indices"):
        step.indice_pairs  # noqa: B018


def test_a_convolution_adds_a_second_input():
    x, layer = line([0, 1]), spconv.SubMConv3d(1, 1, 3)
    assert torch.equal(layer(x, x).features, layer(x).features + x.features)


def test_a_layer_that_counts_voxels_loads_a_checkpoint_without_the_count():
    plain, counting = (spconv.SparseConv3d(1, 1, 2, 2, record_voxel_count=r) for r in (False, True))
    counting.load_state_dict(plain.state_dict())
    counting(line([0, 1, 2]))
    assert (plain.get_max_num_voxels(), counting.get_max_num_voxels().item()) == (None, 2)


def test_modules_are_told_apart_and_named():
    model = spconv.SparseSequential(spconv.SubMConv3d(1, 1, 3), drop=spconv.RemoveGrid())
    spconv.assign_name_for_sparse_modules(model)
    assert [layer._sparse_unique_name for layer in model] == ["0", "drop"]
    assert [spconv.modules.is_sparse_conv(layer) for layer in model] == [True, False]
    assert model(line([0], grid=torch.zeros(1))).grid is None
    assert isinstance(spconv.SparseMaxPool2d(2), spconv.pool.SparseMaxPool)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: line([0], benchmark=True), "torch.profiler"),
        (lambda: line([0], enable_timer=True), "torch.profiler"),
        (lambda: spconv.SubMConv3d(1, 1, 3, act_type="ReLU"), "torch.nn.ReLU"),
        (lambda: spconv.SubMConv3d(1, 1, 3, transposed=True), "SparseConvolution"),
        (lambda: spconv.SparseConv3d(1, 1, 3, output_padding=1), "leave it out"),
        (lambda: spconv.SparseInverseConv3d(1, 1, 3, "key", stride=2), "leave it out"),
    ],
)
def test_an_unsupported_argument_says_what_to_use(call, advice):
    with pytest.raises((TypeError, ValueError), match=f"not supported.*{advice}"):
        call()
