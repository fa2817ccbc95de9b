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

struct ConvertOptions {
  /// int32 or int64. By default the source's.
  std::optional<DType> index_type = {};
  std::optional<DType> dtype = {};
  /// Also drops the explicit zeros of a source that is not padded.
  bool drop_zeros = false;
  /// Checks that each value fits `dtype`.
  bool validate = true;
};

/// Packed level arrays and values on one device, which it owns or borrows. It moves.
class Tensor {
 public:
  /// Borrows the arrays, except strided ones, which it packs. `pos` and `crd` have one view for
  /// each level, empty where the level has no such array. `validate` checks their contents.
  static Tensor from_levels(const Context& context, const TensorFormat& tensor_format,
                            const Dims& shape, std::span<const View> pos, std::span<const View> crd,
                            const View& val, bool validate = true);
  /// Sorted COO, with duplicates summed, from [entries, rank] coordinates in any order.
  static Tensor from_coo(const Context& context, const View& coordinates, const View& values,
                         const Dims& shape, bool validate = true);
  /// [offsets, targets, sources] in BatchedCSR, with a float32 1 for each hit of a kernel map.
  static Tensor from_kernel_map(const Context& context, const View& kernel_map,
                                std::int64_t num_sources, bool validate = true);
  /// [queries, references] in CSR, holding the distances. An index of -1 is no entry.
  static Tensor from_neighbors(const Context& context, const View& distances, const View& indices,
                               std::int64_t num_references, bool validate = true);

  /// A new tensor, which shares no memory with this one.
  Tensor convert(const Context& context, const TensorFormat& tensor_format,
                 const ConvertOptions& options = {}) const;
  Array to_dense(const Context& context) const;
  /// One element, in host memory, or nothing if it has no slot.
  std::optional<Array> get_value(const Context& context, const Dims& index) const;

  Tensor clone(const Context& context) const;
  /// A copy on the device of `to`. `context` is the one of this tensor's device.
  Tensor to(const Context& context, const Context& to) const;
  /// Overwrites the arrays with those of a tensor of the same format, shape, types and counts.
  void copy_(const Context& context, const Tensor& other);

  const TensorFormat& tensor_format() const { return format_; }
  const Dims& shape() const { return shape_; }
  /// Each level's extent.
  Dims levels() const;
  int num_dimensions() const { return format_.num_dimensions(); }
  int num_levels() const { return format_.num_levels(); }
  /// Empty for a level that has none. Under BATCH levels they have the batch axes first.
  const View& pos(int level) const;
  const View& crd(int level) const;
  const View& val() const { return arrays_.back().view; }
  /// The number of stored elements, padding included.
  std::int64_t nse() const { return val().size(); }
  DType dtype() const { return val().dtype(); }
  DType index_type() const { return index_type_; }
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
  /// pos and crd of each level, then val.
  std::vector<Held> arrays_;
};

}  // namespace plait::sparse
