// The algorithms behind `search`, and their limits. Each needs at least one query and one
// reference.
#pragma once

#include "core/operation.hpp"
#include "knn/working.hpp"

namespace plait::detail::neighbors {

inline constexpr int max_bitonic_neighbors = 256;
/// The longest list that a GPU thread keeps in registers.
inline constexpr int max_register_neighbors = 32;
/// Beyond this, the filter's error bound is too loose to reject anything.
inline constexpr int max_filter_dims = 16384;

struct RowRange {
  int64_t begin;
  int64_t end;

  PLAIT_INLINE int64_t size() const { return end - begin; }
};

/// The references in a query's cloud.
PLAIT_INLINE RowRange references_of(const SearchProblem& problem, int64_t query) {
  const int64_t cloud = problem.queries.batches.cloud_of(query);
  return {problem.references.batches.begin(cloud), problem.references.batches.begin(cloud + 1)};
}

/// Returns the least value above the search's limit, which may be infinity. A list starts out full
/// of it.
template <class T>
PLAIT_INLINE T past_limit(const SearchProblem& problem) {
  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> bits = 0;
  T value = problem.limit<T>();
  __builtin_memcpy(&bits, &value, sizeof bits);
  ++bits;
  __builtin_memcpy(&value, &bits, sizeof bits);
  return value;
}

template <class Visit>
decltype(auto) visit_points(DType dtype, const Visit& visit) {
  if (dtype == DType::float32) return visit(float{});
  return visit(double{});
}

/// References rounded to 16 bits, laid out as one device's matrix product reads them.
struct FilterIndex {
  /// The frame: the centre and scale that were applied before rounding.
  Array frame;
  Array operands;
  /// Each reference's squared norm. A GPU stores half of it, and then one more value: the farthest
  /// that rounding moved any reference, relative to its length. For inner products it is
  /// instead what gives each reference's error.
  Array norms;
};

/// Gives every query a row of (inf, -1).
PLAIT_PER_DEVICE(void fill_missing(const Operation& op, const SearchProblem& problem))
/// These two return the first cloud that has another number of rows in `b`, or that has more than
/// `rows`, or else -1. They wait for the GPU.
PLAIT_PER_DEVICE(int64_t first_difference(const Operation& op, const Batches& a, const Batches& b))
PLAIT_PER_DEVICE(int64_t first_larger(const Operation& op, const Batches& batches, int64_t rows))
/// Writes the boundaries of `count` clouds from cloud `first` on, counted from its first row.
PLAIT_PER_DEVICE(void rebase_boundaries(const Operation& op, const Batches& batches, int64_t first,
                                        int64_t count, int64_t* to))
/// Adds `offset` to each index that is not -1.
PLAIT_PER_DEVICE(void shift_indices(const Operation& op, IntegerSink indices, int64_t count,
                                    int64_t offset))

/// Rounds the references for the filter. With `keep` the index may outlive the operation. On a GPU
/// they must be one cloud.
PLAIT_PER_DEVICE(FilterIndex build_filter_index(const Operation& op, const StoredRows& references,
                                                bool keep))
PLAIT_PER_DEVICE(void search_filter(const Operation& op, const FilterIndex& index,
                                    const SearchProblem& problem))

namespace cpu {

/// Searches by brute force, for all queries or for those that are `chosen`.
void search_direct(const Operation& op, const SearchProblem& problem, const bool* chosen = nullptr);

}  // namespace cpu

namespace cuda {

/// The limits of the bitmask filter, which serves float32 distances in one cloud. Its k is at most
/// max_register_neighbors.
inline constexpr int max_bitmask_references = 4096;
inline constexpr int max_bitmask_dims = 128;

/// Runs the filter for many queries and few references, which it rounds itself.
void search_bitmask_filter(const Operation& op, const SearchProblem& problem);
void search_insertion(const Operation& op, const SearchProblem& problem);

/// Some of the queries, listed on the device. A null `rows` means all of them.
struct QuerySubset {
  const int64_t* rows = nullptr;
  const unsigned long long* count = nullptr;
};

/// Returns the length of the list that a thread keeps, for a k of up to max_register_neighbors.
constexpr int register_capacity(int k) { return k == 1 ? 1 : k <= 4 ? 4 : ceil_div(k, 8) * 8; }

/// Returns the most slices into which the search by warps divides a cloud's references.
inline int64_t slices_of(int64_t references, int64_t k) {
  return clamp<int64_t>(references / 16 / max<int64_t>(k, 64), 1, 512);
}

/// Returns the references' working rows as [tiles, dims, 2^tile_shift], for tiles of up to 256.
/// They are padded with infinity, and 2,048 values may be read past their end. Nothing is copied
/// for an empty subset.
Array transpose_references(const Operation& op, const SearchProblem& problem, int tile_shift,
                           QuerySubset subset = {});

void search_bitonic(const Operation& op, const SearchProblem& problem, QuerySubset subset = {});
/// Searches by insertion into the result's own rows, which serves any k.
void search_long_lists(const Operation& op, const SearchProblem& problem, QuerySubset subset = {});
/// Searches by brute force for the queries that a filter of distances has left.
void search_unresolved(const Operation& op, const SearchProblem& problem, QuerySubset subset);

}  // namespace cuda
}  // namespace plait::detail::neighbors
