// The key by which a plan sorts a row, so that the rows of a tile have similar taps.
//
// A small kernel's key is its mask. A larger kernel is cut into 3 x 3 x 3 zones. Its key first says
// which of the six faces have a hit, since one empty face spares a tile nine zones. It then has a
// bit for each zone that no empty face covers: the corners first, which are the rarest. On LiDAR
// scans, tiles have a tenth fewer taps than under a key of single taps, and those of a 5^3 kernel a
// quarter fewer. Both kinds of key are read as a Gray code.
#pragma once

#include "conv/tiles.hpp"
#include "conv/tuning.hpp"
#include "primitives/fast_divmod.hpp"

namespace plait::detail::conv {

class RowKeys {
 public:
  RowKeys() = default;
  explicit RowKeys(const MapView& map) : taps_(map.taps), bits_(map.taps > 1 ? map.taps : 0) {
    if (taps_ < zones) return;
    int side = 3;
    while (side * side * side < taps_) ++side;
    if (side * side * side == taps_) side_ = FastDivmod(side);
    bits_ = is_cube() && map.rows <= max_rows_for_short_keys ? short_key_bits : long_key_bits;
  }

  /// It is 0 for a map of one tap, which is not sorted, since that would spare it next to nothing.
  int bits() const { return bits_; }

  /// Returns what one word of a row's masks adds to its code.
  PLAIT_INLINE uint32_t code_of(uint32_t mask, int first_tap) const {
    if (taps_ <= zones) return mask;
    uint32_t code = 0;
    for (; mask != 0; mask &= mask - 1) code |= 1U << zone_of(first_tap + lowest_bit(mask));
    return code;
  }

  PLAIT_INLINE uint32_t key_of(uint32_t code) const {
    if (taps_ >= zones) code = by_faces(code);
    for (int shift = 1; shift < word_bits; shift *= 2) code ^= code >> shift;
    return code;
  }

 private:
  static constexpr int zones = 27;
  static constexpr int faces = 6;

  // In a mask of zones, each octal digit is a line of three.
  static constexpr uint32_t all_zones = 0777'777'777;
  static constexpr uint32_t corners = 0505'000'505;
  static constexpr uint32_t edges = 0252'505'252;
  static constexpr uint32_t centre = 0000'020'000;

  PLAIT_INLINE bool is_cube() const { return side_.value > 1; }

  /// A cube's middle zone is its middle cell or two. Any other kernel's zones are runs of taps.
  PLAIT_INLINE int zone_of(uint32_t tap) const {
    if (!is_cube()) return static_cast<int>(tap * zones / taps_);
    int zone = 0;
    for (int weight = 1; weight < zones; weight *= 3) {
      const uint32_t rest = side_.divide(tap);
      const uint32_t place = tap - rest * side_.value;
      zone += place < (side_.value - 1) / 2 ? 0 : (place > side_.value / 2 ? 2 : 1) * weight;
      tap = rest;
    }
    return zone;
  }

  PLAIT_INLINE uint32_t by_faces(uint32_t code) const {
    constexpr uint32_t face_masks[faces] = {0000'000'777, 0777'000'000, 0007'007'007,
                                            0700'700'700, 0111'111'111, 0444'444'444};
    uint32_t key = 0;
    uint32_t open = all_zones;
    PLAIT_UNROLL
    for (const uint32_t face : face_masks) {
      key = 2 * key + ((code & face) != 0 ? 1 : 0);
      open &= (code & face) != 0 ? all_zones : ~face;
    }
    constexpr uint32_t kinds[] = {corners, edges, all_zones ^ corners ^ edges ^ centre, centre};
    uint32_t rest = 0;
    uint32_t first_bit = 1U << (word_bits - 1);
    PLAIT_UNROLL
    for (const uint32_t kind : kinds) {
      for (uint32_t hits = code & kind; hits != 0; hits &= hits - 1) {
        rest |= first_bit >> popcount(open & kind & (hits - 1) & ~hits);
      }
      first_bit >>= popcount(open & kind);
    }
    return key << (bits_ - faces) | rest >> (word_bits - (bits_ - faces));
  }

  int taps_ = 0;
  int bits_ = 0;
  /// The side of a kernel that is a cube, and otherwise 1.
  FastDivmod side_;
};

}  // namespace plait::detail::conv
