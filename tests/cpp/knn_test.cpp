#include <set>

#include "knn/cost.hpp"
#include "knn/cuda/filter_plan.hpp"
#include "neighbors.hpp"

namespace plait::test {
namespace {

using enum KnnAlgorithm;

/// Counts the bytes that are in use.
struct Holdings final : Allocator {
  Block allocate(const Request& request) override {
    const Block block = default_allocator().allocate(request);
    bytes += block.bytes;
    return block;
  }
  void release(const Block& block) noexcept override {
    bytes -= block.bytes;
    default_allocator().release(block);
  }

  size_t bytes = 0;
};

class Knn : public OnBackend {
 protected:
  /// Every algorithm that serves the shape must give the reference's bits, with and without an
  /// index.
  template <class T>
  void expect_exact(const SearchCase<T>& c) {
    if (left_out(11)) return;
    const Answer<T> expected = c.solve();
    const Array queries = upload(c.queries, {c.num_queries(), c.dims});
    const Array references = upload(c.references, {c.num_references(), c.dims});
    const Array query_batch = upload(c.query_batch_dims, DType::int32);
    const Array reference_batch = upload(c.reference_batch_dims, DType::int64);
    for (const KnnAlgorithm algorithm : {insertion, bitonic, filter, spatial, automatic}) {
      if ((algorithm == bitonic && c.k > 256) || (algorithm == spatial && c.dims > 3)) continue;
      if (algorithm == spatial && c.metric == Metric::inner_product) continue;
      SCOPED_TRACE(testing::Message() << detail::neighbors::name_of(algorithm) << ", "
                                      << 8 * sizeof(T) << " bits, " << c.num_queries() << " x "
                                      << c.num_references() << " x " << c.dims << ", k = " << c.k);
      const bool indexed = ++calls_ % 3 == 0;
      KnnOptions options{c.metric, algorithm, c.exclude_self};
      options.index_dtype = calls_ % 7 < 3 ? DType::int32 : DType::int64;
      if (!c.query_batch_dims.empty()) {
        options.query_batch_dims = query_batch;
        options.reference_batch_dims = reference_batch;
      }
      Neighbors found;
      if (indexed) {
        const KnnIndex index(context(), references,
                             {options.reference_batch_dims, algorithm, true, c.metric});
        const KnnQueryOptions asked{c.metric, c.exclude_self, options.query_batch_dims,
                                    options.index_dtype};
        found = c.radius ? index.radius(context(), queries, *c.radius, c.k, asked)
                         : index.query(context(), queries, c.k, asked);
      } else {
        found = c.radius ? radius_neighbors(context(), queries, references, *c.radius, c.k, options)
                         : knn(context(), queries, references, c.k, options);
      }
      ASSERT_EQ(found.indices.dtype(), options.index_dtype);
      EXPECT_EQ(integers(found.indices), expected.indices);
      EXPECT_EQ(download<T>(found.distances), expected.distances);
    }
  }

  template <class T>
  static SearchCase<T> drawn(Spread spread, int64_t queries, int64_t references, int dims,
                             int64_t k) {
    return {make_points<T>(spread, queries, dims, 1), make_points<T>(spread, references, dims, 2),
            dims, k};
  }

  template <class T>
  void expect_exact_products(SearchCase<T> c) {
    c.metric = Metric::inner_product;
    expect_exact(c);
  }

  /// Returns a case whose values are value(row, axis), with rows below 0 for the queries.
  template <class T>
  static SearchCase<T> made(int queries, int references, int dims, int64_t k,
                            const std::function<double(int, int)>& value) {
    SearchCase<T> c{{}, {}, dims, k};
    for (int row = -queries; row < references; ++row) {
      for (int axis = 0; axis < dims; ++axis) {
        (row < 0 ? c.queries : c.references).push_back(static_cast<T>(value(row, axis)));
      }
    }
    return c;
  }

