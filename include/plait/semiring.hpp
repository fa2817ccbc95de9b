// The arithmetic of a sparse product.
#pragma once

#include <cstdint>

namespace plait::sparse {

/// The two operations with which a product is computed. Each name gives the one that stands for the
/// sum, and then the one that stands for the multiplication.
enum class Semiring : std::uint8_t { plus_times, min_plus, max_plus, or_and };

}  // namespace plait::sparse
