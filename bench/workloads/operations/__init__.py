"""One call of every operation, on random input of any size, for what holds of them all."""

from collections.abc import Callable
from functools import partial

from bench.workloads.operations.basic import Operation, ToArray, basic_operations
from bench.workloads.operations.dense import permutations, searches
from bench.workloads.operations.networks import in_pytorch, saved_networks
from bench.workloads.operations.sparse import sparse_operations


def groups(array: ToArray, device: str) -> list[Callable[[int, int], dict[str, Operation]]]:
    """Each takes a number of rows and a seed, and makes calls that share their inputs."""
    plain = basic_operations, searches, permutations, sparse_operations
    return [
        *(partial(group, array) for group in plain),
        partial(saved_networks, array, device),
        partial(in_pytorch, device),
    ]


def every_operation(array: ToArray, device: str, count: int, seed: int) -> dict[str, Operation]:
    """Each call works on about `count` rows of `array`'s library, or of PyTorch if it must."""
    return {
        name: call for make in groups(array, device) for name, call in make(count, seed).items()
    }
