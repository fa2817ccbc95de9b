// The radius graph, farthest-point sampling and the nearest neighbour alone, on every instruction
// set. The points lie on a lattice, so their distances are exact in any order, and often tie.
#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "backend.hpp"
#include "knn/farthest/cuda/plan.hpp"

namespace plait::test {
namespace {

constexpr double inf = detail::infinity<double>;

template <class T>
struct Lattice {
  Lattice(int64_t rows, int columns, int extent) : count(rows), dims(columns) {
    std::mt19937 random(rows);
    for (int64_t i = 0; i < count * dims; ++i) values.push_back(static_cast<T>(random() % extent));
    for (int64_t row = 5; row < count; row += 97) values[row * dims] = NAN;
  }

  /// It is NaN if either row has a NaN.
  T distance(int64_t a, int64_t b) const {
    T sum = 0;
    for (int c = 0; c < dims; ++c) {
      const T step = values[a * dims + c] - values[b * dims + c];
      sum += step * step;
    }
    return sum;
  }

  /// Appends the picks among the rows [begin, end), starting from the first finite one.
  void sample(int64_t begin, int64_t end, int64_t picks, Ints& rows,
              std::vector<T>& lengths) const {
    std::vector<T> least(count, -1);
    for (int64_t row = begin; row < end; ++row) least[row] = distance(row, row) == 0 ? inf : -1;
    for (int64_t pick = 0; pick < picks; ++pick) {
      const int64_t best = std::ranges::max_element(least) - least.begin();
      rows.push_back(least[best] < 0 ? -1 : best);
      lengths.push_back(least[best] < 0 ? inf : least[best]);
      for (int64_t row = begin; row < end; ++row)
        least[row] = std::min(least[row], distance(row, best));
      least[best] = -1;
    }
  }

  int64_t count;
  int dims;
  std::vector<T> values;
};

class Graphs : public OnBackend {
 protected:
  template <class T>
  void check_graph(const Lattice<T>& lattice, int radius) {
    Ints offsets{0};
    Ints indices;
    std::vector<T> distances;
    for (int64_t query = 0; query < lattice.count; ++query) {
      std::vector<std::pair<T, int64_t>> row;
      for (int64_t other = 0; other < lattice.count; ++other) {
        const T distance = lattice.distance(query, other);
        if (other != query && distance <= radius * radius) row.emplace_back(distance, other);
      }
      std::ranges::sort(row);
      for (const auto& [distance, index] : row) {
        distances.push_back(distance);
        indices.push_back(index);
      }
      offsets.push_back(std::ssize(indices));
    }
    const Array points = upload(lattice.values, {lattice.count, lattice.dims});
    for (const auto algorithm :
         {KnnAlgorithm::automatic, KnnAlgorithm::insertion, KnnAlgorithm::filter}) {
      const RadiusGraph graph = radius_graph(context(), points, points, 1.0 * radius,
                                             {.algorithm = algorithm, .exclude_self = true});
      EXPECT_EQ(integers(graph.offsets), offsets);
      EXPECT_EQ(integers(graph.indices), indices);
      EXPECT_EQ(download<T>(graph.distances), distances);
    }
  }

