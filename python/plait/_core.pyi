"""The types of the compiled module, which is built from python/bindings.

The public wrappers hold the defaults and the documentation, so every argument here is required. A
device is a GPU's number, or -1 for the CPU. tests/python/test_core_stub.py compares this file with
the module.
"""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray

_Array = TypeVar("_Array")  # of NumPy, PyTorch, CuPy or JAX
_DType: TypeAlias = Any  # of NumPy or PyTorch, or a name; None asks for the default
_Exported: TypeAlias = Any  # an object with __dlpack__, which owns memory of Plait's
_Small: TypeAlias = Any  # a few values, as a list or as an array of any library
_Integers: TypeAlias = int | Sequence[int] | NDArray[Any]
_Reals: TypeAlias = float | Sequence[float] | NDArray[Any]
_Shape: TypeAlias = tuple[int, ...]

# The build and the machine

version: str

def cuda_unavailable_reason() -> str | None: ...
def cuda_inventory() -> tuple[str | None, list[str]]: ...
def instruction_set() -> str: ...
def threads() -> int: ...
def upload(array: Any, *, device: int) -> _Exported: ...
def download(array: Any) -> _Exported: ...

# Coordinates

def arg_sort_coordinates(
    coordinates: _Array,
    *,
    batch_dims: _Small,
    dtype: _DType,
    enable_flattening: bool,
    bounds: tuple[_Integers, _Integers] | None,
    validate: bool,
) -> _Array: ...
def build_sorted_index(
    coordinates: _Array,
    *,
    batch_dims: _Small,
    dtype: _DType,
    enable_flattening: bool,
    bounds: tuple[_Integers, _Integers] | None,
    validate: bool,
) -> _Array: ...
def query_sorted_index_with_offsets(
    sources: _Array,
    targets: _Array,
    offsets: _Small,
    *,
    source_batch_dims: _Small,
    target_batch_dims: _Small,
    index_dtype: _DType,
    validate: bool,
) -> _Array: ...
def kernel_offsets(
    *, ndim: int, kernel_size: _Integers, stride: _Integers, dilation: _Integers, layout: str
) -> _Exported: ...
def unique_coordinates(
    coordinates: _Array, *, batch_dims: _Small, validate: bool
) -> tuple[_Array, _Array]: ...
def downsample(
    coordinates: _Array, *, stride: _Integers, batch_dims: _Small, validate: bool
) -> tuple[_Array, _Array, _Array | None]: ...
def voxelize(
    points: _Array,
    *,
    voxel_size: _Reals,
    features: _Array | None,
    batch_dims: _Small,
    origin: _Reals | None,
    crop: tuple[_Reals, _Reals] | None,
    reduce: str,
    max_points: int | None,
    max_voxels: int | None,
    validate: bool,
) -> tuple[_Array, _Array | None, _Array, _Array, _Array | None]: ...
def window_outputs(
    coordinates: _Array,
    *,
    kernel_size: _Integers,
    stride: _Integers,
    padding: _Integers,
    dilation: _Integers,
    shape: _Integers | None,
    batch_dims: _Small,
    validate: bool,
) -> tuple[_Array, _Array | None]: ...
def prune_coordinates(
    coordinates: _Array, mask: _Array, *, batch_dims: _Small, validate: bool
) -> tuple[_Array, _Array, _Array | None]: ...
def interpolation_map(
    coordinates: _Array,
    points: _Array,
    *,
    batch_dims: _Small,
    point_batch_dims: _Small,
    point_clouds: _Array | None,
    voxel_size: _Reals,
    stride: _Integers,
    multilinear: bool,
    dtype: _DType,
    validate: bool,
) -> tuple[_Array, _Array | None]: ...

# Sparse convolution

class ConvPlan:
    @property
    def kernel_volume(self) -> int: ...
    @property
    def num_sources(self) -> int: ...
    @property
    def num_targets(self) -> int: ...
    def prepare_gradients(self) -> None: ...

