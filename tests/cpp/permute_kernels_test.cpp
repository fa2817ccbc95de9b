// Tests of every permutation kernel, forced in turn, on random shapes, strides, addresses and
// tiles.
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "permute/cpu/plan.hpp"
#include "permute/cuda/axpby/unaligned.hpp"
#include "permute/cuda/launch.hpp"
#include "permute/cuda/tiled/kernels.hpp"
#include "permute/cuda/unaligned/kernels.hpp"
#include "permute/operators.hpp"
#include "permute/tuning.hpp"

namespace plait::test {
namespace {

using namespace detail;
using namespace detail::permutation;
using Bytes = std::vector<uint8_t>;

class Random {
 public:
  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  template <class T>
  T among(std::initializer_list<T> values) {
    return values.begin()[below(std::ssize(values))];
  }
  Ints order(int count) {
    Ints values(count);
    std::iota(values.begin(), values.end(), 0);
    std::ranges::shuffle(values, engine_);
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

/// Where a tensor lies in a buffer, in bytes.
struct Placement {
  Dims strides;
  int64_t first = 0;
  int64_t bytes = 0;
};

Placement place(Random& random, const Dims& shape, DType dtype, bool may_broadcast) {
  const bool packed = random.below(3) > 0;
  Placement placement{shape};
  int64_t span = packed ? 1 : random.among({1, 1, 2});
  for (const int64_t axis : random.order(shape.size())) {
    const int sign = packed ? 1 : random.among({1, 1, 1, -1, may_broadcast ? 0 : 1});
    placement.strides[axis] = sign * span;
    if (sign < 0) placement.first += (shape[axis] - 1) * span;
    span = span * shape[axis] + (packed ? 0 : random.among({0, 0, 1, 16}));
  }
  const int size = size_of(dtype);
  const int64_t lead =
      random.among({0, 0, 0, 1, 3, 4}) * size / (dtype >= DType::complex64 ? 2 : 1);
  placement.first = placement.first * size + lead;
  placement.bytes = span * size + lead;
  return placement;
}

struct Case {
  DType dtype;
  Dims shape;
  Placement from;
  Placement to;
  Bytes input;
  /// The whole output buffer, whose gaps keep the value that `blank` gives them.
  Bytes expected;

  Case(Random& random, DType dtype, const Dims& shape)
      : dtype(dtype),
        shape(shape),
        from(place(random, shape, dtype, true)),
        to(place(random, shape, dtype, false)) {
    input.resize(from.bytes);
    for (uint8_t& byte : input) byte = random.below(256);
    expected = blank();
    copy_slowly(0, from.first, to.first);
  }

  Bytes blank() const { return Bytes(to.bytes, 0xA5); }

  Problem problem(const Array& source, const Array& target) const {
    return problem_of(
        {source.data<uint8_t>() + from.first, dtype, shape, from.strides, source.device()},
        {target.mutable_data<uint8_t>() + to.first, dtype, shape, to.strides, target.device()},
        UnaryOp::identity, 1);
  }

  void copy_slowly(int axis, int64_t source, int64_t target) {
    const int size = size_of(dtype);
    if (axis == shape.size()) {
      std::copy_n(&input[source], size, &expected[target]);
      return;
    }
    for (int64_t i = 0; i < shape[axis]; ++i) {
      copy_slowly(axis + 1, source + i * from.strides[axis] * size,
                  target + i * to.strides[axis] * size);
    }
  }
};

Dims any_shape(Random& random) {
  const int64_t rank = random.among({1, 2, 2, 2, 3, 3, 4, 6, 14});
  Dims shape;
  for (int64_t count = 1; shape.size() < rank && count < 8000; count *= shape[shape.size() - 1]) {
    const int64_t wanted = rank == 14 ? random.among({1, 2, 2, 2, 3})
                                      : random.among({2, 3, 4, 5, 16, 17, 48, 64, 83, 128, 301});
    shape.push_back(min(wanted, 20000 / count));
  }
  return shape;
}

Case any_case(Random& random) {
  const DType dtype = random.among({DType::uint8, DType::int16, DType::float32, DType::int64,
                                    DType::complex64, DType::complex128});
  return {random, dtype, any_shape(random)};
}

Case narrow_case(Random& random) {
  const DType dtype = random.among({DType::uint8, DType::int16});
  return {random, dtype, {64 + random.below(90), 4 + random.below(150), random.among({1, 1, 3})}};
}

Tile random_tile(Random& random, const Layout& layout) {
  TileCosts costs = gpu_tile_costs(layout);
  costs.max_bytes = random.among({256, 2048, 16384});
  std::vector<Tile> tiles;
  choose_tile(layout, costs, &tiles);
  return tiles[random.below(std::ssize(tiles))];
}

std::optional<UnalignedPlan> random_unaligned_plan(Random& random, const Layout& layout) {
  std::vector<UnalignedTile> tiles;
  if (!choose_unaligned_tile(layout, random.among({512, 2048, 16384}), &tiles)) return std::nullopt;
  return unaligned_plan(
      layout, tiles[random.below(std::ssize(tiles))],
      {random.among({64, 256}), random.among({32, 256, 496}), random.among({1, 2, 8})});
}

// These run a GPU plan's threads one after another, barrier by barrier.

template <class T>
void emulate(const Problem& problem, const DirectPlan& plan) {
  for (int64_t block = 0; block * plan.threads * plan.per_thread < plan.count; ++block) {
    for (int thread = 0; thread < plan.threads; ++thread) {
      move_directly<T, T>(plan, problem.from, problem.to, block, thread, Unchanged{});
    }
  }
}

template <int Size>
void emulate_unaligned_loads(const Problem& problem, const UnalignedPlan& plan, uint32_t tile,
                             char* shared) {
  const UnalignedOrigin origin = origin_of(plan, tile);
  bool near_end = false;
  for (int t = 0; t < plan.threads; ++t) {
    near_end |= locate_rows<Size>(plan, origin, problem.from, t, shared);
    locate_runs(plan, origin, problem.to, t, shared);
  }
  if constexpr (Size < 4) {
    for (int t = 0; t < plan.threads; ++t) stage_rows(plan, problem.from, near_end, t, shared);
    for (int t = 0; t < plan.threads; ++t) arrange_rows<Size>(plan, t, shared);
  } else {
    for (int t = 0; t < plan.threads; ++t) load_rows<Size>(plan, problem.from, t, shared);
  }
}

template <class T>
void emulate(const Problem& problem, const UnalignedPlan& plan, uint32_t first_tile = 0) {
  constexpr int size = sizeof(T);
  if constexpr (has_unaligned_kernel(size, size)) {
    for (uint32_t tile = first_tile; tile < plan.tiles; ++tile) {
      std::vector<char> shared(plan.shared_bytes, 0x5A);
      emulate_unaligned_loads<size>(problem, plan, tile, shared.data());
      for (int t = 0; t < plan.threads; ++t) {
        store_runs<T>(plan, origin_of(plan, tile), t, shared.data(), Unchanged{});
      }
    }
  }
}

template <class T>
void emulate(const Problem& problem, const TiledPlan& plan, uint32_t first_tile = 0) {
  auto* store = store_tile<T, T, Store::element, Unchanged>;
  if (plan.store == Store::vector) store = store_tile<T, T, Store::vector, Unchanged>;
  if (plan.store == Store::shifted) store = store_tile<T, T, Store::shifted, Unchanged>;
  for (uint32_t tile = first_tile; tile < plan.tiles; ++tile) {
    std::vector<char> shared(plan.shared_bytes, 0x5A);
    for (int t = 0; t < plan.threads; ++t) locate_tile(plan, tile, t, shared.data());
    for (int t = 0; t < plan.threads; ++t) load_tile<T>(plan, problem.from, t, shared.data());
    for (int t = 0; t < plan.threads; ++t)
      store(plan, problem.from, problem.to, t, shared.data(), {});
  }
}

void run_or_emulate([[maybe_unused]] const Operation& op, const Problem& problem,
                    const GpuPlan& plan) {
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) return launch_move(op, problem, plan);
#endif
  visit_bits(problem.layout.to_size, [&]<class T>(T) {
    std::visit([&](const auto& chosen) { emulate<T>(problem, chosen); }, plan);
  });
}

struct NoOperator {
  template <class Values>
  void operator()(UnaryOp, Values&) const {}
};

/// Stands for a prefetch, so that a sanitizer checks its address.
void touch(const char* address) { (void)*static_cast<const volatile char*>(address); }

/// Returns a tile's shared memory once it is loaded.
[[gnu::noinline]] std::vector<char> emulate_loads(const Problem& problem, const DisjointPlan& plan,
                                                  uint32_t tile) {
  std::vector<char> shared(shared_bytes_of(plan), 0x5A);
  for (int t = 0; t < plan.tiled.threads; ++t) locate_disjoint_tile(plan, tile, t, shared.data());
  for (int t = 0; t < plan.tiled.threads; ++t) {
    load_tile_of(problem.layout.from_size, plan.tiled, problem.from, t, shared.data());
    prefetch_output(plan, problem.layout.to_size, problem.to, t, shared.data(), touch);
  }
  return shared;
}

template <int FromSize, class To, class Map>
void emulate_runs(const Problem& problem, const DisjointRunsPlan& plan, const Map& map) {
  const UnalignedPlan& tiles = plan.unaligned;
  for (uint32_t tile = 0; tile < tiles.tiles; ++tile) {
    std::vector<char> shared(tiles.shared_bytes, 0x5A);
    emulate_unaligned_loads<FromSize>(problem, tiles, tile, shared.data());
    const OwnedRuns owned(tiles, tile);
    for (int t = 0; t < tiles.threads; ++t) {
      prefetch_runs(plan, owned, t, shared.data(), touch);
      update_runs<FromSize, To>(plan, owned, t, shared.data(), map);
    }
  }
}

template <class To, class T>
void emulate_axpby(const Problem& problem, const AxpbyPlan& any) {
  const AxpbyMap<To, T, NoOperator> map(problem.transform);
  if (const auto* direct = std::get_if<DirectPlan>(&any)) {
    for (int64_t block = 0; block * direct->threads * updates_per_thread < direct->count; ++block) {
      for (int thread = 0; thread < direct->threads; ++thread) {
        update_directly<To>(*direct, problem.from, problem.to, block, thread, map);
      }
    }
    return;
  }
  if (const auto* runs = std::get_if<DisjointRunsPlan>(&any)) {
    return visit_bits(problem.layout.from_size, [&]<class From>(From) {
      if constexpr (has_unaligned_axpby(sizeof(From), sizeof(To))) {
        emulate_runs<sizeof(From), To>(problem, *runs, map);
      }
    });
  }
  const auto& plan = std::get<DisjointPlan>(any);
  const int threads = plan.tiled.threads;
  auto* update = update_tile<To, 1, decltype(map)>;
  if (plan.tiled.store == Store::vector)
    update = update_tile<To, chunk / sizeof(To), decltype(map)>;
  for (uint32_t tile = 0; tile < plan.tiled.tiles; ++tile) {
    const std::vector<char> memory = emulate_loads(problem, plan, tile);
    const char* shared = memory.data();
    for (int t = 0; t < threads; ++t) update(plan, problem.from, problem.to, t, shared, map);
  }
}

void run_or_emulate([[maybe_unused]] const Operation& op, const Problem& problem,
                    const AxpbyPlan& plan) {
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) return launch_axpby(op, problem, plan);
#endif
  switch (problem.transform.to) {
    case DType::bfloat16: return emulate_axpby<BFloat16, float>(problem, plan);
    case DType::float32: return emulate_axpby<float, float>(problem, plan);
    default: return emulate_axpby<Pair<double>, double>(problem, plan);
  }
}

/// B = 2 A + beta B, on integers so small that every type holds the result. An element that is
/// added twice, or not at all, shows.
struct AxpbyCase {
  DType from_type;
  DType to_type;
  Dims shape;
  Placement from;
  Placement to;
  double beta;
  Bytes input;
  Bytes old;
  Bytes expected;

