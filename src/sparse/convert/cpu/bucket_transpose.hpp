// CSR to CSC on the CPU for a large matrix whose columns are scattered.
#pragma once

#include "sparse/convert/csr.hpp"

namespace plait::detail::sparse_ops::cpu {

/// Writes the arrays of the transpose, whose indices have the source's type, and returns true. It
/// returns false and writes nothing if one counting sort would serve the matrix better.
bool transpose_in_buckets(const Operation& op, const CsrView& source, void* pos, void* crd,
                          void* val);

}  // namespace plait::detail::sparse_ops::cpu
