"""The engine as an operator of PyTorch, whose arguments are only tensors and strings.

Exported programs store calls of `plait::network`, which docs/network-format.md describes.

What a backward pass needs stays in the engine's tape. An operator returns only tensors, so it
returns a token, whose storage carries the tape and frees it.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from plait import _core
from plait.nn._arguments import Axes
from plait.nn._compiled.autograd import NAME, expect_first_derivative, tape_of, token_of
from plait.nn._compiled.graph import ROW_PER_CLOUD, SINGLE_ROW
from plait.nn._compiled.signature import Node, Signature, numbers
from plait.nn._coordinate_set import CoordinateSet
from plait.nn._one_graph import ONE_GRAPH
from plait.nn._products import allows_tf32

_VERSION = 1


class RawLevel(NamedTuple):
    """How a given level comes to the operator, and the rules that its rows must keep."""

    form: str
    """With "cloud" it is one tensor of coordinates, and "batch" adds boundaries. With "indices" it
    is one tensor with each row's cloud first."""
    clouds: int | None
    """The number of clouds of "indices", if it is fixed."""
    shape: Axes | None
    duplicates: str


class _Parsed(NamedTuple):
    program: _core.Program
    signature: Signature
    slabs: _core.SlabCache


@lru_cache(maxsize=32)
def parsed(graph: str) -> _Parsed:
    return _Parsed(_core.Program(graph), Signature(graph), _core.SlabCache())


def levels_text(levels: Sequence[RawLevel]) -> str:
    return json.dumps({"version": _VERSION, "levels": [level._asdict() for level in levels]})


def _given(levels: str, rows: Sequence[torch.Tensor]) -> Iterator[tuple[RawLevel, Any, Any]]:
    """Each given level, with its rows and its boundaries."""
    stored, tensors = json.loads(levels), iter(rows)
    if stored["version"] > _VERSION:
        raise ValueError(f"{NAME}: a later release of Plait exported this program; upgrade Plait")
    for fields in stored["levels"]:
        level = RawLevel(**fields)
        level = level._replace(shape=level.shape and tuple(level.shape))
        yield level, next(tensors), next(tensors) if level.form == "batch" else None


def _sorted(level: RawLevel, rows: torch.Tensor, boundaries: torch.Tensor | None) -> Any:
    known = CoordinateSet.published(rows)  # a tensor that was made outside the graph
    if known is not None and known.public_boundaries is boundaries and not known.interleaved:
        fits = known.shape == level.shape and (known.distinct or level.duplicates == "last")
        if fits and level.form != "indices" and not known.guard.differs():
            return known.level
    cells, boundaries, order, distinct, *_ = _core.sort_level(
        NAME,
        rows,
        batch_dims=boundaries,
        has_clouds=level.form == "indices",
        clouds=level.clouds,
        shape=level.shape,
        allows_duplicates=level.duplicates != "error",
    )
    if level.duplicates == "keep" and not distinct:
        raise ValueError(
            f"{NAME}: under {ONE_GRAPH}, no rows of a SparseConvTensor may share a cell; "
            "merge them first"
        )
    return cells, boundaries, order, level.shape


def _run(
    graph: str,
    levels: str,
    features: torch.Tensor,
    rows: list[torch.Tensor],
    operands: list[torch.Tensor],
    seed: torch.Tensor | None,
    wanted: str,
) -> list[torch.Tensor]:
    """Gives the results, the exported levels' tensors, the new running statistics, and the token.

    `wanted` has a 1 or a 0 for the gradient of the features and of each operand, or is empty.
    """
    program, signature, slabs = parsed(graph)
    operands = [operand.detach() for operand in operands]
    for place in signature.updated:
        operands[place] = operands[place].clone()
    results, made, tape = program.run(
        features.detach(),
        levels=[_sorted(*level) for level in _given(levels, rows)],
        operands=_with_packed_vectors(operands),
        layouts=(),
        slabs=slabs,
        wants_gradient=[flag == "1" for flag in wanted],
        seed=0 if seed is None else int(seed),
        tf32=features.is_cuda and allows_tf32(),
    )
    exported = [tensor for level in made[::2] for tensor in level if tensor is not None]
    return [*results, *exported, *(operands[place] for place in signature.updated), token_of(tape)]


