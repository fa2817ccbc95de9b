"""Estimators with scikit-learn's names and conventions."""

from plait._files import require as _require
from plait._pickled import publish as _publish

try:
    _require("sklearn", "sklearn")
except ModuleNotFoundError as _error:  # pip knows the package by another name than its module's
    raise ModuleNotFoundError(
        str(_error).replace("pip install sklearn", "pip install scikit-learn")
    ) from None

from plait.sklearn._embedsom import EmbedSOM
from plait.sklearn._neighbors import KNeighborsTransformer, NearestNeighbors

__all__ = ["EmbedSOM", "KNeighborsTransformer", "NearestNeighbors"]

_publish(__name__)
