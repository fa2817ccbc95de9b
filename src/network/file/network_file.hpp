// What a network's file holds, checked: its graph, its operands, and how it takes raw points.
#pragma once

#include "network/file/container.hpp"
#include "network/graph/graph.hpp"
#include "network/point_input.hpp"
#include "plait/network.hpp"

namespace plait::detail::network {

/// One of the things that the model returned.
struct Returned {
  /// Its place among the graph's results.
  int result;
  /// Whether the pooled row of an input with no batch_dims is [C], and not [1, C].
  bool is_vector;
};

struct NetworkFile {
  /// It exports the made levels on which results lie, and no others.
  Graph graph;
  std::vector<StoredTensor> operands;
  std::vector<Returned> returns;
  std::optional<PointRule> points;
  NetworkInfo info;
};

/// The operands point into `bytes`. With a `dtype`, every node has that type.
NetworkFile parse_network_file(const char* owner, std::string_view bytes,
                               std::optional<DType> dtype);

}  // namespace plait::detail::network
