// The GPU's kernels for a permutation with an operator, a factor or a change of type. They are
// apart from move.cu so that the two compile side by side.
#include "permute/cuda/apply.cuh"
#include "permute/cuda/kernels.cuh"
#include "permute/cuda/launch.hpp"

namespace plait::detail::permutation {
namespace {

/// The map that computes alpha * op(x) and converts it. `real` and `imaginary` are alpha's parts.
template <class From, class To>
struct Scaled {
  using T = Compute<From, To>;
  UnaryOp op;
  T real;
  T imaginary;

  template <int Width>
  __device__ Group<To, Width> operator()(const Group<From, Width>& group) const {
    Group<To, Width> results;
    if constexpr (is_complex<From>) {
#pragma unroll
      for (int j = 0; j < Width; ++j) {
        results.elements[j] = transform_complex<To>(group.elements[j], op, real, imaginary);
      }
    } else {
      T values[Width];
#pragma unroll
      for (int j = 0; j < Width; ++j) values[j] = static_cast<T>(upcast(group.elements[j]));
      apply_to_all(op, values);
#pragma unroll
      for (int j = 0; j < Width; ++j) results.elements[j] = downcast<To>(real * values[j]);
    }
    return results;
  }
};

}  // namespace

void launch_transform(const Operation& op, const Problem& problem, const GpuPlan& plan) {
  const Transform& transform = problem.transform;
  visit_pair(transform.from, transform.to, [&]<class From, class To>(From, To) {
    using T = Compute<From, To>;
    const Scaled<From, To> map{transform.op, static_cast<T>(transform.real),
                               static_cast<T>(transform.imaginary)};
    launch_plan<From, To>(op, problem, plan, map);
  });
}

}  // namespace plait::detail::permutation
