// The filter for inner products on the CPU. An exact int16 GEMM scores every reference, with one in
// each SIMD lane. A query keeps its k least upper bounds, and the references whose lower bounds are
// below the k-th. Only those that are still in question at the end get their exact products.
#include "knn/cpu/products.hpp"

#include "knn/cpu/rounding.hpp"
#include "knn/product_bound.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

constexpr int width = panel_size<int32_t>;
constexpr int tile = product_tile_queries;

/// Rows are scaled to the first length. With the errors of measuring and of rounding them, they are
/// no longer than the second. So a value fits int16, and a product int32.
constexpr double target_length = 32000;
constexpr double max_length = INT16_MAX;
/// A shorter reference is scaled as if it had this length, which keeps scores from underflow.
constexpr double min_scaled_length = 0x1p-40;
/// Here gamma covers converting a sum to float, weighting it, and adding the error to it.
constexpr Rounding weighted_rounding{.eta = rounding.eta, .step = rounding.step, .gamma = 0x1p-21};

/// Rounds a reference, and returns its weight.
template <class T>
float round_reference(const T* row, const T* frame, int dims, int32_t* pairs) {
  const T scale = frame[dims];
  Vector<T> sums{};
  int axis = 0;
  for (; axis + lanes<T> <= dims; axis += lanes<T>) {
    const Vector<T> values = (load(row + axis) - load(frame + axis)) * scale;
    sums += values * values;
  }
  T sum = 0;
  for (int lane = 0; lane < lanes<T>; ++lane) sum += sums[lane];
  for (; axis < dims; ++axis) {
    const T value = (row[axis] - frame[axis]) * scale;
    sum += value * value;
  }
  const double length = square_root(sum);
  if (!(length <= max_scaled_length / 2)) {
    memset(pairs, 0, ceil_div(dims, 2) * sizeof(int32_t));
    return is_finite_row(row, dims) ? infinity<float> : __builtin_nanf("");
  }
  const auto weight = static_cast<float>(max(length, min_scaled_length) / target_length);
  const T inverse = 1 / static_cast<T>(weight);
  pairs[(dims - 1) / 2] = 0;
  auto* const rounded = reinterpret_cast<Short*>(pairs);
  for (int i = 0; i < dims; ++i) rounded[i] = nearest_short((row[i] - frame[i]) * scale * inverse);
  return weight;
}

/// Computes the scores of some queries and `size` references, less their errors. `error` is
/// that of a reference whose weight is 1.
template <bool Vnni, int Queries>
void score_block(const int32_t* const* queries, const int32_t* panels, const float* weights,
                 int32_t error, int64_t columns, int64_t size, float (*scores)[max_block_size]) {
  constexpr int step = lanes<int32_t>;
  for (int64_t first = 0; first < size; first += tile_vectors * step) {
    Words sums[Queries][tile_vectors] = {};
    multiply_tile<Vnni>(queries, panels + first / width * width * columns + first % width, columns,
                        sums);
#pragma GCC unroll 6
    for (int q = 0; q < Queries; ++q) {
#pragma GCC unroll 4
      for (int v = 0; v < tile_vectors; ++v) {
        const int64_t place = first + v * step;
        const auto lower = __builtin_convertvector(sums[q][v] - error, Vector<float>);
        store<float>(scores[q] + place, lower * load(weights + place));
      }
    }
  }
}

/// The search of one query.
template <class T>
class QuerySearch {
 public:
  QuerySearch() = default;

