// A checked product of two sparse matrices, with its operands brought into sorted CSR.
#pragma once

#include "plait/matmul.hpp"
#include "sparse/spgemm/cuda/hub_rows.hpp"
#include "sparse/spgemm/cuda/used_columns.hpp"
#include "sparse/spgemm/pattern.hpp"

namespace plait::detail::sparse_ops {

/// Returns whether a format's entries are known without its values, and have one slot each.
bool has_fixed_pattern(const TensorFormat& format);

/// Throws what a product of these matrices would throw, and returns what its kernels compute.
Product checked_spgemm(const Operation& op, const Tensor& a, const Tensor& b, const Tensor* mask,
                       const sparse::MatmulOptions& options);

/// A matrix of any format as sorted CSR, without padding or repeats. It borrows what it can.
class CsrOperand {
 public:
  CsrOperand(const Operation& op, const Tensor& matrix, bool transpose);

  /// Returns the entries' values as `dtype`, given the matrix's `val`. Without a fixed pattern,
  /// they are those that the matrix had at first.
  const void* values(const Operation& op, const View& val, DType dtype, bool conjugate,
                     std::optional<Array>& copy) const;

  BlockRows rows;

 private:
  std::optional<Tensor> sorted_;
  /// Whether the values of `sorted_` are the numbers of the matrix's slots.
  bool is_numbered_;
};

/// What a product keeps between its symbolic and its numeric phase, apart from the pattern.
class SpgemmPlan {
 public:
  /// Checks and sorts the operands. It borrows their indices, and may wait.
  SpgemmPlan(const Operation& op, const Tensor& a, const Tensor& b, const Tensor* mask,
             const sparse::MatmulOptions& options);

  /// Runs the symbolic phase. It waits.
  ProductPattern pattern(const Operation& op) const;
  /// Runs the numeric phase on what `pattern` gave.
  Array values(const Operation& op, const BlockRows& pattern, const View& a_val,
               const View& b_val) const;
  /// Runs both phases.
  Tensor product(const Operation& op, const View& a_val, const View& b_val) const;

  /// The type of the result.
  DType dtype() const { return storage_.dtype; }
  /// Returns a CSR matrix of the result's shape, which has no arrays yet.
  Tensor blank_result(DType index_type) const;

 private:
  Array sum(const Operation& op, const BlockRows& pattern, const View& a_val, const View& b_val,
            bool lists) const;
  void sum_known(const Operation& op, const BlockRows& pattern, const Product& product) const;
  SpgemmProblem problem() const {
    return {a_.rows, b_.rows, product_.columns, hubs_ ? &*hubs_ : nullptr};
  }

  Product product_;
  Device device_;
  bool conjugate_;
  CsrOperand a_;
  CsrOperand b_;
  std::optional<CsrOperand> mask_;
  ProductStorage storage_;
  std::optional<cuda::HubRows> hubs_;
  std::optional<cuda::UsedColumns> used_;
};

}  // namespace plait::detail::sparse_ops
