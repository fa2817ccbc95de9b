// Reads the header of a network's file, and holds it against the bytes that follow.
#include "network/file/container.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>

#include "network/file/crc32.hpp"
#include "network/file/json.hpp"

namespace plait::detail::network {
namespace {

using std::int64_t;
using std::size_t;
static_assert(std::endian::native == std::endian::little);

constexpr int64_t latest_version = 1;
constexpr size_t length_bytes = 8;
/// The limit of safetensors itself.
constexpr size_t max_header_bytes = 100'000'000;

/// A tensor as the header declares it.
struct Entry {
  std::string name;
  std::string dtype = {};
  std::optional<std::vector<int64_t>> shape = {};
  std::optional<std::vector<int64_t>> offsets = {};
};

struct Header {
  std::map<std::string, std::string> metadata;
  std::vector<Entry> entries;
};

/// The header's length, from the first nine bytes of a file of `size` bytes.
size_t header_length(const char* owner, std::string_view start, size_t size) {
  std::uint64_t length = 0;
  if (start.size() > length_bytes) std::memcpy(&length, start.data(), length_bytes);
  if (length == 0 || length > max_header_bytes || start[length_bytes] != '{') {
    fail(owner, "the file is not a network that a compiled model's save wrote, or is damaged");
  }
  if (length > size - length_bytes) {
    fail(owner, "the file is truncated: its header needs ", length_bytes + length,
         " bytes, but it has ", size);
  }
  return length;
}

Entry read_entry(JsonReader& json, std::string name) {
  Entry entry{std::move(name)};
  json.object([&](const std::string& key) {
    auto& list = key == "shape" ? entry.shape : entry.offsets;
    if (key == "dtype" && entry.dtype.empty()) {
      entry.dtype = json.string();
    } else if ((key == "shape" || key == "data_offsets") && !list) {
      std::vector<int64_t>& values = list.emplace();
      json.array([&] { values.push_back(json.count()); });
    } else {
      json.fail("gives a tensor an unknown or repeated key");
    }
  });
  return entry;
}

Header read_header(const char* owner, std::string_view text) {
  Header header;
  JsonReader json(owner, "its header", text);
  json.object([&](std::string name) {
    if (name != "__metadata__") return header.entries.push_back(read_entry(json, std::move(name)));
    json.object([&](std::string key) {
      if (!header.metadata.emplace(std::move(key), json.string()).second) {
        json.fail("repeats a key");
      }
    });
  });
  json.finish();
  return header;
}

/// The whole text as a number from 0 up, or -1.
int64_t number_in(std::string_view text) {
  const char* first = text.data();
  int64_t value = -1;
  const bool is_whole =
      std::from_chars(first, first + text.size(), value).ptr == first + text.size();
  return is_whole ? std::max<int64_t>(value, -1) : -1;
}

void check_version(const char* owner, Header& header) {
  if (header.metadata["format"] != "plait-network") {
    fail(owner, "the file holds tensors, but no network that a compiled model's save wrote");
  }
  const int64_t version = number_in(header.metadata["version"]);
  if (version < 1) fail_damaged(owner, "it has no version");
  if (version > latest_version) {
    fail(owner, "the file has version ", version, ", which needs a later release of Plait");
  }
}

DType stored_type(const char* owner, const std::string& name) {
  if (name == "F16") return DType::float16;
  if (name == "BF16") return DType::bfloat16;
  if (name == "F32") return DType::float32;
  if (name == "F64") return DType::float64;
  fail_damaged(owner, "a tensor has no floating type");
}

StoredTensor locate(const char* owner, const Entry& entry, std::string_view data) {
  const DType dtype = stored_type(owner, entry.dtype);
  if (!entry.shape || !entry.offsets || entry.offsets->size() != 2) {
    fail_damaged(owner, "a tensor lacks its shape or its two offsets");
  }
  const int64_t begin = entry.offsets->front();
  const int64_t end = entry.offsets->back();
  double bytes = size_of(dtype);  // exact wherever a file can be as long
  for (const int64_t extent : *entry.shape) bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(end - begin)) {
    fail_damaged(owner, "a tensor's shape does not match its offsets");
  }
  if (end > std::ssize(data)) {
    fail(owner, "the file is truncated: a tensor ends at byte ", end, " of the data, which has ",
         data.size());
  }
  return {dtype, *entry.shape, data.substr(begin, end - begin)};
}

/// The tensors must fill the data, with no gap or overlap.
void check_coverage(const char* owner, const std::vector<StoredTensor>& tensors,
                    std::string_view data) {
  std::vector<std::pair<size_t, size_t>> ranges;
  ranges.reserve(tensors.size());
  for (const StoredTensor& tensor : tensors) {
    ranges.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size());
  }
  std::ranges::sort(ranges);
  size_t reached = 0;
  for (const auto& [begin, size] : ranges) {
    if (begin != reached) fail_damaged(owner, "its tensors overlap, or leave a gap");
    reached += size;
  }
  if (reached != data.size()) fail_damaged(owner, "it goes on after its last tensor");
}

}  // namespace

Container read_container(const char* owner, std::string_view file) {
  const size_t length = header_length(owner, file, file.size());
  Header header = read_header(owner, file.substr(length_bytes, length));
  check_version(owner, header);
  const std::string_view data = file.substr(length_bytes + length);

  std::vector<const Entry*> numbered(header.entries.size());
  for (const Entry& entry : header.entries) {
    const int64_t number = number_in(std::string_view(entry.name).substr(0, entry.name.find(':')));
    if (number < 0 || number >= std::ssize(numbered) || numbered[number] != nullptr) {
      fail_damaged(owner, "its tensors are not numbered from 0");
    }
    numbered[number] = &entry;
  }
  Container container{std::move(header.metadata), {}};
  for (const Entry* entry : numbered) container.operands.push_back(locate(owner, *entry, data));
  check_coverage(owner, container.operands, data);

  const int64_t declared = number_in(container.metadata["crc32"]);
  container.metadata.erase("crc32");
  std::uint32_t crc = 0;
  const auto add = [&](const std::string& text) {
    crc = crc32({text.c_str(), text.size() + 1}, crc);
  };
  for (const auto& [key, value] : container.metadata) {
    add(key);
    add(value);
  }
  for (size_t i = 0; i < numbered.size(); ++i) {
    add(numbered[i]->name);
    add(numbered[i]->dtype);
    crc = crc32(container.operands[i].bytes, crc);
  }
  if (declared != static_cast<int64_t>(crc)) fail_damaged(owner, "its checksum is wrong");
  container.metadata.erase("format");
  container.metadata.erase("version");
  return container;
}

std::string read_network_file(const char* owner, const std::string& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) fail(owner, "cannot read ", path, ": ", error.message());
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  const auto read_up_to = [&](size_t end) {
    const size_t begin = bytes.size();
    bytes.resize(end);
    if (!file.read(bytes.data() + begin, static_cast<std::streamsize>(end - begin))) {
      fail(owner, "cannot read ", path);
    }
  };
  read_up_to(std::min(size, length_bytes + 1));
  header_length(owner, bytes, size);
  read_up_to(size);
  return bytes;
}

}  // namespace plait::detail::network
