// Products of two sparse matrices (SpGEMM). docs/spgemm.md has the rules.
#pragma once

#include <memory>

#include "plait/matmul.hpp"

namespace plait::sparse {

/// Multiplies two sparse matrices. (i, j) is an entry of the result exactly when some k has entries
/// at (i, k) and (k, j), and its terms are summed in ascending k. It waits for a GPU.
/// @param context The device, stream and allocator to use.
/// @param a The left matrix, in any format.
/// @param b The right matrix, in any format.
/// @param options The factor, the form of `a` and the semiring. `beta` must be 0.
/// @return `alpha * a @ b` in CSR. Its indices are int64 if an operand's are, or if int32 cannot
///   count its entries.
Tensor matmul(const Context& context, const Tensor& a, const Tensor& b,
              const MatmulOptions& options = {});

/// Computes only some entries of the product of two sparse matrices. It waits for a GPU.
/// @param context The device, stream and allocator to use.
/// @param a The left matrix, in any format.
/// @param b The right matrix, in any format.
/// @param mask A matrix of the result's shape, in any format.
/// @param options The factor, the form of `a` and the semiring. `beta` must be 0.
/// @return In CSR, the entries of `alpha * a @ b` that `mask` has too.
Tensor matmul(const Context& context, const Tensor& a, const Tensor& b, const Tensor& mask,
              const MatmulOptions& options = {});

/// A product of two sparse matrices whose pattern is found once. It borrows the indices of the
/// operands and all the arrays of a mask, which must outlive it. The indices may not change.
class SparseMatmul {
 public:
  /// Plans the product, which waits for a GPU.
  /// @param context The device, stream and allocator to use.
  /// @param a The left matrix, in any format.
  /// @param b The right matrix, in any format.
  /// @param options The factor, the form of `a` and the semiring of every run. `beta` must be 0.
  SparseMatmul(const Context& context, const Tensor& a, const Tensor& b,
               const MatmulOptions& options = {});
  /// Plans the entries of the product that a mask has too, which waits for a GPU.
  /// @param context The device, stream and allocator to use.
  /// @param a The left matrix, in any format.
  /// @param b The right matrix, in any format.
  /// @param mask A matrix of the result's shape, in any format.
  /// @param options The factor, the form of `a` and the semiring of every run. `beta` must be 0.
  SparseMatmul(const Context& context, const Tensor& a, const Tensor& b, const Tensor& mask,
               const MatmulOptions& options = {});
  /// Takes over the plan of `other`.
  SparseMatmul(SparseMatmul&& other) noexcept;
  /// Takes over the plan of `other`, and returns this object.
  SparseMatmul& operator=(SparseMatmul&& other) noexcept;
  ~SparseMatmul();

  /// Computes the product's values, without waiting. If a format is padded or may repeat a
  /// coordinate, though, each run finds the pattern anew.
  /// @param context A context on the plan's device.
  /// @param a_val The values of `a`, of the planned length and type.
  /// @param b_val The values of `b`, of the planned length and type.
  /// @return The product in CSR. It may borrow the plan's indices, so the plan must outlive it.
  Tensor execute(const Context& context, const View& a_val, const View& b_val) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::sparse