def make_conv_plan(kernel_map: Any, *, num_sources: int, validate: bool) -> ConvPlan: ...
def sparse_conv(
    features: _Array,
    weights: _Array,
    plan: ConvPlan,
    *,
    bias: _Array | None,
    groups: int,
    tf32: bool,
) -> _Array: ...
def sparse_conv_input_grad(
    output_grad: _Array, weights: _Array, plan: ConvPlan, *, groups: int, tf32: bool
) -> _Array: ...
def sparse_conv_weight_grad(
    features: _Array, output_grad: _Array, plan: ConvPlan, *, groups: int, tf32: bool
) -> _Array: ...
def conv_layer(
    features: _Array,
    weights: _Array,
    bias: _Array | None,
    plan: ConvPlan,
    groups: int,
    out_first: bool,
    tf32: bool,
) -> _Array: ...
def conv_layer_grad(
    output_grad: _Array,
    features: _Array | None,
    weights: _Array,
    plan: ConvPlan,
    reverse: ConvPlan | None,
    groups: int,
    out_first: bool,
    tf32: bool,
    wanted: Sequence[bool],
) -> tuple[_Array | None, _Array | None, _Array | None]: ...

# Pooling

def sparse_pool(
    features: _Array, kernel_map: _Array, *, reduce: str, weights: _Array | None, keep_argmax: bool
) -> tuple[_Array, _Array | None]: ...
def sparse_pool_grad(
    output_grad: _Array,
    kernel_map: _Array,
    *,
    num_sources: int,
    reduce: str,
    argmax: _Array | None,
    weights: _Array | None,
) -> _Array: ...
def segment_reduce(
    features: _Array,
    boundaries: _Small,
    *,
    reduce: str,
    order: _Array | None,
    keep_argmax: bool,
    validate: bool,
) -> tuple[_Array, _Array | None]: ...
def segment_reduce_grad(
    output_grad: _Array,
    boundaries: _Small,
    *,
    rows: int,
    reduce: str,
    argmax: _Array | None,
    order: _Array | None,
    validate: bool,
) -> _Array: ...
def to_dense(
    features: _Array,
    coordinates: _Array,
    *,
    shape: _Integers,
    batch_dims: _Small,
    order: _Array | None,
    origin: _Integers,
    stride: _Integers,
    channels_first: bool,
    validate: bool,
) -> _Array: ...
def to_dense_grad(
    output_grad: _Array,
    coordinates: _Array,
    *,
    batch_dims: _Small,
    order: _Array | None,
    origin: _Integers,
    stride: _Integers,
    channels_first: bool,
    validate: bool,
) -> _Array: ...

# Space-filling curves

class Scan:
    def num_accesses(self) -> int: ...
    def scalars_per_vector(self) -> int: ...
    def lengths(self) -> _Shape: ...
    def scalars_per_access(self) -> _Shape: ...
    def access_lengths(self) -> _Shape: ...
    def dim_access_order(self) -> _Shape: ...
    def ordered_access_lengths(self) -> _Shape: ...
    def to_index_adaptor(self, i: int) -> _Shape: ...
    def index(self, i: int) -> _Shape: ...
    def forward_step(self, i: int) -> _Shape: ...
    def backward_step(self, i: int) -> _Shape: ...
    def step_between(self, a: int, b: int) -> _Shape: ...
    def position(self, index: _Integers) -> int: ...
    def indices(self) -> _Exported: ...

def make_scan(
    *,
    lengths: _Integers,
    access_order: _Integers | None,
    scalars_per_access: _Integers | None,
    snake: bool,
) -> Scan: ...
def curve_keys(
    coordinates: _Array, *, depth: int, curve: str, batch_dims: _Small, validate: bool
) -> _Array: ...
def curve_coordinates(
    keys: _Array, *, ndim: int, depth: int, curve: str, validate: bool
) -> _Array: ...

