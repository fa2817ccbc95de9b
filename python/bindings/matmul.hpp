// What the bindings of all sparse products share.
#pragma once

#include "plait/matmul.hpp"
#include "sparse.hpp"

namespace plait::python {

/// The options that a plait.sparse._settings.Settings holds.
sparse::MatmulOptions product_options(const Call& call, nb::handle settings);

}  // namespace plait::python
