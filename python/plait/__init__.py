"""The index work of sparse and spatial computing, at memory speed, on CPU and GPU."""

from plait import io, sparse
from plait._conv import ConvPlan, sparse_conv, sparse_conv_input_grad, sparse_conv_weight_grad
from plait._coordinates import (
    Downsampled,
    UniqueCoordinates,
    Voxels,
    arg_sort_coordinates,
    build_sorted_index,
    downsample,
    kernel_offsets,
    query_sorted_index_with_offsets,
    unique_coordinates,
    voxelize,
)
from plait._core import version as __version__
from plait._curves import SpaceFillingCurve, curve_coordinates, curve_keys
from plait._embedsom import Som, embedsom, metacluster, train_som
from plait._farthest_points import FarthestPoints, farthest_points
from plait._kmeans import KMeans, kmeans
from plait._knn import Neighbors, RadiusGraph, knn, radius_graph, radius_neighbors
from plait._knn_index import KnnIndex
from plait._network import Network, NetworkResult, PointResults
from plait._permute import Completion, TensorPermutation, permute
from plait._pickled import publish as _publish
from plait._windows import WindowOutputs, window_outputs

__all__ = [
    "Completion",
    "ConvPlan",
    "Downsampled",
    "FarthestPoints",
    "KMeans",
    "KnnIndex",
    "Neighbors",
    "Network",
    "NetworkResult",
    "PointResults",
    "RadiusGraph",
    "Som",
    "SpaceFillingCurve",
    "TensorPermutation",
    "UniqueCoordinates",
    "Voxels",
    "WindowOutputs",
    "__version__",
    "arg_sort_coordinates",
    "build_sorted_index",
    "curve_coordinates",
    "curve_keys",
    "downsample",
    "embedsom",
    "farthest_points",
    "io",
    "kernel_offsets",
    "kmeans",
    "knn",
    "metacluster",
    "permute",
    "query_sorted_index_with_offsets",
    "radius_graph",
    "radius_neighbors",
    "sparse",
    "sparse_conv",
    "sparse_conv_input_grad",
    "sparse_conv_weight_grad",
    "train_som",
    "unique_coordinates",
    "voxelize",
    "window_outputs",
]

_publish(__name__)
