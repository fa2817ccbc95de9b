"""Estimators with scikit-learn's names and conventions."""

# ruff: noqa: E402

from plait._extras import require as _require
from plait._pickled import publish as _publish

_require("sklearn", "sklearn")

from plait.sklearn._embedsom import EmbedSOM
from plait.sklearn._neighbors import KNeighborsTransformer, NearestNeighbors

__all__ = ["EmbedSOM", "KNeighborsTransformer", "NearestNeighbors"]

_publish(__name__)
