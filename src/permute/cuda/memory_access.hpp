// How the GPU's steps touch memory. They run on the host too, where tests check them.
#pragma once

#include "permute/cuda/indexing.hpp"

namespace plait::detail::permutation {

/// What a thread stores with one instruction.
template <class T, int Width>
struct alignas(min<size_t>(sizeof(T) * Width, 16)) Group {
  T elements[Width];
};

template <class T>
PLAIT_INLINE T& at(char* address) {
  return *reinterpret_cast<T*>(address);
}

template <class T>
PLAIT_INLINE const T& at(const char* address) {
  return *reinterpret_cast<const T*>(address);
}

PLAIT_INLINE int misalignment(const char* address, int bytes) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) & (bytes - 1));
}

/// A map turns a Group of input elements into a Group of output elements.
struct Unchanged {
  template <class Values>
  PLAIT_INLINE Values operator()(const Values& values) const {
    return values;
  }
};

}  // namespace plait::detail::permutation
