"""A set of coordinates in a pickle, described in the terms of the public constructors."""

from plait._pickled import State
from plait.nn._arguments import expect_matrix, grid
from plait.nn._checked_coordinates import set_from_batch_dims, set_from_indices
from plait.nn._coordinate_set import CoordinateSet, index_work


def stored_set(coordinate_set: CoordinateSet) -> State:
    """Returns what a pickle holds of a set of coordinates."""
    coordinate_set.guard.check(values=True)
    rows = coordinate_set.indices() if coordinate_set.interleaved else coordinate_set.coordinates
    state = {
        "rows": rows,
        "checksum": int(rows.sum()),
        "stride": coordinate_set.stride,
        "spatial_shape": coordinate_set.shape,
        "duplicates": "error" if coordinate_set.distinct else "last",
    }
    if coordinate_set.interleaved:
        return {**state, "batch_size": coordinate_set.batch_size}
    return {**state, "batch_dims": coordinate_set.boundaries}


@index_work
def loaded_set(owner: str, state: State, parent: CoordinateSet | None = None) -> CoordinateSet:
    """Returns the set that a pickle holds. It is checked, since the kernels will trust it."""
    rows, interleaved = state["rows"], "batch_size" in state
    expect_matrix(owner, "the stored coordinates", rows, "[N, D]")
    if int(rows.sum()) != state["checksum"]:
        raise ValueError(
            f"{owner}: the stored coordinates are damaged, or were saved with "
            "_use_new_zipfile_serialization=False, which fills tensors too late"
        )
    axes = grid(owner, rows.shape[1] - interleaved, state["stride"], state["spatial_shape"])
    if interleaved:
        coordinate_set = set_from_indices(
            owner, rows, state["batch_size"], *axes, state["duplicates"]
        )
    else:
        coordinate_set = set_from_batch_dims(
            owner, rows, state["batch_dims"], *axes, state["duplicates"]
        )
    coordinate_set.set_parent(parent)
    return coordinate_set
