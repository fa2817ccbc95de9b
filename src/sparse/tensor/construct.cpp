// The constructors of a tensor: from level arrays, from COO entries, from a kernel map and from
// neighbours.
#include <algorithm>

#include "primitives/copy.hpp"
#include "sparse/convert/duplicates.hpp"

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

void expect_shape(const Operation& op, const TensorFormat& format, const Dims& shape) {
  if (shape.size() != format.num_dimensions() ||
      std::ranges::any_of(shape, [](auto n) { return n < 0; })) {
    op.fail("shape must have ", format.num_dimensions(), " extents, none negative, got ", shape);
  }
}

/// Takes in a user's level arrays, and checks their types and sizes.
class Intake {
 public:
  /// `sizes` has the size of each array that will be given, by number.
  Intake(const Operation& op, Tensor& tensor, std::vector<int64_t> sizes)
      : op_(op), tensor_(tensor), sizes_(std::move(sizes)) {}

  void take_level(int at, int64_t extent, const View& pos, const View& crd) {
    const Level& level = tensor_.tensor_format().levels()[at];
    const std::string of_level = " of level " + std::to_string(at);
    if ((!level.has_pos() && pos.size() > 0) || (!level.has_crd() && crd.size() > 0)) {
      op_.fail(!level.has_pos() && pos.size() > 0 ? "pos" : "crd", of_level,
               " must be empty, since a ", level_format_names[static_cast<int>(level.format)],
               " level has none");
    }
    if (level.format == LevelFormat::batch) {
      batch_shape_.push_back(extent);
      batches_ = times(batches_, extent);
      return;
    }
    if (!level.has_pos() && !level.has_crd()) {
      positions_ = times(positions_, extent);
      return;
    }
    if (level.has_pos()) {
      const int64_t length =
          level.compact ? positions_ : min<int64_t>(positions_, INT64_MAX - 1) + 1;
      take("pos" + of_level, TensorAccess::pos(at), pos, tensor_.index_type(), per_batch(length),
           positions_ == 0);
    }
    if (has_intervals(level)) {
      if (level.has_crd())
        take("crd" + of_level, TensorAccess::crd(at), crd, tensor_.index_type(),
             per_batch(positions_));
      const int64_t all = count_positions(tensor_.tensor_format(), tensor_.levels(), sizes_, at);
      positions_ = batches_ > 0 ? all / batches_ : 0;
      return;
    }
    if (level.has_pos()) positions_ = batches_ > 0 ? crd.size() / batches_ : 0;
    if (level.format == LevelFormat::structured) positions_ = times(positions_, level.count);
    if (level.format == LevelFormat::delta && crd.size() > 0 && is_index(crd.dtype()) &&
        crd.size() == batches_ * positions_) {
      op_.expect_on_device("crd", crd);
      Array gaps = op_.result(gap_type(level.bits), per_batch(positions_));
      PLAIT_ON_DEVICE(narrow_gaps, op_, Column::packed(Packed(op_, crd).data(), crd.dtype()),
                      level.bits, gaps);
      TensorAccess::own(tensor_, TensorAccess::crd(at), std::move(gaps));
      return;
    }
    take("crd" + of_level, TensorAccess::crd(at), crd,
         level.format == LevelFormat::delta ? gap_type(level.bits) : tensor_.index_type(),
         per_batch(positions_));
  }

  void take_values(const View& val) {
    take("val", TensorAccess::val(tensor_), val, val.dtype(), {times(batches_, positions_)});
  }

 private:
  int64_t times(int64_t a, int64_t b) const {
    if (__builtin_mul_overflow(a, b, &a))
      op_.fail("the shape ", tensor_.shape(), " has too many slots for any array");
    return a;
  }

  Dims per_batch(int64_t count) const {
    Dims shape = batch_shape_;
    shape.push_back(count);
    return shape;
  }

