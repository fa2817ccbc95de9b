// Levels: a user's sorted rows, the rules that make others from them, and the maps between them.
#include "network/levels/levels.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>

#include "backend.hpp"
#include "primitives/copy.hpp"

namespace plait::test {
namespace {

using namespace detail::network;
using detail::Operation;
using Rows = std::vector<Ints>;

Ints flattened(const Rows& rows) {
  Ints all;
  for (const Ints& row : rows) all.insert(all.end(), row.begin(), row.end());
  return all;
}

/// Distinct rows in no order, of a cloud from {0, 2, 3} and `axes` coordinates below `extent`.
Rows random_indices(int count, int axes, int extent) {
  std::mt19937 random(count);
  std::set<Ints> distinct;
  while (std::ssize(distinct) < count) {
    Ints row{Ints{0, 2, 3}[random() % 3]};
    for (int axis = 0; axis < axes; ++axis) row.push_back(static_cast<int64_t>(random() % extent));
    distinct.insert(row);
  }
  Rows rows(distinct.begin(), distinct.end());
  std::ranges::shuffle(rows, random);
  return rows;
}

class Levels : public OnBackend {
 protected:
  OwnedLevel sorted(const Rows& rows, int axes, std::optional<int64_t> clouds,
                    const InputRule& rule) const {
    const Array indices = upload(flattened(rows), DType::int32, {std::ssize(rows), 1 + axes});
    return sort_indices({context(), "test"}, indices, clouds, rule);
  }

  /// A level's rows, each with its cloud first.
  Rows indices_of(const OwnedLevel& level) const {
    const Ints cells = integers(level.cells);
    const Ints ends = integers(*level.boundaries);
    const int64_t axes = level.cells.shape()[1];
    Rows rows;
    for (int64_t cloud = 0; cloud + 1 < std::ssize(ends); ++cloud) {
      for (int64_t row = ends[cloud]; row < ends[cloud + 1]; ++row) {
        Ints& index = rows.emplace_back(1, cloud);
        index.insert(index.end(), cells.begin() + row * axes, cells.begin() + (row + 1) * axes);
      }
    }
    return rows;
  }
};

INSTANTIATE_TEST_SUITE_P(On, Levels, testing::Values(Backend::baseline, Backend::cuda),
                         name_of_backend);

TEST_P(Levels, SortIndices) {
  for (const int axes : {2, 8}) {
    for (const int count : {0, 1, 1500}) {
      const Rows rows = random_indices(count, axes, 40);
      const OwnedLevel level = sorted(rows, axes, 5, {Axes(axes, 40), false});
      Rows wanted = rows;
      std::ranges::sort(wanted);
      EXPECT_EQ(indices_of(level), wanted);
      EXPECT_EQ(level.interleaved, count > 1);
      ASSERT_EQ(level.order.has_value(), count > 1);
      const Ints order = level.order ? integers(*level.order) : Ints(count);
      for (int place = 0; place < count; ++place) ASSERT_EQ(rows[order[place]], wanted[place]);
    }
  }
  EXPECT_EQ(integers(*sorted({{2, 7}, {0, 7}}, 1, {}, {{}, false}).boundaries), (Ints{0, 1, 1, 2}));
}

TEST_P(Levels, RefuseBadRows) {
  const Rows rows{{1, 4}, {0, 4}, {1, 9}, {1, 4}};
  EXPECT_TRUE(refuses("rows 0 and 3 are both [4]", [&] { sorted(rows, 1, 2, {{}, false}); }));
  EXPECT_TRUE(refuses("(9), but row 2 is [9]", [&] { sorted(rows, 1, 2, {{9}, true}); }));
  EXPECT_TRUE(refuses("batch_size - 1, got 1", [&] { sorted(rows, 1, 1, {{}, true}); }));
  EXPECT_TRUE(refuses("got -3", [&] { sorted({{-3, 0}, {0, 0}}, 1, {}, {{}, true}); }));
  EXPECT_FALSE(sorted(rows, 1, 2, {{}, true}).distinct);
}

TEST_P(Levels, ATransposedWindowAndItsMap) {
  const Operation op(context(), "test");
  const Rows rows = random_indices(1100, 1, 900);
  const OwnedLevel coarse = sorted(rows, 1, 4, {{900}, false});
  // The cells 3c - 1 and 3c + 1, as far as they lie in [0, 2000).
  const LevelRule rule{{1}, {2}, {2}, {2}, {3}, {-1}, {}, {2000}};
  const OwnedLevel fine = next_level(op, coarse.view(), rule);
  std::map<Ints, Ints> sources;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (const int tap : {0, 1}) {
      const int64_t cell = 3 * rows[row][1] - 1 + 2 * tap;
      if (cell < 0 || cell >= 2000) continue;
      sources.try_emplace({rows[row][0], cell}, 2, -1).first->second[tap] = row;
    }
  }
  Rows cells;
  Rows map(2);
  for (const auto& [cell, by_tap] : sources) {
    cells.push_back(cell);
    for (const int tap : {0, 1}) map[tap].push_back(by_tap[tap]);
  }
  EXPECT_EQ(indices_of(fine), cells);
  EXPECT_EQ(integers(ordered_map(op, coarse.view(), fine.view(), {{1, -1}, {3}})), flattened(map));

