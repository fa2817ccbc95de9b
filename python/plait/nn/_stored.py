"""A set of coordinates in a pickle, described in the terms of the public constructors."""

from plait._pickled import State
from plait.nn._arguments import expect_matrix, grid
from plait.nn._new_sites import sites_from_batch_dims, sites_from_indices
from plait.nn._sites import Sites, index_work


def stored_sites(sites: Sites) -> State:
    sites.witness.check(values=True)
    rows = sites.indices() if sites.interleaved else sites.coordinates
    state = {
        "rows": rows,
        "checksum": int(rows.sum()),
        "stride": sites.stride,
        "spatial_shape": sites.shape,
        "duplicates": "error" if sites.distinct else "last",
    }
    if sites.interleaved:
        return {**state, "batch_size": sites.batch_size}
    return {**state, "batch_dims": sites.boundaries}


@index_work
def loaded_sites(owner: str, state: State, parent: Sites | None = None) -> Sites:
    """Checked as any new coordinates are, since the kernels trust them afterwards."""
    rows, interleaved = state["rows"], "batch_size" in state
    expect_matrix(owner, "the stored coordinates", rows, "[N, D]")
    if int(rows.sum()) != state["checksum"]:
        raise ValueError(
            f"{owner}: the stored coordinates are damaged, or were saved with "
            "_use_new_zipfile_serialization=False, which fills tensors too late"
        )
    axes = grid(owner, rows.shape[1] - interleaved, state["stride"], state["spatial_shape"])
    if interleaved:
        sites = sites_from_indices(owner, rows, state["batch_size"], *axes, state["duplicates"])
    else:
        sites = sites_from_batch_dims(owner, rows, state["batch_dims"], *axes, state["duplicates"])
    sites.set_parent(parent)
    return sites