# Nearest neighbours. A search gives the distances and the indices.

class KnnIndex:
    @property
    def shape(self) -> tuple[int, int]: ...
    def arrays(self) -> tuple[Any, Any]: ...
    def add(self, rows: Any) -> None: ...
    def query(
        self,
        queries: _Array,
        *,
        k: int,
        metric: str | None,
        exclude_self: bool,
        query_batch_dims: _Small,
        allowed: _Small,
        index_dtype: _DType,
        validate: bool,
    ) -> tuple[_Array, _Array]: ...
    def radius(
        self,
        queries: _Array,
        *,
        radius: float,
        max_neighbors: int,
        metric: str | None,
        exclude_self: bool,
        query_batch_dims: _Small,
        allowed: _Small,
        index_dtype: _DType,
        validate: bool,
    ) -> tuple[_Array, _Array]: ...

def build_knn_index(
    references: Any, *, batch_dims: _Small, metric: str, algorithm: str, validate: bool
) -> KnnIndex: ...
def knn(
    queries: _Array,
    references: _Array,
    *,
    k: int,
    metric: str,
    algorithm: str,
    exclude_self: bool,
    query_batch_dims: _Small,
    reference_batch_dims: _Small,
    allowed: _Small,
    index_dtype: _DType,
    validate: bool,
) -> tuple[_Array, _Array]: ...
def radius_neighbors(
    queries: _Array,
    references: _Array,
    *,
    radius: float,
    max_neighbors: int,
    metric: str,
    algorithm: str,
    exclude_self: bool,
    query_batch_dims: _Small,
    reference_batch_dims: _Small,
    allowed: _Small,
    index_dtype: _DType,
    validate: bool,
) -> tuple[_Array, _Array]: ...
def radius_graph(
    queries: _Array,
    references: _Array,
    *,
    radius: Any,
    inclusive: bool,
    metric: str,
    algorithm: str,
    exclude_self: bool,
    query_batch_dims: _Small,
    reference_batch_dims: _Small,
    allowed: _Small,
    index_dtype: _DType,
    validate: bool,
) -> tuple[_Array, _Array, _Array]: ...
def radius_graph_in(
    index: KnnIndex,
    queries: _Array,
    *,
    radius: Any,
    inclusive: bool,
    metric: str | None,
    exclude_self: bool,
    query_batch_dims: _Small,
    allowed: _Small,
    index_dtype: _DType,
    validate: bool,
) -> tuple[_Array, _Array, _Array]: ...
def radius_graph_entries(offsets: _Array, indices: _Array) -> _Array: ...
def farthest_points(
    points: _Array, *, count: Sequence[int], start: Sequence[int], batch_dims: _Small
) -> tuple[_Array, _Array]: ...
def kmeans(
    points: _Array, *, k: int, iterations: int, init: _Small, seed: int, device: int | None
) -> tuple[_Array, _Array, float]: ...

# Self-organizing maps and EmbedSOM

def train_som(
    points: _Array,
    *,
    shape: _Integers,
    epochs: int,
    radii: _Reals | None,
    init: _Small,
    seed: int,
    device: int | None,
    validate: bool,
) -> tuple[_Array, _Array]: ...
def embedsom(
    points: _Array,
    landmarks: _Array,
    layout: _Small,
    *,
    k: int | None,
    boost: float,
    adjust: float,
    device: int | None,
    validate: bool,
) -> _Array: ...
def metacluster(landmarks: _Array, *, n: int) -> _Array: ...
def logicle(
    values: _Array, *, top: float, width: float, decades: float, extra_decades: float
) -> _Array: ...
def som_first_radius(shape: _Integers) -> float: ...
def som_starting_ranks(*, available: int, count: int, seed: int) -> list[int]: ...
def som_totals(points: _Array, landmarks: _Array) -> _Array: ...
def som_move(landmarks: _Array, totals: _Array, *, shape: _Integers, radius: float) -> _Array: ...

