import torch

from plait.nn._arguments import expect_integers, expect_matrix

__all__ = ["simple_hash"]


def simple_hash(coordinates: torch.Tensor, reverse: bool = False) -> torch.Tensor:
    """int64 [N]: FNV's constants, with each column added, modulo 2^64."""
    expect_matrix("simple_hash", "coordinates", coordinates, "[N, D]")
    expect_integers("simple_hash", "coordinates", coordinates)
    result = torch.full(
        (len(coordinates),), 14695981039346656037 - 2**64, device=coordinates.device
    )
    for column in coordinates.unbind(dim=1)[:: -1 if reverse else 1]:
        result = result * 1099511628211 + column
    return result
