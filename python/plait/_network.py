"""Runs a saved network, with no PyTorch."""

from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from plait import _core
from plait._device_names import device_index
from plait._exchange import HOST, DeviceArray
from plait._files import AnyPath


class NetworkResult(NamedTuple):
    """One result of a network. On the input's cells, its rows keep the input's order.

    Attributes:
        features: [rows, C], or the pooled rows, or the dense grid.
        coordinates: [rows, D], each row's cell. It is None for pooled rows and grids.
        batch_dims: The row boundaries of the clouds, or None if the input or the result has none.
    """

    features: Any
    coordinates: Any
    batch_dims: Any


class PointResults(NamedTuple):
    """What a network gives for raw points.

    Attributes:
        results: The result for the points' sorted voxels, or a list if the network has several.
        inverse: [N], each point's voxel, or -1 if it is not finite or lies outside the grid.
    """

    results: Any
    inverse: Any


def _content(path: AnyPath | bytes) -> Any:
    if isinstance(path, bytes):
        return np.frombuffer(path, np.uint8)
    with Path(path).open("rb") as file:  # mapped, so that a large file of another kind is not read
        return np.memmap(file, np.uint8, "r") if file.peek(1) else np.empty(0, np.uint8)


class Network:
    """A trained network, which a compiled model's `save` wrote. Several threads may share it.

    Args:
        path: The file, or its bytes.
        device: "cpu", "cuda", "cuda:N", or a device of PyTorch, CuPy or JAX.
        dtype: The floating type in which every layer computes. By default each has its saved type.
        tf32: Whether a GPU may round the factors of float32 convolutions to TF32.

    Attributes:
        axes: The number of axes of the coordinates.
        channels: The number of channels of the features.
        stride: The step between the input's cells, on each axis.
        spatial_shape: The extent that confines the input's cells, or None.
        voxel_size: A voxel's edges, or None if the network takes no raw points.
        columns: The names of the columns that `run_points` takes. If the file names no fields,
            each feature has a column with an empty name.
        classes: The names of the classes, or None.

    Raises:
        ValueError: If the file is truncated, damaged, of another kind or of a later version.

    Examples:
        >>> import os, tempfile, numpy as np, plait, torch
        >>> from plait import nn
        >>> example = nn.SparseTensor(torch.ones(1, 2), torch.tensor([[0]]))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = os.path.join(folder, "net.plait")
        ...     nn.compile(nn.MaxPool(1, 2, stride=2), example).save(path)
        ...     network = plait.Network(path)
        >>> y = network(np.float32([[1, 6], [2, 5], [3, 4]]), np.array([[0], [1], [5]]))
        >>> y.features.tolist(), y.coordinates.tolist()
        ([[2.0, 6.0], [3.0, 4.0]], [[0], [4]])
    """

    def __init__(
        self, path: AnyPath | bytes, device: Any = "cpu", dtype: Any = None, *, tf32: bool = False
    ) -> None:
        index = device_index("Network", device)
        self._device = HOST if index is None else index
        try:
            self._network = _core.Network(
                _content(path), device=self._device, dtype=dtype, tf32=bool(tf32)
            )
            facts = self._network.describe()
            self.columns = tuple(name.decode() for name in facts["columns"])
            self.classes = tuple(name.decode() for name in facts["classes"]) or None
        except ValueError as error:
            where = "" if isinstance(path, bytes) else f"{path}: "
            raise ValueError(f"Network: {where}{str(error).removeprefix('Network: ')}") from None
        self.axes: int = facts["axes"]
        self.channels: int = facts["channels"]
        self.stride: tuple[int, ...] = tuple(facts["stride"])
        self.spatial_shape: tuple[int, ...] | None = tuple(facts["spatial_shape"]) or None
        self.voxel_size: tuple[float, ...] | None = tuple(facts["voxel_size"]) or None
        self._results: list[tuple[int, int, str]] = facts["results"]  # level, channels and type

    def __call__(self, features: Any, coordinates: Any, batch_dims: Any = None) -> Any:
        """Runs the network on a sparse tensor.

        The arrays lie on the network's device. NumPy's are copied there and back.

        Args:
            features: [N, C], of any floating type.
            coordinates: [N, D], int32 or int64, in any order.
            batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.

        Returns:
            A `NetworkResult`, or a list of them if the model returned several tensors.
        """
        travels = self._travels(features) and self._travels(coordinates)
        options = {"batch_dims": batch_dims, "result_dtype": self._result_dtype(features)}
        if travels:
            features, coordinates = (
                DeviceArray.of(array, self._device) for array in (features, coordinates)
            )
        return _wrapped(self._network.run(features, coordinates, **options), travels)

    def run_points(self, points: Any, batch_dims: Any = None) -> PointResults:
        """Voxelizes points as the file says, and runs the network on the voxels.

        Args:
            points: Floating values, with a row for each point and the network's `columns`.
            batch_dims: The B + 1 row boundaries of B clouds, or None for one cloud.

        Returns:
            The voxels' results, and each point's voxel.
        """
        travels = self._travels(points)
        results, inverse = self._network.run_points(
            DeviceArray.of(points, self._device) if travels else points,
            batch_dims=batch_dims,
            result_dtype=self._result_dtype(points),
        )
        return PointResults(_wrapped(results, travels), np.asarray(inverse) if travels else inverse)

    def _travels(self, array: Any) -> bool:
        return self._device != HOST and isinstance(array, np.ndarray)

    def _result_dtype(self, array: Any) -> str | None:
        """NumPy and CuPy have no bfloat16 of their own, so they get a type that holds it."""
        types = {dtype for _, _, dtype in self._results}
        is_cupy = type(array).__module__.startswith("cupy")
        if "bfloat16" not in types or not (isinstance(array, np.ndarray) or is_cupy):
            return None
        return "float64" if "float64" in types else "float32"

    def __reduce__(self) -> NoReturn:
        raise TypeError("Network: it cannot be pickled; load its file in each process")


def _wrapped(results: list[tuple[Any, Any, Any]], to_host: bool) -> Any:
    wrapped = [
        NetworkResult(*(np.asarray(p) if to_host and p is not None else p for p in parts))
        for parts in results
    ]
    return wrapped[0] if len(wrapped) == 1 else wrapped
