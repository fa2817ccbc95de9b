// The loops of lloyd.hpp, on both devices.
#include "embedsom/lloyd.hpp"

#include "primitives/loops.hpp"

namespace plait::detail::som::PLAIT_BACKEND {
namespace {

/// Sets a flag that other threads may be setting too.
PLAIT_INLINE void set_flag(int32_t* flag) {
#ifdef __CUDA_ARCH__
  if (*flag == 0) *flag = 1;
#else
  if (__atomic_load_n(flag, __ATOMIC_RELAXED) == 0) __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
#endif
}

template <class T>
void move_to_means(const Operation& op, const Totals& totals, int64_t dims, T* centers) {
  for_each(
      op, totals.landmarks * dims, PLAIT_LAMBDA(int64_t i) {
        const double* const sums = totals.data + i / dims * totals.stride;
        const double mean = sums[i % dims] / sums[dims];
        if (mean * 0 == 0) centers[i] = static_cast<T>(mean);
      });
}

template <class T>
void sum_runs(const Operation& op, const int32_t* labels, Rows<T> distances, double* sums) {
  for_each(
      op, ceil_div<int64_t>(distances.count, inertia_run), PLAIT_LAMBDA(int64_t run) {
        const int64_t end = min((run + 1) * inertia_run, distances.count);
        double sum = 0;
        PLAIT_UNROLL_BY_8
        for (int64_t row = run * inertia_run; row < end; ++row) {
          const T distance = distances.data[row];
          sum += labels[row] >= 0 ? distance : 0;
        }
        sums[run] = sum;
      });
}

}  // namespace

void find_progress(const Operation& op, const Labels& labels, const Totals& totals, int dims,
                   Progress* progress) {
  const bool compares = labels.earlier != nullptr;
  for_each(op, 1, PLAIT_LAMBDA(int64_t) { *progress = {compares ? 0 : 1, 0}; });
  for_each(
      op, max<int64_t>(labels.count, totals.landmarks), PLAIT_LAMBDA(int64_t i) {
        if (compares && i < labels.count && labels.current[i] != labels.earlier[i]) {
          set_flag(&progress->changed);
        }
        if (i < totals.landmarks && totals.data[i * totals.stride + dims] == 0) {
          set_flag(&progress->has_empty);
        }
      });
}

void relabel(const Operation& op, const int32_t* labels, int64_t count, const Moves& moves,
             int32_t* to) {
  for_each(op, count, PLAIT_LAMBDA(int64_t row) { to[row] = labels[row]; });
  for_each(
      op, moves.count,
      PLAIT_LAMBDA(int64_t i) { to[moves.rows[i]] = static_cast<int32_t>(moves.centers[i]); });
}

void move_centers(const Operation& op, const Totals& totals, const Array& centers) {
  const int64_t dims = centers.shape()[1];
  if (centers.dtype() == DType::float32)
    return move_to_means(op, totals, dims, centers.mutable_data<float>());
  move_to_means(op, totals, dims, centers.mutable_data<double>());
}

void finish_labels(const Operation& op, const int32_t* labels, const Clouds& distances,
                   int64_t* widened, double* sums) {
  for_each(op, distances.count(), PLAIT_LAMBDA(int64_t row) { widened[row] = labels[row]; });
  if (distances.dtype == DType::float32) return sum_runs(op, labels, distances.rows<float>(), sums);
  sum_runs(op, labels, distances.rows<double>(), sums);
}

}  // namespace plait::detail::som::PLAIT_BACKEND
