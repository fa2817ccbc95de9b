// A tensor's accessors and copies.
#include "sparse/tensor/tensor.hpp"

#include "primitives/copy.hpp"
#include "sparse/tensor/memory_range.hpp"

namespace plait::detail::sparse_ops {

int64_t count_positions(const TensorFormat& format, const Dims& extents,
                        std::span<const int64_t> sizes, int level) {
  const int at = level + 1;
  if (at == format.num_levels()) return sizes.back();
  const Level& next = format.levels()[at];
  if (next.compact) return sizes[TensorAccess::pos(at)];
  if (next.has_pos()) {
    int64_t batches = 1;
    for (int b = 0; format.levels()[b].format == LevelFormat::batch; ++b) batches *= extents[b];
    return max<int64_t>(sizes[TensorAccess::pos(at)] - batches, 0);
  }
  if (next.has_crd()) return sizes[TensorAccess::crd(at)] / max<int64_t>(next.count, 1);
  return extents[at] > 0 ? count_positions(format, extents, sizes, at) / extents[at] : 0;
}

int64_t count_positions(const Tensor& tensor, int level) {
  std::vector<int64_t> sizes;
  for (int array = 0; array <= TensorAccess::val(tensor); ++array)
    sizes.push_back(TensorAccess::view(tensor, array).size());
  return count_positions(tensor.tensor_format(), tensor.levels(), sizes, level);
}

}  // namespace plait::detail::sparse_ops

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

void expect_level(const char* name, const TensorFormat& format, int level) {
  if (level >= 0 && level < format.num_levels()) return;
  fail(name, "level must be from 0 to ", format.num_levels() - 1, ", got ", level);
}

/// Whether copying `from` over `to`, array by array, could overwrite what is still to be read.
bool overlap(const Tensor& to, const Tensor& from) {
  for (int i = 0; i <= TensorAccess::val(to); ++i) {
    for (int j = 0; j <= TensorAccess::val(from); ++j) {
      const View& written = TensorAccess::view(to, i);
      const View& read = TensorAccess::view(from, j);
      const bool is_itself = i == j && written.data() == read.data();
      if (!is_itself && MemoryRange(written).overlaps(MemoryRange(read))) return true;
    }
  }
  return false;
}

}  // namespace

Tensor::Tensor(TensorFormat format, const Dims& shape, DType index_type, Device device)
    : format_(std::move(format)), shape_(shape), index_type_(index_type) {
  const View none(static_cast<void*>(nullptr), index_type, {0}, {1}, device);
  arrays_.reserve(2 * format_.num_levels() + 1);
  for (int array = 0; array <= 2 * format_.num_levels(); ++array) arrays_.push_back({none, {}});
}

Dims Tensor::levels() const { return level_extents(format_, shape_); }

const View& Tensor::pos(int level) const {
  expect_level("Tensor.pos", format_, level);
  return arrays_[TensorAccess::pos(level)].view;
}

const View& Tensor::crd(int level) const {
  expect_level("Tensor.crd", format_, level);
  return arrays_[TensorAccess::crd(level)].view;
}

Tensor Tensor::convert(const Context& context, const TensorFormat& tensor_format,
                       const ConvertOptions& options) const {
  return detail::sparse_ops::convert(Operation(context, "Tensor.convert"), *this, tensor_format,
                                     options);
}

Array Tensor::to_dense(const Context& context) const {
  const Operation op(context, "Tensor.to_dense");
  Tensor dense = detail::sparse_ops::convert(op, *this, NamedFormats::DensedRight(shape_.size()));
  Array result = std::move(*dense.arrays_.back().owner);
  static_cast<View&>(result) = {result.mutable_data(), dtype(), shape_,
                                View::row_major_strides(shape_), device()};
  return result;
}

Tensor Tensor::clone(const Context& context) const { return to(context, context); }

Tensor Tensor::to(const Context& context, const Context& to) const {
  const Operation op(context, "Tensor.to");
  op.expect_on_device("the tensor", val());
  Tensor copy(format_, shape_, index_type_, to.device());
  for (int array = 0; const Held& held : arrays_) {
    const bool direct =
        !device().is_cuda() || (to.device() == device() && to.stream() == op.stream());
    TensorAccess::own(
        copy, array++,
        direct ? Array::copy_of(to, held.view) : Array::copy_of(to, to_host(context, held.view)));
  }
  return copy;
}

void Tensor::copy_(const Context& context, const Tensor& other) {
  const Operation op(context, "Tensor.copy_");
  op.expect_on_device("the tensor", val());
  op.expect_on_device("other", other.val());
  if (other.format_ != format_ || other.shape_ != shape_) {
    op.fail("other must be ", format_.name(), " of shape ", shape_, ", got ", other.format_.name(),
            " of shape ", other.shape_);
  }
  if (other.dtype() != dtype() || (other.index_type_ != index_type_ && !is_dense(format_))) {
    op.fail<TypeError>("other must have ", dtype(), " values and ", index_type_, " indices, got ",
                       other.dtype(), " and ", other.index_type_);
  }
  std::vector<void*> targets;
  for (size_t array = 0; array < arrays_.size(); ++array) {
    const View& to = arrays_[array].view;
    if (other.arrays_[array].view.size() != to.size()) {
      op.fail("other must store as many entries at each level, but one array has ",
              other.arrays_[array].view.size(), " and not ", to.size());
    }
    targets.push_back(to.size() > 0 ? to.mutable_data() : nullptr);
  }
  const auto staged = overlap(*this, other) ? std::optional(other.clone(context)) : std::nullopt;
  for (size_t array = 0; array < arrays_.size(); ++array) {
    const View& from = (staged ? *staged : other).arrays_[array].view;
    if (from.size() > 0 && from.data() != targets[array])
      PLAIT_ON_DEVICE(copy_strided, op, from, targets[array]);
  }
}

}  // namespace plait::sparse