  explicit AxpbyCase(Random& random) : shape(any_shape(random)) {
    using enum DType;
    std::tie(from_type, to_type) =
        random.among<std::pair<DType, DType>>({{float32, float32},
                                               {float32, float32},
                                               {uint8, float32},
                                               {bfloat16, float32},
                                               {float32, bfloat16},
                                               {bfloat16, bfloat16},
                                               {uint8, bfloat16},
                                               {float64, complex128},
                                               {complex64, complex128},
                                               {complex128, complex128}});
    from = place(random, shape, from_type, true);
    to = place(random, shape, to_type, false);
    beta = has_typed_kernels(from_type, to_type) ? 3 : random.among({0, 3});
    input.resize(from.bytes);
    expected = old = Bytes(to.bytes, 0xA5);
    fill(0, from.first, to.first);
  }

  Bytes blank() const { return old; }

  Problem problem(const Array& source, const Array& target) const {
    Problem made = problem_of(
        {source.data<uint8_t>() + from.first, from_type, shape, from.strides, source.device()},
        {target.mutable_data<uint8_t>() + to.first, to_type, shape, to.strides, target.device()},
        UnaryOp::identity, 2, beta);
    made.layout.disjoint = true;  // as it is on a GPU without a beta too
    return made;
  }

  /// Stores a real value, whose imaginary part stays or becomes zero.
  static void put(uint8_t* place, DType dtype, double value) {
    std::fill_n(place, size_of(dtype), 0);
    visit_input<double>(dtype, [&]<class T>(T) {
      const auto stored = static_cast<T>(static_cast<float>(value));
      std::memcpy(place, &stored, sizeof stored);
    });
  }

