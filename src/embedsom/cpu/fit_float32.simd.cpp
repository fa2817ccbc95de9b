// The float32 fit of embedsom/fit_float32.hpp in SIMD vectors. A lane owns one point.
#include "embedsom/cpu/fit_float32.hpp"

#include "embedsom/fit_float32.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

namespace plait::detail::som::cpu {
namespace {

constexpr int width = lanes<float>;
using Ints = Vector<int32_t>;

/// The `Math` of the float32 fit, on vectors.
struct VectorMath {
  using Real = Vector<float>;

  PLAIT_INLINE static Real splat(float value) { return broadcast(value); }
  PLAIT_INLINE static Real fma(Real a, Real b, Real c) { return multiply_add<float>(a, b, c); }
  PLAIT_INLINE static Real max(Real a, Real b) { return a > b ? a : b; }
  PLAIT_INLINE static Real abs(Real a) {
    return reinterpret_cast<Real>(reinterpret_cast<Ints>(a) & INT32_MAX);
  }

#if defined(__AVX512F__)
  static constexpr __mmask16 all = 0xFFFF;  // the unmasked forms upset g++ 12's warnings

  PLAIT_INLINE static unsigned bits(Ints a) {
    return _mm512_movepi32_mask(reinterpret_cast<__m512i>(a));
  }
  PLAIT_INLINE static Real root(Real a) { return _mm512_maskz_sqrt_ps(all, a); }
  PLAIT_INLINE static Real gather(const float* from, Ints at) {
    return _mm512_mask_i32gather_ps(Real{}, all, reinterpret_cast<__m512i>(at), from, 4);
  }
#elif defined(__AVX2__)
  PLAIT_INLINE static unsigned bits(Ints a) {
    return _mm256_movemask_ps(reinterpret_cast<Real>(a));
  }
  PLAIT_INLINE static Real root(Real a) { return _mm256_sqrt_ps(a); }
  PLAIT_INLINE static Real gather(const float* from, Ints at) {
    return _mm256_i32gather_ps(from, reinterpret_cast<__m256i>(at), 4);
  }
#else
  PLAIT_INLINE static unsigned bits(Ints a) {
    return (a[0] & 1) | (a[1] & 2) | (a[2] & 4) | (a[3] & 8);
  }
  PLAIT_INLINE static Real root(Real a) {
    for (int lane = 0; lane < width; ++lane) a[lane] = __builtin_sqrtf(a[lane]);
    return a;
  }
  PLAIT_INLINE static Real gather(const float* from, Ints at) {
    return Real{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
  }
#endif

  PLAIT_INLINE static Real reciprocal(Real a) { return 1.0F / a; }

  template <int Terms>
  PLAIT_INLINE static Real polynomial(Real x, const float (&from_highest)[Terms]) {
    Real sum = splat(from_highest[0]);
    for (int i = 1; i < Terms; ++i) sum = fma(sum, x, splat(from_highest[i]));
    return sum;
  }

  /// Returns 2^x, within 2e-7 of its value, and exactly at 0. Below 2^-80 it gives 0, which keeps
  /// later products out of the slow subnormal range. It passes NaN on, and overflows to infinity.
  PLAIT_INLINE static Real exp2(Real x) {
    constexpr float rounder = 0x1.8p23F + 127;
    const Real limited = max(splat(-80), x > 128.0F ? splat(128) : x);
    const Real shifted = limited + rounder;
    const Real fraction = polynomial(
        limited - (shifted - rounder),
        {0.00133908674F, 0.00966637369F, 0.055503571F, 0.240223489F, 0.693147188F, 1.0F});
    const Real value =
        fraction * reinterpret_cast<Real>(reinterpret_cast<Vector<uint32_t>>(shifted) << 23);
    return x < -80.0F ? Real{} : value;
  }

  /// Returns log2(x) to within 2e-7, for x of at least 1.
  PLAIT_INLINE static Real log2(Real x) {
    constexpr int32_t root_of_half = 0x3F3504F3;
    const Ints exponent = (reinterpret_cast<Ints>(x) - root_of_half) >> 23;
    const Real rest = reinterpret_cast<Real>(reinterpret_cast<Ints>(x) - (exponent << 23)) - 1.0F;
    return fma(rest,
               polynomial(rest, {-0.146203534F, 0.234209851F, -0.248821806F, 0.287075611F,
                                 -0.360241986F, 0.480924039F, -0.721352759F, 1.44269496F}),
               __builtin_convertvector(exponent, Real));
  }
};

using Real = VectorMath::Real;

/// The i-th nearest landmark of each lane's point.
template <int Axes>
struct Slot {
  Neighbor<VectorMath, Axes> neighbor;
  Ints index;
  /// Where the landmark's row of the table begins.
  Ints row;
  /// The point's place along the pair of this neighbour and the one that the outer loop holds.
  Place<Real> place;
};

/// Fills the slots of the points from `first` on. Lanes past the end repeat the last point.
template <int Axes>
void load_neighbors(const Projection& problem, const Float32Parameters& parameters, int64_t first,
                    Slot<Axes>* slots) {
  const int m = problem.m;
  for (int lane = 0; lane < width; ++lane) {
    const int64_t begin = min(first + lane, problem.count - 1) * m;
    for (int i = 0; i < m; ++i) {
      slots[i].neighbor.distance[lane] = static_cast<const float*>(problem.distances)[begin + i];
      slots[i].index[lane] = max(problem.indices[begin + i], 0);
    }
  }

  const Real nearest = VectorMath::root(slots[0].neighbor.distance);
  const auto weight = [&](int i) {
    return parameters.inverse_harmonic / static_cast<float>(i + 1);
  };
  Real mean = {};
  for (int i = 0; i < m; ++i) {
    slots[i].neighbor.score = VectorMath::root(slots[i].neighbor.distance);
    mean += weight(i) * (slots[i].neighbor.score - nearest);
  }
  Real variance = {};
  for (int i = 0; i < m; ++i) {
    const Real deviation = slots[i].neighbor.score - nearest - mean;
    variance += weight(i) * deviation * deviation;
  }
  const Scorer<VectorMath> score(parameters, nearest, slots[m - 1].neighbor.score, mean, variance);
  for (int i = 0; i < problem.k; ++i) {
    slots[i].neighbor.score = score(slots[i].neighbor.score);
    slots[i].row = slots[i].index * problem.table.stride;
  }
}

template <int Axes>
PLAIT_INLINE void find_place(const Projection& problem, int64_t first, const Slot<Axes>& i,
                             Slot<Axes>& j) {
  const Real entry = VectorMath::gather(problem.table.data, i.row + j.index);
  j.place = place_by_table(i.neighbor, j.neighbor, entry);
  for (unsigned left = VectorMath::bits(needs_measuring<VectorMath>(j.place)); left != 0;
       left &= left - 1) {
    const int lane = __builtin_ctz(left);
    const Place<float> place =
        measure_place(problem, min(first + lane, problem.count - 1), i.index[lane], j.index[lane],
                      entry[lane], j.place.steepness[lane]);
    j.place.off_centre[lane] = place.off_centre;
    j.place.steepness[lane] = place.steepness;
  }
}

template <int Axes>
uint64_t project_vector(const Projection& problem, int64_t first, Slot<Axes>* slots) {
  const Float32Parameters parameters = Float32Parameters::of(problem);
  load_neighbors(problem, parameters, first, slots);
  Real origin[Axes];
  for (int axis = 0; axis < Axes; ++axis) {
    const float* column = static_cast<const float*>(problem.layout) + axis;
    origin[axis] = VectorMath::gather(column, slots[0].index * Axes);
    for (int i = 0; i < problem.k; ++i) {
      slots[i].neighbor.position[axis] =
          VectorMath::gather(column, slots[i].index * Axes) - origin[axis];
    }
  }

  // The farthest pairs come first, so that their small terms are not lost against the large ones.
  Float32Fit<VectorMath, Axes> fit;
  for (int i = problem.k - 1; i >= 0; --i) {
    const Slot<Axes> own = slots[i];
    fit.add_neighbor(own.neighbor);
    for (int j = i + 1; j < problem.k; ++j) find_place(problem, first, own, slots[j]);
    for (int j = problem.k - 1; j > i; --j) {
      if (parameters.adjust == 1) {
        fit.template add_pair<true>(own.neighbor, slots[j].neighbor, slots[j].place, 1);
      } else {
        fit.add_pair(own.neighbor, slots[j].neighbor, slots[j].place, parameters.adjust);
      }
    }
  }

  Real y[Axes];
  const auto trusted = fit.solve(slots[problem.m - 1].neighbor.distance, y);
  float* out = static_cast<float*>(problem.positions) + first * Axes;
  const int64_t present = min<int64_t>(width, problem.count - first);
  for (int lane = 0; lane < present; ++lane) {
    for (int axis = 0; axis < Axes; ++axis) {
      out[lane * Axes + axis] = origin[axis][lane] + y[axis][lane];
    }
  }
  return ~VectorMath::bits(trusted) & low_bits(static_cast<int>(present));
}

}  // namespace

template <class Isa>
uint64_t fit_float32(Isa, const Projection& problem, int64_t first, void* scratch) {
  void* slots = static_cast<char*>(scratch) + (-reinterpret_cast<uintptr_t>(scratch) & 63);
  uint64_t untrusted = 0;
  for (int row = 0; row < fit_float32_rows && first + row < problem.count; row += width) {
    const uint64_t bits = problem.axes == 2
                              ? project_vector(problem, first + row, static_cast<Slot<2>*>(slots))
                              : project_vector(problem, first + row, static_cast<Slot<3>*>(slots));
    untrusted |= bits << row;
  }
  return untrusted;
}

template uint64_t fit_float32(PLAIT_ISA, const Projection&, int64_t, void*);

}  // namespace plait::detail::som::cpu
