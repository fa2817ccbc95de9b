// Classes of DType, and dispatch from a run-time DType to a C++ type. Each visit_* function calls
// `visit(T{})` with the matching T, for a type that the caller has checked.
#pragma once

#include "core/half.hpp"
#include "plait/dtype.hpp"

namespace plait::detail {

inline constexpr int num_dtypes = static_cast<int>(DType::complex128) + 1;

constexpr bool is_index(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }
constexpr bool is_floating(DType dtype) {
  return dtype >= DType::float16 && dtype <= DType::float64;
}
constexpr bool is_real(DType dtype) { return is_integer(dtype) || is_floating(dtype); }

/// The largest value of an integer type, up to 2^63 - 1.
int64_t largest_integer(DType dtype);

template <class Visit>
decltype(auto) visit_index(DType dtype, const Visit& visit) {
  if (dtype == DType::int32) return visit(int32_t{});
  return visit(int64_t{});
}

template <class Visit>
decltype(auto) visit_floating(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::float32: return visit(float{});
    default: return visit(double{});
  }
}

template <class Visit>
decltype(auto) visit_real(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::int8: return visit(std::int8_t{});
    case DType::int16: return visit(std::int16_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::uint8: return visit(uint8_t{});
    case DType::uint16: return visit(uint16_t{});
    case DType::uint32: return visit(uint32_t{});
    case DType::uint64: return visit(uint64_t{});
    default: return visit_floating(dtype, visit);
  }
}

/// Stands for a complex element in code that only copies it. It is aligned only as its parts are.
template <class Part>
struct Pair {
  Part parts[2];
};

/// Visits a type of the same size and alignment, for code that only moves elements.
template <class Visit>
decltype(auto) visit_size(DType dtype, const Visit& visit) {
  if (dtype == DType::complex64) return visit(Pair<uint32_t>{});
  switch (size_of(dtype)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    case 8: return visit(uint64_t{});
    default: return visit(Pair<uint64_t>{});
  }
}

}  // namespace plait::detail
