// Conversion between formats. It takes a shortcut for dense or CSR sources where there is one, and
// otherwise goes through a sorted table of entries.
#include <algorithm>

#include "permute/permute.hpp"
#include "sparse/convert/csr.hpp"

namespace plait::detail::sparse_ops {
namespace {

bool is_plain_dense(const TensorFormat& format) {
  return is_dense(format) && format.num_levels() == format.num_dimensions();
}

/// Converts between plain dense formats, which is a permutation of the axes.
void permute_dense(const Operation& op, const Tensor& source, Tensor& target, DType dtype,
                   bool validate) {
  const Dims source_strides = View::row_major_strides(source.levels());
  Dims by_dimension = source_strides;
  for (int at = 0; const Level& level : source.tensor_format().levels()) {
    by_dimension[level.expression.dimension] = source_strides[at++];
  }
  Dims strides;
  for (const Level& level : target.tensor_format().levels()) {
    strides.push_back(by_dimension[level.expression.dimension]);
  }
  const Dims extents = target.levels();
  void* val = allocate_array(op, target, TensorAccess::val(target), dtype, source.nse());
  const bool casts = dtype != source.dtype();
  const Array staged = casts ? op.scratch(source.dtype(), {source.nse()}) : Array();
  copy_elements(op, View(source.val().data(), source.dtype(), extents, strides, op.device()),
                View(casts ? staged.mutable_data() : val, source.dtype(), extents,
                     View::row_major_strides(extents), op.device()));
  if (!casts) return;
  const TypedColumn values{Column::packed(staged.data(), source.dtype()), source.dtype()};
  if (validate) PLAIT_ON_DEVICE(check_cast, op, values, source.nse(), dtype);
  PLAIT_ON_DEVICE(cast_values, op, values, source.nse(), dtype, val);
}

/// Converts a CSR or CSC matrix by one of the device's shortcuts, and returns whether one applied.
bool convert_as_csr(const Operation& op, const Tensor& source, Tensor& target) {
  constexpr int64_t max_extent = 1 << 30;  // so that diagonals and padded blocks fit an int too
  if (source.shape().size() != 2) return false;
  const int row = source.tensor_format().levels()[0].expression.dimension;
  const int64_t rows = source.shape()[row];
  const int64_t columns = source.shape()[1 - row];
  if (!has_levels(source.tensor_format(),
                  {{Expression::plain(row), LevelFormat::dense},
                   {Expression::plain(1 - row), LevelFormat::compressed}}) ||
      source.nse() == 0 || std::max({rows, columns, source.nse()}) >= max_extent) {
    return false;
  }
  const CsrView matrix{integers_of(source.pos(1)),    integers_of(source.crd(1)),
                       source.val().data(),           source.dtype(),
                       static_cast<int>(rows),        static_cast<int>(columns),
                       static_cast<int>(source.nse())};
  return PLAIT_ON_DEVICE(convert_csr, op, matrix, row, target);
}

}  // namespace

bool has_levels(const TensorFormat& format, std::initializer_list<LevelPattern> patterns) {
  return std::ranges::equal(format.levels(), patterns,
                            [](const Level& level, const LevelPattern& p) {
                              return level.expression == p.expression && level.format == p.format &&
                                     level.is_unique() && level.is_ordered();
                            });
}

void expect_value_type(const Operation& op, const char* argument, DType dtype) {
  if (is_index(dtype) || dtype >= DType::float16) return;
  op.fail<TypeError>(argument, " must be int32, int64, or a floating or complex type, got ", dtype);
}

void expect_fits(const Operation& op, const char* what, int64_t count, DType index_type) {
  if (count <= largest_integer(index_type)) return;
  op.fail(what, ", ", count, ", overflows the index type ", index_type, "; use int64");
}

void expect_extents_fit(const Operation& op, const TensorFormat& format, const Dims& shape,
                        DType index_type) {
  for (const int64_t extent : level_extents(format, shape)) {
    if (!is_dense(format)) expect_fits(op, "a level's extent", extent, index_type);
  }
}

void refuse_slots(const Operation& op, double slots, DType dtype) {
  op.fail<MemoryError>("the result needs ", Bytes{slots * size_of(dtype)},
                       " or more, and does not fit in the memory of ", op.device());
}

int64_t count_slots(const Operation& op, int64_t parents, int64_t extent, DType dtype) {
  int64_t slots = 0;
  if (!__builtin_mul_overflow(parents, extent, &slots)) return slots;
  refuse_slots(op, static_cast<double>(parents) * static_cast<double>(extent), dtype);
}

Dims coordinates_of(const Operation& op, const Entries& entries, int64_t entry) {
  Dims found;
  for (int d = 0; d < entries.shape.size(); ++d) {
    const Column& column = entries.columns[d];
    const auto* element = static_cast<const int32_t*>(column.data) + entry * column.stride;
    found.push_back(column.size == 4 ? op.read(element)
                                     : op.read(reinterpret_cast<const int64_t*>(element)));
  }
  return found;
}

Tensor assemble(const Operation& op, Entries entries, bool repeats, const TensorFormat& format,
                DType index_type, Zeros zeros, DType dtype, bool validate, bool may_widen) {
  if (repeats) {
    Order all;
    for (const Level& level : format.levels()) all.push_back(level.expression);
    PLAIT_ON_DEVICE(merge_duplicates, op, entries, all, Duplicates::sum);
    if (zeros == Zeros::drop) PLAIT_ON_DEVICE(drop_zeros, op, entries);
  }
  if (zeros == Zeros::keep && is_padded(format) &&
      std::ranges::count(format.levels(), LevelFormat::structured, &Level::format) > 0) {
    PLAIT_ON_DEVICE(drop_zeros, op, entries);
  }
  if (entries.values().dtype != dtype) {
    if (validate) PLAIT_ON_DEVICE(check_cast, op, entries.values(), entries.count, dtype);
    HeldColumn cast(op, dtype, entries.count);
    PLAIT_ON_DEVICE(cast_values, op, entries.values(), entries.count, dtype, cast.mutable_data());
    entries.columns.back() = std::move(cast);
  }
  PLAIT_ON_DEVICE(sort_entries, op, entries, needed_order(format));
  return PLAIT_ON_DEVICE(write_levels, op, std::move(entries), format, index_type, may_widen);
}

Tensor convert(const Operation& op, const Tensor& source, const TensorFormat& format,
               const ConvertOptions& options) {
  op.expect_on_device("the tensor", source.val());
  if (format.num_dimensions() != source.shape().size()) {
    op.fail("tensor_format must have the tensor's ", source.shape().size(), " dimensions, got ",
            format.name(), " with ", format.num_dimensions());
  }
  const DType dtype = options.dtype.value_or(source.dtype());
  DType index_type = options.index_type.value_or(source.index_type());
  expect_value_type(op, "dtype", dtype);
  op.expect_index_type("index_type", index_type);
  const bool may_widen = !options.index_type;
  const bool chooses_type = may_widen && is_dense(source.tensor_format());
  for (const int64_t extent : level_extents(format, source.shape())) {
    if (chooses_type && extent > INT32_MAX) index_type = DType::int64;
  }
  expect_extents_fit(op, format, source.shape(), index_type);

  const bool moves_bits = is_dense(source.tensor_format()) && is_dense(format);
  const bool drops = options.drop_zeros || (is_padded(source.tensor_format()) && !moves_bits);
  if (!drops) {
    Tensor target = TensorAccess::blank(format, source.shape(), index_type, op.device());
    if (is_plain_dense(source.tensor_format()) && is_plain_dense(format)) {
      permute_dense(op, source, target, dtype, options.validate);
      return target;
    }
    if (dtype == source.dtype() && convert_as_csr(op, source, target)) return target;
  }

  const Zeros zeros = drops ? Zeros::drop : Zeros::keep;
  const bool repeats = may_repeat(source.tensor_format());
  const bool counts_entries = !is_padded(format) && num_batch_levels(format) == 0 && !repeats;
  const int64_t max_entries =
      counts_entries && !may_widen ? largest_integer(index_type) : INT64_MAX;
  Entries entries = PLAIT_ON_DEVICE(read_entries, op, source, zeros, max_entries);
  if (chooses_type && entries.count > INT32_MAX) index_type = DType::int64;
  return assemble(op, std::move(entries), repeats, format, index_type, zeros, dtype,
                  options.validate, may_widen);
}

}  // namespace plait::detail::sparse_ops
