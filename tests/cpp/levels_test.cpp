// Levels: a user's sorted rows, the rules that make others from them, and the maps between them.
#include "network/levels/levels.hpp"

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "backend.hpp"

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

}  // namespace
}  // namespace plait::test
