from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv._shapes import get_conv_output_size, get_deconv_output_size
from plait.compat.spconv._tensor import ConvAlgo

__all__ = ["ConvAlgo", "get_conv_output_size", "get_deconv_output_size"]
__getattr__ = _refusing(
    "spconv.pytorch.ops",
    {
        "get_indice_pairs get_indice_pairs_implicit_gemm": (
            "plait.window_outputs and plait.query_sorted_index_with_offsets"
        ),
        "implicit_gemm implicit_gemm_backward indice_conv indice_conv_backward": (
            "the convolution layers, or plait.sparse_conv and its gradients"
        ),
        "indice_avgpool_implicit_gemm indice_maxpool indice_maxpool_implicit_gemm": (
            "the pooling layers"
        ),
    },
)