  void fill(int axis, int64_t source, int64_t target) {
    if (axis == shape.size()) {
      const auto a = static_cast<double>(source % 53);
      const auto b = static_cast<double>(target % 47 + 1);
      put(&input[source], from_type, a);
      put(&old[target], to_type, b);
      put(&expected[target], to_type, 2 * a + beta * b);
      return;
    }
    for (int64_t i = 0; i < shape[axis]; ++i) {
      fill(axis + 1, source + i * from.strides[axis] * size_of(from_type),
           target + i * to.strides[axis] * size_of(to_type));
    }
  }
};

AxpbyCase axpby_case(Random& random) { return AxpbyCase(random); }

class PermuteKernels : public OnBackend {
 protected:
  /// Calls attempt(problem, variant), which says whether that variant applied, on random cases.
  template <class Attempt, class Made = Case>
  void force_each(int variants, const Attempt& attempt, Made (*make)(Random&) = any_case,
                  int cases = 500) {
    std::vector<int> runs(variants);
    for (int number = 0; number < (brief() ? 60 : cases); ++number) {
      const Made test = make(random);
      const Array source = upload(test.input, {test.from.bytes});
      for (int variant = 0; variant < variants; ++variant) {
        const Array target = upload(test.blank(), {test.to.bytes});
        if (!attempt(test.problem(source, target), variant)) continue;
        ++runs[variant];
        ASSERT_TRUE(download<uint8_t>(target) == test.expected)
            << "case " << number << ", variant " << variant;
      }
    }
    EXPECT_GE(std::ranges::min(runs), scaled(5)) << "a kernel was hardly tried";
  }

