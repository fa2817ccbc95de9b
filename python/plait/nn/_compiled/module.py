"""`compile`, and the module that it returns."""

from collections.abc import Sequence
from typing import Any

import torch

from plait import _core
from plait._files import AnyPath
from plait._pickled import State, fields_of, state_of
from plait.nn._arguments import expect_floating
from plait.nn._compiled.autograd import NAME, run_trace
from plait.nn._compiled.guards import input_key
from plait.nn._compiled.in_graph import run_in_graph
from plait.nn._compiled.saving import save
from plait.nn._compiled.trace import Input, Trace
from plait.nn._compiled.watch import Watch
from plait.nn._container import Container
from plait.nn._one_graph import in_one_graph

_MAX_TRACES = 32
_SHARED = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")


class CompiledModule(torch.nn.Module):
    """A model that runs in Plait's engine. `compile` makes one.

    It shares the model's parameters, buffers and submodules, and has its `state_dict` keys.

    Args:
        model: The model, which stays available as `original`.
    """

    original: torch.nn.Module

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.__dict__.update({name: vars(model)[name] for name in _SHARED}, original=model)
        self._traces: list[tuple[Any, Trace]] = []  # the latest first
        self._slabs = _core.SlabCache()
        self._watch = Watch(model)

    @property
    def training(self) -> bool:
        """The model's own mode."""
        return bool(self.original.training)

    @training.setter
    def training(self, mode: bool) -> None:
        if "original" in vars(self):
            self.original.training = mode

    def train(self, mode: bool = True) -> "CompiledModule":
        """Calls the model's own `train`.

        Args:
            mode: True for training, and False for evaluation.

        Returns:
            This module.
        """
        self.original.train(mode)
        return self

    def _apply(self, *args: Any, **kwargs: Any) -> "CompiledModule":
        self.original._apply(*args, **kwargs)
        return self

    def _save_to_state_dict(self, *args: Any) -> None:
        self.original._save_to_state_dict(*args)

    def _load_from_state_dict(self, *args: Any) -> None:
        self.original._load_from_state_dict(*args)

    def _trace_for(self, key: Any, x: Any, features: torch.Tensor, sets: Any) -> Trace:
        clouds, traces = sets[0].batch_size, self._traces
        for place, (known, trace) in enumerate(traces):
            if known == key and trace.batch_size in (None, clouds) and trace.snapshot.holds():
                if place > 0:
                    self._traces = [traces[place], *traces[:place], *traces[place + 1 :]]
                return trace
        expect_floating(NAME, "features", features.dtype)
        form = features.shape[1], features.dtype, features.device
        trace = Trace(self.original, Input(x, sets, clouds, *form, torch.is_grad_enabled()))
        self._traces = [(key, trace), *traces[: _MAX_TRACES - 1]]
        return trace

    def forward(self, x: Any) -> Any:
        """Runs the model in one native call.

        Args:
            x: A sparse tensor, as the model takes it.

        Returns:
            What the model returns.
        """
        if in_one_graph() and isinstance(x, Container):
            return run_in_graph(self, x)
        return self._run(x)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _run(self, x: Any) -> Any:
        features, sets = _parts_of(NAME, x)
        if not x._suits_engine(sets[0]):
            return self.original(x)
        key = input_key(x, features, sets)
        # Inference changes nothing, so the model's attributes are compared afterwards, while a GPU
        # works.
        if (latest := self._latest_inference(key, sets)) is not None:
            try:
                result = run_trace(latest, features, sets, self._slabs)
            except Exception:
                if latest.snapshot.holds():
                    raise
            else:
                if latest.snapshot.holds():
                    return result
        return run_trace(self._trace_for(key, x, features, sets), features, sets, self._slabs)

    def _latest_inference(self, key: Any, sets: Any) -> Trace | None:
        """The latest trace, if it suits the input and has no effect but its results."""
        if not self._traces or torch.is_grad_enabled():
            return None
        known, trace = self._traces[0]
        suits = known == key and trace.batch_size in (None, sets[0].batch_size)
        return trace if suits and trace.is_pure else None

    def save(
        self,
        path: AnyPath,
        *,
        voxel_size: Any = None,
        fields: Sequence[str | float] | None = None,
        classes: Sequence[str] | None = None,
        origin: Any = None,
        crop: Any = None,
        max_points: int | None = None,
        axes: Sequence[str] | None = None,
    ) -> None:
        """Writes the model as it runs after `eval()`, for `plait.Network` and `plait run`.

        The network takes inputs with the axes, stride and `spatial_shape` of the latest one.

        Args:
            path: The file, whose name ends in .plait.
            voxel_size: A voxel's edge, or one each for x, y and z. With it, the network also takes
                raw points.
            fields: For each input channel, the point field whose mean in a voxel it is, such as "z"
                or "intensity", or else a constant number.
            classes: A name for each channel of the result.
            origin, crop, max_points: As for `plait.voxelize`, in the order x, y, z.
            axes: The field that each column of the coordinates comes from. They default to x, y and
                z, but a spconv model must name them, since its order is often z, y, x.

        Raises:
            ValueError: If the model needs more than one input, or is random or changes itself even
                after `eval()`.
        """
        if not self._traces:
            raise ValueError("save: call the model once first, so that its input's form is known")
        grid = {"origin": origin, "crop": crop, "max_points": max_points, "axes": axes}
        points = {"voxel_size": voxel_size, "fields": fields, **grid}
        save(self.original, self._traces[0][1].input, path, classes, points)

    def __getstate__(self) -> State:
        return state_of(model=self.original)

    def __setstate__(self, state: State) -> None:
        CompiledModule.__init__(self, fields_of(NAME, state)["model"])


def _parts_of(owner: str, x: Any) -> tuple[torch.Tensor, Any]:
    if not isinstance(x, Container):
        raise TypeError(f"{owner}: the input must be a sparse tensor, got {type(x).__name__}")
    features, sets = x._parts()
    for given in sets:
        given.guard.check(values=True)
    return features, sets


def compile(model: torch.nn.Module, example: Any) -> CompiledModule:
    """Hands a model to Plait's engine, which runs all of its layers in one native call.

    The model is recorded by running it once on stand-ins for the example, which changes no
    parameter or running statistic. It is recorded again whenever its mode, its attributes, autocast
    or the form of its input changes.

    Args:
        model: A module that takes one sparse tensor.
        example: Such a tensor, of `plait.nn` or `plait.compat`. Its values do not matter.

    Returns:
        A module that gives the model's results, for any cloud, and shares its parameters.

    Raises:
        ValueError: If the model does something that the engine cannot. It names the operation and
            the module.

    Examples:
        >>> import torch
        >>> from plait import nn
        >>> model = torch.nn.Sequential(nn.SparseConv(1, 1, 8, 3), nn.BatchNorm(8), nn.ReLU())
        >>> x = nn.SparseTensor(torch.tensor([[1.0], [2], [3]]), torch.tensor([[0], [1], [3]]))
        >>> fast = nn.compile(model.eval(), x)
        >>> torch.allclose(fast(x).F, model(x).F, atol=1e-6)
        True
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"compile: model must be a torch.nn.Module, got {type(model).__name__}")
    compiled = CompiledModule(model.original if isinstance(model, CompiledModule) else model)
    features, sets = _parts_of("compile", example)
    if not example._suits_engine(sets[0]):
        raise ValueError(
            "compile: an example of spconv's must have no rows that share a cell, and one of "
            "MinkowskiEngine's must have no empty cloud and not be a global pool's"
        )
    compiled._trace_for(input_key(example, features, sets), example, features, sets)
    return compiled
