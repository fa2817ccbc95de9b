#include <algorithm>
#include <cmath>
#include <random>

#include "backend.hpp"
#include "knn/spatial/spatial.hpp"

namespace plait::test {
namespace {

using namespace detail;
using namespace detail::neighbors;

PLAIT_TEST_ON_BACKENDS(SpatialSearch);

enum class Layout : std::uint8_t { uniform, shifted, duplicates, grid, clusters, hostile };
using enum Layout;

template <class T>
std::vector<T> make_points(Layout layout, int64_t count, int dims, unsigned seed) {
  using Limits = std::numeric_limits<T>;
  const T odd[] = {Limits::quiet_NaN(),
                   -Limits::quiet_NaN(),
                   Limits::infinity(),
                   -Limits::infinity(),
                   Limits::max(),
                   Limits::lowest(),
                   Limits::denorm_min(),
                   T(-0.0),
                   T(1e15)};
  std::mt19937 random(seed);
  std::vector<T> values(count * dims);
  for (int64_t i = 0; i < count * dims; ++i) {
    const auto unit = std::generate_canonical<T, 53>(random);
    const T by_layout[] = {unit,
                           unit + 10000,
                           std::floor(unit * 2),
                           std::floor(unit * 12),
                           static_cast<T>(i / dims % 5 * 100) + unit / 1000,
                           random() % 16 == 0 ? odd[random() % 9] : unit};
    values[i] = by_layout[static_cast<int>(layout)];
  }
  return values;
}

struct Case {
  Layout layout = uniform;
  int dims = 3;
  int64_t k = 16;
  Ints references = {0, 1500};
  /// Without any, the references are the queries.
  Ints queries = {};
  bool exclude_self = false;
  double squared_radius = DBL_MAX;
  bool root = false;
  /// Every so many queries are compared with the direct search.
  int64_t stride = 3;
};

template <class T>
std::vector<std::pair<T, int64_t>> direct_row(const Case& c, const std::vector<T>& references,
                                              const T* query, int64_t row, size_t cloud) {
  std::vector<std::pair<T, int64_t>> found;
  for (int64_t j = c.references[cloud]; j < c.references[cloud + 1]; ++j) {
    T sum = 0;
    for (int axis = 0; axis < c.dims; ++axis) {
      const T difference = query[axis] - references[j * c.dims + axis];
      sum = std::fma(difference, difference, sum);
    }
    if (std::isfinite(sum) && sum <= c.squared_radius && (!c.exclude_self || j != row)) {
      found.emplace_back(sum, j);
    }
  }
  std::partial_sort(found.begin(), found.begin() + std::min<int64_t>(c.k, std::ssize(found)),
                    found.end());
  found.resize(c.k, {INFINITY, -1});
  for (auto& entry : found) entry.first = c.root ? std::sqrt(entry.first) : entry.first;
  return found;
}

template <class T>
void expect_direct_result(const Context& context, const Case& c) {
  if (left_out(13)) return;
  SCOPED_TRACE(testing::Message() << "layout " << static_cast<int>(c.layout) << ", " << c.dims
                                  << "-D, k = " << c.k << ", " << sizeof(T) << " bytes");
  const bool self = c.queries.empty();
  const Ints& boundaries = self ? c.references : c.queries;
  const auto references = make_points<T>(c.layout, c.references.back(), c.dims, 1);
  const auto queries = self ? references : make_points<T>(c.layout, boundaries.back(), c.dims, 2);
  std::vector<Array> kept;
  const auto upload = [&](const auto& values) {
    return kept.emplace_back(Array::copy_of(context, View(values.data(), {std::ssize(values)})))
        .data();
  };
  const auto points = [&](const std::vector<T>& values, const Ints& ends) {
    return Clouds{upload(values),
                  dtype_of<T>(),
                  c.dims,
                  {{upload(ends), true}, std::ssize(ends) - 1, ends.back()}};
  };
  const Clouds to = points(references, c.references);
  const Array distances = Array::empty(context, dtype_of<T>(), {boundaries.back(), c.k});
  const Array indices = Array::empty(context, DType::int64, distances.shape());
  const Operation op(context, "test");
  search_spatial(op, build_spatial_index(op, to, false),
                 {self ? to : points(queries, boundaries),
                  to,
                  c.k,
                  distances.mutable_data(),
                  {indices.mutable_data(), 8},
                  c.squared_radius,
                  c.exclude_self,
                  c.root});

  const Array found = to_host(context, distances);
  const Array found_indices = to_host(context, indices);
  for (size_t cloud = 0; cloud + 1 < boundaries.size(); ++cloud) {
    for (int64_t row = boundaries[cloud]; row < boundaries[cloud + 1]; row += c.stride) {
      std::vector<std::pair<T, int64_t>> entries;
      for (int64_t i = row * c.k; i < (row + 1) * c.k; ++i) {
        entries.emplace_back(found.data<T>()[i], found_indices.data<int64_t>()[i]);
      }
      ASSERT_EQ(entries, direct_row(c, references, &queries[row * c.dims], row, cloud)) << row;
    }
  }
}

void expect_both_types(const Context& context, const Case& c) {
  expect_direct_result<float>(context, c);
  expect_direct_result<double>(context, c);
}

TEST_P(SpatialSearch, EqualsTheDirectSearchOnEveryLayout) {
  for (const Layout layout : {uniform, shifted, duplicates, grid, clusters, hostile}) {
    for (const int dims : {1, 2, 3}) {
      expect_both_types(context(), {.layout = layout, .dims = dims, .stride = 11});
      expect_both_types(context(), {.layout = layout, .dims = dims, .k = 40, .queries = {0, 200}});
    }
  }
}

TEST_P(SpatialSearch, ServesAnyK) {
  for (const int64_t k : {1, 2, 15, 17, 32, 33, 64, 65, 128, 129, 511, 512, 1099, 1100, 1200}) {
    for (const Layout layout : {grid, hostile}) {
      expect_both_types(context(), {layout, 3, k, {0, 1100}, {0, 30}});
    }
  }
}

TEST_P(SpatialSearch, ServesAnyNumberOfReferences) {
  for (const int64_t count : {1, 2, 31, 32, 33, 255, 257, 1024, 1025, 32769}) {
    expect_both_types(context(), {.k = 5, .references = {0, count}, .stride = count / 40 + 1});
  }
  expect_both_types(context(), {hostile, 2, 3, {0, 17000}, {0, 17001}, false, DBL_MAX, false, 401});
}

TEST_P(SpatialSearch, StaysInsideEachCloud) {
  const Ints references = {0, 0, 3, 40, 41, 41, 1010, 1040, 2500, 2500};
  for (const int64_t k : {8, 50, 150}) {
    expect_both_types(context(), {grid, 3, k, references, {}, true});
    expect_both_types(context(),
                      {hostile, 2, k, references, {0, 2, 9, 9, 20, 25, 90, 140, 300, 303}});
  }
}

TEST_P(SpatialSearch, KeepsTheRadiusItselfAndDropsSelf) {
  for (const int64_t k : {6, 64, 130}) {
    for (const double squared_radius : {0.0, 2.0}) {
      expect_both_types(context(), {grid, 3, k, {0, 1500}, {}, true, squared_radius, true, 7});
    }
    expect_both_types(context(), {duplicates, 1, k, {0, 1500}, {}, true, DBL_MAX, false, 7});
  }
}

TEST_P(SpatialSearch, ItsGridSeparatesPointsDespiteOutliersAndGaps) {
  for (const Layout layout : {uniform, clusters, hostile}) {
    const Array values = upload(make_points<double>(layout, 5000, 3, 1), {5000, 3});
    const Operation op(context(), "test");
    const SpatialIndex index =
        build_spatial_index(op, one_cloud(values.data(), DType::float64, 5000, 3), true);
    Ints keys = integers(index.references.keys);
    std::ranges::sort(keys);
    // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile libstdc++'s subrange
    EXPECT_LT(keys.end() - std::unique(keys.begin(), keys.end()), 50) << static_cast<int>(layout);
  }
}

}  // namespace
}  // namespace plait::test
