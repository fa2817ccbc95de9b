// Reading a decimal number, with a point or a comma as its mark.
#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/portable.hpp"

namespace plait::detail::table {

/// Appends the digits at `at` to `number`, which may wrap, and returns their end. Their count could
/// not be predicted, so it takes eight bytes at once wherever they lie before `limit`.
PLAIT_INLINE const char* read_digits(const char* at, const char* limit, uint64_t& number) {
  static constexpr std::array<uint64_t, 9> scales{
      1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000};
  constexpr uint64_t each_byte = 0x0101010101010101;
  for (uint64_t word = 0; limit - at >= 8; at += 8) {
    std::memcpy(&word, at, sizeof word);
    word ^= '0' * each_byte;
    const uint64_t not_digits = ((word + (0x80 - 10) * each_byte) | word) & 0x80 * each_byte;
    const int count = not_digits == 0 ? 8 : std::countr_zero(not_digits) / 8;
    if (count == 0) return at;
    // Neighbouring lanes are joined three times, into numbers of 2, 4 and 8 digits.
    word <<= 64 - 8 * count;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    number = number * scales[count] + static_cast<uint32_t>(word * 10'000 + (word >> 32));
    if (count < 8) return at + count;
  }
  for (; *at >= '0' && *at <= '9'; ++at) number = 10 * number + static_cast<uint64_t>(*at - '0');
  return at;
}

/// Rounds the unsigned number [begin, end) by the standard library, and returns whether it is in
/// range. `mark` is the place of its decimal mark, or null.
inline bool round_exactly(const char* begin, const char* end, const char* mark, double& value) {
  std::array<char, 64> copy{};
  if (mark != nullptr && *mark != '.') {
    const auto size = static_cast<size_t>(end - begin);
    if (size > copy.size()) return false;
    std::memcpy(copy.data(), begin, size);
    copy[mark - begin] = '.';
    begin = copy.data();
    end = begin + size;
  }
  return std::from_chars(begin, end, value).ec == std::errc{};
}

/// Reads a number such as -12.5e3 as the nearest float64. Returns its end, or null if there is none
/// or it is out of range. Some other character must follow it, before the text's `limit`.
PLAIT_INLINE const char* read_decimal(const char* at, const char* limit, char decimal,
                                      double& value) {
  static constexpr std::array powers{1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                     1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                     1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
  static constexpr std::array signs{1.0, -1.0};  // a branch on the sign could not be predicted
  const int negative = static_cast<int>(*at == '-');
  at += negative | static_cast<int>(*at == '+');

  const char* const begin = at;
  uint64_t significand = 0;
  at = read_digits(at, limit, significand);
  int64_t digits = at - begin;
  int64_t exponent = 0;
  const char* const mark = *at == decimal ? at : nullptr;
  if (mark != nullptr) {
    at = read_digits(mark + 1, limit, significand);
    exponent = mark + 1 - at;
    digits -= exponent;
  }
  if (digits == 0) return nullptr;

  if (*at == 'e' || *at == 'E') {
    const char* const first = at + 1 + static_cast<int>(at[1] == '-' || at[1] == '+');
    uint64_t written = 0;
    const char* const last = read_digits(first, limit, written);
    if (last == first || last - first > 4) return nullptr;
    exponent += (at[1] == '-' ? -1 : 1) * static_cast<int64_t>(written);
    at = last;
  }

  // Clinger's fast path: if both operands are exact, the one operation rounds correctly.
  if (digits <= 19 && significand <= uint64_t{1} << 53 && exponent >= -22 && exponent <= 22) {
    const auto whole = static_cast<double>(static_cast<int64_t>(significand));
    value = exponent <= 0 ? whole / powers[-exponent] : whole * powers[exponent];
  } else if (!round_exactly(begin, at, mark, value)) {
    return nullptr;
  }
  value *= signs[negative];
  return at;
}

}  // namespace plait::detail::table
