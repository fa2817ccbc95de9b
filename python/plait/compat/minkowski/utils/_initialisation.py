"""Initialisation of a convolution's kernel."""

import torch


def kaiming_normal_(
    tensor: torch.Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> torch.Tensor:
    """Fills a kernel as `torch.nn.init.kaiming_normal_` does, reading it as [K, in, out].

    A matrix is read as PyTorch reads it, so the `fan_out` of a kernel [in, out] is `in`.

    Args:
        tensor: The kernel, which is filled in place.
        a, mode, nonlinearity: Those of `torch.nn.init.kaiming_normal_`.

    Returns:
        The same tensor.
    """
    if tensor.ndim not in (2, 3):
        raise ValueError(
            f"kaiming_normal_: tensor must be [K, in, out] or a matrix, got {tuple(tensor.shape)}"
        )
    as_dense = tensor if tensor.ndim == 2 else tensor.permute(2, 1, 0)
    fan = torch.nn.init._calculate_correct_fan(as_dense, mode)
    spread = torch.nn.init.calculate_gain(nonlinearity, a) / fan**0.5
    return torch.nn.init.normal_(tensor, std=spread)
