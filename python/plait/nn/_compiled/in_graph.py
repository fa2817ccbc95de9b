"""A compiled model's call within one graph. PyTorch's tracers run this code on their stand-ins."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.comptime import comptime
from torch.autograd import forward_ad
from torch.utils._pytree import tree_unflatten

from plait.nn._compiled.autograd import NAME
from plait.nn._compiled.plan import Path, Plan, run_call
from plait.nn._compiled.watch import guard_model, plan_for
from plait.nn._container import place_of
from plait.nn._deferred_set import DeferredSet, has_row_clouds, traced_clouds, traced_indices
from plait.nn._one_graph import constant, is_exporting, refuse


def _form(cells: Any) -> str:
    if has_row_clouds(cells):
        return "indices"
    return "cloud" if cells.boundaries is None else "batch"


def _outline(cells: Any, sets: Sequence[Any]) -> tuple[Any, ...]:
    if isinstance(cells, DeferredSet):
        count, duplicates = cells.count, cells.duplicates
    else:
        if is_exporting():
            refuse(
                f"{NAME}: a sparse tensor that was made before an export",
                "the program would hold its cloud, so make the tensor within the exported module",
            )
        count = cells.batch_size if cells.interleaved else None
        duplicates = "error" if cells.distinct else "last"
    plain = constant((_form(cells), count, cells.shape, duplicates, cells.stride))
    return *plain, cells.coordinates.dtype, place_of(cells.parent, sets)


def _rows(cells: Any) -> list[torch.Tensor]:
    if has_row_clouds(cells):
        return [traced_indices(cells)]
    boundaries = cells.public_boundaries
    return [cells.public_coordinates, *([] if boundaries is None else [boundaries])]


def _tensor_at(compiled: Any, path: Path) -> Any:
    names, attribute, key = path
    module = compiled
    for name in names:
        module = module._modules[name]
    if not (names or attribute in compiled._parameters or attribute in compiled._buffers):
        module = compiled.original
    value = getattr(module, attribute)
    return value if key is None else value[key]


def _plan(watch: Any, x: Any, features: torch.Tensor, sets: Sequence[Any]) -> Any:
    """The graph is specialised to the number of clouds only if the model reads that."""
    comptime(guard_model)
    settings, outlines = constant(x._settings()), [_outline(cells, sets) for cells in sets]
    channels = constant(features.shape[1])
    outline = type(x), settings, outlines, channels, features.dtype, features.device
    form, count = outlines[0][:2]
    plan = plan_for(watch.key, outline, 1 if form == "cloud" else count)
    if plan is not None:
        return plan
    if form == "indices":
        plan_for(watch.key, outline, 2)  # which raises whatever else is wrong with the model
        refuse(f"{NAME}: the number of clouds of indices", "give from_indices a batch_size")
    return plan_for(watch.key, outline, constant(sets[0].batch_size))


def _with_made_sets(plan: Plan, given: Sequence[Any], tensors: list[torch.Tensor]) -> list[Any]:
    sets, step = list(given), 1 if _form(given[0]) == "cloud" else 2
    for number, (stride, shape, parent) in enumerate(plan.made):
        boundaries = None if step == 1 else tensors[step * number + 1]
        made = DeferredSet(tensors[step * number], stride, shape, "error", boundaries=boundaries)
        made.source = None if parent is None else sets[parent]
        sets.append(made)
    return sets


def _rebuilt(
    leaf: tuple[Any, ...], sparse: Any, results: list[torch.Tensor], sets: list[Any]
) -> Any:
    what, which = leaf[:2]
    if what == "value":
        return which
    if what == "sparse":
        kind, settings = sparse
        return kind._assembled(results[which], [sets[i] for i in leaf[2]], constant(settings))
    if what in ("features", "vector"):
        return results[which] if what == "features" else results[which][0]
    if what in ("indices", "clouds"):
        cells = sets[which]
        return traced_indices(cells) if what == "indices" else traced_clouds(cells).clone()
    return sets[which].public_boundaries if what == "boundaries" else sets[which].public_coordinates


def run_in_graph(compiled: Any, x: Any) -> Any:
    """What the compiled module returns for x, as one call of the operator."""
    if forward_ad._current_level >= 0:
        refuse(f"{NAME}: a forward-mode derivative", "use the model itself")
    if not x._suits_graphs:
        refuse(f"{NAME}: this kind of sparse tensor", "use that of plait.nn, spconv or Minuet")
    features, given = x._parts()
    if not isinstance(given[0], DeferredSet) and not x._suits_engine(given[0]):
        refuse(f"{NAME}: a SparseConvTensor in which rows share a cell", "merge them first")
    name, *fields = constant(_plan(compiled._watch, x, features, given))
    call, plan = getattr(compiled._watch, name), Plan(*fields)
    rows = [tensor for place in plan.given for tensor in _rows(given[place])]
    own = [_tensor_at(compiled, path) for path in plan.paths]
    outputs = run_call(plan.call, features, rows, own)
    sets = _with_made_sets(plan, given, outputs[plan.results :])
    leaves = [
        _rebuilt(leaf, call.sparse.get(i), outputs, sets) for i, leaf in enumerate(plan.leaves)
    ]
    return tree_unflatten(leaves, call.structure)
