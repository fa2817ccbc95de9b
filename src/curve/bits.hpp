// The bit arithmetic of Morton and Hilbert keys. `Word` is uint32_t, or a vector of them.
#pragma once

#include "core/portable.hpp"

namespace plait::detail::curves {

/// A 64-bit key in two words.
template <class Word>
struct Halves {
  Word low;
  Word high;
};

PLAIT_INLINE constexpr uint64_t joined(Halves<uint32_t> key) {
  return uint64_t{key.high} << 32 | key.low;
}

PLAIT_INLINE constexpr Halves<uint32_t> halves_of(uint64_t key) {
  return {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)};
}

/// Moves bit b to bit Axes * b, for as many bits as fit. In three dimensions the shifted copies
/// never overlap, so they are added instead of ORed: a GPU does that in its multiplier, which is
/// otherwise idle here.
template <int Axes, class Word>
PLAIT_INLINE constexpr Word spread(Word v) {
  if constexpr (Axes == 2) {
    v = (v & 0xFFU) + ((v & 0xFF00U) << 8);
    v = (v | v << 4) & 0x0F0F0F0FU;
    v = (v | v << 2) & 0x33333333U;
    return (v | v << 1) & 0x55555555U;
  } else {
    v &= 0x7FFU;
    v = (v + (v << 16)) & 0x070000FFU;
    v = (v + (v << 8)) & 0x0700F00FU;
    v = (v + (v << 4)) & 0x430C30C3U;
    return (v + (v << 2)) & 0x49249249U;
  }
}

/// The inverse of spread. It ignores the bits in between.
template <int Axes, class Word>
PLAIT_INLINE constexpr Word compact(Word v) {
  if constexpr (Axes == 2) {
    v &= 0x55555555U;
    v = (v | v >> 1) & 0x33333333U;
    v = (v | v >> 2) & 0x0F0F0F0FU;
    v = (v | v >> 4) & 0x00FF00FFU;
    return (v | v >> 8) & 0xFFFFU;
  } else {
    v &= 0x49249249U;
    v = (v | v >> 2) & 0x430C30C3U;
    v = (v | v >> 4) & 0x0700F00FU;
    v = (v | v >> 8) & 0x070000FFU;
    return (v | v >> 16) & 0x7FFU;
  }
}

/// The Morton key of a cell.
template <int Axes, class Word>
PLAIT_INLINE constexpr Halves<Word> interleave(const Word (&c)[Axes]) {
  if constexpr (Axes == 2) {
    return {spread<2>(c[0]) * 2 + spread<2>(c[1]),
            spread<2>(c[0] >> 16) * 2 + spread<2>(c[1] >> 16)};
  } else {
    return {spread<3>(c[0]) * 4 + spread<3>(c[1]) * 2 + spread<3>(c[2]),
            spread<3>(c[1] >> 11) * 4 + spread<3>(c[2] >> 11) * 2 + spread<3>(c[0] >> 10)};
  }
}

/// The cell of a Morton key.
template <int Axes, class Word>
PLAIT_INLINE constexpr void deinterleave(Halves<Word> key, Word (&c)[Axes]) {
  if constexpr (Axes == 2) {
    c[0] = compact<2>(key.low >> 1) | compact<2>(key.high >> 1) << 16;
    c[1] = compact<2>(key.low) | compact<2>(key.high) << 16;
  } else {
    c[0] = compact<3>(key.low >> 2) | compact<3>(key.high) << 10;
    c[1] = compact<3>(key.low >> 1) | compact<3>(key.high >> 2) << 11;
    c[2] = compact<3>(key.low) | compact<3>(key.high >> 1) << 11;
  }
}

/// One step of Skilling's transform, and its own inverse: below `level`, it inverts axis 0 if
/// `axis` has that bit, and otherwise exchanges the two axes.
template <int Axes, class Word>
PLAIT_INLINE constexpr void skilling_step(Word (&c)[Axes], int axis, int level) {
  const uint32_t below = (1U << level) - 1;
  const auto clear = (c[axis] & 1U << level) == 0;
  const Word change = (clear ? c[0] ^ c[axis] : ~Word{}) & below;
  c[0] ^= change;
  if (axis != 0) c[axis] = clear ? c[axis] ^ change : c[axis];
}

/// Skilling's transform. Turns cells into those whose Morton keys are their Hilbert keys.
template <int Count, int Axes, class Word>
PLAIT_INLINE constexpr void to_hilbert(Word (&cells)[Count][Axes], int depth) {
  for (int level = depth - 1; level > 0; --level) {
    for (int axis = 0; axis < Axes; ++axis) {
      for (auto& c : cells) skilling_step(c, axis, level);
    }
  }
  // Each bit of the interleaved key becomes the parity of itself and those above it.
  for (auto& c : cells) {
    for (int axis = 1; axis < Axes; ++axis) c[axis] ^= c[axis - 1];
    Word above = c[Axes - 1] >> 1;
    for (int shift = 1; shift < 32; shift *= 2) above ^= above >> shift;
    for (int axis = 0; axis < Axes; ++axis) c[axis] ^= above;
  }
}

/// The inverse of to_hilbert.
template <int Count, int Axes, class Word>
PLAIT_INLINE constexpr void from_hilbert(Word (&cells)[Count][Axes], int depth) {
  for (auto& c : cells) {
    const Word above = c[Axes - 1] >> 1;
    for (int axis = Axes - 1; axis > 0; --axis) c[axis] ^= c[axis - 1];
    c[0] ^= above;
  }
  for (int level = 1; level < depth; ++level) {
    for (int axis = Axes - 1; axis >= 0; --axis) {
      for (auto& c : cells) skilling_step(c, axis, level);
    }
  }
}

}  // namespace plait::detail::curves
