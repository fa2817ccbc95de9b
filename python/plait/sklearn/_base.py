"""What the estimators share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

Host = NDArray[Any]

_FLOATS = [np.float64, np.float32]  # any other type becomes the first
_STATE_VERSION = 1


class Estimator(BaseEstimator):
    def _training_rows(self, X: Any, *, copy: bool = False) -> Host:
        rows: Host = validate_data(self, X, dtype=_FLOATS, copy=copy)
        return rows

    def _new_rows(self, X: Any) -> Host:
        check_is_fitted(self)
        rows: Host = validate_data(self, X, dtype=_FLOATS, reset=False)
        return rows

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_plait_version": _STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_plait_version")
        if version > _STATE_VERSION:
            raise ValueError(
                f"{type(self).__name__}: the pickle has version {version}, and this Plait reads "
                f"up to {_STATE_VERSION}; install a later one"
            )
        super().__setstate__(state)
