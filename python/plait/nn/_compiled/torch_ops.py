"""PyTorch's operations on features, as nodes of a graph.

A translation has the operation's own parameters, after the recorder and the result that PyTorch
gave for the samples. Features arrive as a Value. It returns a Value, or a list of them.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import torch

from plait.nn._compiled.graph import ROW_PER_CLOUD, SINGLE_ROW, Unsupported, Value

Translation = Callable[..., Any]
TRANSLATIONS: dict[str, Translation] = {}


def translates(*names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return translation

    return register


def _real(*values: Any) -> None:
    if any(isinstance(value, Value) for value in values):
        raise Unsupported("uses features as a layer's weights or settings")


def _features(value: Any) -> Value:
    if not isinstance(value, Value):
        raise Unsupported("applies a layer to something else than features")
    return value


def _expect_channels(dim: Any, sample: torch.Tensor) -> None:
    (dim, *more) = dim if isinstance(dim, (tuple, list)) and dim else (dim,)
    if more or dim not in (-1, sample.ndim - 1):
        raise Unsupported("works along the rows, and not the channels, of features")


# Functions of one value


def _activation(function: str, parameters: Callable[..., tuple[Any, ...]] = tuple) -> Translation:
    def translate(recorder: Any, result: Any, input: Value, *args: Any, **kwargs: Any) -> Any:
        numbers = parameters(*args, **kwargs)
        if not all(isinstance(number, (int, float)) for number in numbers):
            raise Unsupported(f"gives {function} a tensor in place of a number")
        x = recorder.graph.cast(_features(input), result.dtype)
        return recorder.graph.activation(x, function, *numbers)

    return translate


@cache
def _clamping() -> str:
    """The function that has this PyTorch's gradient at the limits of `clamp`."""
    with torch.enable_grad():
        limit = torch.zeros(1, device="cpu", requires_grad=True)
        return "clamp" if torch.autograd.grad(limit.clamp(0, 1), limit)[0] else "hardtanh"


@translates("clamp", "clip", "clamp_min")
def _clamp(recorder: Any, result: Any, input: Value, min: Any = None, max: Any = None) -> Any:
    limits = -math.inf if min is None else min, math.inf if max is None else max
    return _activation(_clamping(), lambda: limits)(recorder, result, input)


for _name in "relu silu sigmoid tanh hardswish hardsigmoid mish abs exp log sqrt".split():  # noqa: SIM905
    TRANSLATIONS[_name] = _activation(_name)
TRANSLATIONS.update(
    relu6=_activation("hardtanh", lambda: (0, 6)),
    hardtanh=_activation("hardtanh", lambda min_val=-1, max_val=1: (min_val, max_val)),
    leaky_relu=_activation("leaky_relu", lambda negative_slope=0.01: (negative_slope,)),
    elu=_activation("elu", lambda alpha=1: (alpha,)),
    softplus=_activation("softplus", lambda beta=1, threshold=20: (beta, threshold)),
    neg=_activation("affine", lambda: (-1, 0)),
    pow=_activation("power", lambda exponent: (exponent,)),
    square=_activation("power", lambda: (2,)),
    rsqrt=_activation("power", lambda: (-0.5,)),
    reciprocal=_activation("power", lambda: (-1,)),
)


@translates("gelu")
def _gelu(recorder: Any, result: Any, input: Value, approximate: str = "none") -> Any:
    return _activation("gelu_tanh" if approximate == "tanh" else "gelu")(recorder, result, input)


@translates("selu")
def _selu(recorder: Any, result: Any, input: Value) -> Any:
    unscaled = recorder.graph.activation(input, "elu", 1.6732632423543772)
    return recorder.graph.activation(unscaled, "affine", 1.0507009873554805, 0)


@translates("prelu")
def _prelu(recorder: Any, result: Any, input: Value, weight: Any) -> Any:
    _real(weight)
    graph = recorder.graph
    x = graph.cast(input, result.dtype)
    negative = _multiply(recorder, result, graph.activation(x, "clamp", -math.inf, 0), weight)
    return graph.arithmetic("add", graph.activation(x, "relu"), negative, result.dtype)


# Arithmetic


def _constant(recorder: Any, tensor: torch.Tensor, dtype: torch.dtype) -> Value:
    """One row that stands for all."""
    if tensor.numel() != (tensor.shape[-1] if tensor.ndim else 1):
        raise Unsupported(f"combines features with a tensor of shape {tuple(tensor.shape)}")
    apply = recorder.operands.apply
    dtype = tensor.dtype if tensor.is_floating_point() else dtype
    row = apply(torch.Tensor.to, tensor, recorder.device, dtype)
    value = recorder.operands.number(row if row.ndim == 1 else apply(torch.reshape, row, (-1,)))
    node = recorder.graph.add("constant", once=True, value=value, channels=row.numel(), dtype=dtype)
    return Value(node, SINGLE_ROW, row.numel(), dtype)


