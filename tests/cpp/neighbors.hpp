// Inputs for neighbour searches, and the slow, obvious answer.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "backend.hpp"
#include "plait/knn.hpp"

namespace plait::test {

enum class Spread : std::uint8_t {
  uniform,
  shifted,     ///< by 10^4
  duplicates,  ///< copies of 7 points
  grid,        ///< small integers, full of ties
  clustered,   ///< tight clusters far apart
  descending,  ///< each row is nearer the origin than the last
  tiny,        ///< distances underflow
  huge,        ///< some distances overflow
  damaged,     ///< a few NaN, infinite and enormous values
};
inline constexpr int num_spreads = 9;

template <class T>
std::vector<T> make_points(Spread spread, int64_t count, int dims, unsigned seed) {
  using Limits = std::numeric_limits<T>;
  std::mt19937 random(seed);
  std::uniform_real_distribution<T> unit;
  const T oddities[] = {
      Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::infinity(), -Limits::max(), 1e15, 3e4, 9};
  std::vector<T> values;
  for (int64_t row = 0; row < count; ++row) {
    const auto site = static_cast<T>(random() % 7);
    for (int axis = 0; axis < dims; ++axis) {
      const T u = unit(random);
      const T centre = std::sin(site * static_cast<T>(axis + 1));
      const T choices[num_spreads] = {
          u,
          u + 10000,
          centre,
          std::floor(4 * u),
          centre + u / 500,
          static_cast<T>(count - row) + u,
          u * std::sqrt(Limits::denorm_min()) * 8,
          u * std::sqrt(Limits::max() / static_cast<T>(dims)) * 3,
          random() % (20 * dims) == 0 ? oddities[random() % std::size(oddities)] : u};
      values.push_back(choices[static_cast<int>(spread)]);
    }
  }
  return values;
}

template <class T>
struct Answer {
  std::vector<T> distances;
  Ints indices;
};

template <class T>
struct SearchCase {
  std::vector<T> queries;
  std::vector<T> references;
  int dims;
  int64_t k;
  bool exclude_self = false;
  Ints query_batch_dims = {};
  Ints reference_batch_dims = {};
  std::optional<double> radius = {};
  Metric metric = Metric::sqeuclidean;

  int64_t num_queries() const { return std::ssize(queries) / dims; }
  int64_t num_references() const { return std::ssize(references) / dims; }

  Answer<T> solve() const {
    constexpr T far = std::numeric_limits<T>::infinity();
    const bool products = metric == Metric::inner_product;
    const T limit = radius ? static_cast<T>(products ? -*radius : *radius) : far;
    const Ints own = query_batch_dims.empty() ? Ints{0, num_queries()} : query_batch_dims;
    const Ints seen = query_batch_dims.empty() ? Ints{0, num_references()} : reference_batch_dims;
    Answer<T> answer;
    for (size_t cloud = 0; cloud + 1 < own.size(); ++cloud) {
      for (int64_t i = own[cloud]; i < own[cloud + 1]; ++i) {
        std::vector<std::pair<T, int64_t>> row;
        for (int64_t j = seen[cloud]; j < seen[cloud + 1]; ++j) {
          T sum = 0;
          for (int axis = 0; axis < dims; ++axis) {
            const T x = queries[i * dims + axis];
            const T y = references[j * dims + axis];
            sum = products ? std::fma(x, y, sum) : std::fma(x - y, x - y, sum);
          }
          if (products) sum = -sum;
          const bool near = std::isfinite(sum) && (products ? sum : std::sqrt(sum)) <= limit;
          if (near && !(exclude_self && i == j)) row.emplace_back(sum, j);
        }
        std::partial_sort(row.begin(), row.begin() + std::min(k, std::ssize(row)), row.end());
        row.resize(k, {far, -1});
        for (const auto& [distance, index] : row) {
          const T length = metric == Metric::euclidean ? std::sqrt(distance) : distance;
          answer.distances.push_back(products ? -distance : length);
          answer.indices.push_back(index);
        }
      }
    }
    return answer;
  }
};

}  // namespace plait::test
