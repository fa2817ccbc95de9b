// CRC-32, eight bytes at a time (the "slicing" of Kounavis and Berry).
#include "network/file/crc32.hpp"

#include <array>
#include <cstring>

namespace plait::detail::network {
namespace {

/// Entry [k][b] is the remainder of the byte b followed by k zero bytes.
constexpr auto remainders = [] {
  std::array<std::array<std::uint32_t, 256>, 8> table{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t value = byte;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) value = value >> 1 ^ (value % 2 * 0xEDB88320U);
      row[byte] = value;
    }
  }
  return table;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes, std::uint32_t crc) {
  crc = ~crc;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
    for (int i = 0; i < 8; ++i) crc ^= remainders[7 - i][word >> (8 * i) & 0xFF];
  }
  for (const char byte : bytes) {
    crc = crc >> 8 ^ remainders[0][(crc ^ static_cast<unsigned char>(byte)) & 0xFF];
  }
  return ~crc;
}

}  // namespace plait::detail::network
