"""The packages that cytometrists use in Python."""

from functools import partial
from typing import Any

from bench.harness import Call


def flowsom_clusters(events: Any, side: int, clusters: int, batch: bool = False) -> Call:
    """FlowSOM's training, in 10 passes, and metaclusters. The call gives each event's cluster."""
    from flowsom.models import BatchFlowSOMEstimator, FlowSOMEstimator

    estimator = BatchFlowSOMEstimator if batch else FlowSOMEstimator
    options = {"xdim": side, "ydim": side, "rlen": 10, "n_clusters": clusters, "seed": 0}
    return lambda: estimator(**options).fit_predict(events)


def flowutils_logicle(values: Any) -> Call:
    """FlowUtils' logicle of every column, with the usual parameters."""
    from flowutils.transforms import logicle

    return partial(logicle, values, list(range(values.shape[1])))
