// The passes of a batch norm, with a vector of neighbouring channels at a time.
//
// Each pass takes a strip of rows, and walks down it with one vector of channels, whose
// coefficients and sums stay in registers. Later rows are prefetched meanwhile. A strip is
// summed in the type of the computation, and strips are added up in float64. No lane depends on
// another, so every instruction set gives the same bits.
#include "network/cpu/norm.hpp"

#include "network/cpu/lanes.hpp"
#include "network/tuning.hpp"
#include "primitives/cpu/isa.hpp"

#define PLAIT_FOR_TYPE(dtype, function, ...)                    \
  ((dtype) == DType::float32   ? function<float>(__VA_ARGS__)   \
   : (dtype) == DType::float64 ? function<double>(__VA_ARGS__)  \
   : (dtype) == DType::float16 ? function<Float16>(__VA_ARGS__) \
                               : function<BFloat16>(__VA_ARGS__))

namespace plait::detail::network::cpu {
namespace {

/// Some channels of a strip of rows.
struct Column {
  RowRange rows;
  int64_t channel;
  int count;

  template <class T>
  PLAIT_INLINE T* at(const Matrix& matrix, int64_t row) const {
    return static_cast<T*>(matrix.data) + row * matrix.stride + channel;
  }
  template <class T>
  PLAIT_INLINE Vector<Wide<T>> load(const Matrix& matrix, int64_t row) const {
    return load_lanes(at<T>(matrix, row), count);
  }
  /// As `load`, for a matrix whose later rows will be read too.
  template <class T>
  PLAIT_INLINE Vector<Wide<T>> stream(const Matrix& matrix, int64_t row) const {
    prefetch<T>(matrix, row);
    return load<T>(matrix, row);
  }
  template <class T>
  PLAIT_INLINE void store(const Matrix& matrix, int64_t row, Vector<Wide<T>> values) const {
    prefetch<T>(matrix, row);
    store_lanes(at<T>(matrix, row), count, values);
  }
  /// Fetches later rows in the order of their memory. The address may lie past the array, so it
  /// is computed as an integer.
  template <class T>
  PLAIT_INLINE void prefetch(const Matrix& matrix, int64_t row) const {
    const int64_t done = channel * (rows.end - rows.begin) + (row - rows.begin) * count;
    const uintptr_t address = reinterpret_cast<uintptr_t>(matrix.data) +
                              (rows.end * matrix.stride + done) * sizeof(T) +
                              cpu_norm_prefetch_bytes;
    __builtin_prefetch(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
  }
};

/// Calls body(column) for each column. A whole one has a constant count, and so code of its own.
template <class S, class Body>
PLAIT_INLINE void for_each_column(RowRange rows, int64_t channels, int64_t height,
                                  const Body& body) {
  for (int64_t first = rows.begin; first < rows.end; first += height) {
    const RowRange strip{first, min(first + height, rows.end)};
    int64_t channel = 0;
    for (; channel + lanes<S> <= channels; channel += lanes<S>) body({strip, channel, lanes<S>});
    if (channel < channels)
      body({strip, channel, min(static_cast<int>(channels - channel), lanes<S>)});
  }
}

/// A vector's lanes in memory, for a loop that the compiler vectorises in float64.
template <class S>
struct Spilled {
  S values[lanes<S>] = {};

  PLAIT_INLINE explicit Spilled(Vector<S> vector) { detail::cpu::store(values, vector); }
  PLAIT_INLINE double operator[](int lane) const { return values[lane]; }
};

template <class T>
[[gnu::flatten]] void add_moments_as(RowRange rows, int64_t channels, Matrix x, double* sums) {
  using S = Wide<T>;
  for_each_column<S>(rows, channels, cpu_norm_rows_per_sum, [=](Column column) {
    // Differences from the strip's own first row stay small, even if the very first is an outlier.
    const Spilled<S> origin(column.load<T>(x, 0));
    const Vector<S> pivot = column.load<T>(x, column.rows.begin);
    Vector<S> plain{};
    Vector<S> squares{};
    for (int64_t row = column.rows.begin; row < column.rows.end; ++row) {
      const Vector<S> difference = column.stream<T>(x, row) - pivot;
      plain += difference;
      squares += difference * difference;
    }
    const auto count = static_cast<double>(column.rows.end - column.rows.begin);
    const Spilled<S> first(plain);
    const Spilled<S> second(squares);
    const Spilled<S> pivots(pivot);
    double* to = sums + column.channel;
    for (int lane = 0; lane < column.count; ++lane) {
      const double shift = pivots[lane] - origin[lane];
      const double shifted = first[lane] + count * shift;
      to[lane] += shifted;
      to[channels + lane] += second[lane] + shift * (first[lane] + shifted);
    }
  });
}

/// A column's part of an epilogue.
template <class T>
struct ColumnEpilogue {
  using S = Wide<T>;
  Vector<S> scale;
  Vector<S> shift;
  Matrix residual;
  bool has_relu;

