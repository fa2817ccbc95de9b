// Skilling's transform as a state machine that rewrites a Morton key into a Hilbert key, six bits
// at a time. The table is derived from `skilling_step` at compile time.
#pragma once

#include "curve/bits.hpp"

namespace plait::detail::curves {

/// The state machine's transitions. A chunk is six bits of a key, and a state is an orientation.
template <int Axes>
struct alignas(16) HilbertTable {
  static constexpr int chunk_bits = 6;
  static constexpr int chunk_values = 1 << chunk_bits;
  static constexpr int chunk_levels = chunk_bits / Axes;
  static constexpr int states = Axes == 2 ? 4 : 24;

  /// Entry state * chunk_values + chunk holds next state * chunk_values + rewritten chunk.
  uint16_t entries[states * chunk_values];
  /// The entry at which to begin, for each number of zero levels that pad the depth to whole
  /// chunks. Its state becomes the first state after that many levels of zeros.
  uint16_t starts[chunk_levels];

  /// Rewrites keys of `depth` levels in place. It takes several, so that their look-ups overlap.
  template <int Count>
  PLAIT_INLINE void rewrite(uint64_t (&keys)[Count], int depth) const {
    constexpr uint32_t chunk_mask = chunk_values - 1;
    const int chunks = ceil_div(depth, chunk_levels);
    uint32_t entry[Count];
    uint64_t rewritten[Count] = {};
    PLAIT_UNROLL
    for (int i = 0; i < Count; ++i) entry[i] = starts[chunks * chunk_levels - depth];
    for (int shift = (chunks - 1) * chunk_bits; shift >= 0; shift -= chunk_bits) {
      PLAIT_UNROLL
      for (int i = 0; i < Count; ++i) {
        const auto chunk = static_cast<uint32_t>(keys[i] >> shift);
        entry[i] = entries[(entry[i] & ~chunk_mask) | (chunk & chunk_mask)];
        rewritten[i] = rewritten[i] << chunk_bits | (entry[i] & chunk_mask);
      }
    }
    PLAIT_UNROLL
    for (int i = 0; i < Count; ++i) keys[i] = rewritten[i];
  }
};

/// The curve's orientation inside a cell: how the levels above have exchanged and inverted the
/// axes.
template <int Axes>
struct HilbertState {
  /// For each axis, 2 * the axis that it now holds, plus 1 if inverted.
  int holds[Axes];
  uint32_t parity;

  /// Returns the Hilbert digits of the cell's children, packed into a word. The order of a cell's
  /// children fixes the whole curve inside it, so it identifies a state.
  constexpr uint32_t order() const {
    uint32_t digits = 0;
    for (uint32_t digit = 0; digit < 1 << Axes; ++digit) {
      digits = digits << Axes | HilbertState(*this).advance(digit);
    }
    return digits;
  }

  /// Takes one level's Morton digit, and gives its Hilbert digit.
  constexpr uint32_t advance(uint32_t digit) {
    // Below the level's bit, each axis has a probe that `skilling_step` moves and inverts: bit 0
    // tells an inversion, and the next two the place that the probe came from.
    constexpr int level = 3;
    uint32_t probes[Axes] = {};
    uint32_t result = 0;
    for (int axis = 0; axis < Axes; ++axis) {
      const uint32_t bit = ((digit >> (Axes - 1 - holds[axis] / 2)) ^ holds[axis]) & 1;
      probes[axis] = bit << level | axis << 1;
      parity ^= bit;
      result = 2 * result + parity;
    }
    for (int axis = 0; axis < Axes; ++axis) skilling_step(probes, axis, level);
    const HilbertState before = *this;
    for (int axis = 0; axis < Axes; ++axis) {
      const uint32_t inverted = probes[axis] & 1;
      holds[axis] =
          before.holds[(inverted != 0 ? ~probes[axis] : probes[axis]) >> 1 & 3] ^ inverted;
    }
    return result;
  }
};

/// Builds the table from Morton to Hilbert keys, or with `inverse` the other way. It finds the
/// states by a breadth-first search.
template <int Axes>
constexpr HilbertTable<Axes> make_hilbert_table(bool inverse) {
  using Table = HilbertTable<Axes>;
  constexpr uint32_t digits = 1 << Axes;
  HilbertState<Axes> states[Table::states] = {};
  for (int axis = 0; axis < Axes; ++axis) states[0].holds[axis] = 2 * axis;
  uint32_t orders[Table::states] = {states[0].order()};
  int next[Table::states][digits] = {};
  uint32_t rewritten[Table::states][digits] = {};
  for (int state = 0, known = 1; state < known; ++state) {
    for (uint32_t digit = 0; digit < digits; ++digit) {
      HilbertState<Axes> after = states[state];
      const uint32_t result = after.advance(digit);
      const uint32_t order = after.order();
      int found = 0;
      while (found < known && orders[found] != order) ++found;
      if (found == known) {
        orders[known] = order;
        states[known++] = after;
      }
      next[state][inverse ? result : digit] = found;
      rewritten[state][inverse ? result : digit] = inverse ? digit : result;
    }
  }

  Table table{};
  for (int entry = 0; entry < Table::states * Table::chunk_values; ++entry) {
    int state = entry / Table::chunk_values;
    uint32_t chunk = 0;
    for (int shift = Table::chunk_bits - Axes; shift >= 0; shift -= Axes) {
      const uint32_t digit = (entry >> shift) % digits;
      chunk |= rewritten[state][digit] << shift;
      state = next[state][digit];
    }
    table.entries[entry] = state * Table::chunk_values + chunk;
  }
  // Zeros rotate the axes, so going on for Axes - 1 levels is going back by one.
  for (int padding = 0, state = 0; padding < Table::chunk_levels; ++padding) {
    table.starts[padding] = state * Table::chunk_values;
    for (int level = 1; level < Axes; ++level) state = next[state][0];
  }
  return table;
}

}  // namespace plait::detail::curves
