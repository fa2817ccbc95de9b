// The arithmetic of a sparse product.
#pragma once

#include <cstdint>

namespace plait::sparse {

/// Each name gives the sum, then the product.
enum class Semiring : std::uint8_t { plus_times, min_plus, max_plus, or_and };

}  // namespace plait::sparse