def _combined(recorder: Any, result: Any, operator: str, a: Any, b: Any) -> Any:
    graph, dtype = recorder.graph, result.dtype
    if not dtype.is_floating_point:
        raise Unsupported(f"makes features of type {dtype}")
    if isinstance(a, (int, float)):  # so that the number comes second
        if operator == "subtract":
            return graph.activation(graph.cast(b, dtype), "affine", -1, a)
        if operator == "divide":
            b, operator = graph.activation(graph.cast(b, dtype), "power", -1), "multiply"
        a, b = b, a
    if isinstance(b, (int, float)):
        if operator == "divide":
            operator, b = "multiply", 1 / b if b else math.copysign(math.inf, b)
        numbers = {"add": (1, b), "subtract": (1, -b), "multiply": (b, 0)}[operator]
        return graph.activation(graph.cast(a, dtype), "affine", *numbers)
    a, b = (x if isinstance(x, Value) else _constant(recorder, x, dtype) for x in (a, b))
    if not recorder.is_batch and (level := max(a.level, b.level)) >= 0:
        a, b = (graph.broadcast(x, level) if x.level == ROW_PER_CLOUD else x for x in (a, b))
    return graph.arithmetic(operator, a, b, dtype)


def _times(recorder: Any, result: Any, x: Any, factor: Any) -> Any:
    if factor == 1:
        return x
    if isinstance(x, Value):
        return _combined(recorder, result, "multiply", x, factor)
    return recorder.operands.apply(torch.mul, x, factor) if torch.is_tensor(x) else x * factor


