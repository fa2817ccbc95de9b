// Products of a sparse tensor and a dense array. docs/sparse-products.md has the rules.
#pragma once

#include <complex>
#include <memory>

#include "plait/semiring.hpp"
#include "plait/sparse.hpp"

namespace plait::detail::sparse_ops {
class MatmulPlan;
}

namespace plait::sparse {

struct MatmulOptions {
  /// Semirings other than plus_times take an alpha of 1, and a beta of 0 or 1.
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
  /// Swaps the last two axes of `a`.
  bool transpose_a = false;
  Semiring semiring = Semiring::plus_times;
};

/// alpha * a @ b, with the shape and type that numpy.matmul gives. It repeats bit for bit.
Array matmul(const Context& context, const Tensor& a, const View& b,
             const MatmulOptions& options = {});

/// c = alpha * a @ b + beta * c. With a beta of 0, c is never read. It may share memory with b.
void matmul(const Context& context, const Tensor& a, const View& b, const View& c,
            const MatmulOptions& options = {});

/// A product that is planned once and run many times, one run at a time. It borrows the arrays of
/// `a`, whose values may change between runs but whose pattern may not.
class Matmul {
 public:
  /// Of `b`, only the shape and type count.
  Matmul(const Context& context, const Tensor& a, const View& b, const MatmulOptions& options = {});
  Matmul(Matmul&& other) noexcept;
  Matmul& operator=(Matmul&& other) noexcept;
  ~Matmul();

  Array execute(const Context& context, const View& b) const;
  void execute(const Context& context, const View& b, const View& c) const;

  /// Of the result.
  const Dims& shape() const;
  DType dtype() const;

 private:
  std::unique_ptr<detail::sparse_ops::MatmulPlan> plan_;
};

}  // namespace plait::sparse
