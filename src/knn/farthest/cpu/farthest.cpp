// Farthest-point sampling on the CPU. A task lays out one cloud, and makes all of its picks.
#include "knn/farthest/farthest.hpp"

#include <algorithm>

#include "knn/algorithms.hpp"
#include "knn/cpu/blocks.hpp"
#include "knn/farthest/cpu/scan.hpp"
#include "knn/spatial/spatial.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// A tree pays from this many rows and picks in a cloud. Sorting a row along the curve costs as
/// much as several hundred of its distances.
constexpr int64_t min_tree_rows = 2048;
constexpr int64_t min_tree_picks = 384;
/// The picks between two chances to interrupt the call.
constexpr int64_t picks_at_once = 16;

bool needs_tree(const CloudPicks& cloud, int dims) {
  return dims <= tree_axes && cloud.end - cloud.begin >= min_tree_rows &&
         cloud.end_pick - cloud.first_pick >= min_tree_picks;
}

/// A worker's memory, which fits the largest cloud.
template <class T>
struct Workspace {
  Workspace(const Operation& op, int64_t rows, int dims) {
    const TreeShape shape = TreeShape::of(max<int64_t>(rows, 1));
    leaves = op.scratch<T>(int64_t{shape.leaves} *
                           max<int64_t>(Tree::leaf_values, int64_t{dims} * fan_out));
    nodes = op.scratch<T>(int64_t{shape.first_node[shape.levels]} * Tree::node_values);
    least = op.scratch<T>(int64_t{shape.leaves} * fan_out);
  }

  Scratch<T> leaves;
  Scratch<T> nodes;
  Scratch<T> least;
};

/// `order` lists the rows of each cloud along the curve, if any cloud needs a tree.
template <class Isa, class T>
SampledCloud<T> lay_out(Isa isa, const Clouds& points, const CloudPicks& picks,
                        const int32_t* order, const Workspace<T>& memory) {
  const int64_t rows = picks.end - picks.begin;
  SampledCloud<T> cloud{points.rows<T>(), picks.begin, picks.end, {}, nullptr, memory.least.data()};
  if (needs_tree(picks, points.dims)) {
    cloud.tree = {TreeShape::of(rows), memory.leaves.data(), memory.nodes.data()};
    const Clouds listed = one_cloud(points.data, points.dtype, rows, points.dims);
    for (int level = 0; level < cloud.tree.shape.levels; ++level) {
      for (int node = 0; node < cloud.tree.shape.nodes_at(level); ++node) {
        build_node<Isa, T>(isa, listed, order + picks.begin, cloud.tree, level, node);
      }
    }
  } else {
    fill_blocks<T>({cloud.points[picks.begin], rows, points.dims}, 0, blocks_for(rows),
                   memory.leaves.data());
    cloud.blocks = memory.leaves.data();
  }
  begin_sampling(isa, cloud);
  return cloud;
}

template <class T>
Candidate<T> first_pick(Rows<T> points, const CloudPicks& picks) {
  const auto finite = [&](int64_t row) { return is_finite_row(points[row], points.dims); };
  int64_t row = picks.start < picks.end && finite(picks.start) ? picks.start : picks.begin;
  while (row < picks.end && !finite(row)) ++row;
  return {row < picks.end ? infinity<T> : -1, static_cast<int32_t>(row)};
}

template <class T>
void sample_cloud(const FarthestProblem& problem, const CloudPicks& picks, const int32_t* order,
                  const Workspace<T>& memory) {
  T* const distances = static_cast<T*>(problem.distances) + picks.first_pick;
  int64_t* const indices = problem.indices + picks.first_pick;
  const int64_t count = picks.end_pick - picks.first_pick;
  std::fill_n(distances, count, infinity<T>);
  std::fill_n(indices, count, -1);
  Candidate<T> next = first_pick(problem.points.rows<T>(), picks);
  if (count == 0 || next.distance < 0) return;
  const SampledCloud<T> cloud =
      visit_isa([&](auto isa) { return lay_out(isa, problem.points, picks, order, memory); });
  const int64_t possible = min(count, picks.end - picks.begin);
  parallel_for(1, possible, picks_at_once, [&](int64_t begin, int64_t end) {
    for (int64_t pick = begin; pick < end && next.distance >= 0; ++pick) {
      indices[pick] = next.row;
      distances[pick] = next.distance;
      next = visit_isa([&](auto isa) { return pick_row(isa, cloud, next.row); });
    }
  });
}

template <class T>
void sample(const Operation& op, const FarthestProblem& problem) {
  int64_t largest = 0;
  bool sorts = false;
  for (int64_t number = 0; number < problem.clouds.size(); ++number) {
    const CloudPicks cloud = problem.clouds[number];
    largest = max(largest, cloud.end - cloud.begin);
    sorts |= needs_tree(cloud, problem.points.dims);
  }
  const Array sorted =
      sorts ? std::move(build_spatial_index(op, problem.points, false).references.rows) : Array();
  const auto* const order = static_cast<const int32_t*>(sorted.data());
  const int64_t tasks = problem.clouds.size();
  std::vector<Workspace<T>> memory;
  while (std::ssize(memory) < min<int64_t>(op.threads(), tasks)) {
    memory.emplace_back(op, largest, problem.points.dims);
  }
  parallel_tasks(op.threads(), tasks, [&](int64_t cloud, int worker) {
    sample_cloud(problem, problem.clouds[cloud], order, memory[worker]);
  });
}

}  // namespace

void sample_farthest(const Operation& op, const FarthestProblem& problem) {
  visit_points(problem.points.dtype, [&]<class T>(T) { sample<T>(op, problem); });
}

}  // namespace plait::detail::neighbors::cpu
