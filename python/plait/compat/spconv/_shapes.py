"""The spatial shape of a layer's output."""

from collections.abc import Sequence


def get_conv_output_size(
    input_size: Sequence[int],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> list[int]:
    """Gives the `spatial_shape` after a convolution or a pool. Each argument is for each axis.

    Args:
        input_size: The input's `spatial_shape`.
        kernel_size: The number of taps. -1 stands for the whole axis.
        stride: The step from one window to the next.
        padding: How far the first window starts before cell 0.
        dilation: The spacing of the taps.

    Returns:
        The output's extent along each axis.
    """
    axes = zip(input_size, kernel_size, stride, padding, dilation, strict=True)
    return [1 if k == -1 else (n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]


def get_deconv_output_size(
    input_size: Sequence[int],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    output_padding: Sequence[int],
) -> list[int]:
    """Gives the `spatial_shape` after a transposed convolution. Each argument is for each axis.

    Args:
        input_size: The input's `spatial_shape`.
        kernel_size: The number of taps.
        stride: The step from one window to the next.
        padding: How far the first window starts before cell 0.
        dilation: The spacing of the taps, which spconv leaves out of this extent.
        output_padding: Cells that are added at the end.

    Returns:
        The output's extent along each axis.
    """
    axes = zip(input_size, kernel_size, stride, padding, output_padding, strict=True)
    return [(n - 1) * s - 2 * p + k + extra for n, k, s, p, extra in axes]
