// The generators and reference answers of clouds.hpp.
#include "clouds.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace plait::test {
namespace {

int64_t largest(DType dtype) { return dtype == DType::int32 ? INT32_MAX : INT64_MAX; }

Ints draw_offsets(Random& random, int dims) {
  Ints offsets;
  if (random() % 2 == 0) {
    Dims sizes;
    for (int axis = 0; axis < dims; ++axis) sizes.push_back(between(random, 1, axis < 3 ? 6 : 1));
    std::swap(sizes[dims - 1], sizes[0]);
    const OffsetOptions options{.dilation = {one_of<int64_t>(random, {1, 1, 2, 7})},
                                .layout = static_cast<OffsetLayout>(random() % 3)};
    const Array kernel = kernel_offsets(dims, sizes, options);
    offsets.assign(kernel.data<int32_t>(), kernel.data<int32_t>() + kernel.size());
    return offsets;
  }
  const auto reach = one_of<int64_t>(random, {1, 3, 40});
  offsets.resize(dims * one_of<int64_t>(random, {1, 5, 33, 129}));
  for (int64_t& value : offsets) value = between(random, -reach, reach);
  if (random() % 3 == 0) {
    offsets[random() % offsets.size()] =
        one_of<int64_t>(random, {100000, INT32_MIN, int64_t{1} << 32, INT64_MAX, INT64_MIN});
  }
  return offsets;
}

}  // namespace

int64_t between(Random& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(random);
}

Batch Batch::permuted(const Ints& order) const {
  Batch result = *this;
  for (int64_t i = 0; i < count(); ++i) {
    std::ranges::copy(row(order[i]), result.values.begin() + i * dims);
  }
  return result;
}

Region Region::draw(Random& random, int64_t rows) {
  Region region{one_of(random, {DType::int32, DType::int64}), {}, {}, 0};
  region.outliers = one_of<int64_t>(random, {0, 0, 0, 0, 2, 3000});
  const int dims = one_of(random, {1, 2, 3, 3, 3, 3, 4, 5, 6, 7, 8});
  const double cells = static_cast<double>(rows) * one_of(random, {0.05, 2.0, 2.0, 30.0});
  const int64_t top = largest(region.dtype);
  const bool at_the_ends = random() % 5 == 0;
  for (int axis = 0; axis < dims; ++axis) {
    auto radius = static_cast<int64_t>(std::pow(cells, 1.0 / dims) / 2);
    if (random() % 8 == 0) radius = one_of<int64_t>(random, {0, 1, 1 << 20, 1 << 29});
    region.radii.push_back(radius);
    region.centres.push_back(at_the_ends ? one_of(random, {top - radius, radius - top - 1})
                                         : one_of<int64_t>(random, {0, -1000, top / 2}));
  }
  return region;
}

Batch Region::fill(Random& random, int64_t rows, int64_t clouds) const {
  Batch batch{dtype, static_cast<int>(radii.size()), {}, {0, rows}};
  for (int64_t i = 0; i < rows * batch.dims; ++i) {
    const int64_t radius = radii[i % batch.dims];
    const bool outlier = outliers > 0 && random() % outliers == 0;
    batch.values.push_back(outlier ? between(random, -largest(dtype) - 1, largest(dtype))
                                   : centres[i % batch.dims] + between(random, -radius, radius));
  }
  while (batch.clouds() < clouds) {
    batch.boundaries.push_back(random() % 4 == 0 ? batch.boundaries[random() % (batch.clouds() + 1)]
                                                 : between(random, 0, rows));
  }
  std::ranges::sort(batch.boundaries);
  return batch;
}

Ints reference_order(const Batch& batch) {
  Ints order(batch.count());
  std::iota(order.begin(), order.end(), 0);
  const auto row = [&](int64_t i) { return std::span(&batch.values[i * batch.dims], batch.dims); };
  for (int64_t cloud = 0; cloud < batch.clouds(); ++cloud) {
    std::stable_sort(
        order.begin() + batch.boundaries[cloud], order.begin() + batch.boundaries[cloud + 1],
        [&](int64_t a, int64_t b) { return std::ranges::lexicographical_compare(row(a), row(b)); });
  }
  return order;
}

Ints reference_map(const Batch& sources, const Batch& targets, const Ints& offsets) {
  const int dims = targets.dims;
  const int64_t num_offsets = static_cast<int64_t>(offsets.size()) / dims;
  Ints map(num_offsets * targets.count(), -1);
  Ints probe(dims);
  for (int64_t cloud = 0; cloud < targets.clouds(); ++cloud) {
    std::map<Ints, int64_t> last_row;
    for (int64_t i = sources.boundaries[cloud]; i < sources.boundaries[cloud + 1]; ++i) {
      last_row[sources.row(i)] = i;
    }
    for (int64_t j = targets.boundaries[cloud]; j < targets.boundaries[cloud + 1]; ++j) {
      for (int64_t k = 0; k < num_offsets; ++k) {
        bool overflows = false;
        for (int axis = 0; axis < dims; ++axis) {
          overflows |= __builtin_add_overflow(targets.values[j * dims + axis],
                                              offsets[k * dims + axis], &probe[axis]);
        }
        const auto found = last_row.find(probe);
        if (!overflows && found != last_row.end()) map[k * targets.count() + j] = found->second;
      }
    }
  }
  return map;
}

MapCase MapCase::draw(Random& random, int64_t max_rows) {
  const auto rows = std::min(
      one_of<int64_t>(random, {1, 31, 257, 1024, 1025, 2049, between(random, 2, max_rows)}),
      max_rows);
  const auto source_rows =
      one_of<int64_t>(random, {rows, rows, rows / 7, std::min(rows * 40, 8 * max_rows)});
  const Region region = Region::draw(random, std::max(rows, source_rows));
  const auto clouds = one_of<int64_t>(random, {1, 1, 2, 5, 300});
  const auto sorted = [&](int64_t count) {
    const Batch batch = region.fill(random, count, clouds);
    return batch.permuted(reference_order(batch));
  };
  MapCase drawn{
      sorted(source_rows), {}, draw_offsets(random, static_cast<int>(region.radii.size()))};
  drawn.targets = source_rows == rows && random() % 2 == 0 ? drawn.sources : sorted(rows);
  return drawn;
}

}  // namespace plait::test
