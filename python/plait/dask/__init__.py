"""Plait's operations on Dask arrays, for data that outgrows one machine's memory.

Arrays are [N, D] with NumPy chunks of known sizes, and a NumPy array counts as a Dask array. Each
task works on a chunk or two and changes none of its inputs, so Dask may repeat it anywhere.
"""

from plait._extras import require as _require
from plait._pickled import publish as _publish

_require("dask.array", "dask")

from plait.dask._embedsom import embedsom, train_som  # noqa: E402
from plait.dask._knn import knn  # noqa: E402
from plait.dask._voxelize import voxelize  # noqa: E402

__all__ = ["embedsom", "knn", "train_som", "voxelize"]

_publish(__name__)
