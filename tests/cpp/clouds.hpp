// Random batches of coordinates, and slow, obvious answers for them.
#pragma once

#include <random>

#include "backend.hpp"

namespace plait::test {

using Random = std::mt19937_64;

int64_t between(Random& random, int64_t low, int64_t high);

template <class T>
T one_of(Random& random, std::initializer_list<T> choices) {
  return *(choices.begin() + random() % choices.size());
}

struct Batch {
  DType dtype = DType::int32;
  int dims = 1;
  Ints values;
  Ints boundaries = {0};

  int64_t count() const { return static_cast<int64_t>(values.size()) / dims; }
  int64_t clouds() const { return static_cast<int64_t>(boundaries.size()) - 1; }
  Dims shape() const { return {count(), dims}; }
  Ints row(int64_t i) const { return {values.begin() + i * dims, values.begin() + (i + 1) * dims}; }
  Batch permuted(const Ints& order) const;
};

/// Where a batch's coordinates lie: near a centre on each axis, or now and then anywhere.
struct Region {
  DType dtype;
  Ints centres;
  Ints radii;
  /// One value in this many is drawn from the type's whole range. 0 means none.
  int64_t outliers;

  /// Dense or sparse, in the middle of the type's range or at its ends.
  static Region draw(Random& random, int64_t rows);
  Batch fill(Random& random, int64_t rows, int64_t clouds) const;
};

Ints reference_order(const Batch& batch);
Ints reference_map(const Batch& sources, const Batch& targets, const Ints& offsets);

struct MapCase {
  Batch sources;
  Batch targets;
  Ints offsets;

  static MapCase draw(Random& random, int64_t max_rows);
  int64_t num_offsets() const { return static_cast<int64_t>(offsets.size()) / targets.dims; }
};

}  // namespace plait::test
