// How a plait.sparse.Tensor becomes a C++ tensor for the length of a call.
#pragma once

#include "call.hpp"
#include "plait/sparse.hpp"

namespace plait::python {

/// Whether an object is a NumPy array, and of no subclass.
bool is_numpy_array(nb::handle object);

/// A view of a flat, packed and aligned NumPy array. For a small product, Call::input's detour
/// through Python would cost as much as the arithmetic.
std::optional<View> flat_view(nb::handle object);

/// A tensor that borrows the arrays of a plait.sparse._storage.Storage. They count as inputs of the
/// call.
sparse::Tensor tensor_input(Call& call, const char* argument, nb::handle storage,
                            bool writable = false);

/// The fields of plait.sparse._storage.Storage that follow its format. An array that the tensor
/// does not own is None.
nb::tuple storage_of(Call& call, sparse::Tensor tensor);

}  // namespace plait::python
