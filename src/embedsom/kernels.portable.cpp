// The kernels of kernels.hpp that are plain loops over elements, for both devices.
#include "embedsom/kernels.hpp"

#include <cmath>

#include "primitives/loops.hpp"

namespace plait::detail::som::PLAIT_BACKEND {
namespace {

/// An array of float32 or float64, for loops too small to merit a template.
struct Floats {
  void* data;
  bool wide;

  explicit Floats(const View& view)
      : data(view.mutable_data()), wide(view.dtype() == DType::float64) {}

  PLAIT_INLINE void set(int64_t i, double value) const {
    if (wide) {
      static_cast<double*>(data)[i] = value;
    } else {
      static_cast<float*>(data)[i] = static_cast<float>(value);
    }
  }
};

PLAIT_INLINE double float_at(const void* data, DType dtype, int64_t i) {
  return dtype == DType::float64 ? static_cast<const double*>(data)[i]
                                 : static_cast<const float*>(data)[i];
}

template <class T>
PLAIT_INLINE bool is_finite(const T* row, int dims) {
  int faults = 0;
  for (int c = 0; c < dims; ++c) faults |= static_cast<int>(!(row[c] * 0 == 0));
  return faults == 0;
}

PLAIT_INLINE bool is_finite(const Clouds& rows, int64_t row) {
  return rows.dtype == DType::float64 ? is_finite(rows.rows<double>()[row], rows.dims)
                                      : is_finite(rows.rows<float>()[row], rows.dims);
}

// An item of move_landmarks is `run` columns of one landmark, and reads the whole map.
#ifdef __CUDACC__
constexpr int run = 1;

template <class Body>
void for_each_long(const Operation& op, int64_t count, const Body& body) {
  for_each(op, count, body);
}
#else
constexpr int run = Totals::alignment;

template <class Body>
void for_each_long(const Operation& op, int64_t count, const Body& body) {
  parallel_for(op.threads(), count, 64, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}
#endif

}  // namespace

int64_t find_non_finite_row(const Operation& op, const Clouds& rows) {
  const Fault fault = first_fault(
      op, rows.count() * rows.dims, PLAIT_LAMBDA(int64_t i) {
        return static_cast<int>(!std::isfinite(float_at(rows.data, rows.dtype, i)));
      });
  return fault ? fault.place() / rows.dims : -1;
}

void mark_finite_rows(const Operation& op, const Clouds& rows, uint8_t* finite) {
  for_each(op, rows.count(), PLAIT_LAMBDA(int64_t row) { finite[row] = is_finite(rows, row); });
}

void gather_rows(const Operation& op, const View& from, const int64_t* rows, const View& to) {
  const void* data = from.data();
  const DType dtype = from.dtype();
  const int64_t dims = from.shape()[1];
  const int64_t down = from.strides()[0];
  const int64_t across = from.strides()[1];
  const Floats out(to);
  for_each(
      op, to.size(), PLAIT_LAMBDA(int64_t i) {
        out.set(i, float_at(data, dtype, rows[i / dims] * down + i % dims * across));
      });
}

void tabulate_pairs(const Operation& op, const Projection& problem, float* table, int stride) {
  constexpr int width = PairTable::alignment;
  const auto* landmarks = static_cast<const float*>(problem.landmarks);
  const auto* layout = static_cast<const float*>(problem.layout);
  const int count = problem.num_landmarks;
  const int64_t dims = problem.dims;
  const int axes = problem.axes;

  const auto scratch = op.scratch<float>(dims * stride);
  float* columns = scratch.data();
  for_each(
      op, dims * stride, PLAIT_LAMBDA(int64_t i) {
        columns[i] = landmarks[min<int64_t>(i % stride, count - 1) * dims + i / stride];
      });
  for_each(
      op, int64_t{count} * stride / width, PLAIT_LAMBDA(int64_t item) {
        const int i = static_cast<int>(item) * width / stride;
        const int first = static_cast<int>(item) * width % stride;
        float lengths[width] = {};
        for (int64_t c = 0; c < dims; ++c) {
          const float* column = columns + c * stride;
          for (int j = 0; j < width; ++j) {
            lengths[j] += (column[first + j] - column[i]) * (column[first + j] - column[i]);
          }
        }
        for (int j = 0; j < width; ++j) {
          float gap = 0;
          for (int axis = 0; axis < axes; ++axis) {
            const float h =
                layout[min(first + j, count - 1) * axes + axis] - layout[i * axes + axis];
            gap += h * h;
          }
          const bool skipped = lengths[j] == 0 || gap < static_cast<float>(min_layout_gap);
          table[item * width + j] = skipped ? 0 : 0.5F * root_log2_e / lengths[j];
        }
      });
}

void fill_layout(const Operation& op, const MapShape& shape, const View& layout) {
  const Floats out(layout);
  for_each(
      op, shape.size(), PLAIT_LAMBDA(int64_t landmark) {
        auto rest = static_cast<int>(landmark);
        for (int axis = 0; axis < shape.axes; ++axis) {
          out.set(landmark * shape.axes + axis, rest % shape.extents[axis]);
          rest /= shape.extents[axis];
        }
      });
}

void clear_totals(const Operation& op, const Totals& totals) {
  for_each(op, totals.landmarks * totals.stride, PLAIT_LAMBDA(int64_t i) { totals.data[i] = 0; });
}

void move_landmarks(const Operation& op, const MapShape& shape, double radius, const Totals& totals,
                    const View& landmarks) {
  const auto scratch = op.scratch<double>(shape.longest());
  double* weights = scratch.data();
  const double width = max(radius, 1e-10);
  for_each(
      op, shape.longest(), PLAIT_LAMBDA(int64_t distance) {
        const double steps = static_cast<double>(distance) / width;
        // A weight near the end of float64's range would have too few bits to divide by.
        weights[distance] = steps * steps < 600 ? std::exp(-steps * steps) : 0;
      });

  const Floats out(landmarks);
  const int64_t dims = landmarks.shape()[1];
  const int64_t runs = ceil_div<int64_t>(dims, run);
  for_each_long(
      op, totals.landmarks * runs, PLAIT_LAMBDA(int64_t item) {
        const auto landmark = static_cast<int>(item / runs);
        const int64_t first = item % runs * run;
        const int own_x = landmark % shape.extents[0];
        const int own_y = landmark / shape.extents[0] % shape.extents[1];
        const int own_z = landmark / shape.extents[0] / shape.extents[1];
        double sums[run] = {};
        double mass = 0;
        const double* row = totals.data;
        for (int z = 0; z < shape.extents[2]; ++z) {
          for (int y = 0; y < shape.extents[1]; ++y) {
            const int across = max(std::abs(z - own_z), std::abs(y - own_y));
            PLAIT_UNROLL_BY_8
            for (int x = 0; x < shape.extents[0]; ++x, row += totals.stride) {
              const double weight = weights[max(across, std::abs(x - own_x))];
              mass += weight * row[dims];
              for (int c = 0; c < run; ++c) sums[c] += weight * row[first + c];
            }
          }
        }
        for (int c = 0; c < run; ++c) {
          const double mean = sums[c] / mass;
          if (first + c < dims && std::isfinite(mean)) out.set(landmark * dims + first + c, mean);
        }
      });
}

}  // namespace plait::detail::som::PLAIT_BACKEND