 private:
  int calls_ = 0;
};

INSTANTIATE_TEST_SUITE_P(On, Knn,
                         testing::Values(Backend::baseline, Backend::avx2, Backend::avx512,
                                         Backend::cuda),
                         name_of_backend);

TEST_P(Knn, EveryKindOfDataGivesTheSameBits) {
  for (int kind = 0; kind < num_spreads; ++kind) {
    SCOPED_TRACE(kind);
    const auto spread = static_cast<Spread>(kind);
    for (const int dims : {1, 3, 20}) {
      expect_exact(drawn<float>(spread, 70, 2100, dims, 10));
      expect_exact(drawn<double>(spread, 21, 1300, dims, 5));
    }
    expect_exact(drawn<float>(spread, 19, 2500, 8, 70));
  }
}

TEST_P(Knn, InnerProductsOfEveryKindOfData) {
  for (int kind = 0; kind < num_spreads; ++kind) {
    SCOPED_TRACE(kind);
    const auto spread = static_cast<Spread>(kind);
    for (const int dims : {1, 3, 20}) {
      expect_exact_products(drawn<float>(spread, 13, 2100, dims, 10));
      auto negative = drawn<double>(spread, 7, 1300, dims, 5);
      for (double& value : negative.queries) value = -value;
      expect_exact_products(negative);
    }
    expect_exact_products(drawn<float>(spread, 7, 2500, 8, 70));
  }
}

TEST_P(Knn, InnerProductsAroundEveryTile) {
  for (const int k : {1, 16, 17, 33, 256, 257, 513, 1200}) {
    expect_exact_products(drawn<float>(Spread::grid, 5, 1100, 5, k));
  }
  for (const int dims : {2, 15, 16, 17, 65, 129, 1100}) {
    expect_exact_products(drawn<float>(Spread::uniform, 7, 200, dims, 3));
  }
  for (const int references : {0, 1, 63, 65, 257}) {
    for (const int queries : {0, 1, 257}) {
      expect_exact_products(drawn<float>(Spread::uniform, queries, references, 2, 4));
    }
  }
  auto c = drawn<float>(Spread::uniform, 300, 300, 4, 6);
  c.query_batch_dims = c.reference_batch_dims = {0, 0, 3, 140, 299, 300};
  c.exclude_self = true;
  expect_exact_products(c);
}

// In each case, what decides the order is lost in 16 bits or made by the chain's own rounding.
TEST_P(Knn, InnerProductsThatStrainTheBound) {
  std::mt19937 random(0);
  const auto normal = [&] { return std::normal_distribution<double>()(random); };
  const std::function<double(int, int)> cases[] = {
      // The leaders differ only in their last bits.
      [&](int row, int axis) { return row % 16 > 0 ? normal() : 2 + axis % 3 + 1e-6 * normal(); },
      // All values of a leader round the same way.
      [&](int row, int) { return row % 16 > 0 ? normal() : 2 + 1e-5 * (row * 37 % 101); },
      // The queries are nearly at right angles to a large centre, so the chain cancels.
      [&](int row, int axis) {
        return row < 0 ? (axis < 12 ? 1 : -1) + 1e-7 * normal() : 3e5 + normal();
      },
      // A query's small values, which round to 0, pick the winners.
      [&](int row, int axis) {
        if (row < 0) return axis == 0 ? 1 : 1e-5 * normal();
        return axis > 0 ? normal() : (row % 16 == 0 ? 1 : -1);
      },
      // The lengths are far apart, and the short references win.
      [&](int row, int) { return std::abs(normal()) * (row < 0 ? -1 : std::exp2(row % 90 - 45)); },
      // A few references are very long. Their products may overflow, or be 0.
      [&](int row, int axis) {
        if (row < 0) return axis == 0 && row % 2 == 0 ? 0 : 4 * normal();
        return row % 50 != 7 ? normal() : (axis == 0 ? std::exp2(row * 127 / 957) : 0);
      },
      // The products are subnormal in float32.
      [&](int row, int) { return normal() * (row < 0 ? 0x1p-100 : 0x1p-49); },
      // Each reference beats all that came before.
      [&](int row, int) { return row < 0 ? 1 + normal() / 9 : 1 + row * 1e-7; }};
  for (const auto& value : cases) {
    SCOPED_TRACE(&value - cases);
    expect_exact_products(made<double>(6, 1000, 24, 5, value));
    auto c = made<float>(12, 1000, 24, 5, value);
    expect_exact_products(c);
    c.metric = Metric::inner_product;
    c.radius = c.solve().distances[3];
    expect_exact(c);
  }
}

TEST_P(Knn, AnIndexOfNarrowRowsTakesLittleMoreThanTwiceTheirMemory) {
  constexpr int64_t rows = 2048;
  constexpr int64_t dims = 384;
  const Array bits = upload(std::vector<uint16_t>(rows * dims, 0x3C00), {rows, dims});
  const View all(bits.data(), DType::float16, bits.shape(), bits.strides(), bits.device());
  const View first(bits.data(), DType::float16, {1, dims}, bits.strides(), bits.device());
  for (const Metric metric : {Metric::sqeuclidean, Metric::cosine, Metric::inner_product}) {
    Holdings held;
    KnnIndex index(context().with_allocator(held), all, {.algorithm = filter, .metric = metric});
    for (const int64_t added : {0, 1}) {
      if (added > 0) index.add(context().with_allocator(held), first);
      EXPECT_GE(held.bytes, 2 * (2 * rows * dims));
      EXPECT_LE(held.bytes, 2.1 * (2 * (rows + added) * dims));
    }
  }
}

TEST_P(Knn, EveryLengthOfList) {
  for (const int k :
       {1, 2, 4, 5, 8, 9, 16, 17, 24, 25, 32, 33, 48, 49, 64, 65, 128, 129, 256, 257, 513, 1200}) {
    for (const Spread spread : {Spread::uniform, Spread::grid}) {
      expect_exact(drawn<float>(spread, 11, 1100, 3, k));
      expect_exact(drawn<double>(spread, 5, 1100, 4, k));
    }
  }
}

TEST_P(Knn, DimensionsAroundEveryTile) {
  for (const int dims : {2, 7, 15, 16, 17, 32, 33, 64, 65, 100, 128, 129, 300, 1100}) {
    expect_exact(drawn<float>(Spread::uniform, 9, 530, dims, 3));
    expect_exact(drawn<double>(Spread::shifted, 5, 300, dims, 3));
  }
}

TEST_P(Knn, CountsAroundEveryTile) {
  for (const int references : {0, 1, 2, 31, 33, 64, 127, 129, 256, 257, 1025}) {
    for (const int queries : {0, 1, 33, 257}) {
      expect_exact(drawn<float>(Spread::uniform, queries, references, 2, 4));
    }
  }
}

TEST_P(Knn, RaggedBatchesKeepApart) {
  for (const int k : {1, 6, 40, 300}) {
    auto c = drawn<float>(Spread::grid, 300, 1500, 3, k);
    c.query_batch_dims = {0, 0, 3, 5, 6, 140, 140, 299, 300};
    c.reference_batch_dims = {0, 10, 12, 12, 300, 1400, 1410, 1499, 1500};
    expect_exact(c);
  }
}

TEST_P(Knn, ExcludesOnlyTheQuerysOwnRow) {
  for (const Spread spread : {Spread::uniform, Spread::duplicates}) {
    for (const int k : {1, 7, 40}) {
      auto c = drawn<float>(spread, 0, 600, 3, k);
      c.queries = c.references;
      c.exclude_self = true;
      expect_exact(c);
      c.query_batch_dims = c.reference_batch_dims = {0, 1, 270, 600};
      expect_exact(c);
    }
  }
}

TEST_P(Knn, RadiusIsInclusiveAndPlainUnderBothMetrics) {
  for (const double radius : {0.0, 1.0, 1.5, 2.0, 1e30, HUGE_VAL}) {
    for (const int k : {1, 20, 300}) {
      auto c = drawn<float>(Spread::grid, 20, 900, 3, k);
      c.radius = radius;
      c.metric = k == 20 ? Metric::sqeuclidean : Metric::euclidean;
      expect_exact(c);
    }
    auto wide = drawn<double>(Spread::uniform, 20, 900, 24, 12);
    wide.radius = radius;
    wide.metric = Metric::euclidean;
    expect_exact(wide);
  }
}

// The references lie on a sphere about the query, so rounding to 16 bits scrambles their order.
TEST_P(Knn, TheFilterKeepsWhatRoundingHides) {
  for (const int dims : {2, 48}) {
    auto c = drawn<float>(Spread::uniform, 0, 6000, dims, 8);
    c.queries.assign(dims, 3.3F);
    for (int64_t row = 0; row < 6000; row += 50) {
      float* point = &c.references[row * dims];
      float norm = 0;
      for (int axis = 0; axis < dims; ++axis) norm = std::hypot(norm, point[axis] - 0.5F);
      for (int axis = 0; axis < dims; ++axis) point[axis] = 3.3F + (point[axis] - 0.5F) / norm / 4;
    }
    expect_exact(c);
  }
}

TEST_P(Knn, ManyReferences) {
  auto ragged = drawn<float>(Spread::grid, 13, 30'000, 3, 300);
  ragged.query_batch_dims = {0, 3, 13};
  ragged.reference_batch_dims = {0, 700, 30'000};
  ragged.metric = Metric::euclidean;
  expect_exact(ragged);
  expect_exact(drawn<float>(Spread::uniform, 6, 150'000, 5, 10));
  expect_exact(drawn<float>(Spread::duplicates, 3, 150'000, 2, 10));
}

// More queries than the GPU's filter takes at once, some of which it must hand to the direct
// search.
PLAIT_TEST_ON_CUDA(KnnChunks);

TEST_P(KnnChunks, AgreeWithTheDirectSearch) {
  const int64_t count = brief() ? 1000 : 70'000;
  const Array points = upload(make_points<float>(Spread::damaged, count, 6, 1), {count, 6});
  const Neighbors a =
      knn(context(), points, points, 3, {.algorithm = filter, .exclude_self = true});
  const Neighbors b =
      knn(context(), points, points, 3, {.algorithm = insertion, .exclude_self = true});
  EXPECT_EQ(integers(a.indices), integers(b.indices));
  EXPECT_EQ(download<float>(a.distances), download<float>(b.distances));
}

TEST(KnnIndexMove, TakesTheReferencesAlong) {
  const Context context = Context::cpu();
  const float values[] = {0, 5};
  const View points(values, {2, 1});
  KnnIndex first(context, points);
  const KnnIndex second = std::move(first);
  EXPECT_EQ(second.query(context, points, 1).indices.data<int64_t>()[1], 1);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_TRUE(refuses("moved from", [&] { first.query(context, points, 1); }));
}

TEST(KnnPlan, StridedOrderVisitsEveryReferenceOnce) {
  for (const int64_t count : {1, 2, 64, 1000, 30030}) {
    const auto order = detail::neighbors::cuda::strided_order(count);
    std::set<int64_t> rows;
    for (int64_t place = 0; place < count; ++place) rows.insert(order.row_at(place));
    EXPECT_EQ(std::ssize(rows), count);
  }
}

TEST(KnnPlan, BitmasksHaveAPlaceForEveryReferenceInItsOwnTile) {
  using namespace detail::neighbors::cuda;
  std::set<int> rows;
  for (int place = 0; place < 4096; ++place) {
    EXPECT_EQ(bitmask_row(place) / score_tile, place / score_tile);
    rows.insert(bitmask_row(place));
  }
  EXPECT_EQ(rows.size(), 4096);
}

TEST(KnnPlan, FilterSamplesWholeRunsInBoundedMemory) {
  using namespace detail::neighbors::cuda;
  for (const int64_t queries : {1, 10'000, 2'000'000'000}) {
    for (const int64_t references : {1, 1000, 1'000'000, INT32_MAX}) {
      for (const int64_t k : {1, 100, 1'000'000}) {
        const FilterPlan plan = plan_filter(queries, references, 64, k, 132);
        const Sweep sample = plan_sweep(plan.runs, plan.run_shift, plan.chunk / block_queries, 132);
        EXPECT_GE(sample.end, 1);
        EXPECT_LE(sample.end, tiles_of(references));
        EXPECT_EQ(sample.tiles % (1 << plan.run_shift), 0);
        EXPECT_LE(detail::ceil_div(sample.end, sample.tiles), 132);
        EXPECT_TRUE(plan.chunk == block_queries || plan.chunk * plan.capacity * 8 <= 1 << 29);
      }
    }
  }
}

TEST(KnnPlan, ManyQueriesAmongFewReferencesTakeTheBitmaskFilter) {
  const auto takes = [](int64_t queries, int64_t references, int dims, int64_t k) {
    return detail::neighbors::prefers_bitmask_filter(
        {queries, references, 1, dims, k, DType::float32, true});
  };
  for (const int64_t k : {1, 9, 32}) {
    EXPECT_TRUE(takes(4096, 4096, 12, k));
    EXPECT_TRUE(takes(4200, 128, 1, k));
    EXPECT_TRUE(takes(4200, 700, 90, k));
    EXPECT_FALSE(takes(300, 700, 90, k));
    EXPECT_FALSE(takes(4200, 4097, 12, k));
  }
  EXPECT_FALSE(takes(4200, 700, 90, 33));
}

TEST(KnnPlan, AutoFollowsTheShape) {
  for (const bool on_gpu : {false, true}) {
    const auto chosen = [&](int64_t queries, int64_t references, int dims, int64_t k) {
      return detail::neighbors::choose_algorithm(
          {queries, references, 1, dims, k, DType::float32, on_gpu});
    };
    EXPECT_EQ(chosen(500'000, 100, 5, 3), insertion);
    EXPECT_EQ(chosen(5000, 400'000, 96, 12), filter);
    EXPECT_EQ(chosen(200'000, 200'000, 3, 12), spatial);
    EXPECT_EQ(chosen(2000, 2'000'000, 3, 20'000), spatial);
    EXPECT_NE(chosen(5000, 2000, 8, 1000), bitonic);
  }
  EXPECT_NE(detail::neighbors::choose_algorithm({5000, 400'000, 2, 96, 12, DType::float32, true}),
            filter);
}

TEST(KnnPlan, AFewQueriesUseTheTreeThatAnIndexHas) {
  detail::neighbors::SearchShape shape{3, 2'000'000, 1, 3, 80, DType::float32, true};
  shape.has_spatial = true;
  EXPECT_EQ(detail::neighbors::choose_algorithm(shape), spatial);
}

}  // namespace
}  // namespace plait::test
