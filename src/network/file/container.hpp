// The safetensors container of a network's file. docs/network-format.md gives its layout.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/message.hpp"

namespace plait::detail::network {

struct StoredTensor {
  DType dtype;
  std::vector<std::int64_t> shape;
  /// They point into the file, and need not be aligned.
  std::string_view bytes;
};

struct Container {
  /// All but the format, the version and the checksum.
  std::map<std::string, std::string> metadata;
  /// By their numbers.
  std::vector<StoredTensor> operands;
};

/// Checks the format, the version, every size and offset, and the checksum. It allocates no more
/// than a small multiple of the header's length.
Container read_container(const char* owner, std::string_view file);

/// The bytes of a file. One that does not begin as a container is refused before it is read.
std::string read_network_file(const char* owner, const std::string& path);

template <class... Parts>
[[noreturn]] void fail_damaged(const char* owner, const Parts&... parts) {
  fail(owner, "the file is damaged: ", parts...);
}

}  // namespace plait::detail::network
