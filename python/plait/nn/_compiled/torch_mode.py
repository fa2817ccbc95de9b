"""Intercepts each of PyTorch's operations while a model is recorded, and records or refuses it."""

import inspect
import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from plait.nn._compiled.graph import ROW_PER_CLOUD, Unsupported, Value
from plait.nn._compiled.operands import replaced, tensors_in
from plait.nn._compiled.recorder import Recorder
from plait.nn._compiled.symbolic_sets import SAMPLE_ROWS, Indices
from plait.nn._compiled.torch_ops import TRANSLATIONS
from plait.nn._symbol import Symbol

# What these give does not depend on a tensor's values or on its number of rows.
_PROPERTIES = {
    *("dim", "ndim", "ndimension", "dtype", "device", "layout", "get_device", "_version"),
    *("is_cuda", "is_cpu", "is_meta", "is_sparse", "is_quantized", "is_nested", "is_inference"),
    *("is_floating_point", "is_complex", "is_contiguous", "element_size", "itemsize"),
}
_OF_REAL_TENSORS = {"shape", "size", "len", "numel", "stride", "requires_grad", "repr"}
_CONVERSIONS = (torch.Tensor.__float__, torch.Tensor.__int__)
_WRITERS = {"setitem", "batch_norm", "instance_norm", "embedding"}
_ON_COORDINATES = {
    *("float", "double", "half", "bfloat16", "to", "type", "type_as", "cat", "concat"),
    *("add", "radd", "sub", "rsub", "mul", "rmul", "div", "truediv"),
}
_OPERATORS_IN_PLACE = {"iadd", "isub", "imul", "idiv", "itruediv", "ipow", "iand", "ior", "ixor"}


def _name_of(function: Any, kwargs: dict[str, Any]) -> tuple[str, bool]:
    """An operation's plain name, and whether it works in place."""
    name: str = getattr(function, "__name__", str(function))
    if name in ("__get__", "__set__"):
        return function.__self__.__name__, name == "__set__"
    if name.startswith("__"):
        name = name.strip("_")
        return (name[1:], True) if name in _OPERATORS_IN_PLACE else (name, False)
    return name.removesuffix("_"), name.endswith("_") or bool(kwargs.get("inplace"))