  /// Samples three clouds, of which the second is empty.
  template <class T>
  void check_picks(const Lattice<T>& lattice, int64_t picks) {
    const Ints bounds{0, 40, 40, lattice.count};
    const Ints counts{45, 2, picks};
    Ints indices;
    std::vector<T> distances;
    for (int cloud = 0; cloud < 3; ++cloud) {
      lattice.sample(bounds[cloud], bounds[cloud + 1], counts[cloud], indices, distances);
    }
    const Array points = upload(lattice.values, {lattice.count, lattice.dims});
    const FarthestPoints found =
        farthest_points(context(), points, counts, {.batch_dims = View(bounds.data(), {4})});
    EXPECT_EQ(integers(found.indices), indices);
    EXPECT_EQ(download<T>(found.distances), distances);
  }
};

INSTANTIATE_TEST_SUITE_P(On, Graphs,
                         testing::Values(Backend::baseline, Backend::avx2, Backend::avx512,
                                         Backend::cuda),
                         name_of_backend);

TEST_P(Graphs, HoldEveryNeighbourWithinTheRadius) {
  check_graph(Lattice<float>(1100, 3, 12), 3);
  check_graph(Lattice<double>(300, 2, 4), 1);
  check_graph(Lattice<float>(200, 6, 3), 2);
}

TEST_P(Graphs, FarthestPointsAreTheReference) {
  check_picks(Lattice<float>(2200, 3, 7), 400);
  check_picks(Lattice<double>(2100, 2, 100), 390);
  check_picks(Lattice<float>(150, 6, 3), 120);
}

/// Plans 100 picks from each of some clouds, on 46 multiprocessors.
auto plan_for(const Ints& sizes, int dims) {
  Ints bounds{0};
  for (const int64_t rows : sizes) bounds.push_back(bounds.back() + rows);
  const detail::Batches batches{{bounds.data(), true}, std::ssize(sizes), bounds.back()};
  return detail::neighbors::cuda::plan_sampling({batches, nullptr, 100, nullptr, 0}, dims, 4, 46);
}

// A team that waits for a block that cannot start would never end.
TEST(FarthestPlan, TeamsFitTheGpuAtOnce) {
  for (const int64_t clouds : {1, 2, 45, 46, 47, 3000}) {
    for (const int64_t rows : {0, 1, 8192, 8193, 124'668, INT32_MAX}) {
      for (const int64_t first_rows : {rows, int64_t{500'000}}) {
        for (const int dims : {1, 3, 4, 1000}) {
          Ints sizes(clouds, rows);
          sizes[0] = first_rows;
          const auto plan = plan_for(sizes, dims);
          const int64_t listed = std::ssize(plan.blocks);
          const int64_t unlisted = std::ranges::count_if(
              sizes, [&](int64_t size) { return size < plan.min_listed_rows; });
          int64_t next = 0;
          int64_t teams = 0;
          for (const auto& [begin, end, threads, cooperative] : plan.launches) {
            EXPECT_EQ(begin, std::exchange(next, end));
            EXPECT_TRUE(!cooperative || end - begin <= 46);
            EXPECT_TRUE(threads > 0 && threads <= 512 && threads % 32 == 0);
            for (int64_t block = begin; block < std::min(end, listed);
                 block += plan.blocks[block].team, ++teams) {
              ASSERT_TRUE(cooperative || plan.blocks[block].team == 1);
              ASSERT_LE(block + plan.blocks[block].team, end);
            }
          }
          EXPECT_EQ(teams + unlisted, clouds);
          EXPECT_EQ(next, listed + (unlisted > 0 ? clouds : 0));
        }
      }
    }
  }
}

TEST(FarthestPlan, ALargeCloudFitsItsTeamsRegistersBesideManySmallOnes) {
  for (const int64_t small_clouds : {0, 10, 3000}) {
    Ints sizes(small_clouds, 10);
    sizes.push_back(124'668);
    const auto plan = plan_for(sizes, 3);
    EXPECT_GE(plan.blocks[0].team * plan.launches[0].threads * 16, 124'668);
  }
}

TEST_P(Graphs, TheFilterFindsOneNeighbourBesideRowsThatItCannotRound) {
  Lattice<float> lattice(1500, 24, 5);
  lattice.values[24 * 700] = 3000;
  const Array points = upload(lattice.values, {lattice.count, lattice.dims});
  const auto nearest = [&](KnnAlgorithm algorithm) {
    return integers(
        knn(context(), points, points, 1, {.algorithm = algorithm, .exclude_self = true}).indices);
  };
  EXPECT_EQ(nearest(KnnAlgorithm::filter), nearest(KnnAlgorithm::insertion));
}

TEST_P(Graphs, AnAssignmentToFewReferencesIsTheDirectSearch) {
  const auto check = [&]<class T>(const Lattice<T>& points, int64_t count) {
    const Array queries = upload(points.values, {points.count, points.dims});
    std::vector<T> centers(points.values.rbegin(), points.values.rbegin() + count * points.dims);
    for (T& value : centers) value = std::isnan(value) ? 1 : value / 2 + 1;
    const Array references = upload(centers, {count, points.dims});
    const Neighbors found = knn(context(), queries, references, 1);
    const Neighbors wanted =
        knn(context(), queries, references, 1, {.algorithm = KnnAlgorithm::insertion});
    EXPECT_EQ(integers(found.indices), integers(wanted.indices));
    EXPECT_EQ(download<T>(found.distances), download<T>(wanted.distances));
  };
  check(Lattice<float>(601, 11, 5), 99);
  check(Lattice<double>(601, 8, 5), 130);
  check(Lattice<float>(300, 2, 9), 7);
}

}  // namespace
}  // namespace plait::test
