// Morton and Hilbert keys with SIMD, by bit interleaving and Skilling's transform.
//
// A thread takes a strip of rows at a time. It splits them into a column for each axis, transforms
// those with one row in each 32-bit lane, and joins them again. The compiler vectorises the
// splitting and joining.
#include "curve/keys.hpp"

#include "curve/bits.hpp"
#include "curve/tuning.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::curves::cpu {
namespace {

constexpr int strip = tuning::cpu_strip_rows;
constexpr int word_registers = tuning::cpu_registers;
constexpr int word_lanes = word_registers * lanes<uint32_t>;

/// Applies Skilling's transform, or its inverse, to a strip in place.
template <int Axes, bool Inverse>
void transform_columns(uint32_t (&columns)[Axes][strip], int count, int depth) {
  for (int first = 0; first < count; first += word_lanes) {
    Vector<uint32_t> cells[word_registers][Axes];
    for (int part = 0; part < word_registers; ++part) {
      for (int axis = 0; axis < Axes; ++axis) {
        cells[part][axis] = load(columns[axis] + first + part * lanes<uint32_t>);
      }
    }
    if constexpr (Inverse) {
      from_hilbert(cells, depth);
    } else {
      to_hilbert(cells, depth);
    }
    for (int part = 0; part < word_registers; ++part) {
      for (int axis = 0; axis < Axes; ++axis) {
        store(columns[axis] + first + part * lanes<uint32_t>, cells[part][axis]);
      }
    }
  }
}

template <int Axes, class T>
bool encode(const EncodeProblem& problem, int64_t cloud, int64_t begin, int64_t end) {
  const int depth = problem.depth;
  const auto mask = static_cast<uint32_t>(low_bits(depth));
  const uint64_t prefix = static_cast<uint64_t>(cloud) << (Axes * depth);
  alignas(vector_bytes) uint32_t columns[Axes][strip] = {};
  T seen = 0;
  for (; begin < end; begin += strip) {
    const auto count = static_cast<int>(min<int64_t>(strip, end - begin));
    const T* const rows = problem.cells.rows<T>()[begin];
    for (int i = 0; i < count; ++i) {
      for (int axis = 0; axis < Axes; ++axis) {
        seen |= rows[i * Axes + axis];
        columns[axis][i] = static_cast<uint32_t>(rows[i * Axes + axis]) & mask;
      }
    }
    if (problem.curve == Curve::hilbert) transform_columns<Axes, false>(columns, count, depth);
    int64_t* const keys = problem.keys + begin;
    for (int i = 0; i < count; ++i) {
      uint32_t cell[Axes];
      for (int axis = 0; axis < Axes; ++axis) cell[axis] = columns[axis][i];
      keys[i] = static_cast<int64_t>(prefix | joined(interleave(cell)));
    }
  }
  return seen >> depth == 0;
}

template <int Axes, class T>
bool decode(const DecodeProblem& problem, int64_t begin, int64_t end) {
  const int depth = problem.depth;
  const uint64_t mask = low_bits(Axes * depth);
  alignas(vector_bytes) uint32_t columns[Axes][strip] = {};
  T seen = 0;
  for (; begin < end; begin += strip) {
    const auto count = static_cast<int>(min<int64_t>(strip, end - begin));
    const T* const keys = static_cast<const T*>(problem.keys.data) + begin;
    for (int i = 0; i < count; ++i) {
      seen |= keys[i];
      uint32_t cell[Axes];
      deinterleave(halves_of(static_cast<uint64_t>(keys[i]) & mask), cell);
      for (int axis = 0; axis < Axes; ++axis) columns[axis][i] = cell[axis];
    }
    if (problem.curve == Curve::hilbert) transform_columns<Axes, true>(columns, count, depth);
    int32_t* const rows = problem.cells + begin * Axes;
    for (int i = 0; i < count; ++i) {
      for (int axis = 0; axis < Axes; ++axis) {
        rows[i * Axes + axis] = static_cast<int32_t>(columns[axis][i]);
      }
    }
  }
  return seen >= 0;
}

}  // namespace

template <class Isa>
bool encode_range(Isa, const EncodeProblem& problem, int64_t cloud, int64_t begin, int64_t end) {
  const bool flat = problem.cells.dims == 2;
  const auto narrow = flat ? encode<2, int32_t> : encode<3, int32_t>;
  const auto wide = flat ? encode<2, int64_t> : encode<3, int64_t>;
  return (problem.cells.dtype == DType::int64 ? wide : narrow)(problem, cloud, begin, end);
}

template <class Isa>
bool decode_range(Isa, const DecodeProblem& problem, int64_t begin, int64_t end) {
  const bool flat = problem.dims == 2;
  const auto narrow = flat ? decode<2, int32_t> : decode<3, int32_t>;
  const auto wide = flat ? decode<2, int64_t> : decode<3, int64_t>;
  return (problem.keys.wide ? wide : narrow)(problem, begin, end);
}

template bool encode_range(PLAIT_ISA, const EncodeProblem&, int64_t, int64_t, int64_t);
template bool decode_range(PLAIT_ISA, const DecodeProblem&, int64_t, int64_t);

}  // namespace plait::detail::curves::cpu
