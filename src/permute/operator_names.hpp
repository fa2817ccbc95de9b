// The operators' names, for messages and for Python.
#pragma once

#include <string_view>

#include "plait/permute.hpp"

namespace plait::detail {

/// The operator's name in lower case, or null for a number that is no operator.
const char* operator_name(UnaryOp op);

/// The operator with this name, in any letter case.
std::optional<UnaryOp> operator_named(std::string_view name);

}  // namespace plait::detail
