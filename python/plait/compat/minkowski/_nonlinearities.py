"""PyTorch's activations and dropouts, applied to the features."""

from typing import Any

import torch

from plait.compat.minkowski._layers import OnFeatures


class _Nonlinearity(OnFeatures):
    MODULE: type[torch.nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Makes the layer, whose child `module` is PyTorch's.

        Args:
            *args: Those of PyTorch's layer.
            **kwargs: Those of PyTorch's layer.
        """
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)


class MinkowskiCELU(_Nonlinearity):
    """`torch.nn.CELU`, with its arguments, on the features."""

    MODULE = torch.nn.CELU


class MinkowskiELU(_Nonlinearity):
    """`torch.nn.ELU`, with its arguments, on the features."""

    MODULE = torch.nn.ELU


class MinkowskiGELU(_Nonlinearity):
    """`torch.nn.GELU`, with its arguments, on the features."""

    MODULE = torch.nn.GELU


class MinkowskiHardshrink(_Nonlinearity):
    """`torch.nn.Hardshrink`, with its arguments, on the features."""

    MODULE = torch.nn.Hardshrink


class MinkowskiHardsigmoid(_Nonlinearity):
    """`torch.nn.Hardsigmoid`, with its arguments, on the features."""

    MODULE = torch.nn.Hardsigmoid


class MinkowskiHardswish(_Nonlinearity):
    """`torch.nn.Hardswish`, with its arguments, on the features."""

    MODULE = torch.nn.Hardswish


class MinkowskiHardtanh(_Nonlinearity):
    """`torch.nn.Hardtanh`, with its arguments, on the features."""

    MODULE = torch.nn.Hardtanh


class MinkowskiLeakyReLU(_Nonlinearity):
    """`torch.nn.LeakyReLU`, with its arguments, on the features."""

    MODULE = torch.nn.LeakyReLU


class MinkowskiLogSigmoid(_Nonlinearity):
    """`torch.nn.LogSigmoid`, with its arguments, on the features."""

    MODULE = torch.nn.LogSigmoid


class MinkowskiLogSoftmax(_Nonlinearity):
    """`torch.nn.LogSoftmax`, with its arguments, on the features."""

    MODULE = torch.nn.LogSoftmax


class MinkowskiPReLU(_Nonlinearity):
    """`torch.nn.PReLU`, with its arguments, on the features."""

    MODULE = torch.nn.PReLU


class MinkowskiRReLU(_Nonlinearity):
    """`torch.nn.RReLU`, with its arguments, on the features."""

    MODULE = torch.nn.RReLU


class MinkowskiReLU(_Nonlinearity):
    """`torch.nn.ReLU`, with its arguments, on the features."""

    MODULE = torch.nn.ReLU


class MinkowskiReLU6(_Nonlinearity):
    """`torch.nn.ReLU6`, with its arguments, on the features."""

    MODULE = torch.nn.ReLU6


class MinkowskiSELU(_Nonlinearity):
    """`torch.nn.SELU`, with its arguments, on the features."""

    MODULE = torch.nn.SELU


class MinkowskiSiLU(_Nonlinearity):
    """`torch.nn.SiLU`, with its arguments, on the features."""

    MODULE = torch.nn.SiLU


class MinkowskiSigmoid(_Nonlinearity):
    """`torch.nn.Sigmoid`, with its arguments, on the features."""

    MODULE = torch.nn.Sigmoid


class MinkowskiSoftmax(_Nonlinearity):
    """`torch.nn.Softmax`, with its arguments, on the features."""

    MODULE = torch.nn.Softmax


class MinkowskiSoftmin(_Nonlinearity):
    """`torch.nn.Softmin`, with its arguments, on the features."""

    MODULE = torch.nn.Softmin


class MinkowskiSoftplus(_Nonlinearity):
    """`torch.nn.Softplus`, with its arguments, on the features."""

    MODULE = torch.nn.Softplus


class MinkowskiSoftshrink(_Nonlinearity):
    """`torch.nn.Softshrink`, with its arguments, on the features."""

    MODULE = torch.nn.Softshrink


class MinkowskiSoftsign(_Nonlinearity):
    """`torch.nn.Softsign`, with its arguments, on the features."""

    MODULE = torch.nn.Softsign


class MinkowskiTanh(_Nonlinearity):
    """`torch.nn.Tanh`, with its arguments, on the features."""

    MODULE = torch.nn.Tanh


class MinkowskiTanhshrink(_Nonlinearity):
    """`torch.nn.Tanhshrink`, with its arguments, on the features."""

    MODULE = torch.nn.Tanhshrink


class MinkowskiThreshold(_Nonlinearity):
    """`torch.nn.Threshold`, with its arguments, on the features."""

    MODULE = torch.nn.Threshold


class MinkowskiAlphaDropout(_Nonlinearity):
    """`torch.nn.AlphaDropout`, with its arguments, on the features."""

    MODULE = torch.nn.AlphaDropout


class MinkowskiDropout(_Nonlinearity):
    """`torch.nn.Dropout`, with its arguments, on the features."""

    MODULE = torch.nn.Dropout
