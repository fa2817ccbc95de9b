// The arguments that permute and TensorPermutation share.
#pragma once

#include "permute/permute.hpp"
#include "subjects.hpp"

namespace plait::python {

UnaryOp operator_of(const Call& call, nb::handle name);
std::complex<double> alpha_of(const Call& call, nb::handle value);
/// Call::integers, but without a trip through Python for a tuple or list of plain integers.
Dims integers_of(const Call& call, const char* argument, nb::handle values);

}  // namespace plait::python
