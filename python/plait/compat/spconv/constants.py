"""spconv's constants. Its switches only tune its own kernels, so setting one changes nothing."""

import os as _os

ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
SAVED_WEIGHT_LAYOUT = _os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")

SPCONV_ALLOW_TF32 = False
SPCONV_DO_SORT = True
SPCONV_USE_DIRECT_TABLE = True

if SAVED_WEIGHT_LAYOUT not in ("", "KRSC") or "SPCONV_FILTER_HWIO" in _os.environ:
    raise ValueError(
        "spconv: SPCONV_SAVED_WEIGHT_LAYOUT and SPCONV_FILTER_HWIO are not supported; unset them, "
        "and permute the checkpoint's weights to [out_channels, *kernel_size, in_channels]"
    )
