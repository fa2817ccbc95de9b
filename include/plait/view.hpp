// View and Dims, which describe an array without owning its memory.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>

#include "plait/device.hpp"
#include "plait/dtype.hpp"

namespace plait {

/// A short list of integers, such as a shape or strides. It is stored inline, so it never
/// allocates.
class Dims {
 public:
  /// The most values that a Dims holds. Adding more throws ValueError.
  static constexpr int max_rank = 64;

  /// Makes an empty list.
  Dims() noexcept { values_[0] = values_[1] = values_[2] = values_[3] = 0; }
  /// Copies the values of `other`.
  Dims(const Dims& other) noexcept { *this = other; }
  /// Takes the values of `other`.
  Dims& operator=(const Dims& other) noexcept {  // NOLINT(bugprone-unhandled-self-assignment)
    size_ = other.size_;
    for (int axis = 0; axis < usual_rank; ++axis) values_[axis] = other.values_[axis];
    for (int axis = usual_rank; axis < size_; ++axis) values_[axis] = other.values_[axis];
    return *this;
  }
  /// Makes a list of `values`.
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  /// Makes a list of `values`.
  explicit Dims(std::span<const std::int64_t> values);

  /// Appends `value`.
  void push_back(std::int64_t value);
  /// Returns the number of values.
  int size() const { return size_; }
  /// Returns the value of `axis`, which is not checked.
  std::int64_t operator[](int axis) const { return values_[axis]; }
  /// Returns a reference to the value of `axis`, which is not checked.
  std::int64_t& operator[](int axis) { return values_[axis]; }
  /// Returns a pointer to the first value.
  const std::int64_t* begin() const { return values_; }
  /// Returns a pointer past the last value.
  const std::int64_t* end() const { return values_ + size_; }
  /// Returns whether two lists hold the same values.
  friend bool operator==(const Dims& a, const Dims& b) {
    bool same = a.size_ == b.size_;
    for (int axis = 0; same && axis < a.size_; ++axis) same = a.values_[axis] == b.values_[axis];
    return same;
  }

 private:
  // Beyond these, only the values in use are set and copied. A network's call makes thousands of
  // lists, and would otherwise spend most of its host time on their unused room.
  static constexpr int usual_rank = 4;

  int size_ = 0;
  std::int64_t values_[max_rank];
};

/// An array in memory that someone else owns. Strides count elements, and may be zero or negative.
class View {
 public:
  /// Makes a view of no elements.
  View() noexcept;

  /// Views the packed row-major array of `shape` at `data`, which lies on `device`. A pointer to
  /// const gives a read-only view.
  template <class T>
  View(T* data, const Dims& shape, Device device = Device::cpu())
      : View(data, dtype_of<T>(), shape, row_major_strides(shape), device) {}

  /// Makes a read-only view of any strides. Throws ValueError if the arguments describe no array.
  /// @param data The address of the element whose indices are all 0, aligned for its type.
  /// @param dtype The element type.
  /// @param shape The extent of each axis.
  /// @param strides The distance between neighbours along each axis, in elements.
  /// @param device The device on which the memory lies.
  View(const void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);
  /// Makes a writable view, from the same `data`, `dtype`, `shape`, `strides` and `device`.
  View(void* data, DType dtype, const Dims& shape, const Dims& strides, Device device);

  /// Returns the strides of a packed row-major array of `shape`.
  static Dims row_major_strides(const Dims& shape);

  /// Returns the address of the first element.
  const void* data() const { return data_; }
  /// Returns the address of the first element, for writing. Throws ValueError for a read-only view.
  void* mutable_data() const;

  /// Returns the address of the first element. Throws TypeError unless `T` is the element type.
  template <class T>
  const T* data() const {
    expect(dtype_of<T>());
    return static_cast<const T*>(data());
  }
  /// Returns the address of the first element, for writing. Throws TypeError unless `T` is the
  /// element type, and ValueError for a read-only view.
  template <class T>
  T* mutable_data() const {
    expect(dtype_of<T>());
    return static_cast<T*>(mutable_data());
  }

  /// Returns the element type.
  DType dtype() const { return dtype_; }
  /// Returns the device on which the memory lies.
  Device device() const { return device_; }
  /// Returns the number of axes.
  int rank() const { return shape_.size(); }
  /// Returns the extent of each axis.
  const Dims& shape() const { return shape_; }
  /// Returns the stride of each axis, in elements.
  const Dims& strides() const { return strides_; }
  /// Returns the number of elements.
  std::int64_t size() const { return size_; }
  /// Returns whether the elements are packed in row-major order.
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