  void take(const std::string& name, int array, const View& view, DType dtype, const Dims& shape,
            bool may_be_empty = false) {
    int64_t size = 1;
    for (const int64_t extent : shape) size = times(size, extent);
    if (view.size() != size && (view.size() > 0 || !may_be_empty)) {
      op_.fail(name, " must have ", size, " elements to match the shape and the other arrays, got ",
               view.size());
    }
    if (view.size() == 0) {
      void* zeros = TensorAccess::own(tensor_, array, op_.result(dtype, shape));
      PLAIT_ON_DEVICE(fill_bytes, op_, zeros, size * size_of(dtype));
      return;
    }
    op_.expect_on_device(name.c_str(), view);
    if (view.dtype() != dtype)
      op_.fail<TypeError>(name, " must be ", dtype, ", got ", view.dtype());
    if (view.is_contiguous()) {
      const View reshaped(view.data(), dtype, shape, View::row_major_strides(shape), op_.device());
      TensorAccess::borrow(tensor_, array, view.shape() == shape ? view : reshaped);
    } else {
      PLAIT_ON_DEVICE(copy_strided, op_, view,
                      TensorAccess::own(tensor_, array, op_.result(dtype, shape)));
    }
  }

  const Operation& op_;
  Tensor& tensor_;
  std::vector<int64_t> sizes_;
  Dims batch_shape_;
  int64_t batches_ = 1;
  int64_t positions_ = 1;
};

/// The index type of a new tensor: that of its first pos or STRUCTURED crd, or without one int32 if
/// the extents fit.
DType index_type_of(const Operation& op, const TensorFormat& format, const Dims& shape,
                    std::span<const View> pos, std::span<const View> crd) {
  for (const bool may_be_empty : {false, true}) {
    for (int at = 0; at < format.num_levels(); ++at) {
      const Level& level = format.levels()[at];
      if (!level.has_pos() && level.format != LevelFormat::structured) continue;
      const View& array = level.has_pos() ? pos[at] : crd[at];
      if (array.size() == 0 && !(may_be_empty && is_index(array.dtype()))) continue;
      op.expect_index_type(level.has_pos() ? "pos" : "crd", array.dtype());
      return array.dtype();
    }
  }
  int64_t largest = 0;
  for (const int64_t extent : level_extents(format, shape)) largest = max(largest, extent);
  return index_type_for(largest);
}

/// One column of a 2-D view. It is read in place if its stride allows, and is otherwise copied.
HeldColumn column_of(const Operation& op, const View& view, int64_t offset, DType dtype) {
  const char* first = static_cast<const char*>(view.data()) + offset * size_of(view.dtype());
  Column column = Column::packed(first, view.dtype());
  const int64_t stride = view.strides()[0];
  if (stride > -(1 << 28) && stride < 1 << 28) {
    column.stride *= static_cast<int>(stride);
    return {column, dtype};
  }
  HeldColumn packed(op, view.dtype(), view.shape()[0]);
  PLAIT_ON_DEVICE(copy_strided, op,
                  View(first, view.dtype(), {view.shape()[0]}, {stride}, op.device()),
                  packed.mutable_data());
  return packed;
}

/// Checks a kernel map or a table of neighbours, and lists its entries.
Entries read_table(const Operation& op, const char* name, const View& indices, int64_t limit,
                   const TypedColumn* values, bool validate) {
  op.expect_on_device(name, indices);
  op.expect_index_type(name, indices.dtype());
  op.expect_rank(name, indices, 2, values != nullptr ? "[queries, k]" : "[offsets, targets]");
  const char* limit_name = values != nullptr ? "num_references" : "num_sources";
  if (limit < 0) op.fail(limit_name, " must not be negative, got ", limit);
  expect_fits(op, limit_name, limit, indices.dtype());
  const Packed packed(op, indices);
  return PLAIT_ON_DEVICE(entries_of_table, op, Column::packed(packed.data(), indices.dtype()),
                         {indices.shape()[0], indices.shape()[1], limit}, values, validate);
}

}  // namespace

