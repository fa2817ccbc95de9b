"""The interface of torch_cluster's searches and sampling, on Plait's exact search."""

from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.torch_cluster._functions import fps, knn, knn_graph, nearest, radius, radius_graph

__all__ = ["fps", "knn", "knn_graph", "nearest", "radius", "radius_graph"]
__version__ = "1.6.3"

__getattr__ = _refusing(
    __name__,
    {
        "grid_cluster": "plait.voxelize",
        "graclus_cluster random_walk": "the real torch_cluster, or pyg-lib",
    },
)

_publish(__name__)
