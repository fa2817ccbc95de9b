// The rows of `a` that have too many entries for one block of a GPU, such as the hubs of a graph.
// The whole GPU shares their terms, and the other kernels of SpGEMM leave them out.
#pragma once

#include <optional>
#include <vector>

#include "sparse/spgemm/kernels.hpp"

namespace plait::detail::sparse_ops::cuda {

/// The hubs' entries are numbered through all hubs, and so are their terms. Arrays are int64.
struct HubRows {
  /// [hubs]: the row of each hub, ascending.
  Array rows;
  /// [hubs + 1]: the number of each hub's first entry.
  Array first_entries;
  /// [entries + 1]: the number of each entry's first term.
  Array first_terms;
  /// [hubs + 1]: the number of each hub's first term.
  std::vector<int64_t> hub_terms;
};

/// Returns the hubs, or nothing if blocks would be as fast. It waits if there can be any.
std::optional<HubRows> find_hubs(const Operation& op, const SpgemmProblem& problem);

/// These do for `problem.hubs` what the functions of kernels.hpp do for the other rows. Each hub's
/// columns are collected in a bitmap as wide as b. The first writes `counts`, or if that is null,
/// `result.crd`.
void find_hub_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts,
                      const BlockRows& result);
void mark_reached_by_hubs(const Operation& op, const SpgemmProblem& problem, const BlockRows& mask,
                          uint8_t* reached);
void sum_hub_terms(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
                   const Product& product);

}  // namespace plait::detail::sparse_ops::cuda