# Permutation. The operands of a plan are arrays or addresses.

class Completion:
    def wait(self) -> None: ...
    def done(self) -> bool: ...
    def cancelled(self) -> bool: ...

class PermutationPlan:
    def __init__(
        self,
        *,
        extent_a: _Integers,
        mode_a: _Integers,
        mode_b: _Integers,
        letters: bool,
        dtype: _DType,
        op: str,
        out_dtype: _DType,
        order: str,
        blocking: bool,
        stream: int | None,
        device: int | None,
    ) -> None: ...
    def extent_a(self) -> _Shape: ...
    def extent_b(self) -> _Shape: ...
    def execute(self, a: Any, b: Any, *, alpha: complex, beta: complex) -> None: ...
    def execute_async(
        self, a: Any, b: Any, *, alpha: complex, beta: complex, cancelled: bool
    ) -> Completion: ...
    def close(self) -> None: ...

def permute(
    a: _Array,
    axes: _Integers | str,
    *,
    alpha: complex,
    beta: complex,
    op: str,
    dtype: _DType,
    out: _Array | None,
) -> _Array: ...

# Sparse formats

# The kind of a level's expression, its dimension and its operand, and then the level format, its
# properties and its number.
_Level: TypeAlias = tuple[int, int, int, int, list[int], int]

class Format:
    @staticmethod
    def make(*, dimensions: Sequence[str], levels: Sequence[_Level], name: str) -> Format: ...
    @staticmethod
    def parse(text: str) -> Format: ...
    def parts(self) -> tuple[list[str], list[_Level]]: ...
    def name(self) -> str: ...
    def text(self) -> str: ...
    def equals(self, other: Format) -> bool: ...
    def is_identity(self) -> bool: ...
    def is_ordered(self) -> bool: ...
    def is_unique(self) -> bool: ...
    def level_extents(self, shape: _Integers) -> _Shape: ...
    def dim2lvl(self, indices: _Integers, *, as_size: bool) -> _Shape: ...
    def lvl2dim(self, indices: _Integers) -> _Shape: ...

def named_format(name: str, arguments: _Integers) -> Format: ...

# Sparse tensors. `operation` is the name that errors give.

class _Storage(Protocol):
    """A plait.sparse._storage.Storage."""

    @property
    def tensor_format(self) -> Any: ...
    @property
    def arrays(self) -> list[Any]: ...

# The fields of a Storage after its format: arrays, shapes, shape, index_type, dtype and device.
_Fields: TypeAlias = tuple[list[Any], list[_Shape], _Shape, str, str, int]

def sparse_from_levels(
    *,
    format: Format,
    shape: _Integers,
    pos: Sequence[Any],
    crd: Sequence[Any],
    val: Any,
    validate: bool,
) -> _Fields: ...
def sparse_from_coo(
    coordinates: Any, values: Any, *, shape: _Integers, duplicates: str, validate: bool
) -> _Fields: ...
def sparse_from_kernel_map(kernel_map: Any, *, num_sources: int, validate: bool) -> _Fields: ...
def sparse_from_neighbors(
    distances: Any, indices: Any, *, num_references: int, validate: bool
) -> _Fields: ...
def sparse_convert(
    tensor: _Storage,
    *,
    format: Format,
    index_type: _DType,
    dtype: _DType,
    drop_zeros: bool,
    validate: bool,
) -> _Fields: ...
def sparse_clone(tensor: _Storage) -> _Fields: ...
def sparse_copy(*, target: _Storage, source: _Storage) -> None: ...
def sparse_to_dense(tensor: _Storage) -> Any: ...
def sparse_get_value(tensor: _Storage, index: _Integers) -> int | float | complex | None: ...
def sparse_expect_usable(operation: str, storage: _Storage) -> None: ...
def sparse_empty_like(like: _Array, *, index_type: str) -> _Array: ...
def sparse_copy_array(operation: str, array: _Array) -> _Array: ...
def sparse_is_unchanged(operation: str, array: Any, *, snapshot: Any) -> bool | None: ...
def parse_lines(
    text: NDArray[Any],
    *,
    extents: _Integers,
    base: int,
    dtype: _DType,
    first_line: int,
    declared: int,
) -> tuple[NDArray[Any], Any]: ...
def format_lines(coordinates: NDArray[Any], values: NDArray[Any]) -> bytes: ...