  Random random;
};

INSTANTIATE_TEST_SUITE_P(On, PermuteKernels,
                         testing::Values(Backend::baseline, Backend::avx2, Backend::avx512,
                                         Backend::cuda),
                         name_of_backend);

TEST_P(PermuteKernels, EveryKernelMovesEveryElementAndNothingElse) {
  const Operation op(context(), "test");
  if (GetParam() != Backend::cuda) {
    force_each(5, [&](const Problem& problem, int kind) {
      auto plan = cpu_plan(problem.layout, random_tile(random, problem.layout),
                           static_cast<LoadKind>(kind));
      if (!plan) return false;
      plan->streaming = random.below(2) == 0;
      run_on_cpu(op, problem, *plan);
      return true;
    });
  }
  if (GetParam() != Backend::cuda && GetParam() != Backend::baseline) return;

  force_each(6, [&](const Problem& problem, int variant) {
    const Layout& layout = problem.layout;
    std::optional<GpuPlan> plan = variant == 3 ? direct_plan(layout) : choose_gpu_plan(layout);
    if (variant == 5) plan = random_unaligned_plan(random, layout);
    if (variant < 3) {
      plan = tiled_plan(layout, random_tile(random, layout),
                        {static_cast<Store>(variant),
                         {0, random.among({0, 256, 1024})},
                         random.among({32, 256}),
                         random.among({16, 64, 512})});
    }
    if (!plan) return false;
    run_or_emulate(op, problem, *plan);
    return true;
  });

  const auto in_groups = [&](const Problem& problem, int variant) {
    const auto plan = random_unaligned_plan(random, problem.layout);
    if (!plan || plan->height != 1U << variant) return false;
    run_or_emulate(op, problem, *plan);
    return true;
  };
  force_each(3, in_groups, narrow_case);
}

TEST_P(PermuteKernels, EveryKernelAccumulatesEveryElementOnce) {
  const Operation op(context(), "test");
  const auto on_cpu = [&](const Problem& problem, int) {
    const Tile tile = random_tile(random, problem.layout);
    auto plan = cpu_plan(problem.layout, tile, static_cast<LoadKind>(random.below(4)));
    if (!plan) plan = cpu_plan(problem.layout, tile, LoadKind::gather);
    plan->streaming = random.below(2) == 0;
    run_on_cpu(op, problem, *plan);
    return true;
  };
  if (GetParam() != Backend::cuda) force_each(2, on_cpu, axpby_case, 200);
  if (GetParam() != Backend::cuda && GetParam() != Backend::baseline) return;

  const auto on_gpu = [&](const Problem& problem, int variant) {
    const Layout& layout = problem.layout;
    std::optional<AxpbyPlan> plan = variant == 2 ? direct_plan(layout) : choose_axpby_plan(layout);
    if (variant < 2) {
      plan = disjoint_plan(layout, random_tile(random, layout),
                           {static_cast<Store>(variant),
                            {0, random.among({0, 256, 1024})},
                            random.among({32, 256}),
                            random.among({16, 64, 512})});
    }
    if (plan) run_or_emulate(op, problem, *plan);
    return plan.has_value();
  };
  force_each(4, on_gpu, axpby_case, 300);

  const auto unaligned = [&](const Problem& problem, int) {
    const auto plan = random_unaligned_plan(random, problem.layout);
    if (plan) run_or_emulate(op, problem, disjoint_runs_plan(*plan));
    return plan.has_value();
  };
  force_each(6, unaligned, axpby_case, 600);
}

Layout layout_of(DType dtype, const Dims& shape, const Dims& from_strides) {
  void* aligned = reinterpret_cast<void*>(uintptr_t{256});
  return problem_of({aligned, dtype, shape, from_strides, {}},
                    {aligned, dtype, shape, View::row_major_strides(shape), {}}, UnaryOp::identity,
                    1)
      .layout;
}

TEST(PermutePlanner, DropsUnitAxesFusesNeighboursAndWidensElements) {
  const Layout nhwc = layout_of(DType::float32, {1, 5, 7, 3}, {105, 7, 1, 35});
  EXPECT_EQ(nhwc.rank, 2);
  EXPECT_EQ(nhwc.axes[0], (Axis{3, 35, 1}));
  EXPECT_EQ(nhwc.axes[1], (Axis{35, 1, 3}));

  const Layout pixels = layout_of(DType::uint8, {5, 7, 4}, {4, 20, 1});
  EXPECT_EQ(pixels.rank, 2);
  EXPECT_EQ(pixels.to_size, 4);
}

TEST(PermutePlanner, ShortOutputRunsThatSplitSectorsTakeTheUnalignedKernel) {
  const auto plan_for = [](int64_t rows) {
    return choose_gpu_plan(layout_of(DType::uint8, {10'007, rows}, {1, 10'007}));
  };
  EXPECT_TRUE(std::holds_alternative<UnalignedPlan>(plan_for(16 * 1009)));
  EXPECT_TRUE(std::holds_alternative<TiledPlan>(plan_for(16 * 1024)));
}

// Only the pages of the last tile are ever touched.
TEST(PermutePlanner, TiledAddressesPass2To32) {
  constexpr int64_t side = 70001;
  constexpr int64_t count = side * side;
  auto* from = static_cast<char*>(mmap(nullptr, 2 * count, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ASSERT_NE(from, MAP_FAILED);
  char* to = from + count;
  const auto corner = [&](int64_t i, int64_t j) { return count - 1 - i * side - j; };
  for (int i = 0; i < 100; ++i) from[corner(i / 10, i % 10)] = static_cast<char>(i + 1);
  const Problem problem =
      problem_of({from, DType::uint8, {side, side}, {1, side}, {}},
                 {to, DType::uint8, {side, side}, {side, 1}, {}}, UnaryOp::identity, 1);
  const auto plan = std::get<UnalignedPlan>(choose_gpu_plan(problem.layout));
  emulate<uint8_t>(problem, plan, plan.tiles - 1);
  for (int i = 0; i < 100; ++i) EXPECT_EQ(to[corner(i % 10, i / 10)], i + 1);
  munmap(from, 2 * count);
}

TEST(PermutePlanner, GroupsOfDisjointTilesDoNotOverlap) {
  // 401 tiles would be walked in groups, of which the last repeats a whole tile.
  Layout layout = layout_of(DType::float32, {401 * 128, 64}, {1, 401 * 128});
  Tile tile;
  tile.extents[0] = 64;
  tile.extents[1] = 128;
  const auto overlaps = [&] {
    const std::vector<TileAxis> axes = tile_axes_of(layout, tile, gpu_tile_order);
    return std::ranges::any_of(axes, &TileAxis::overlap);
  };
  EXPECT_TRUE(overlaps());
  layout.disjoint = true;
  EXPECT_FALSE(overlaps());
}

TEST(PermutePlanner, DirectAddressesPass2To32) {
  constexpr int64_t side = 70001;
  const DirectPlan plan = direct_plan(layout_of(DType::uint8, {side, side}, {1, side}));
  for (const int64_t index : {int64_t{INT32_MAX} - 1, int64_t{INT32_MAX}, side * side - 2}) {
    EXPECT_EQ(locate_element(plan, index).from, index / side + index % side * side);
    EXPECT_EQ(locate_element(plan, index).to, index);
  }
}

}  // namespace
}  // namespace plait::test
