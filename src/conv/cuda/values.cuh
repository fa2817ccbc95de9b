// From a run-time type to one that the tensor cores multiply.
#pragma once

#include "conv/problem.hpp"
#include "primitives/cuda/pack.cuh"

namespace plait::detail::conv::cuda {

template <class Visit>
void visit_half_type(DType dtype, const Visit& visit) {
  dtype == DType::float16 ? visit(Float16{}) : visit(BFloat16{});
}

/// The types of the tensor cores, where a float stands for TF32.
template <class Visit>
void visit_tensor_type(DType dtype, const Visit& visit) {
  dtype == DType::float32 ? visit(float{}) : visit_half_type(dtype, visit);
}

}  // namespace plait::detail::conv::cuda
