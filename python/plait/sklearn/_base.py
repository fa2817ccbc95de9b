"""What the estimators share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from plait._pickled import Versioned

Host = NDArray[Any]

_FLOATS = [np.float64, np.float32]  # any other type becomes the first


class Estimator(Versioned, BaseEstimator):
    def _training_rows(self, X: Any, *, copy: bool = False) -> Host:
        rows: Host = validate_data(self, X, dtype=_FLOATS, copy=copy)
        return rows

    def _new_rows(self, X: Any) -> Host:
        check_is_fitted(self)
        rows: Host = validate_data(self, X, dtype=_FLOATS, reset=False)
        return rows