def _with_packed_vectors(operands: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """A compiler may give an operand other strides than it had when the model was recorded."""
    return [operand.contiguous() if operand.ndim == 1 else operand for operand in operands]


def _empty_outputs(
    graph: str,
    levels: str,
    features: torch.Tensor,
    rows: list[torch.Tensor],
    operands: list[torch.Tensor],
    seed: torch.Tensor | None,
    wanted: str,
) -> list[torch.Tensor]:
    signature, given = parsed(graph).signature, list(_given(levels, rows))
    new_size = torch.library.get_ctx().new_dynamic_size
    counts = {level: given[place][1].shape[0] for place, level in enumerate(signature.given)}
    counts |= {0: features.shape[0], SINGLE_ROW: 1}
    level, cells, boundaries = given[0]
    axes = cells.shape[1] - (level.form == "indices")
    if level.form != "indices":
        counts[ROW_PER_CLOUD] = 1 if boundaries is None else boundaries.shape[0] - 1
    elif level.clouds is not None:
        counts[ROW_PER_CLOUD] = level.clouds
    elif signature.exports:  # each new size must be an output's own, here that of the boundaries
        counts[ROW_PER_CLOUD] = new_size(min=2) - 1

    def count(level: int) -> Any:
        if level not in counts:
            counts[level] = new_size()
        return counts[level]

    def shape_of(node: Node) -> list[Any]:
        if node.grid is None:
            return [count(node.level), node.channels]
        fixed = node.grid.get("shape")
        grid = numbers(fixed) if fixed else [new_size() for _ in range(axes)]
        first = node.grid.get("channels_first") == "1"
        return [
            count(ROW_PER_CLOUD),
            *([node.channels, *grid] if first else [*grid, node.channels]),
        ]

    outputs = [features.new_empty(shape_of(node), dtype=node.dtype) for node in signature.results]
    for number in signature.exports:
        level, cells, boundaries = given[signature.origins[number]]
        dtype = torch.int32 if number in signature.from_points else cells.dtype
        outputs.append(cells.new_empty(count(number), axes, dtype=dtype))
        if level.form != "cloud":
            dtype = torch.int32 if boundaries is None else boundaries.dtype
            outputs.append(cells.new_empty(count(ROW_PER_CLOUD) + 1, dtype=dtype))
    outputs += [operands[place].new_empty(operands[place].shape) for place in signature.updated]
    return [*outputs, torch.empty(1, dtype=torch.uint8, device="cpu")]


def _gradients(
    token: torch.Tensor,
    grads: list[torch.Tensor],
    features: torch.Tensor,
    operands: list[torch.Tensor],
    wanted: list[int],
) -> list[torch.Tensor]:
    """Gives the gradients of the `wanted` ones among the features and the operands."""
    tape = tape_of(token)
    if tape is None:
        raise ValueError(
            f"{NAME}: it has no backward pass in an exported program, nor under "
            "torch.compile(fullgraph=True) when saved tensors are offloaded"
        )
    # The tape is kept, since a compiler may merge two equal calls but not their backward passes.
    found = tape.backward(
        [grad.detach() for grad in grads],
        operands=_with_packed_vectors([operands[place].detach() for place in tape.places_read]),
        keep=True,
    )
    return [found[place] for place in wanted]


def _empty_gradients(
    token: torch.Tensor,
    grads: list[torch.Tensor],
    features: torch.Tensor,
    operands: list[torch.Tensor],
    wanted: list[int],
) -> list[torch.Tensor]:
    tensors = [features, *operands]
    return [tensors[place].new_empty(tensors[place].shape) for place in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[torch.Tensor]) -> None:
    graph, _, features, rows, operands, _, _ = inputs
    signature = parsed(graph).signature
    required = {i for i, tensor in enumerate([features, *operands]) if tensor.requires_grad}
    ctx.wanted = sorted(required & {i for node in signature.results for i in node.sources})
    ctx.results, ctx.rows = len(signature.results), len(rows)
    pairs = zip(output, signature.results, strict=False)
    constants = [tensor for tensor, node in pairs if not node.sources & required]
    ctx.mark_non_differentiable(*constants, *output[ctx.results :])
    # The old statistics are about to be overwritten, and the backward pass needs only their form.
    operands = list(operands)
    for place, new in zip(signature.updated, output[-1 - len(signature.updated) :], strict=False):
        operands[place] = new
    ctx.save_for_backward(output[-1], features.new_empty(features.shape[0], 0), *operands)
    ctx.channels = features.shape[1]


def _differentiate(ctx: Any, grads: list[torch.Tensor]) -> tuple[Any, ...]:
    expect_first_derivative()
    token, rows, *operands = ctx.saved_tensors
    features = rows.new_empty(()).expand(rows.shape[0], ctx.channels)  # only its form is read
    found = _backward(token, grads[: ctx.results], features, operands, ctx.wanted)
    by_place = dict(zip(ctx.wanted, found, strict=True))
    first, *rest = [by_place.get(place) for place in range(1 + len(operands))]
    return None, None, first, [None] * ctx.rows, rest, None, None


def _define(name: str, function: Any, arguments: str) -> Any:
    """The schema is written out, since PyTorch 2.4 cannot infer one from `list`."""
    # It waits for the GPU, or holds memory that PyTorch does not see, so it suits no CUDA graph.
    options = {"tags": (torch.Tag.cudagraph_unsafe,)} if torch.__version__ >= "2.8" else {}
    schema = f"({arguments}) -> Tensor[]"
    return torch.library.custom_op(name, function, mutates_args=(), schema=schema, **options)


network = _define(
    "plait::network",
    _run,
    "str graph, str levels, Tensor features, Tensor[] rows, Tensor[] operands, Tensor? seed, "
    "str wanted",
)
network.register_fake(_empty_outputs)
network.register_autograd(_differentiate, setup_context=_save)
_backward = _define(
    "plait::network_grad",
    _gradients,
    "Tensor token, Tensor[] grads, Tensor features, Tensor[] operands, int[] wanted",
)
_backward.register_fake(_empty_gradients)
