// Builds and searches the spatial index on the CPU, by handing nodes and runs of queries to
// threads.
#include "knn/cpu/scan.hpp"
#include "knn/spatial/spatial.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

template <class T>
void build(const Operation& op, const Clouds& references, const int32_t* order, const Tree& tree) {
  for (int level = 0; level < tree.shape.levels; ++level) {
    parallel_tasks(op.threads(), tree.shape.nodes_at(level), [&](int64_t node, int) {
      visit_isa([&]<class Isa>(Isa isa) {
        build_node<Isa, T>(isa, references, order, tree, level, static_cast<int>(node));
      });
    });
  }
}

template <class T>
void search_all(const Operation& op, const TreeSearch& search) {
  const int64_t queries = search.problem.queries.count();
  const int64_t room = 2 * list_capacity(search.problem);
  const int64_t grain = max<int64_t>(8192 / room, 1);
  const int64_t tasks = ceil_div(queries, grain);
  const auto lists = op.scratch<T>(room * min<int64_t>(op.threads(), tasks));
  parallel_tasks(op.threads(), tasks, [&](int64_t task, int worker) {
    visit_isa([&](auto isa) {
      search_turns(isa, search, task * grain, min(queries, (task + 1) * grain),
                   lists.data() + room * worker);
    });
  });
}

}  // namespace

void build_tree(const Operation& op, const Clouds& references, const int32_t* order,
                const Tree& tree) {
  (references.dtype == DType::float32 ? build<float> : build<double>)(op, references, order, tree);
}

void search_tree(const Operation& op, const TreeSearch& search) {
  const bool narrow = search.problem.queries.dtype == DType::float32;
  (narrow ? search_all<float> : search_all<double>)(op, search);
}

}  // namespace plait::detail::neighbors::cpu
