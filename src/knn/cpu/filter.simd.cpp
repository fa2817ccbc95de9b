// The filter on the CPU. An exact int16 GEMM scores every reference, with one in each SIMD lane.
// Those that the error bound cannot reject get their exact distance, and the k-th of those so far
// tightens the bound.
#include "knn/cpu/rounding.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

constexpr int width = panel_size<int32_t>;

/// Computes the scores of tile_queries queries and `size` references, less the query's own squared
/// norm.
template <bool Vnni>
void compute_block(const int32_t* const* queries, const int32_t* panels, const int32_t* norms,
                   int64_t columns, int64_t size, int32_t (*scores)[max_block_size]) {
  constexpr int step = lanes<int32_t>;
  for (int64_t first = 0; first < size; first += tile_vectors * step) {
    Words sums[tile_queries][tile_vectors] = {};
    multiply_tile<Vnni>(queries, panels + first / width * width * columns + first % width, columns,
                        sums);
#pragma GCC unroll 4
    for (int q = 0; q < tile_queries; ++q) {
#pragma GCC unroll 4
      for (int v = 0; v < tile_vectors; ++v) {
        const int64_t place = first + v * step;
        store<int32_t>(scores[q] + place, load(norms + place) - 2 * sums[q][v]);
      }
    }
  }
}

template <class T>
struct QueryState {
  FilterBound<T> bound;
  int32_t norm;
  /// A reference is a candidate if its entry of `scores` is below this.
  int32_t threshold;
  /// What is left of exact_budget.
  int64_t budget;
  int32_t waiting[exact_batch];
  int count;

  PLAIT_INLINE void tighten(double distance) {
    threshold = static_cast<int32_t>(min<double>(bound.score_for(distance) - norm + 2, threshold));
  }
};

/// For k = 1, a block's least score bounds the nearest distance before any is computed. That leaves
/// about one candidate. The score of a wild reference says nothing, and is passed over.
template <class T>
void tighten_by_least(const int32_t* scores, int64_t size, QueryState<T>& state) {
  Words minima = broadcast(INT32_MAX);
  for (int64_t i = 0; i < size; i += lanes<int32_t>) {
    const Words values = load(scores + i);
    const Words tame = values ^ (values == wild_norm);  // which turns INT32_MIN into INT32_MAX
    minima = tame < minima ? tame : minima;
  }
  int32_t least = INT32_MAX;
  for (int lane = 0; lane < lanes<int32_t>; ++lane) least = min(least, minima[lane]);
  if (least >= state.threshold) return;
  state.tighten(state.bound.distance_for(static_cast<double>(least) + state.norm));
}

template <class T>
void rank_waiting(const RowReader<T>& references, const T* own, QueryState<T>& state,
                  List<T> list) {
  if (state.count == 0) return;
  const T* rows[exact_batch] = {};
  for (int i = 0; i < exact_batch; ++i) {
    rows[i] = i < state.count ? references.read(state.waiting[i], i) : rows[0];
  }
  T sums[exact_batch] = {};
  for (int axis = 0; axis < references.stored.rows.dims; ++axis) {
#pragma GCC unroll 8
    for (int i = 0; i < exact_batch; ++i) sums[i] = add_column(sums[i], own[axis], rows[i][axis]);
  }
  for (int i = 0; i < state.count; ++i) {
    if (sums[i] < list.bound()) list.insert(sums[i], state.waiting[i]);
  }
  state.budget -= state.count;
  state.count = 0;
  state.tighten(list.bound());
}

template <class T>
void rank(const RowReader<T>& references, const T* own, const int32_t* scores, int64_t first,
          int64_t size, QueryState<T>& state, List<T> list) {
  for (int64_t panel = 0; panel < size && state.budget >= 0; panel += width) {
    for (uint64_t near = panel_below(scores + panel, state.threshold); near != 0;
         near &= near - 1) {
      const int64_t place = panel + __builtin_ctzll(near);
      state.waiting[state.count] = static_cast<int32_t>(first + place);
      state.count += scores[place] < state.threshold ? 1 : 0;
      if (state.count == exact_batch) rank_waiting(references, own, state, list);
    }
  }
}

}  // namespace

