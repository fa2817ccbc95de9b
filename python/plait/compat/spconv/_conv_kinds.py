"""spconv's convolutions by kind and number of axes. Each only sets arguments of the base class."""

from typing import Any

from plait.compat.spconv._conv import SparseConvolution

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


def _expect_absent(layer: Any, options: dict[str, Any], *names: str) -> None:
    """Refuses keywords of the base class that would have no effect on this kind of layer."""
    for name in ("subm", "transposed", "inverse", *names):
        if name in options:
            raise TypeError(
                f"{type(layer).__name__}: {name} is not supported by this kind of layer; "
                "leave it out, or use SparseConvolution"
            )


class _SparseConv(SparseConvolution):
    ndim: int
    _mode = ""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: Any = None,
        fp32_accum: bool | None = None,
        **options: Any,
    ) -> None:
        """Makes the layer.

        Args:
            in_channels: The input's number of channels.
            out_channels: The output's number of channels.
            kernel_size: The number of taps, for all axes or for each.
            stride: The step from one window to the next.
            padding: How far the first window starts before cell 0.
            dilation: The spacing of the taps.
            groups: The number of equal runs of channels that are convolved apart.
            bias: Whether the layer adds a learnt bias.
            indice_key: A name that pairs a strided layer with its inverse.
            algo: It is accepted, and has no effect.
            fp32_accum: It is accepted, and has no effect.
            **options: The other keywords of `SparseConvolution`.
        """
        _expect_absent(self, options, *(() if self._mode == "transposed" else ["output_padding"]))
        options.update(groups=groups, bias=bias, indice_key=indice_key)
        options.update(algo=algo, fp32_accum=fp32_accum)
        options.update(subm=self._mode == "subm", transposed=self._mode == "transposed")
        super().__init__(
            self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, **options
        )


class _SubMConv(_SparseConv):
    _mode = "subm"


class _SparseConvTranspose(_SparseConv):
    _mode = "transposed"


class _SparseInverseConv(SparseConvolution):
    ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        indice_key: str,
        bias: bool = True,
        algo: Any = None,
        fp32_accum: bool | None = None,
        **options: Any,
    ) -> None:
        """Makes the layer.

        Args:
            in_channels: The input's number of channels.
            out_channels: The output's number of channels.
            kernel_size: That of the layer with the same `indice_key`.
            indice_key: A name that pairs a strided layer with its inverse.
            bias: Whether the layer adds a learnt bias.
            algo: It is accepted, and has no effect.
            fp32_accum: It is accepted, and has no effect.
            **options: The other keywords of `SparseConvolution`.
        """
        _expect_absent(self, options, "stride", "padding", "dilation", "output_padding")
        options.update(bias=bias, inverse=True, indice_key=indice_key)
        options.update(algo=algo, fp32_accum=fp32_accum)
        super().__init__(self.ndim, in_channels, out_channels, kernel_size, **options)


class SparseConv1d(_SparseConv):
    """A 1-D convolution with an output wherever a window touches an input."""

    ndim = 1


class SparseConv2d(_SparseConv):
    """A 2-D convolution with an output wherever a window touches an input."""

    ndim = 2


class SparseConv3d(_SparseConv):
    """A 3-D convolution with an output wherever a window touches an input."""

    ndim = 3


class SparseConv4d(_SparseConv):
    """A 4-D convolution with an output wherever a window touches an input."""

    ndim = 4


class SparseConvTranspose1d(_SparseConvTranspose):
    """A 1-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 1


class SparseConvTranspose2d(_SparseConvTranspose):
    """A 2-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 2


class SparseConvTranspose3d(_SparseConvTranspose):
    """A 3-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 3


class SparseConvTranspose4d(_SparseConvTranspose):
    """A 4-D transposed convolution, which makes every finer cell that a tap reaches."""

    ndim = 4


class SparseInverseConv1d(_SparseInverseConv):
    """A 1-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 1


class SparseInverseConv2d(_SparseInverseConv):
    """A 2-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 2


class SparseInverseConv3d(_SparseInverseConv):
    """A 3-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 3


class SparseInverseConv4d(_SparseInverseConv):
    """A 4-D convolution back to the input of the layer with the same `indice_key`."""

    ndim = 4


class SubMConv1d(_SubMConv):
    """A 1-D submanifold convolution, which keeps its input's rows."""

    ndim = 1


class SubMConv2d(_SubMConv):
    """A 2-D submanifold convolution, which keeps its input's rows."""

    ndim = 2


class SubMConv3d(_SubMConv):
    """A 3-D submanifold convolution, which keeps its input's rows."""

    ndim = 3


class SubMConv4d(_SubMConv):
    """A 4-D submanifold convolution, which keeps its input's rows."""

    ndim = 4
