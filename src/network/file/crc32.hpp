// The CRC-32 of zlib and PNG.
#pragma once

#include <cstdint>
#include <string_view>

namespace plait::detail::network {

/// The checksum of some earlier bytes, whose own was `crc`, followed by `bytes`. It starts at 0.
std::uint32_t crc32(std::string_view bytes, std::uint32_t crc);

}  // namespace plait::detail::network