template <class Isa, class T>
void round_panel(Isa /*isa*/, const RowReader<T>& references, int64_t panel,
                 const RoundedPanels<T>& rounded, int32_t* row) {
  const Clouds& stored = references.stored.rows;
  const int64_t columns = ceil_div(stored.dims, 2);
  int32_t* to = rounded.pairs + panel * width * columns;
  for (int place = 0; place < width; ++place) {
    const T* from = references.read(min(panel * width + place, stored.count() - 1));
    rounded.norms[panel * width + place] = round_row(from, rounded.frame, stored.dims, row);
    for (int64_t pair = 0; pair < columns; ++pair) to[pair * width + place] = row[pair];
  }
}

template <class Isa, class T>
void scan_rounded(Isa /*isa*/, const SearchProblem& problem, const RowReader<T>& references,
                  const RoundedPanels<T>& rounded, const ScanTask& task, int32_t* rows,
                  bool* unresolved) {
  const int dims = problem.queries.dims;
  const int64_t columns = ceil_div(dims, 2);
  const int64_t block = block_size_for<int32_t>(columns);
  const int64_t budget = exact_budget(problem, task);
  const Rows<T> queries = problem.queries.rows<T>();
  const auto compute = has_vnni() ? compute_block<may_have_vnni> : compute_block<false>;
  QueryState<T> states[max_task_queries];
  for (int q = 0; q < task.count; ++q) {
    QueryState<T>& state = states[q];
    state.norm = round_row(queries[task.queries[q]], rounded.frame, dims, rows + q * columns);
    state.budget = state.norm == wild_norm ? -1 : budget;
    state.count = 0;
    if (state.budget < 0) continue;
    state.bound = FilterBound<T>(rounding, dims, rounded.frame[dims], state.norm);
    state.threshold = INT32_MAX;
    state.tighten(problem.limit<T>());
    List<T>(problem, task.lists, q).clear(past_limit<T>(problem));
  }

  alignas(64) int32_t scores[tile_queries][max_block_size];
  const int64_t start = task.references.begin / width * width;
  for (int64_t first = start; first < task.references.end; first += block) {
    const int64_t size = min(block, ceil_div<int64_t>(task.references.end - first, width) * width);
    int live[max_task_queries];
    int count = 0;
    for (int q = 0; q < task.count; ++q) {
      if (states[q].budget >= 0) live[count++] = q;
    }
    for (int group = 0; group < count; group += tile_queries) {
      const int32_t* operands[tile_queries];
      for (int i = 0; i < tile_queries; ++i) {
        operands[i] = rows + live[min(group + i, count - 1)] * columns;
      }
      compute(operands, rounded.pairs + first * columns, rounded.norms + first, columns, size,
              scores);
      for (int i = 0; i < min(tile_queries, count - group); ++i) {
        const int q = live[group + i];
        const int64_t self = problem.exclude_self ? task.queries[q] : -1;
        mask_excluded<int32_t>(scores[i], first, size, task.references, self, INT32_MAX);
        mask_disallowed<int32_t>(scores[i], first, size, problem, INT32_MAX);
        if (problem.k == 1) tighten_by_least(scores[i], size, states[q]);
        rank(references, queries[task.queries[q]], scores[i], first, size, states[q],
             List<T>(problem, task.lists, q));
      }
    }
  }
  for (int q = 0; q < task.count; ++q) {
    rank_waiting(references, queries[task.queries[q]], states[q], List<T>(problem, task.lists, q));
    unresolved[task.queries[q]] = states[q].budget < 0;
    if (states[q].budget >= 0) List<T>(problem, task.lists, q).finish(problem, task.queries[q]);
  }
}

template void round_panel(PLAIT_ISA, const RowReader<float>&, int64_t, const RoundedPanels<float>&,
                          int32_t*);
template void round_panel(PLAIT_ISA, const RowReader<double>&, int64_t,
                          const RoundedPanels<double>&, int32_t*);
template void scan_rounded(PLAIT_ISA, const SearchProblem&, const RowReader<float>&,
                           const RoundedPanels<float>&, const ScanTask&, int32_t*, bool*);
template void scan_rounded(PLAIT_ISA, const SearchProblem&, const RowReader<double>&,
                           const RoundedPanels<double>&, const ScanTask&, int32_t*, bool*);

}  // namespace plait::detail::neighbors::cpu
