// The kernels of an assignment. A SIMD lane owns a query, and keeps its best reference so far.
#include "knn/cpu/assign.hpp"

#include "knn/cpu/rounding.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// The vectors of queries in a register tile.
constexpr int vectors = 2;
constexpr int score_lanes = vectors * lanes<int32_t>;

/// For each query of a tile: the two least scores, less its own norm, and the row of the least.
struct Leaders {
  Words least[vectors];
  Words second[vectors];
  Words rows[vectors];
};

/// `tile` holds the rounded queries, [columns, score_lanes].
template <bool Vnni>
Leaders find_leaders(const int32_t* tile, const int32_t* pairs, const int32_t* norms, int64_t count,
                     int64_t columns) {
  Leaders leaders{};
  for (int v = 0; v < vectors; ++v) leaders.least[v] = leaders.second[v] = broadcast(INT32_MAX);
  for (int32_t first = 0; first < count; first += assigned_references) {
    const int32_t* const rows = pairs + first * columns;
    Words sums[assigned_references][vectors] = {};
    for (int64_t pair = 0; pair < columns; ++pair) {
#pragma GCC unroll 4
      for (int r = 0; r < assigned_references; ++r) {
        const Words reference = broadcast(rows[pair * assigned_references + r]);
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v) {
          sums[r][v] = add_pairs<Vnni>(sums[r][v], reference,
                                       load(tile + pair * score_lanes + v * lanes<int32_t>));
        }
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < assigned_references; ++r) {
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v) {
        const Words score = norms[first + r] - 2 * sums[r][v];
        const Words least = leaders.least[v];
        const Words beaten = score > least ? score : least;
        const Words second = leaders.second[v];
        leaders.second[v] = beaten < second ? beaten : second;
        leaders.least[v] = score < least ? score : least;
        leaders.rows[v] = leaders.least[v] == least ? leaders.rows[v] : broadcast(first + r);
      }
    }
  }
  return leaders;
}

/// Sums eight distances side by side, since each is one long chain of dependent instructions.
template <class T>
PLAIT_INLINE void measure_pairs(const T* const* a, const T* const* b, int dims, T* distances) {
  for (int first = 0; first < score_lanes; first += 8) {
    T sums[8] = {};
    for (int axis = 0; axis < dims; ++axis) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i)
        sums[i] = add_column(sums[i], a[first + i][axis], b[first + i][axis]);
    }
    for (int i = 0; i < 8; ++i) distances[first + i] = sums[i];
  }
}

}  // namespace

template <class Isa, class T>
bool round_rows(Isa, Rows<T> references, const RoundedRows<T>& rounded, int32_t* scratch) {
  const int64_t columns = ceil_div(references.dims, 2);
  for (int64_t row = 0; row < references.count; ++row) {
    rounded.norms[row] = round_row(references[row], rounded.frame, references.dims, scratch);
    if (rounded.norms[row] == wild_norm) return false;
    const int64_t place = row % assigned_references;
    int32_t* const to = rounded.pairs + (row - place) * columns + place;
    for (int64_t pair = 0; pair < columns; ++pair) to[pair * assigned_references] = scratch[pair];
  }
  return true;
}

