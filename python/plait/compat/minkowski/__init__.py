"""MinkowskiEngine's interface: `import plait.compat.minkowski as ME`."""

import plait.nn as _nn  # noqa: F401  # first, since it says what to install without PyTorch
from plait._pickled import publish as _publish
from plait.compat._unsupported import refusing as _refusing
from plait.compat.minkowski import (
    MinkowskiFunctional,
    MinkowskiOps,
    MinkowskiPooling,
    modules,
    utils,
)
from plait.compat.minkowski._broadcast import (
    MinkowskiBroadcast,
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastConcatenation,
    MinkowskiBroadcastMultiplication,
)
from plait.compat.minkowski._convolution import (
    MinkowskiChannelwiseConvolution,
    MinkowskiConvolution,
    MinkowskiConvolutionTranspose,
    MinkowskiGenerativeConvolutionTranspose,
)
from plait.compat.minkowski._functions import cat, to_sparse
from plait.compat.minkowski._kernel import KernelGenerator
from plait.compat.minkowski._layers import MinkowskiLinear, MinkowskiNetwork, MinkowskiToFeature
from plait.compat.minkowski._manager import CoordinateManager, CoordinateMapKey
from plait.compat.minkowski._nonlinearities import (
    MinkowskiAlphaDropout,
    MinkowskiCELU,
    MinkowskiDropout,
    MinkowskiELU,
    MinkowskiGELU,
    MinkowskiHardshrink,
    MinkowskiHardsigmoid,
    MinkowskiHardswish,
    MinkowskiHardtanh,
    MinkowskiLeakyReLU,
    MinkowskiLogSigmoid,
    MinkowskiLogSoftmax,
    MinkowskiPReLU,
    MinkowskiReLU,
    MinkowskiReLU6,
    MinkowskiRReLU,
    MinkowskiSELU,
    MinkowskiSigmoid,
    MinkowskiSiLU,
    MinkowskiSoftmax,
    MinkowskiSoftmin,
    MinkowskiSoftplus,
    MinkowskiSoftshrink,
    MinkowskiSoftsign,
    MinkowskiTanh,
    MinkowskiTanhshrink,
    MinkowskiThreshold,
)
from plait.compat.minkowski._norms import (
    MinkowskiBatchNorm,
    MinkowskiInstanceNorm,
    MinkowskiSyncBatchNorm,
)
from plait.compat.minkowski._options import (
    ConvolutionMode,
    MinkowskiAlgorithm,
    RegionType,
    SparseTensorQuantizationMode,
)
from plait.compat.minkowski._pooling import (
    MinkowskiAvgPooling,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalSumPooling,
    MinkowskiMaxPooling,
    MinkowskiPoolingTranspose,
    MinkowskiSumPooling,
)
from plait.compat.minkowski._sets import MinkowskiInterpolation, MinkowskiPruning, MinkowskiUnion
from plait.compat.minkowski._tensors import SparseTensor, TensorField

__all__ = [
    "ConvolutionMode",
    "CoordinateManager",
    "CoordinateMapKey",
    "KernelGenerator",
    "MinkowskiAlgorithm",
    "MinkowskiAlphaDropout",
    "MinkowskiAvgPooling",
    "MinkowskiBatchNorm",
    "MinkowskiBroadcast",
    "MinkowskiBroadcastAddition",
    "MinkowskiBroadcastConcatenation",
    "MinkowskiBroadcastMultiplication",
    "MinkowskiCELU",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionTranspose",
    "MinkowskiDropout",
    "MinkowskiELU",
    "MinkowskiFunctional",
    "MinkowskiGELU",
    "MinkowskiGenerativeConvolutionTranspose",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalSumPooling",
    "MinkowskiHardshrink",
    "MinkowskiHardsigmoid",
    "MinkowskiHardswish",
    "MinkowskiHardtanh",
    "MinkowskiInstanceNorm",
    "MinkowskiInterpolation",
    "MinkowskiLeakyReLU",
    "MinkowskiLinear",
    "MinkowskiLogSigmoid",
    "MinkowskiLogSoftmax",
    "MinkowskiMaxPooling",
    "MinkowskiNetwork",
    "MinkowskiOps",
    "MinkowskiPReLU",
    "MinkowskiPooling",
    "MinkowskiPoolingTranspose",
    "MinkowskiPruning",
    "MinkowskiRReLU",
    "MinkowskiReLU",
    "MinkowskiReLU6",
    "MinkowskiSELU",
    "MinkowskiSiLU",
    "MinkowskiSigmoid",
    "MinkowskiSoftmax",
    "MinkowskiSoftmin",
    "MinkowskiSoftplus",
    "MinkowskiSoftshrink",
    "MinkowskiSoftsign",
    "MinkowskiSumPooling",
    "MinkowskiSyncBatchNorm",
    "MinkowskiTanh",
    "MinkowskiTanhshrink",
    "MinkowskiThreshold",
    "MinkowskiToFeature",
    "MinkowskiUnion",
    "RegionType",
    "SparseTensor",
    "SparseTensorQuantizationMode",
    "TensorField",
    "cat",
    "modules",
    "to_sparse",
    "utils",
]

__version__ = "0.5.4"
"""The release of MinkowskiEngine whose interface this is."""

__getattr__ = _refusing(
    "MinkowskiEngine",
    {
        "SparseTensorOperationMode set_sparse_tensor_operation_mode sparse_tensor_operation_mode "
        "global_coordinate_manager set_global_coordinate_manager "
        "clear_global_coordinate_manager": "the constructor's coordinate_manager",
        "GPUMemoryAllocatorType set_gpu_allocator set_memory_manager_backend CoordinateMapType "
        "get_gpu_memory_info": "PyTorch's allocator, from which all memory comes",
        "is_cuda_available cuda_version cudart_version print_diagnostics": "`plait doctor`",
        "PoolingMode BroadcastMode": "the layer of that mode, such as MinkowskiGlobalMaxPooling",
        "MinkowskiStableInstanceNorm": "MinkowskiInstanceNorm",
        "MinkowskiToSparseTensor to_sparse_all dense_coordinates": "to_sparse or a TensorField",
        "MinkowskiToDenseTensor": "SparseTensor.dense",
        "MinkowskiStackCat MinkowskiStackSum MinkowskiStackMean MinkowskiStackVar sum mean "
        "var": "cat, + and arithmetic on x.F",
        "spmm": "plait.nn.functional.segment_reduce or plait.sparse.matmul",
    },
)

_publish(__name__)
