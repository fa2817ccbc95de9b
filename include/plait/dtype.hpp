// The element types of arrays.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

namespace plait {

/// An array's element type. The names are NumPy's, with bfloat16 added.
enum class DType : std::uint8_t {
  bool_,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// Returns the bytes in one element of `dtype`.
int size_of(DType dtype);

/// Returns NumPy's name for `dtype`, such as "int32".
const char* name_of(DType dtype);

/// Returns the DType of the C++ type `T`. A type that has none does not compile.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return DType::bool_;
  } else if constexpr (std::is_integral_v<U>) {
    constexpr bool is_signed = std::is_signed_v<U>;
    static_assert(sizeof(U) <= 8, "Plait has no integers wider than 64 bits");
    switch (sizeof(U)) {
      case 1: return is_signed ? DType::int8 : DType::uint8;
      case 2: return is_signed ? DType::int16 : DType::uint16;
      case 4: return is_signed ? DType::int32 : DType::uint32;
      default: return is_signed ? DType::int64 : DType::uint64;
    }
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<U, std::complex<float>>) {
    return DType::complex64;
  } else {
    static_assert(std::is_same_v<U, std::complex<double>>, "this C++ type has no plait::DType");
    return DType::complex128;
  }
}

}  // namespace plait