  /// Rounds and negates the query into `pairs`.
  QuerySearch(const SearchProblem& problem, const T* frame, const ScanTask& task, int number,
              const ProductScratch& scratch, int32_t* pairs)
      : row_(problem.queries.rows<T>()[task.queries[number]]),
        best_(problem, task.lists, number),
        upper_bounds_(problem, scratch.lists, number),
        capacity_(contender_capacity(problem)),
        contenders_(scratch.contenders + number * capacity_),
        count_(0),
        budget_(exact_budget(problem, task)) {
    const int dims = problem.queries.dims;
    QuerySums sums;
    for (int axis = 0; axis < dims; ++axis) sums.add(row_[axis], frame[axis]);
    bound_ = ProductBound<T>(sums, dims, frame[dims], target_length);
    best_.clear(next_above(problem.limit<T>()));
    is_live_ = bound_.holds();
    if (!is_live_) {
      if (is_finite_row(row_, dims)) budget_ = -1;  // or else it has no neighbours
      return;
    }
    upper_bounds_.clear(infinity<float>);
    threshold_ = bound_.threshold_for_distance(problem.limit<T>());
    const double scale = -bound_.query_scale();
    pairs[(dims - 1) / 2] = 0;
    auto* const rounded = reinterpret_cast<Short*>(pairs);
    for (int axis = 0; axis < dims; ++axis) rounded[axis] = nearest_short(row_[axis] * scale);
  }

  /// Whether the query still needs scores.
  bool is_live() const { return is_live_; }

  /// Takes the scores of `size` references from `first` on. A weight times `spread` leads from a
  /// reference's lower bound to its upper one, which is NaN for a wild reference.
  void take(const RowReader<T>& references, const float* scores, const float* weights, float spread,
            int64_t first, int64_t size) {
    for (int64_t panel = 0; panel < size && is_live_; panel += width) {
      for (uint64_t near = panel_below(scores + panel, threshold_); near != 0; near &= near - 1) {
        const int64_t place = panel + __builtin_ctzll(near);
        if (!(scores[place] < threshold_)) continue;
        const auto row = static_cast<int32_t>(first + place);
        contenders_[count_++] = {scores[place], row};
        const float upper = scores[place] + weights[row] * spread;
        if (upper < upper_bounds_.bound()) {
          upper_bounds_.insert(upper, row);
          threshold_ = min(threshold_, bound_.threshold_for_score(upper_bounds_.bound()));
        }
        if (count_ < capacity_) continue;
        drop_rejected();
        if (count_ > capacity_ / 4 * 3) rank(references);
      }
    }
  }

  /// Writes the query's row of the result, or returns false if it needs the brute-force search.
  bool finish(const SearchProblem& problem, const RowReader<T>& references, int64_t query) {
    if (budget_ < 0) return false;
    drop_rejected();
    if (count_ > 0) rank(references);
    best_.finish(problem, query);
    return true;
  }

 private:
  void drop_rejected() {
    int64_t kept = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const Contender contender = contenders_[i];
      contenders_[kept] = contender;
      kept += contender.score < threshold_ ? 1 : 0;
    }
    count_ = kept;
  }

  /// Gives all contenders their exact products.
  void rank(const RowReader<T>& references) {
    for (int64_t first = 0; first < count_; first += exact_batch) {
      const T* rows[exact_batch] = {};
      const int64_t count = min<int64_t>(exact_batch, count_ - first);
      for (int i = 0; i < exact_batch; ++i) {
        rows[i] = i < count ? references.read(contenders_[first + i].row, i) : rows[0];
      }
      T sums[exact_batch] = {};
      for (int axis = 0; axis < references.stored.rows.dims; ++axis) {
#pragma GCC unroll 8
        for (int i = 0; i < exact_batch; ++i) sums[i] = fused(row_[axis], rows[i][axis], sums[i]);
      }
      for (int i = 0; i < count; ++i) {
        const T distance = distance_of_product(sums[i]);
        if (distance < best_.bound()) best_.insert(distance, contenders_[first + i].row);
      }
    }
    threshold_ = min(threshold_, bound_.threshold_for_distance(best_.bound()));
    budget_ -= count_;
    is_live_ = budget_ >= 0;
    count_ = 0;
  }

  const T* row_;
  List<T> best_;
  List<float> upper_bounds_;
  int64_t capacity_;
  /// They are in the order of their rows.
  Contender* contenders_;
  int64_t count_;
  int64_t budget_;
  ProductBound<T> bound_;
  float threshold_;
  bool is_live_;
};

}  // namespace

