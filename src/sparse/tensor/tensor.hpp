// The library's own access to a tensor's arrays, and the properties of formats that it shares.
#pragma once

#include "core/operation.hpp"
#include "plait/sparse.hpp"

namespace plait::detail::sparse_ops {

using sparse::ConvertOptions;
using sparse::Duplicates;
using sparse::Expression;
using sparse::Level;
using sparse::LevelFormat;
using sparse::NamedFormats;
using sparse::Tensor;
using sparse::TensorFormat;

inline constexpr int max_levels = TensorFormat::max_levels;

/// A tensor's arrays by number: pos and crd of each level, then val.
struct TensorAccess {
  static int pos(int level) { return 2 * level; }
  static int crd(int level) { return 2 * level + 1; }
  static int val(const Tensor& tensor) { return 2 * tensor.num_levels(); }

  /// A tensor whose arrays are all empty. Nothing checks what is then put into it.
  static Tensor blank(const TensorFormat& format, const Dims& shape, DType index_type,
                      Device device) {
    return {format, shape, index_type, device};
  }
  static void borrow(Tensor& tensor, int array, const View& view) {
    tensor.arrays_[array] = {view, std::nullopt};
  }
  /// Gives the tensor an array, and returns its memory.
  static void* own(Tensor& tensor, int array, Array owner) {
    tensor.arrays_[array].view = static_cast<const View&>(owner);
    return tensor.arrays_[array].owner.emplace(std::move(owner)).mutable_data();
  }
  static const View& view(const Tensor& tensor, int array) { return tensor.arrays_[array].view; }
  /// The memory that an array owns, or nothing if the array is borrowed or absent.
  static std::optional<Array>& owner(Tensor& tensor, int array) {
    return tensor.arrays_[array].owner;
  }
};

/// Whether the format can have slots that no entry fills, so that a zero in it means no entry.
bool is_padded(const TensorFormat& format);
/// Whether no level of the format has a pos or a crd.
bool is_dense(const TensorFormat& format);
/// The extent of each level, for a tensor of this shape.
Dims level_extents(const TensorFormat& format, const Dims& shape);

/// The number of positions at a level, in all batches, as the arrays of the later levels tell it.
/// `sizes` has the size of each array, by number. Above a dense level of extent 0 they tell 0.
int64_t count_positions(const TensorFormat& format, const Dims& extents,
                        std::span<const int64_t> sizes, int level);
int64_t count_positions(const Tensor& tensor, int level);

/// A member of NamedFormats, such as "CSR" or ("BSRRight", {4, 4}). Block sizes come first.
TensorFormat named_format(std::string_view name, const Dims& arguments = {});

/// Does Tensor::convert within another operation. With CSR or COOd it turns any tensor into sorted
/// rows or coordinates, without duplicates or padding. It may wait.
Tensor convert(const Operation& op, const Tensor& source, const TensorFormat& format,
               const ConvertOptions& options = {});

/// Refuses a type that a tensor cannot hold.
void expect_value_type(const Operation& op, const char* argument, DType dtype);

/// The type of a DELTA level's crd.
constexpr DType gap_type(int bits) {
  return bits <= 8 ? DType::uint8 : bits <= 16 ? DType::uint16 : DType::uint32;
}

}  // namespace plait::detail::sparse_ops