# Text tables

def survey_table(text: NDArray[Any]) -> tuple[int, bool, bool]: ...
def parse_table_rows(
    text: NDArray[Any],
    numbers: NDArray[Any],
    *,
    separator: str,
    decimal: str,
    is_label: NDArray[Any],
    least: int,
    counted: bool,
    missing: set[str],
) -> tuple[NDArray[Any], bytes, list[bytes], NDArray[Any]]: ...

# Sparse algebra

def sparse_transposed_format(format: Format, axes: _Integers) -> tuple[_Shape, Format | None]: ...
def sparse_transposed_copy(tensor: _Storage, axes: _Integers) -> tuple[Format, _Fields]: ...
def sparse_coordinates(tensor: _Storage) -> tuple[Any, Any]: ...
def sparse_negative(a: _Storage) -> _Fields: ...
def sparse_abs(a: _Storage) -> _Fields: ...
def sparse_conj(a: _Storage) -> _Fields: ...
def sparse_add(a: _Storage, b: _Storage) -> _Fields: ...
def sparse_subtract(a: _Storage, b: _Storage) -> _Fields: ...
def sparse_multiply(a: _Storage, b: _Storage) -> _Fields: ...
def sparse_scale(a: _Storage, b: Any, *, divides: bool, host_scalar: bool) -> _Fields: ...
def sparse_sum(tensor: _Storage, *, axis: _Integers | None) -> tuple[Any, _Shape]: ...
def sparse_diagonal(tensor: _Storage, *, k: int) -> tuple[Any, _Shape]: ...
def sparse_triangle(tensor: _Storage, *, k: int, upper: bool) -> _Fields: ...
def sparse_index(tensor: _Storage, subscripts: Sequence[Any]) -> _Fields: ...

# Sparse products

_Settings: TypeAlias = Any  # a plait.sparse._settings.Settings

class MatmulPlan:
    def __init__(self, a: _Storage, b: Any, settings: _Settings) -> None: ...
    def execute(self, b: _Array, c: _Array | None) -> _Array | None: ...

def matmul(a: _Storage, b: _Array, c: _Array | None, settings: _Settings) -> _Array: ...
def matmul_compressed(
    pos: Any, crd: Any, val: Any, shape: _Shape, by_rows: bool, b: Any, c: Any, settings: _Settings
) -> Any | None: ...
def check_matmul(operation: str, a: _Storage, b: Any, c: Any, settings: _Settings) -> None: ...
def uncaptured_stream(array: Any) -> int | None: ...

_Product: TypeAlias = tuple[tuple[Any, Any, Any], int, str, str]  # arrays, entries and types

class SpgemmPlan:
    def __init__(
        self, a: _Storage, b: _Storage, mask: _Storage | None, settings: _Settings
    ) -> None: ...
    def pattern(self) -> _Product: ...
    def values(self, a: _Storage, b: _Storage, pos: Any, crd: Any) -> Any: ...

def spgemm(a: _Storage, b: _Storage, mask: _Storage | None, settings: _Settings) -> _Product: ...
def check_spgemm(a: _Storage, b: _Storage, mask: _Storage | None, settings: _Settings) -> None: ...
def has_fixed_pattern(format: Format) -> bool: ...
def sddmm(a: _Storage, x: _Array, y: _Array) -> _Array: ...
def sparse_softmax(a: _Storage, axis: int) -> Any: ...
def sparse_row_totals(a: _Storage, axis: int) -> Any: ...