template <class Isa, class T>
void round_panel(Isa, const RowReader<T>& references, int64_t panel,
                 const WeightedPanels<T>& rounded, int32_t* row) {
  const Clouds& stored = references.stored.rows;
  const int64_t columns = ceil_div(stored.dims, 2);
  int32_t* const to = rounded.pairs + panel * width * columns;
  for (int place = 0; place < width; ++place) {
    const T* const from = references.read(min(panel * width + place, stored.count() - 1));
    rounded.weights[panel * width + place] = round_reference(from, rounded.frame, stored.dims, row);
    for (int64_t pair = 0; pair < columns; ++pair) to[pair * width + place] = row[pair];
  }
}

template <class Isa, class T>
void scan_weighted(Isa, const SearchProblem& problem, const RowReader<T>& references,
                   const WeightedPanels<T>& rounded, const ScanTask& task,
                   const ProductScratch& scratch, bool* unresolved) {
  const int dims = problem.queries.dims;
  const int64_t columns = ceil_div(dims, 2);
  const int64_t block = block_size_for<int32_t>(columns);
  const auto error =
      static_cast<int32_t>(reference_error<T>(weighted_rounding, dims, max_length, max_length));
  const auto score_tile = has_vnni() ? score_block<may_have_vnni, tile> : score_block<false, tile>;
  const auto score = task.count == 1 ? score_block<false, 1> : score_tile;
  QuerySearch<T> searches[max_task_queries];
  for (int q = 0; q < task.count; ++q) {
    searches[q] = {problem, rounded.frame, task, q, scratch, scratch.rows + q * columns};
  }

  alignas(64) float scores[tile][max_block_size];
  const int64_t end = ceil_div<int64_t>(task.references.end, width) * width;
  for (int64_t first = task.references.begin / width * width; first < end; first += block) {
    const int64_t size = min(block, end - first);
    int live[max_task_queries];
    int count = 0;
    for (int q = 0; q < task.count; ++q) {
      if (searches[q].is_live()) live[count++] = q;
    }
    for (int group = 0; group < count; group += tile) {
      const int32_t* operands[tile];
      for (int i = 0; i < tile; ++i) {
        operands[i] = scratch.rows + live[min(group + i, count - 1)] * columns;
      }
      score(operands, rounded.pairs + first * columns, rounded.weights + first, error, columns,
            size, scores);
      for (int i = 0; i < min(tile, count - group); ++i) {
        const int q = live[group + i];
        const int64_t self = problem.exclude_self ? task.queries[q] : -1;
        mask_excluded(scores[i], first, size, task.references, self, infinity<float>);
        mask_disallowed(scores[i], first, size, problem, infinity<float>);
        searches[q].take(references, scores[i], rounded.weights, 2 * static_cast<float>(error),
                         first, size);
      }
    }
  }
  for (int q = 0; q < task.count; ++q) {
    unresolved[task.queries[q]] = !searches[q].finish(problem, references, task.queries[q]);
  }
}

template void round_panel(PLAIT_ISA, const RowReader<float>&, int64_t, const WeightedPanels<float>&,
                          int32_t*);
template void round_panel(PLAIT_ISA, const RowReader<double>&, int64_t,
                          const WeightedPanels<double>&, int32_t*);
template void scan_weighted(PLAIT_ISA, const SearchProblem&, const RowReader<float>&,
                            const WeightedPanels<float>&, const ScanTask&, const ProductScratch&,
                            bool*);
template void scan_weighted(PLAIT_ISA, const SearchProblem&, const RowReader<double>&,
                            const WeightedPanels<double>&, const ScanTask&, const ProductScratch&,
                            bool*);

}  // namespace plait::detail::neighbors::cpu
