from plait.compat._unsupported import refusing as _refusing
from plait.compat.spconv._sums import sparse_add

sparse_add_hash_based = sparse_add  # spconv's two differ in method, and in the order of their rows

__all__ = ["sparse_add", "sparse_add_hash_based"]
__getattr__ = _refusing(
    "spconv.pytorch.functional",
    {
        "SparseConvFunction SparseImplicitGemmFunction SparseInverseConvFunction SubMConvFunction "
        "implicit_gemm indice_conv indice_inverse_conv indice_subm_conv": "the convolution layers",
        "SparseAvgPoolImplicitGemmFunction SparseMaxPoolFunction SparseMaxPoolImplicitGemmFunction "
        "indice_avgpool_implicit_gemm indice_maxpool indice_maxpool_implicit_gemm": (
            "the pooling layers"
        ),
    },
)
