// for_each and first_fault of primitives/loops.hpp on the CPU.
#pragma once

#include <mutex>

#include "core/operation.hpp"
#include "primitives/cpu/parallel.hpp"
#include "primitives/fault.hpp"

namespace plait::detail::cpu {

/// The elements in one task of an element-wise loop.
inline constexpr int64_t loop_grain = 8192;

template <class Body>
void for_each(const Operation& op, int64_t count, const Body& body) {
  parallel_for(op.threads(), count, loop_grain, [&](int64_t begin, int64_t end) {
    const Body local = body;  // its captures can then stay in registers across stores
    for (int64_t i = begin; i < end; ++i) local(i);
  });
}

template <class Check>
Fault first_fault(const Operation& op, int64_t count, const Check& check) {
  std::mutex mutex;
  Fault first;
  parallel_for(op.threads(), count, loop_grain, [&](int64_t begin, int64_t end) {
    const Check local = check;
    uint64_t first_word = Fault::none;
    for (int64_t i = begin; i < end; ++i) {
      if (const int kind = local(i)) first_word = min(first_word, Fault::of(kind, i).word);
    }
    const std::scoped_lock lock(mutex);
    first.word = min(first.word, first_word);
  });
  return first;
}

}  // namespace plait::detail::cpu