  const Ints own = integers(ordered_map(op, coarse.view(), coarse.view(), {{0}}));
  for (int64_t row = 0; row < std::ssize(rows); ++row) ASSERT_EQ(own[row], row);
  const OwnedLevel far = sorted({{0, INT32_MAX / 2}}, 1, 1, {{}, false});
  EXPECT_TRUE(refuses("does not fit int32", [&] { next_level(op, far.view(), rule); }));
}

TEST_P(Levels, WindowsInTurnEqualOneAfterAnother) {
  const Operation op(context(), "test");
  std::mt19937 random(5);
  for (int round = 0; round < scaled(40); ++round) {
    SCOPED_TRACE(round);
    const int axes = 1 + round % 3;
    const int extent = std::array{3000, 150, 60}[axes - 1];
    std::vector<OwnedLevel> wanted;
    wanted.push_back(sorted(random_indices(1 + round * round, axes, extent), axes, 4,
                            {Axes(axes, extent), false}));
    std::vector<LevelRule> rules(3);
    std::vector<const LevelRule*> left;
    for (LevelRule& rule : rules) {
      for (const int64_t before : wanted.back().shape) {
        const auto size =
            rule.size.emplace_back(std::min(static_cast<int64_t>(1 + random() % 4), before));
        const auto stride = rule.stride.emplace_back(1 + random() % 3);
        const auto padding = rule.padding.emplace_back(random() % 3);
        rule.dilation.push_back(1);
        rule.shape.push_back((before + 2 * padding - size) / stride + 1);
      }
      wanted.push_back(next_level(op, wanted.back().view(), rule));
      left.push_back(&rule);
    }
    for (size_t done = 0; done < rules.size();) {
      for (const OwnedLevel& got :
           next_levels(op, wanted[done].view(), std::span(left).subspan(done))) {
        ASSERT_EQ(indices_of(got), indices_of(wanted[++done]));
        EXPECT_EQ(got.shape, wanted[done].shape);
      }
    }
  }
}

TEST_P(Levels, TheEllFormTakesOnlyWhatFitsIt) {
  const OwnedLevel level = sorted({{0, 1, 2, 3}}, 3, 1, {{9, 9, 1 << 30}, false});
  const auto suits = [&](const MapRule& rule) {
    return ell_problem(level.view(), level.view(), rule).has_value();
  };
  EXPECT_TRUE(suits({Ints(3 * 32, -32768), {2, 2, 1}}));
  EXPECT_FALSE(suits({Ints(3 * 33)}));
  EXPECT_FALSE(suits({{0, 32768, 0}}));
  EXPECT_FALSE(suits({{0, 0, 0}, {}, {1, 1, 2}}));
}

#if PLAIT_HAS_CUDA
using EllMaps = Levels;
INSTANTIATE_TEST_SUITE_P(On, EllMaps, testing::Values(Backend::cuda), name_of_backend);

TEST_P(EllMaps, HoldTheHitsOfTheTable) {
  using detail::EllMap;
  const Operation op(context(), "test");
  std::mt19937 random(3);
  // Few targets among many sources have windows that take pieces, or the direct search. So do wide
  // clouds, whose keys need 64 bits or more.
  Rows slab;
  for (int64_t i = 0; i < 130'000; ++i) slab.push_back({2, 5, i / 400, i % 400});
  Rows wide = random_indices(900, 3, 12);
  Rows wider = wide;
  wide.push_back({0, 5000, 5000, 5000});
  wider.push_back({0, 1 << 28, 1 << 28, 1 << 28});
  std::vector<OwnedLevel> levels;
  for (const Rows& rows : {Rows{}, random_indices(5000, 3, 13), random_indices(3000, 3, 30), wide,
                           wider, Rows(slab.begin(), slab.begin() + 20'000),
                           Rows{{2, 5, 0, 7}, {2, 5, 40, 9}, {2, 5, 320, 3}}, slab}) {
    levels.push_back(sorted(rows, 3, 4, {Axes(3, 1 << 29), false}));
  }
  std::vector<detail::coords::cuda::EllProblem> problems;
  std::vector<Array> tables;
  std::vector<Array> masks;
  std::vector<Array> chunks;
  for (const OwnedLevel& sources : levels) {
    for (const OwnedLevel& targets : std::span(levels).first(levels.size() - 1)) {
      const int taps = std::array{1, 8, 27, 32}[random() % 4];
      MapRule rule{Ints(3 * taps)};
      for (int64_t& value : rule.offsets) value = static_cast<int64_t>(random() % 3) - 1;
      if (problems.size() % 5 < 2)
        (random() % 2 == 0 ? rule.source_scale : rule.target_scale) = {1, 2, 3};
      const int64_t rows = targets.view().rows();
      tables.push_back(sorted_map(op, sources.view(), targets.view(), rule));
      masks.push_back(op.result(DType::int32, {rows}));
      chunks.push_back(op.result(DType::int32, {EllMap::room(taps, rows), EllMap::chunk_hits}));
      problems.push_back(ell_problem(sources.view(), targets.view(), rule).value());
      problems.back().map = {rows, static_cast<uint32_t*>(masks.back().mutable_data()),
                             static_cast<EllMap::Chunk*>(chunks.back().mutable_data())};
    }
  }
  detail::coords::cuda::build_ell_maps(op, problems);
  for (size_t i = 0; i < problems.size(); ++i) {
    const int64_t rows = problems[i].map.targets;
    const Ints bits = integers(masks[i]);
    Array lists = to_host(context(), chunks[i]);
    const EllMap map{rows, nullptr, static_cast<EllMap::Chunk*>(lists.mutable_data())};
    Ints table(problems[i].taps * rows, -1);
    for (int64_t row = 0; row < rows; ++row) {
      uint32_t seen = 0;
      map.for_each_hit(row, static_cast<uint32_t>(bits[row]), [&](int tap, int32_t source) {
        table.at(tap * rows + row) = source;
        seen |= 1U << tap;
      });
      ASSERT_EQ(seen, static_cast<uint32_t>(bits[row])) << "map " << i << ", row " << row;
    }
    ASSERT_EQ(table, integers(tables[i])) << "map " << i;
  }
}
#endif

}  // namespace
}  // namespace plait::test
