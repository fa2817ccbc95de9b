// Non-owning descriptions of arrays.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>

#include "plait/device.hpp"
#include "plait/dtype.hpp"

namespace plait {

/// A shape or strides, stored inline so that no call allocates for it.
class Dims {
 public:
  static constexpr int max_rank = 64;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values);

  void push_back(std::int64_t value);
  int size() const { return size_; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + size_; }
  friend bool operator==(const Dims&, const Dims&) = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// Somebody else's memory. Strides count elements, and may be zero or negative.
class View {
 public:
  View() = default;

  /// A packed row-major array. A pointer to const gives a read-only view.
  template <class T>
  View(T* data, const Dims& shape, Device device = Device::cpu())
      : View(data, dtype_of<T>(), shape, row_major_strides(shape), device) {}

  View(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);
  View(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);

  static Dims row_major_strides(const Dims& shape);

  const void* data() const { return data_; }
  /// Throws ValueError for a read-only view.
  void* mutable_data() const;

  /// These throw TypeError unless T is the element type.
  template <class T>
  const T* data() const {
    expect(dtype_of<T>());
    return static_cast<const T*>(data());
  }
  template <class T>
  T* mutable_data() const {
    expect(dtype_of<T>());
    return static_cast<T*>(mutable_data());
  }

  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  int rank() const { return shape_.size(); }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  /// Whether the elements are packed in row-major order.
  bool is_contiguous() const;

 private:
  void expect(DType dtype) const;

  const void* data_ = nullptr;
  DType dtype_ = DType::uint8;
  bool writable_ = false;
  Device device_;
  std::int64_t size_ = 0;
  Dims shape_{0};
  Dims strides_{1};
};

}  // namespace plait
