// Every neighbour within a radius, as compressed rows. Distances and their order are those of
// plait/knn.hpp. Every algorithm, device and instruction set gives the same bits.
#pragma once

#include <variant>

#include "plait/knn.hpp"

namespace plait {

/// The neighbours of N queries. Those of query i are the entries from offsets[i] up to
/// offsets[i + 1], nearest first.
struct RadiusGraph {
  Array offsets;    ///< [N + 1], int64
  Array indices;    ///< [E], rows of the references
  Array distances;  ///< [E], of the working type
};

/// One radius for all queries, or an array of one for each, [N], on the device or the host.
using Radius = std::variant<double, View>;

/// Finds every reference within a radius of each query. It waits for the GPU. A graph that does not
/// fit in memory throws MemoryError before it is filled.
/// @param context The device, stream and allocator.
/// @param queries [N, D], of a floating type.
/// @param references [M, D], of the queries' working type.
/// @param radius The largest distance, as for radius_neighbors.
/// @param options The metric, algorithm, clouds and index type.
/// @param inclusive Whether a reference at exactly the radius is a neighbour.
/// @return The graph.
RadiusGraph radius_graph(const Context& context, const View& queries, const View& references,
                         const Radius& radius, const KnnOptions& options = {},
                         bool inclusive = true);

/// Finds every reference of an index within a radius of each query, as the other overload does.
/// @param context A context on the index's device.
/// @param queries [N, D], of the references' working type.
/// @param index The references.
/// @param radius The largest distance, as for radius_neighbors.
/// @param options The metric, clouds and index type.
/// @param inclusive Whether a reference at exactly the radius is a neighbour.
/// @return The graph.
RadiusGraph radius_graph(const Context& context, const View& queries, const KnnIndex& index,
                         const Radius& radius, const KnnQueryOptions& options = {},
                         bool inclusive = true);

}  // namespace plait
