// Sparse tensors in any format. docs/sparse.md describes the storage.
#pragma once

#include <optional>
#include <span>

#include "plait/array.hpp"
#include "plait/sparse_format.hpp"

namespace plait::detail::sparse_ops {
struct TensorAccess;
}

namespace plait::sparse {

/// What Tensor::from_coo makes of the values of a repeated coordinate.
enum class Duplicates : std::uint8_t {
  /// Their sum.
  sum,
  /// The least, or NaN if one of them is. Complex values are refused.
  min,
  /// The greatest, or NaN if one of them is. Complex values are refused.
  max,
  /// The one that was given last.
  last,
};

/// The options of Tensor::convert.
struct ConvertOptions {
  /// The type of the result's `pos` and `crd` arrays, int32 or int64. By default it is the
  /// source's, or int64 if a count needs that.
  std::optional<DType> index_type = {};
  /// The type of the result's values. By default it is the source's.
  std::optional<DType> dtype = {};
  /// Whether to drop explicit zeros. Those of a padded source, such as BSR, are dropped anyway.
  bool drop_zeros = false;
  /// Whether to check that each value fits `dtype`.
  bool validate = true;
};

/// A sparse tensor on one device. It owns or borrows packed arrays: `pos` (offsets) and `crd`
/// (coordinates) for the levels of its format, and `val` for the values. It can be moved, and
/// `clone` copies it.
class Tensor {
 public:
  /// Makes a tensor from its level arrays. It borrows them, except strided ones, which it packs.
  /// @param context The device, stream and allocator to use.
  /// @param tensor_format The format that the arrays are in.
  /// @param shape The extent of each dimension.
  /// @param pos The offsets of each level, or an empty view where the level has none.
  /// @param crd The coordinates of each level, or an empty view where the level has none.
  /// @param val The values.
  /// @param validate Whether to check the contents of `pos` and `crd`.
  /// @return The tensor, which the borrowed arrays must outlive.
  static Tensor from_levels(const Context& context, const TensorFormat& tensor_format,
                            const Dims& shape, std::span<const View> pos, std::span<const View> crd,
                            const View& val, bool validate = true);
  /// Makes a tensor from a list of entries in any order.
  /// @param context The device, stream and allocator to use.
  /// @param coordinates The int32 or int64 coordinates, of shape [entries, rank].
  /// @param values One value for each entry.
  /// @param shape The extent of each dimension.
  /// @param validate Whether to check that the coordinates lie inside `shape`.
  /// @param duplicates How the values of a repeated coordinate become one.
  /// @return The tensor in sorted COO.
  static Tensor from_coo(const Context& context, const View& coordinates, const View& values,
                         const Dims& shape, bool validate = true,
                         Duplicates duplicates = Duplicates::sum);
  /// Makes the sparse matrices that a convolution's kernel map stands for.
  /// @param context The device, stream and allocator to use.
  /// @param kernel_map The source of each [offset, target], or -1 for none.
  /// @param num_sources The number of source points.
  /// @param validate Whether to check that each index is -1 or below `num_sources`.
  /// @return [offsets, targets, sources] in BatchedCSR, with a float32 1 for each pair in the map.
  static Tensor from_kernel_map(const Context& context, const View& kernel_map,
                                std::int64_t num_sources, bool validate = true);
  /// Makes the graph of a nearest-neighbour search.
  /// @param context The device, stream and allocator to use.
  /// @param distances The distances, of shape [queries, k].
  /// @param indices The neighbours, of the same shape. An index of -1 gives no entry.
  /// @param num_references The number of points that were searched.
  /// @param validate Whether to check that each index is -1 or below `num_references`.
  /// @return [queries, references] in CSR, with the distances as values.
  static Tensor from_neighbors(const Context& context, const View& distances, const View& indices,
                               std::int64_t num_references, bool validate = true);

  /// Converts the tensor to another format.
  /// @param context The device, stream and allocator to use.
  /// @param tensor_format The result's format, which must have as many dimensions.
  /// @param options The result's types, and whether zeros are dropped.
  /// @return A new tensor, which shares no memory with this one.
  Tensor convert(const Context& context, const TensorFormat& tensor_format,
                 const ConvertOptions& options = {}) const;
  /// Returns the tensor as a dense row-major array, computed with `context`.
  Array to_dense(const Context& context) const;
  /// Looks up one element.
  /// @param context A context on this tensor's device.
  /// @param index One coordinate for each dimension.
  /// @return The element, in host memory, or nothing if the tensor does not store it.
  std::optional<Array> get_value(const Context& context, const Dims& index) const;

  /// Returns a copy on the same device, made with `context`.
  Tensor clone(const Context& context) const;
  /// Copies the tensor to any device.
  /// @param context A context on this tensor's device.
  /// @param to A context on the device of the copy.
  /// @return The copy.
  Tensor to(const Context& context, const Context& to) const;
  /// Overwrites this tensor's arrays with those of another.
  /// @param context A context on the device of both tensors.
  /// @param other A tensor of the same format, shape, types and array sizes.
  void copy_(const Context& context, const Tensor& other);

  /// Returns the format.
  const TensorFormat& tensor_format() const { return format_; }
  /// Returns the extent of each dimension.
  const Dims& shape() const { return shape_; }
  /// Returns the extent of each level.
  Dims levels() const;
  /// Returns the number of dimensions.
  int num_dimensions() const { return format_.num_dimensions(); }
  /// Returns the number of levels.
  int num_levels() const { return format_.num_levels(); }
  /// Returns the offsets of level `level`, or an empty view if it has none. Under BATCH levels the
  /// array has the batch axes first.
  const View& pos(int level) const;
  /// Returns the coordinates of level `level`, or an empty view if it has none. Under BATCH levels
  /// the array has the batch axes first.
  const View& crd(int level) const;
  /// Returns the stored values.
  const View& val() const { return arrays_.back().view; }
  /// Returns the number of stored elements, padding included.
  std::int64_t nse() const { return val().size(); }
  /// Returns the type of the values.
  DType dtype() const { return val().dtype(); }
  /// Returns the type of the `pos` and `crd` arrays, int32 or int64.
  DType index_type() const { return index_type_; }
  /// Returns the device that holds the arrays.
  Device device() const { return val().device(); }

 private:
  friend struct detail::sparse_ops::TensorAccess;

  struct Held {
    View view;
    std::optional<Array> owner;
  };

  Tensor(TensorFormat format, const Dims& shape, DType index_type, Device device);

  TensorFormat format_;
  Dims shape_;
  DType index_type_;
  /// The `pos` and `crd` of each level, and then `val`.
  std::vector<Held> arrays_;
};

}  // namespace plait::sparse
