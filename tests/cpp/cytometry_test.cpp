// The logicle transform and metaclusters, each against its definition.
#include "plait/cytometry.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "backend.hpp"

namespace plait::test {
namespace {

using Reals = std::vector<double>;

/// The biexponential function that logicle inverts, as Moore and Parks write it.
double biexponential(double place, const LogicleOptions& scale) {
  const long double span = scale.decades + scale.extra_decades;
  const long double w = scale.width / span;
  const long double x1 = (scale.extra_decades + scale.width) / span;
  const long double b = span * std::numbers::ln10_v<long double>;
  long double low = 0;
  long double d = b;
  for (int step = 0; step < 120; ++step) {
    const long double middle = (low + d) / 2;
    (2 * std::log(middle / b) + w * (b + middle) > 0 ? d : low) = middle;
  }
  const auto g = [&](long double y) {
    return std::exp(b * y) - std::exp((x1 + w) * (b + d) - d * y);
  };
  const long double rise = place < x1 ? g(x1) - g(2 * x1 - place) : g(place) - g(x1);
  return static_cast<double>(scale.top * rise / (g(1) - g(x1)));
}

/// Average linkage of points on a line, in exact integers.
Ints linkage_on_a_line(const Ints& points, size_t n) {
  std::vector<Ints> members;
  members.reserve(points.size());
  for (int64_t i = 0; i < std::ssize(points); ++i) members.push_back({i});
  while (members.size() > n) {
    int64_t best_sum = 1;
    int64_t best_pairs = 0;
    std::pair<int64_t, int64_t> best;
    for (int64_t i = 0; i < std::ssize(members); ++i) {
      for (int64_t j = i + 1; j < std::ssize(members); ++j) {
        int64_t sum = 0;
        for (const int64_t a : members[i]) {
          for (const int64_t b : members[j]) sum += std::abs(points[a] - points[b]);
        }
        const int64_t pairs = std::ssize(members[i]) * std::ssize(members[j]);
        if (sum * best_pairs >= best_sum * pairs) continue;
        best_sum = sum;
        best_pairs = pairs;
        best = {i, j};
      }
    }
    for (const int64_t member : members[best.second]) members[best.first].push_back(member);
    members.erase(members.begin() + best.second);
  }
  Ints clusters(points.size());
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    for (const int64_t member : members[i]) clusters[member] = i;
  }
  return clusters;
}

}  // namespace

PLAIT_TEST_ON_BACKENDS(Cytometry);

TEST_P(Cytometry, LogicleInvertsTheBiexponential) {
  for (const LogicleOptions scale :
       {LogicleOptions{}, LogicleOptions{1e4, 0, 4, 0}, LogicleOptions{1, 2, 4, -2},
        LogicleOptions{4e6, 1, 6, 4}, LogicleOptions{1e9, 6, 12, 0}}) {
    Reals places;
    Reals values;
    for (int step = -100; step < 200; ++step) {  // far past both ends of the table
      places.push_back(step / 61.0);
      values.push_back(biexponential(places.back(), scale));
    }
    const std::vector<float> rounded(values.begin(), values.end());
    const auto wide = download<double>(logicle(context(), upload(values, {3, 100}), scale));
    const auto narrow = download<float>(logicle(context(), upload(rounded, {300}), scale));
    for (size_t i = 0; i < places.size(); ++i) {
      EXPECT_NEAR(wide[i], places[i], 1e-13) << "W " << scale.width;
      EXPECT_NEAR(narrow[i], places[i], 2e-7) << "W " << scale.width;
    }
  }
}

TEST_P(Cytometry, LogicleTakesAnyValue) {
  const double infinity = std::numeric_limits<double>::infinity();
  const Reals values{0, 1e150, 1e300, infinity, -infinity, std::nan("")};
  const auto places = download<double>(logicle(context(), upload(values, {6})));
  EXPECT_DOUBLE_EQ(places[0], 1.0 / 9);
  EXPECT_NEAR(places[2] - places[1], 150 / 4.5, 1e-12);
  EXPECT_EQ(places[3], infinity);
  EXPECT_EQ(places[4], -infinity);
  EXPECT_TRUE(std::isnan(places[5]));
  EXPECT_EQ(logicle(context(), upload(Reals{}, {0, 3})).shape(), (Dims{0, 3}));
}

TEST_P(Cytometry, LogicleRefusesImpossibleScales) {
  const Array one = upload(Reals{1}, {1});
  EXPECT_TRUE(refuses("T must be", [&] { logicle(context(), one, {0, 0.5, 4.5, 0}); }));
  EXPECT_TRUE(refuses("W must be", [&] { logicle(context(), one, {1, 2.3, 4.5, 0}); }));
  EXPECT_TRUE(refuses("M must be", [&] { logicle(context(), one, {1, 0, 101, 0}); }));
  EXPECT_TRUE(refuses("A must be", [&] { logicle(context(), one, {1, 0.5, 4.5, -0.6}); }));
  EXPECT_TRUE(refuses("A must be", [&] { logicle(context(), one, {1, 0.5, 4.5, 3.6}); }));
  EXPECT_TRUE(refuses("float64 holds", [&] { logicle(context(), one, {1e-300, 0, 50, 0}); }));
  EXPECT_TRUE(refuses<TypeError>("float32 or", [&] { logicle(context(), upload(Ints{1})); }));
}

TEST_P(Cytometry, MetaclustersMergeTiesInOrder) {
  std::mt19937_64 random(0);
  for (const int64_t count : {0, 1, 2, 17, 40}) {
    Ints points(count);
    for (int64_t& point : points) point = static_cast<int64_t>(random() % 24);
    Reals values(points.begin(), points.end());
    for (double& value : values) value = std::ldexp(value, 900);  // the squares would overflow
    const Array landmarks = upload(values, {count, 1});
    for (int64_t n = count > 0 ? 1 : 0; n <= count; ++n) {
      EXPECT_EQ(integers(metacluster(context(), landmarks, n)), linkage_on_a_line(points, n));
    }
  }
}

TEST_P(Cytometry, MetaclusterRefusals) {
  const Array two = upload(Reals{1, std::nan("")}, {2, 1});
  EXPECT_TRUE(refuses("the 2 landmarks, got 3", [&] { metacluster(context(), two, 3); }));
  EXPECT_TRUE(refuses("the 2 landmarks, got 0", [&] { metacluster(context(), two, 0); }));
  EXPECT_TRUE(refuses("infinity in row 1", [&] { metacluster(context(), two, 1); }));
  const Array many = upload(Reals(16385), {16385, 1});
  EXPECT_TRUE(refuses("at most 16384", [&] { metacluster(context(), many, 2); }));
}

}  // namespace plait::test