Tensor Tensor::from_levels(const Context& context, const TensorFormat& tensor_format,
                           const Dims& shape, std::span<const View> pos, std::span<const View> crd,
                           const View& val, bool validate) {
  const Operation op(context, "Tensor.from_levels");
  expect_shape(op, tensor_format, shape);
  if (pos.size() != tensor_format.levels().size() || crd.size() != tensor_format.levels().size()) {
    op.fail("pos and crd must each have one item for each of the ", tensor_format.num_levels(),
            " levels, got ", pos.size(), " and ", crd.size());
  }
  expect_value_type(op, "val", val.dtype());
  Tensor tensor(tensor_format, shape, index_type_of(op, tensor_format, shape, pos, crd),
                op.device());
  expect_extents_fit(op, tensor_format, shape, tensor.index_type());
  const Dims extents = tensor.levels();
  std::vector<int64_t> sizes;
  for (size_t at = 0; at < pos.size(); ++at)
    sizes.insert(sizes.end(), {pos[at].size(), crd[at].size()});
  sizes.push_back(val.size());
  Intake intake(op, tensor, std::move(sizes));
  for (int at = 0; at < tensor_format.num_levels(); ++at)
    intake.take_level(at, extents[at], pos[at], crd[at]);
  intake.take_values(val);
  if (validate) PLAIT_ON_DEVICE(check_levels, op, tensor);
  return tensor;
}

Tensor Tensor::from_coo(const Context& context, const View& coordinates, const View& values,
                        const Dims& shape, bool validate, Duplicates duplicates) {
  const Operation op(context, "Tensor.from_coo");
  op.expect_on_device("coordinates", coordinates);
  op.expect_on_device("values", values);
  op.expect_index_type("coordinates", coordinates.dtype());
  expect_value_type(op, "values", values.dtype());
  if (duplicates > Duplicates::last) op.fail("duplicates must be sum, min, max or last");
  if ((duplicates == Duplicates::min || duplicates == Duplicates::max) &&
      values.dtype() >= DType::complex64) {
    op.fail<TypeError>("values must be real for the min or max of duplicates, got ",
                       values.dtype());
  }
  op.expect_rank("coordinates", coordinates, 2, "[entries, rank]");
  if (shape.size() == 0 || shape.size() > max_levels || coordinates.shape()[1] != shape.size()) {
    op.fail("coordinates must have shape [entries, rank], with a rank from 1 to ", max_levels,
            " that matches the shape ", shape, ", got ", coordinates.shape());
  }
  const int64_t count = coordinates.shape()[0];
  if (values.shape() != Dims{count}) {
    op.fail("values must have shape [", count, "], one for each row of coordinates, got ",
            values.shape());
  }
  const TensorFormat format = NamedFormats::COOd(shape.size());
  expect_shape(op, format, shape);
  expect_extents_fit(op, format, shape, coordinates.dtype());
  Entries entries{shape, count};
  for (int d = 0; d < shape.size(); ++d) {
    entries.columns.push_back(
        column_of(op, coordinates, d * coordinates.strides()[1], index_type_for(shape[d])));
  }
  entries.columns.push_back(column_of(op, values, 0, values.dtype()));
  if (validate) {
    PLAIT_ON_DEVICE(check_and_merge_duplicates, op, entries, needed_order(format), duplicates);
  } else {
    PLAIT_ON_DEVICE(merge_duplicates, op, entries, needed_order(format), duplicates);
  }
  return assemble(op, std::move(entries), false, format, coordinates.dtype(), Zeros::keep,
                  values.dtype());
}

Tensor Tensor::from_kernel_map(const Context& context, const View& kernel_map, int64_t num_sources,
                               bool validate) {
  const Operation op(context, "Tensor.from_kernel_map");
  return assemble(op, read_table(op, "kernel_map", kernel_map, num_sources, nullptr, validate),
                  false, NamedFormats::BatchedCSR(), kernel_map.dtype(), Zeros::keep,
                  DType::float32);
}

Tensor Tensor::from_neighbors(const Context& context, const View& distances, const View& indices,
                              int64_t num_references, bool validate) {
  const Operation op(context, "Tensor.from_neighbors");
  op.expect_on_device("distances", distances);
  expect_value_type(op, "distances", distances.dtype());
  if (distances.shape() != indices.shape()) {
    op.fail("distances must have the shape of indices, ", indices.shape(), ", got ",
            distances.shape());
  }
  const Packed packed(op, distances);
  const TypedColumn values{Column::packed(packed.data(), distances.dtype()), distances.dtype()};
  Entries entries = read_table(op, "indices", indices, num_references, &values, validate);
  entries.columns.erase(entries.columns.begin() + 1);
  entries.shape = {indices.shape()[0], num_references};
  entries.order.resize(1);
  return assemble(op, std::move(entries), true, NamedFormats::CSR(), indices.dtype(), Zeros::keep,
                  distances.dtype());
}

}  // namespace plait::sparse