template <class Isa, class T>
int assign_rounded(Isa, const SearchProblem& problem, const RoundedRows<T>& rounded,
                   int64_t* queries, int count, int32_t* scratch) {
  const Rows<T> references = problem.references.rows<T>();
  const int dims = references.dims;
  const int64_t columns = ceil_div(dims, 2);
  int32_t* const row = scratch + score_lanes * columns;
  const auto find = has_vnni() ? find_leaders<may_have_vnni> : find_leaders<false>;
  int doubtful = 0;
  for (int first = 0; first < count; first += score_lanes) {
    const T* own[score_lanes];
    int32_t norms[score_lanes];
    for (int lane = 0; lane < score_lanes; ++lane) {
      own[lane] = problem.queries.rows<T>()[queries[min(first + lane, count - 1)]];
      norms[lane] = round_row(own[lane], rounded.frame, dims, row);
      for (int64_t pair = 0; pair < columns; ++pair) scratch[pair * score_lanes + lane] = row[pair];
    }
    const Leaders leaders = find(scratch, rounded.pairs, rounded.norms, references.count, columns);
    int32_t winners[score_lanes];
    int32_t seconds[score_lanes];
    memcpy(winners, leaders.rows, sizeof winners);
    memcpy(seconds, leaders.second, sizeof seconds);
    const T* nearest[score_lanes];
    for (int lane = 0; lane < score_lanes; ++lane) nearest[lane] = references[winners[lane]];
    T distances[score_lanes];
    measure_pairs(own, nearest, dims, distances);

    // If the second score is above the bound, every other reference is strictly farther.
    for (int lane = 0; lane < min(score_lanes, count - first); ++lane) {
      const int64_t query = queries[first + lane];
      const double norm = norms[lane];
      if (norms[lane] != wild_norm &&
          seconds[lane] + norm > FilterBound<T>(rounding, dims, rounded.frame[dims], norm)
                                     .score_for(distances[lane])) {
        problem.write(query, 0, distances[lane], winners[lane]);
      } else {
        queries[doubtful++] = query;
      }
    }
  }
  return doubtful;
}

template <class Isa, class T>
void assign_direct(Isa, const SearchProblem& problem, const int64_t* queries, int count,
                   T* scratch) {
  using Index = IntegerLike<T>;
  constexpr int width = vectors * lanes<T>;
  const Rows<T> references = problem.references.rows<T>();
  for (int first = 0; first < count; first += width) {
    for (int lane = 0; lane < width; ++lane) {
      const T* const own = problem.queries.rows<T>()[queries[min(first + lane, count - 1)]];
      for (int64_t axis = 0; axis < references.dims; ++axis)
        scratch[axis * width + lane] = own[axis];
    }
    Vector<T> least[vectors] = {broadcast(infinity<T>), broadcast(infinity<T>)};
    Vector<Index> winners[vectors] = {};
    for (int64_t row = 0; row < references.count; row += assigned_references) {
      const T* rows[assigned_references];  // a repeated last row is never nearer than itself
      for (int r = 0; r < assigned_references; ++r)
        rows[r] = references[min(row + r, references.count - 1)];
      Vector<T> sums[assigned_references][vectors] = {};
      for (int64_t axis = 0; axis < references.dims; ++axis) {
#pragma GCC unroll 4
        for (int r = 0; r < assigned_references; ++r) {
#pragma GCC unroll 2
          for (int v = 0; v < vectors; ++v) {
            const Vector<T> own = load(scratch + axis * width + v * lanes<T>);
            sums[r][v] = add_square<T>(sums[r][v], own - rows[r][axis]);
          }
        }
      }
#pragma GCC unroll 4
      for (int r = 0; r < assigned_references; ++r) {
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v) {
          const auto nearer = sums[r][v] < least[v];
          winners[v] = nearer ? broadcast(static_cast<Index>(row + r)) : winners[v];
          least[v] = nearer ? sums[r][v] : least[v];
        }
      }
    }
    T distances[width];
    Index indices[width];
    for (int v = 0; v < vectors; ++v) {
      store<T>(distances + v * lanes<T>, least[v]);
      store<Index>(indices + v * lanes<T>, winners[v]);
    }
    for (int lane = 0; lane < min(width, count - first); ++lane) {
      problem.write(queries[first + lane], 0, distances[lane], indices[lane]);
    }
  }
}

template bool round_rows(PLAIT_ISA, Rows<float>, const RoundedRows<float>&, int32_t*);
template bool round_rows(PLAIT_ISA, Rows<double>, const RoundedRows<double>&, int32_t*);
template int assign_rounded(PLAIT_ISA, const SearchProblem&, const RoundedRows<float>&, int64_t*,
                            int, int32_t*);
template int assign_rounded(PLAIT_ISA, const SearchProblem&, const RoundedRows<double>&, int64_t*,
                            int, int32_t*);
template void assign_direct(PLAIT_ISA, const SearchProblem&, const int64_t*, int, float*);
template void assign_direct(PLAIT_ISA, const SearchProblem&, const int64_t*, int, double*);

}  // namespace plait::detail::neighbors::cpu
