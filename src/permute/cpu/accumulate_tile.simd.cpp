// The second step of the CPU's tiled transpose with a beta: adding a tile's rows to the output. The
// compiler vectorises the loop over one cache line.
#include "permute/axpby.hpp"
#include "permute/cpu/kernels.hpp"
#include "primitives/cpu/half_vector.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::permutation {
namespace {

template <class To, class T, class Value>
PLAIT_INLINE void accumulate(const Axpby<To, T>& axpby, const Value* __restrict values,
                             To* __restrict to, int count) {
  int done = 0;
  if constexpr (sizeof(To) == 2) {  // the compiler does not vectorise these types' conversions
    for (cpu::Halves halves; done + cpu::lanes<float> <= count; done += cpu::lanes<float>) {
      memcpy(&halves, to + done, sizeof halves);
      const auto sums = axpby.unrounded(cpu::load(values + done), cpu::widened(halves, To{}));
      halves = cpu::narrowed(sums, To{});
      memcpy(static_cast<void*>(to + done), &halves, sizeof halves);
    }
  }
#pragma GCC unroll 1
  for (int i = done; i < count; ++i) to[i] = axpby(values[i], to[i]);
}

template <class To, class T, class Value>
void accumulate_rows(const Transform& transform, const char* values, int64_t pitch, char* to,
                     Offsets rows, int64_t length, Prefetcher& next_input,
                     Prefetcher& next_output) {
  constexpr int line = cache_line / sizeof(To);
  const Axpby<To, T> axpby(transform);
  Prefetcher input = next_input;
  Prefetcher output = next_output;
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto* source = reinterpret_cast<const Value*>(values + row * pitch);
    auto* target = reinterpret_cast<To*>(to + rows.values[row]);
    int64_t done = 0;
    for (; done + line <= length; done += line) {
      prefetch_next<3>(input);
      prefetch_next<3>(output);
      accumulate(axpby, source + done, target + done, line);
    }
    // A row that begins and ends within lines touches two more than it fills.
    for (int k = 0; k < 2; ++k) {
      prefetch_next<3>(input);
      prefetch_next<3>(output);
    }
    accumulate(axpby, source + done, target + done, static_cast<int>(length % line));
  }
  next_input = input;
  next_output = output;
}

}  // namespace

template <class Isa>
void accumulate_tile(const Transform& transform, const char* values, int64_t pitch, char* to,
                     Offsets rows, int64_t length, Prefetcher& input, Prefetcher& output) {
  visit_output(transform, [&]<class To, class T>(To, T) {
    auto* kernel = accumulate_rows<To, T, T>;
    if constexpr (is_complex<To>) {
      if (transform.from >= DType::complex64) kernel = accumulate_rows<To, T, Pair<T>>;
    }
    kernel(transform, values, pitch, to, rows, length, input, output);
  });
}

template void accumulate_tile<cpu::PLAIT_ISA>(const Transform&, const char*, int64_t, char*,
                                              Offsets, int64_t, Prefetcher&, Prefetcher&);

}  // namespace plait::detail::permutation