# Levels and the network engine

_Cells: TypeAlias = tuple[Any, Any, Any, _Shape | None]  # sorted rows, boundaries, order and shape

def sort_level(
    owner: str,
    rows: _Array,
    *,
    batch_dims: _Small,
    has_clouds: bool,
    clouds: int | None,
    shape: _Shape | None,
    allows_duplicates: bool,
) -> tuple[
    _Array, _Array | None, _Array | None, bool, bool, tuple[_Array, _Array, _Array | None]
]: ...
def next_level(
    owner: str,
    level: _Cells,
    stride: _Shape,
    size: _Shape | None,
    padding: _Shape | None,
    dilation: _Shape | None,
    input_scale: _Shape | None,
    input_shift: _Shape | None,
    output_scale: _Shape | None,
    shape: _Shape | None,
) -> tuple[Any, Any]: ...
def level_indices(level: _Cells) -> tuple[Any, Any]: ...
def united_level(first: _Cells, second: _Cells) -> tuple[Any, Any]: ...
def level_map(
    sources: _Cells,
    targets: _Cells,
    offsets: bytes,
    *,
    source_scale: _Shape | None,
    target_scale: _Shape | None,
) -> Any: ...

class SlabCache:
    def __init__(self) -> None: ...

def batch_norm(
    features: _Array,
    weight: _Array | None,
    bias: _Array | None,
    running_mean: _Array | None,
    running_var: _Array | None,
    batches: _Array | None,
    *,
    batch_statistics: bool,
    epsilon: float,
    momentum: float,
    keep: bool,
    relu: bool,
) -> tuple[_Array, _Array | None]: ...
def batch_norm_grad(
    output_grad: _Array,
    features: _Array,
    coefficients: _Array,
    *,
    batch_statistics: bool,
    wanted: Sequence[bool],
    relu: bool,
) -> tuple[_Array | None, _Array | None, _Array | None]: ...
def instance_norm(
    features: _Array,
    weight: _Array | None,
    bias: _Array | None,
    *,
    boundaries: _Array,
    order: _Array | None,
    epsilon: float,
) -> tuple[_Array, _Array]: ...
def instance_norm_grad(
    output_grad: _Array,
    features: _Array,
    weight: _Array | None,
    moments: _Array,
    *,
    boundaries: _Array,
    order: _Array | None,
    wanted: Sequence[bool],
) -> tuple[_Array | None, _Array | None, _Array | None]: ...
def holds_same(containers: list[Any], seen: list[Any]) -> bool: ...

class Program:
    def __init__(self, graph: str) -> None: ...
    @property
    def steps(self) -> int: ...
    def run(
        self,
        features: _Array,
        *,
        levels: Sequence[_Cells],
        operands: Sequence[_Array],
        layouts: Sequence[tuple[int, Sequence[int]]],
        slabs: SlabCache,
        wants_gradient: Sequence[bool],
        seed: int,
        tf32: bool,
    ) -> tuple[list[_Array], list[tuple[_Array, _Array | None]], Tape | None]: ...

class Tape:
    @property
    def differentiable(self) -> list[bool]: ...
    @property
    def places_read(self) -> list[int]: ...
    def backward(
        self, result_grads: Sequence[_Array | None], *, operands: Sequence[_Array], keep: bool
    ) -> list[_Array | None]: ...

# Saved networks. A result is its features, its coordinates and its batch_dims.

class Network:
    def __init__(
        self, content: NDArray[Any], *, device: int, dtype: _DType, tf32: bool
    ) -> None: ...
    def describe(self) -> dict[str, Any]: ...
    def run(
        self, features: Any, coordinates: Any, *, batch_dims: _Small, result_dtype: _DType
    ) -> list[tuple[Any, Any, Any]]: ...
    def run_points(
        self, points: Any, *, batch_dims: _Small, result_dtype: _DType
    ) -> tuple[list[tuple[Any, Any, Any]], Any]: ...
