// The starting centres of k-means.
#pragma once

#include "core/operation.hpp"

namespace plait::detail::som {

/// Picks k finite rows by greedy k-means++ on a random sample, and returns them in host memory. The
/// choice is made on the CPU, so it is the same for every device.
Array kmeans_start(const Operation& op, const View& points, int k, uint64_t seed);

}  // namespace plait::detail::som