  PLAIT_INLINE ColumnEpilogue(const Column& column, const Epilogue& epilogue)
      : scale(column.load<S>(epilogue.coefficients, norm_scale)),
        shift(column.load<S>(epilogue.coefficients, norm_shift)),
        residual(epilogue.residual),
        has_relu(epilogue.activation.function == Function::relu) {}

  /// The ReLU's argument.
  PLAIT_INLINE Vector<S> inner(const Column& column, int64_t row, Vector<S> x) const {
    const Vector<S> normalized = x * scale + shift;
    return residual.data == nullptr ? normalized : normalized + column.stream<T>(residual, row);
  }

  /// The gradient of the ReLU's argument.
  PLAIT_INLINE Vector<S> inner_grad(const Column& column, int64_t row, Vector<S> x,
                                    const EpilogueGrad& problem) const {
    const Vector<S> grad = column.stream<T>(problem.y_grad, row);
    if (!has_relu) return grad;
    const Vector<S> signs =
        problem.y.data != nullptr ? column.stream<T>(problem.y, row) : inner(column, row, x);
    return signs <= 0 ? Vector<S>{} : grad;
  }
};

template <class T>
[[gnu::flatten]] void apply_as(RowRange rows, int64_t channels, Matrix x, Epilogue epilogue,
                               Matrix y) {
  using S = Wide<T>;
  for_each_column<S>(rows, channels, cpu_norm_rows_per_write, [=](Column column) {
    const ColumnEpilogue<T> own(column, epilogue);
    for (int64_t row = column.rows.begin; row < column.rows.end; ++row) {
      Vector<S> values = own.inner(column, row, column.stream<T>(x, row));
      if (own.has_relu) values = values < 0 ? Vector<S>{} : values;
      column.store<T>(y, row, values);
    }
  });
}

template <class T>
[[gnu::flatten]] void add_gradients_as(RowRange rows, EpilogueGrad problem, double* sums) {
  using S = Wide<T>;
  const int64_t channels = problem.shape.channels;
  for_each_column<S>(rows, channels, cpu_norm_rows_per_sum, [=](Column column) {
    const ColumnEpilogue<T> own(column, problem.epilogue);
    const Vector<S> mean = column.load<S>(problem.epilogue.coefficients, norm_mean);
    Vector<S> plain{};
    Vector<S> weighted{};
    for (int64_t row = column.rows.begin; row < column.rows.end; ++row) {
      const Vector<S> x = column.stream<T>(problem.x, row);
      const Vector<S> grad = own.inner_grad(column, row, x, problem);
      plain += grad;
      weighted += grad * (x - mean);
    }
    const Spilled<S> first(plain);
    const Spilled<S> second(weighted);
    double* to = sums + column.channel;
    for (int lane = 0; lane < column.count; ++lane) to[lane] += first[lane];
    for (int lane = 0; lane < column.count; ++lane) to[channels + lane] += second[lane];
  });
}

template <class T>
[[gnu::flatten]] void input_grad_as(RowRange rows, EpilogueGrad problem, Matrix means) {
  using S = Wide<T>;
  const bool centres = problem.batch_statistics && problem.x_grad.data != nullptr;
  for_each_column<S>(rows, problem.shape.channels, cpu_norm_rows_per_write, [=](Column column) {
    const ColumnEpilogue<T> own(column, problem.epilogue);
    const Vector<S> mean = column.load<S>(problem.epilogue.coefficients, norm_mean);
    const Vector<S> plain = centres ? column.load<S>(means, 0) : Vector<S>{};
    const Vector<S> weighted = centres ? column.load<S>(means, 1) : Vector<S>{};
    for (int64_t row = column.rows.begin; row < column.rows.end; ++row) {
      const Vector<S> x = column.stream<T>(problem.x, row);
      Vector<S> grad = own.inner_grad(column, row, x, problem);
      if (problem.residual_grad.data != nullptr) column.store<T>(problem.residual_grad, row, grad);
      if (centres) grad -= plain + (x - mean) * weighted;
      if (problem.x_grad.data != nullptr) column.store<T>(problem.x_grad, row, grad * own.scale);
    }
  });
}

}  // namespace

template <class Isa>
void NormKernels<Isa>::add_moments(RowRange rows, int64_t channels, Matrix x, double* sums) {
  PLAIT_FOR_TYPE(x.dtype, add_moments_as, rows, channels, x, sums);
}

template <class Isa>
void NormKernels<Isa>::add_gradients(RowRange rows, const EpilogueGrad& problem, double* sums) {
  PLAIT_FOR_TYPE(problem.x.dtype, add_gradients_as, rows, problem, sums);
}

template <class Isa>
void NormKernels<Isa>::apply(RowRange rows, int64_t channels, Matrix x, const Epilogue& epilogue,
                             Matrix y) {
  PLAIT_FOR_TYPE(x.dtype, apply_as, rows, channels, x, epilogue, y);
}

template <class Isa>
void NormKernels<Isa>::input_grad(RowRange rows, const EpilogueGrad& problem, Matrix means) {
  PLAIT_FOR_TYPE(problem.x.dtype, input_grad_as, rows, problem, means);
}

template struct NormKernels<detail::cpu::PLAIT_ISA>;

}  // namespace plait::detail::network::cpu
