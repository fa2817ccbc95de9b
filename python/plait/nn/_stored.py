"""What pickles hold. Stored files must open in every later release, so a state has a version,
names only public classes, and describes coordinates in the terms of the public constructors."""

from typing import Any

import torch

from plait.nn import _sites
from plait.nn._arguments import expect_matrix, grid
from plait.nn._sites import Sites, index_work

State = dict[str, Any]
VERSION = 1


def check_version(owner: str, version: Any) -> None:
    if version != VERSION:
        raise ValueError(
            f"{owner}: this release of Plait reads stored state of version {VERSION}, "
            f"got version {version!r}"
        )


class Versioned:
    """For a class that is pickled by its attributes. It goes before torch.nn.Module."""

    def __getstate__(self) -> State:
        is_module = isinstance(self, torch.nn.Module)
        attributes = torch.nn.Module.__getstate__(self) if is_module else self.__dict__
        return {**attributes, "_plait_version": VERSION}

    def __setstate__(self, state: State) -> None:
        attributes = dict(state)
        check_version(type(self).__name__, attributes.pop("_plait_version", None))
        if isinstance(self, torch.nn.Module):
            torch.nn.Module.__setstate__(self, attributes)
        else:
            self.__dict__.update(attributes)


def stored_sites(sites: Sites) -> State:
    sites.witness.check()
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
        sites = _sites.from_indices(owner, rows, state["batch_size"], *axes, state["duplicates"])
    else:
        sites = _sites.from_batch_dims(owner, rows, state["batch_dims"], *axes, state["duplicates"])
    sites.set_parent(parent)
    return sites