class RecordingMode(TorchFunctionMode):
    """The mode under which a model runs on symbols."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._counter: torch.Tensor | None = None
        """The count of batches that the next batch norm is to raise."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name, in_place = _name_of(function, kwargs)
        tensors = list(tensors_in((args, kwargs)))
        symbols = [tensor for tensor in tensors if isinstance(tensor, Symbol)]
        if name in _PROPERTIES or (not symbols and name in _OF_REAL_TENSORS and not in_place):
            return function(*replaced(args, Symbol, lambda symbol: symbol.sample), **kwargs)
        if not tensors and name.startswith("_set_"):  # such as the switch of no_grad
            return function(*args, **kwargs)
        with self._recorder.recording():
            if kwargs.get("out") is not None:
                raise Unsupported(f"gives `{name}` the argument out")
            if not symbols:
                return self._on_real_tensors(function, name, in_place, args, kwargs)
            if name in ("shape", "size"):
                return self._size(symbols[0], *args[1:], **kwargs)
            if name in ("len", "numel", "nelement"):
                raise Unsupported("depends on a count of rows")
            if name in ("bool", "item", "tolist", "numpy", "index") or function in _CONVERSIONS:
                raise Unsupported("depends on the values of features or coordinates")
            if any(isinstance(symbol.value, Indices) for symbol in symbols):
                floating = None if in_place else self._as_features(function, name, args, kwargs)
                if floating is None:
                    return self._on_indices(function, name, args, kwargs)
                args = floating
            if name == "requires_grad" and not in_place:
                return False
            options = {k: v for k, v in kwargs.items() if k not in ("inplace", "out")}
            return self._on_features(function, name, in_place, args, options)

    def _size(self, symbol: Symbol, dim: int | None = None) -> Any:
        shape: tuple[Any, ...] = tuple(symbol.sample.shape)
        if isinstance(symbol.value, Indices) or len(shape) > 1:
            shape = (self._recorder.row_count(symbol), *shape[1:])
        return shape if dim is None else shape[dim]

    def _on_real_tensors(
        self, function: Any, name: str, in_place: bool, args: Any, kwargs: Any
    ) -> Any:
        first = args[0] if args else None
        if first is not None and first is self._counter and name in ("float", "item"):
            return math.nan  # the momentum is then NaN too, which marks a plain average
        if in_place and name == "add" and self._is_count(*args, **kwargs):
            self._counter = first  # the engine counts the batch
            return first
        if in_place or name in _WRITERS:
            raise Unsupported(f"changes a tensor of its own in place, by `{name}`")
        result = self._recorder.operands.apply(function, *args, **kwargs)
        if any(True for _ in tensors_in((args, kwargs))) and not list(tensors_in(result)):
            raise Unsupported(f"depends on the value of a parameter or buffer, by `{name}`")
        return result

    def _is_count(self, tensor: torch.Tensor, step: Any = None, **_: Any) -> bool:
        is_integer = tensor.ndim == 0 and tensor.dtype == torch.int64
        return is_integer and isinstance(step, int) and step == 1 and self._counter is None

    def expect_finished(self) -> None:
        """Refuses a count that no batch norm has taken over."""
        if self._counter is not None:
            raise self._recorder.refusal("counts in a tensor of its own, in place")

    def _as_features(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        """The arguments with coordinates as features, if the operation would make them floating."""
        if name not in _ON_COORDINATES or "rounding_mode" in kwargs:
            return None
        symbols = [t for t in tensors_in((args, kwargs)) if isinstance(t, Symbol)]
        if any(isinstance(s.value, Indices) and s.value.part != "coordinates" for s in symbols):
            return None
        if name in ("to", "type_as") and any(s is not args[0] for s in symbols if _is_integer(s)):
            return None  # the coordinates give their type to something else
        if any(_is_integer(t) for t in tensors_in(kwargs) if isinstance(t, Symbol)):
            return None
        samples, options = replaced((args, kwargs), Symbol, lambda symbol: symbol.sample)
        with torch.no_grad():
            result = function(*samples, **options)
        if not (isinstance(result, torch.Tensor) and result.is_floating_point()):
            return None

        def converted(symbol: Symbol) -> Symbol:
            value = self._recorder.points.coordinates(symbol, result.dtype)
            return symbol if value is None else self._recorder.symbol(value)

        return replaced(args, Symbol, converted)

    def _on_indices(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Coordinates can be handed on, and a row's cloud can pick its pooled features."""
        first: Any = args[0] if args else None
        rest = args[1:]
        held = getattr(first, "value", None)
        if name == "getitem" and isinstance(held, Value) and held.level == ROW_PER_CLOUD:
            index = rest[0].value if isinstance(rest[0], Symbol) else None
            if isinstance(index, Indices) and index.part == "clouds" and first.sample.ndim == 2:
                return self._recorder.broadcast(first, index.coordinate_set)
        if isinstance(held, Indices):
            if name in ("clone", "contiguous", "detach"):
                return first
            if name == "equal" and rest[0] is first:
                return True
            if name == "getitem" and held.part == "indices" and _is_first_column(rest[0]):
                return held.coordinate_set.clouds()
            if name in ("int", "long", "to"):
                sample = function(first.sample, *rest, **kwargs)
                if sample is first.sample or (
                    held.part == "clouds" and sample.dtype == torch.int64
                ):
                    return first
        raise Unsupported(f"computes with coordinates, by `{name}`")

    def _on_features(self, function: Any, name: str, in_place: bool, args: Any, kwargs: Any) -> Any:
        special = {"batch_norm": self._batch_norm, "dropout": self._dropout}.get(name)
        if special is None and name not in TRANSLATIONS:
            raise Unsupported(f"uses `{name}`, which the engine does not have")
        values, options = replaced((args, kwargs), Symbol, self._recorder.value_of)
        first = args[0] if args else next(tensors_in(kwargs))
        if in_place and not isinstance(first, Symbol):
            raise Unsupported(f"changes a tensor of its own in place, by `{name}`")
        translation: Any
        leading: tuple[Any, ...]
        if special is not None:  # running these on the samples would change the model's state
            sample, translation, leading = first.sample.clone(), special, ()
        else:
            samples, sample_options = replaced((args, kwargs), Symbol, lambda symbol: symbol.sample)
            with torch.no_grad():
                sample = function(*samples, **sample_options)
            translation, leading = TRANSLATIONS[name], (self._recorder, sample)
        try:
            inspect.signature(translation).bind(*leading, *values, **options)
        except TypeError:
            raise Unsupported(f"gives `{name}` an argument that the engine does not have") from None
        result = translation(*leading, *values, **options)
        if isinstance(result, list):
            return tuple(
                self._result(name, first, *pair) for pair in zip(sample, result, strict=True)
            )
        if not isinstance(result, Value):
            return first if result is None else result
        return (
            self._overwrite(first, result)
            if in_place
            else self._result(name, first, sample, result)
        )

    def _result(self, name: str, first: Any, sample: torch.Tensor, value: Value) -> Symbol:
        is_one_cloud = value.level == ROW_PER_CLOUD and not self._recorder.is_batch
        shapes = [(1, value.channels), (value.channels,)] if is_one_cloud else []
        if (
            sample.shape not in (shapes or [(SAMPLE_ROWS, value.channels)])
            or sample.dtype != value.dtype
        ):
            raise Unsupported(f"gives features another form than [rows, channels], by `{name}`")
        if isinstance(first, Symbol) and sample is first.sample:
            return first
        symbol = Symbol(self._recorder, sample, self._recorder.in_grad_mode(value))
        if isinstance(first, Symbol) and sample.untyped_storage() is first.sample.untyped_storage():
            symbol.views = first.views
            symbol.views.append(symbol)
        return symbol

    def _overwrite(self, symbol: Symbol, value: Value) -> Symbol:
        """Gives a symbol a new value. Its other views keep up only if they are the same rows."""
        old = symbol.value
        if not (torch.is_grad_enabled() or old.detached or value.detached):
            raise Unsupported("changes features in place under no_grad")
        value = self._recorder.in_grad_mode(self._recorder.graph.cast(value, old.dtype))
        for view in symbol.views:
            view.value = value if view.value == old else None
        return symbol

    def _dropout(self, input: Value, p: float = 0.5, training: bool = True) -> Value | None:
        if not training or p == 0:
            return None
        self._recorder.has_dropout = True
        return self._recorder.graph.after(input, "dropout", probability=float(p))

    def _batch_norm(
        self,
        input: Value,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Value:
        if not training:
            self.expect_finished()
        for vector in (running_mean, running_var, weight, bias):
            if isinstance(vector, Value):
                raise Unsupported("uses features as a layer's weights")
            if vector is not None and vector.shape != (input.channels,):
                raise Unsupported(
                    f"gives {input.channels} channels to a batch norm of {len(vector)}"
                )
        number, counter, self._counter = self._recorder.operands.number, self._counter, None
        statistics = {
            "running_mean": number(running_mean),
            "running_variance": number(running_var),
            "batches": number(counter),
        }
        trains = {"training": True, "momentum": -1.0 if math.isnan(momentum) else float(momentum)}
        return self._recorder.graph.after(
            input,
            "batch_norm",
            weight=number(weight),
            bias=number(bias),
            epsilon=float(eps),
            falls_back=(training and self._recorder.falls_back and running_mean is not None)
            or None,
            **statistics,
            **(trains if training else {}),
        )


def _is_integer(symbol: Symbol) -> bool:
    return isinstance(symbol.value, Indices)


def _is_first_column(index: Any) -> bool:
    if not (isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], int)):
        return False
    return index[1] == 0 and (index[0] is Ellipsis or index[0] == slice(None))
