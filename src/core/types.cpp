// The name, size and range of each DType.
#include "core/types.hpp"

#include <array>

namespace plait {
namespace {

struct TypeInfo {
  const char* name;
  int size;
};

constexpr std::array<TypeInfo, detail::num_dtypes> type_info{{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
}};

}  // namespace

int size_of(DType dtype) { return type_info.at(static_cast<int>(dtype)).size; }

const char* name_of(DType dtype) { return type_info.at(static_cast<int>(dtype)).name; }

std::int64_t detail::largest_integer(DType dtype) {
  const int bits = 8 * size_of(dtype) - (dtype <= DType::int64 ? 1 : 0);
  return static_cast<int64_t>(low_bits(min(bits, 63)));
}

}  // namespace plait
