// Products of a sparse tensor and a dense array (SpMV and SpMM). docs/sparse-products.md has the
// rules.
#pragma once

#include <complex>
#include <memory>

#include "plait/semiring.hpp"
#include "plait/sparse.hpp"

namespace plait::detail::sparse_ops {
class MatmulPlan;
}

namespace plait::sparse {

/// The options of a product, c = alpha * a @ b + beta * c.
struct MatmulOptions {
  /// The factor of the product. Semirings other than plus_times take only 1.
  std::complex<double> alpha = 1;
  /// The factor of what `c` held before. Semirings other than plus_times take only 0 or 1.
  std::complex<double> beta = 0;
  /// Whether to swap the last two axes of `a` first.
  bool transpose_a = false;
  /// The sum and the product to compute with.
  Semiring semiring = Semiring::plus_times;
  /// Whether to conjugate the values of `a`. It does nothing to real ones.
  bool conjugate_a = false;
};

/// Multiplies a sparse tensor by a dense array. Repeating the call gives the same bits.
/// @param context The device, stream and allocator to use.
/// @param a The sparse tensor, in any format.
/// @param b The dense vector, matrix or batch of matrices.
/// @param options The factor, the form of `a` and the semiring. `beta` must be 0.
/// @return `alpha * a @ b`, with the shape and type that numpy.matmul gives.
Array matmul(const Context& context, const Tensor& a, const View& b,
             const MatmulOptions& options = {});

/// Computes `c = alpha * a @ b + beta * c` in an existing array.
/// @param context The device, stream and allocator to use.
/// @param a The sparse tensor, in any format.
/// @param b The dense vector, matrix or batch of matrices.
/// @param c The result, of the product's shape and type. It may share memory with `b`. With a beta
///   of 0 it is never read.
/// @param options The factors, the form of `a` and the semiring.
void matmul(const Context& context, const Tensor& a, const View& b, const View& c,
            const MatmulOptions& options = {});

/// A product that is planned once and run many times, one run at a time. It borrows the arrays of
/// `a`, whose values may change between runs but whose pattern may not.
class Matmul {
 public:
  /// Plans the product.
  /// @param context The device, stream and allocator to use.
  /// @param a The sparse tensor, whose arrays must outlive the plan.
  /// @param b An example of the dense operand. Only its shape and type are used.
  /// @param options The factors, the form of `a` and the semiring of every run.
  Matmul(const Context& context, const Tensor& a, const View& b, const MatmulOptions& options = {});
  /// Takes over the plan of `other`.
  Matmul(Matmul&& other) noexcept;
  /// Takes over the plan of `other`, and returns this object.
  Matmul& operator=(Matmul&& other) noexcept;
  ~Matmul();

  /// Runs the product into a new array. The plan's beta must be 0.
  /// @param context A context on the plan's device.
  /// @param b The dense operand, of the planned shape and type.
  /// @return `alpha * a @ b`.
  Array execute(const Context& context, const View& b) const;
  /// Computes `c = alpha * a @ b + beta * c` in an existing array.
  /// @param context A context on the plan's device.
  /// @param b The dense operand, of the planned shape and type.
  /// @param c The result, with the plan's `shape()` and `dtype()`.
  void execute(const Context& context, const View& b, const View& c) const;

  /// Returns the shape of the result.
  const Dims& shape() const;
  /// Returns the type of the result.
  DType dtype() const;

 private:
  std::unique_ptr<detail::sparse_ops::MatmulPlan> plan_;
};

}  // namespace plait::sparse
