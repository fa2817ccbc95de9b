// The CPU's search for the one nearest of few references, as in k-means and train_som. With few
// references a list for each query costs more than the distances, so here a SIMD lane owns a query.
#pragma once

#include "knn/algorithms.hpp"

namespace plait::detail::neighbors::cpu {

/// Whether `assign` serves a search, and is expected to be the fastest.
bool is_assignment(const SearchProblem& problem);
void assign(const Operation& op, const SearchProblem& problem);

/// A register tile is at most this many queries, by this many references.
inline constexpr int max_assigned_lanes = 32;
inline constexpr int assigned_references = 4;

/// The references rounded to int16, as [tiles, columns, assigned_references]. The last tile is
/// padded with zeros whose norm is INT32_MAX.
template <class T>
struct RoundedRows {
  /// The centre, and then the scale.
  const T* frame;
  int32_t* pairs;
  int32_t* norms;
};

/// Rounds the references, with `scratch` for one. It returns false if any is wild (see scan.hpp).
template <class Isa, class T>
bool round_rows(Isa, Rows<T> references, const RoundedRows<T>& rounded, int32_t* scratch);

/// Serves each listed query whose best score leaves no doubt. It moves the others to the front of
/// the list, and returns their number. `scratch` holds max_assigned_lanes + 1 rounded rows.
template <class Isa, class T>
int assign_rounded(Isa, const SearchProblem& problem, const RoundedRows<T>& rounded,
                   int64_t* queries, int count, int32_t* scratch);

/// Serves the listed queries by their direct distances. `scratch` holds max_assigned_lanes rows.
template <class Isa, class T>
void assign_direct(Isa, const SearchProblem& problem, const int64_t* queries, int count,
                   T* scratch);

}  // namespace plait::detail::neighbors::cpu