@translates("add", "radd")
def _add(recorder: Any, result: Any, input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return _combined(recorder, result, "add", input, _times(recorder, result, other, alpha))


@translates("sub", "subtract")
def _subtract(recorder: Any, result: Any, input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return _combined(recorder, result, "subtract", input, _times(recorder, result, other, alpha))


@translates("mul", "multiply", "rmul")
def _multiply(recorder: Any, result: Any, input: Any, other: Any) -> Any:
    return _combined(recorder, result, "multiply", input, other)


@translates("div", "divide", "true_divide", "truediv")
def _divide(recorder: Any, result: Any, input: Any, other: Any) -> Any:
    return _combined(recorder, result, "divide", input, other)


@translates("rsub")
def _subtract_from(recorder: Any, result: Any, input: Any, other: Any) -> Any:
    return _combined(recorder, result, "subtract", other, input)


@translates("rdiv", "rtruediv")
def _divide_into(recorder: Any, result: Any, input: Any, other: Any) -> Any:
    return _combined(recorder, result, "divide", other, input)


# Layers


@translates("linear")
def _linear(recorder: Any, result: Any, input: Value, weight: Any, bias: Any = None) -> Any:
    _real(weight, bias)
    return _matmul(recorder, result, input, recorder.operands.apply(torch.t, weight), bias=bias)


@translates("matmul", "mm")
def _matmul(recorder: Any, result: Any, input: Value, other: Any, *, bias: Any = None) -> Any:
    _real(other)
    if other.ndim != 2 or (bias is not None and bias.shape != other.shape[1:]):
        raise Unsupported(f"multiplies features by a tensor of shape {tuple(other.shape)}")
    weights = recorder.operands.apply(torch.unsqueeze, other, 0)
    return recorder.conv_node(_features(input), weights, None, bias, 1, result.dtype)


@translates("layer_norm")
def _layer_norm(
    recorder: Any,
    result: Any,
    input: Value,
    normalized_shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    _real(weight, bias)
    if not isinstance(normalized_shape, int) and len(normalized_shape) != 1:
        raise Unsupported("normalises over rows")
    number, x = recorder.operands.number, recorder.graph.cast(input, result.dtype)
    fields = {"weight": number(weight), "bias": number(bias), "epsilon": float(eps)}
    return recorder.graph.after(x, "layer_norm", **fields)


# Along the channels


def _widened(recorder: Any, x: Value) -> Any:
    return recorder.graph.cast(x, torch.promote_types(x.dtype, torch.float32))


def _softmax(logarithm: bool) -> Translation:
    def translate(
        recorder: Any, result: Any, input: Value, dim: Any = None, *_: Any, **__: Any
    ) -> Any:
        _expect_channels(-1 if dim is None else dim, result)
        graph, x = recorder.graph, _widened(recorder, input)
        x = graph.arithmetic("subtract", x, graph.reduce_channels(x, "max"), x.dtype)
        powers = graph.activation(x, "exp")
        total = graph.reduce_channels(powers, "sum")
        if logarithm:
            return graph.arithmetic("subtract", x, graph.activation(total, "log"), result.dtype)
        return graph.arithmetic("divide", powers, total, result.dtype)

    return translate


TRANSLATIONS.update(softmax=_softmax(False), log_softmax=_softmax(True))


@translates("sum")
def _sum(recorder: Any, result: Any, input: Value, dim: Any, keepdim: bool = False) -> Any:
    _expect_channels(dim, result)
    if not keepdim:
        raise Unsupported("reduces channels without keepdim=True")
    return recorder.graph.reduce_channels(recorder.graph.cast(input, result.dtype), "sum")


@translates("mean")
def _mean(recorder: Any, result: Any, input: Value, dim: Any, keepdim: bool = False) -> Any:
    wide = _widened(recorder, input)
    total = _sum(recorder, result.to(wide.dtype), wide, dim, keepdim)
    mean = recorder.graph.activation(total, "affine", 1 / input.channels, 0)
    return recorder.graph.cast(mean, result.dtype)


@translates("normalize")
def _normalize(
    recorder: Any, result: Any, input: Value, p: Any = 2, dim: Any = 1, eps: float = 1e-12
) -> Any:
    _expect_channels(dim, result)
    if p != 2:
        raise Unsupported(f"normalises by the norm of order {p}")
    graph, x = recorder.graph, _widened(recorder, input)
    squares = graph.reduce_channels(graph.activation(x, "power", 2), "sum")
    norm = graph.activation(graph.activation(squares, "clamp", eps * eps, math.inf), "sqrt")
    return graph.arithmetic("divide", x, norm, result.dtype)


@translates("cat", "concat", "concatenate")
def _cat(recorder: Any, result: Any, tensors: Any, dim: int = 0, *, axis: Any = None) -> Any:
    _expect_channels(dim if axis is None else axis, result)
    if len({_features(part).level for part in tensors}) > 1:
        raise Unsupported("joins features of different sets of rows")
    node = recorder.graph.add("cat", in_=tensors, dtype=result.dtype)
    return Value(node, tensors[0].level, result.shape[-1], result.dtype)


@translates("chunk", "split", "tensor_split")
def _split(recorder: Any, result: Any, input: Value, *args: Any, **kwargs: Any) -> Any:
    _expect_channels(args[1] if len(args) > 1 else kwargs.get("dim", 0), result[0])
    widths = [part.shape[-1] for part in result]
    firsts = accumulate(widths, initial=0)
    return [recorder.graph.slice(input, *run, input.dtype) for run in zip(firsts, widths)]  # noqa: B905


@translates("getitem")
def _index(recorder: Any, result: Any, input: Value, index: Any) -> Any:
    *rows, last = index if isinstance(index, tuple) else (index,)
    if input.level == ROW_PER_CLOUD and not recorder.is_batch and not rows and last in (0, None):
        return input  # the one cloud's row, with or without its axis
    if not isinstance(last, slice) or last.step not in (None, 1) or len(rows) > 1:
        raise Unsupported("indexes features by anything but a run of channels")
    if (rows and rows[0] not in (Ellipsis, slice(None))) or (not rows and result.ndim > 1):
        raise Unsupported("picks rows of features")
    first = last.indices(input.channels)[0]
    return recorder.graph.slice(input, first, result.shape[-1], input.dtype)


# Operations that leave the values as they are


@translates("to", "type", "type_as", "float", "half", "bfloat16", "double", "cpu", "cuda")
def _convert(recorder: Any, result: Any, input: Value, *_: Any, **__: Any) -> Any:
    if not isinstance(input, Value):  # as in `weight.type_as(features)`
        return recorder.operands.apply(torch.Tensor.to, input, result.device, result.dtype)
    if result.device != recorder.device:
        raise Unsupported(f"moves features to {result.device}")
    return recorder.graph.cast(input, result.dtype)


@translates("clone", "contiguous", "view", "reshape", "flatten", "unsqueeze", "positive", "pos")
def _same(recorder: Any, result: Any, input: Value, *_: Any, **__: Any) -> Any:
    """The recorder checks that the result has the shape of features."""
    return input


@translates("detach")
def _detach(recorder: Any, result: Any, input: Value) -> Any:
    return input._replace(detached=True)
