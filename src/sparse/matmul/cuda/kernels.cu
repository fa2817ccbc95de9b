// SpMV and SpMM on the GPU: picks a kernel by the layout, the type and what is aligned.
#include <bit>

#include "sparse/matmul/cuda/spmm_bsr.cuh"
#include "sparse/matmul/cuda/spmm_dia.cuh"
#include "sparse/matmul/cuda/spmv.cuh"
#include "sparse/matmul/cuda/spmv_sections.cuh"
#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

template <class SemiringOps>
void spmv(const Operation& op, const TypedProduct<SemiringOps>& product, const BlockRows& rows,
          const RowPlan& plan) {
  const SpmvParams<SemiringOps> p = spmv_params(product, rows, plan);
  if constexpr (sizeof(typename SemiringOps::Value) <= Sections::max_value_bytes) {
    if (plan.sections.entries > 0 && p.packed_tiles > 0)
      return launch_sections(op, p, plan.sections);
  }
  if constexpr (is_common_semiring<SemiringOps>) {
    if (rows.crd.wide) return launch_spmv<int64_t>(op, p);
  }
  if (rows.crd.wide) return launch_spmv<void>(op, p);
  launch_spmv<int32_t>(op, p);
}

template <class SemiringOps>
void multiply_entries(const Operation& op, const TypedProduct<SemiringOps>& product,
                      const BlockRows& rows, const RowPlan& plan) {
  constexpr int size = full_pack<typename SemiringOps::Value>;
  if constexpr (is_common_semiring<SemiringOps>) {
    if (has_packed_columns(product)) {
      if (rows.crd.wide) return launch_spmm<EntryTerms<int64_t, size, 8>>(op, product, rows, plan);
      return launch_spmm<EntryTerms<int32_t, size, 8>>(op, product, rows, plan);
    }
  }
  launch_spmm<EntryTerms<void, 1, 4>>(op, product, rows, plan);
}

template <class SemiringOps>
void multiply_blocks(const Operation& op, const TypedProduct<SemiringOps>& product,
                     const BlockRows& rows, const RowPlan& plan) {
  constexpr int size = full_pack<typename SemiringOps::Value>;
  if constexpr (is_common_semiring<SemiringOps>) {
    const bool packed_lines = has_packed_lines(product, rows);
    const uint64_t lanes = rows.width / size;
    if (packed_lines && product.columns == 1 && std::has_single_bit(lanes) && lanes <= warp_size) {
      return launch_spmm<LineTerms<size, 2>>(op, product, rows, plan);
    }
    if (packed_lines && has_packed_columns(product) && rows.height % 4 == 0) {
      return launch_spmm<PanelTerms<size, 4>>(op, product, rows, plan);
    }
    if (has_packed_columns(product)) return launch_spmm<BlockTerms<size>>(op, product, rows, plan);
  }
  launch_spmm<BlockTerms<1>>(op, product, rows, plan);
}

}  // namespace

void multiply_rows(const Operation& op, const Product& product, const BlockRows& rows,
                   const RowPlan& plan) {
  visit_semiring(product, [&](const auto& typed) {
    if (is_spmv(product, rows)) return spmv(op, typed, rows, plan);
    if (rows.is_plain()) return multiply_entries(op, typed, rows, plan);
    multiply_blocks(op, typed, rows, plan);
  });
}

void multiply_diagonals(const Operation& op, const Product& product, const Diagonals& diagonals) {
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    if constexpr (is_common_semiring<SemiringOps>) {
      if (product.columns == 1 && diagonals.row_sign > 0) {
        return launch_spmv_dia<2, 4>(op, typed, diagonals);
      }
      constexpr int size = full_pack<typename SemiringOps::Value>;
      const int64_t largest =
          max(product.rows, product.inner) * max(product.columns, diagonals.count);
      const bool narrow = !diagonals.offsets.wide && largest < INT32_MAX / 2;
      if (has_packed_columns(typed)) {
        if (narrow) return launch_spmm_dia<int32_t, size, 4>(op, typed, diagonals);
        return launch_spmm_dia<int64_t, size, 4>(op, typed, diagonals);
      }
      if (narrow) return launch_spmm_dia<int32_t, 1, 4>(op, typed, diagonals);
    }
    launch_spmm_dia<int64_t, 1, 4>(op, typed, diagonals);
  });
}

}  // namespace plait::detail::sparse_ops::cuda
