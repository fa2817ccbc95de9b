// Transposition, which renumbers the dimensions in a format and moves no data.
#include <algorithm>

#include "sparse/algebra/operands.hpp"

namespace plait::detail::sparse_ops {
namespace {

Dims checked_permutation(const Operation& op, const Dims& axes, int rank) {
  if (axes.size() != rank) op.fail("axes must list all ", rank, " dimensions, got ", axes);
  return checked_axes(op, "axes", axes, rank);
}

std::optional<TensorFormat> without_moved_batches(const TensorFormat& format, const Dims& order) {
  const int batches = num_batch_levels(format);
  bool moves = false;
  for (int d = 0; d < batches; ++d) moves = moves || order[d] != d;
  if (!moves) return std::nullopt;
  std::vector<Level> levels = format.levels();
  for (int at = 0; at < batches; ++at) levels[at].format = LevelFormat::dense;
  return TensorFormat(format.dimensions(), levels);
}

TensorFormat renumbered(const TensorFormat& format, const Dims& order) {
  if (std::ranges::is_sorted(order)) return format;
  const auto place_of = [&](int64_t dimension) {
    return static_cast<int>(std::ranges::find(order, dimension) - order.begin());
  };
  std::vector<std::string> names;
  for (const int64_t dimension : order) names.push_back(format.dimensions()[dimension]);
  std::vector<Level> levels = format.levels();
  for (Level& level : levels) {
    Expression& e = level.expression;
    e.dimension = place_of(e.dimension);
    if (e.is_diagonal()) e.operand = place_of(e.operand);
  }
  return {names, levels};
}

}  // namespace

Transposition::Transposition(const Operation& op, const TensorFormat& source, const Dims& axes)
    : order(checked_permutation(op, axes, source.num_dimensions())),
      unbatched(without_moved_batches(source, order)),
      format(renumbered(unbatched.value_or(source), order)) {}

}  // namespace plait::detail::sparse_ops

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

Tensor transpose(const Context& context, const Tensor& a, const Dims& axes) {
  const Operation op(context, "transpose");
  op.expect_on_device("the tensor", a.val());
  const Transposition plan(op, a.tensor_format(), axes);
  Dims shape;
  for (const int64_t axis : plan.order) shape.push_back(a.shape()[static_cast<int>(axis)]);
  std::optional<Tensor> copy;
  if (plan.unbatched) {
    copy = tensor_from_entries(op, distinct_entries(op, a), *plan.unbatched, a.index_type());
  }
  const Tensor& source = copy ? *copy : a;
  Tensor result = TensorAccess::blank(plan.format, shape, source.index_type(), op.device());
  for (int array = 0; array <= TensorAccess::val(source); ++array) {
    TensorAccess::borrow(result, array, TensorAccess::view(source, array));
    if (copy) TensorAccess::owner(result, array) = std::move(TensorAccess::owner(*copy, array));
  }
  return result;
}

Tensor transpose(const Context& context, const Tensor& a) {
  Dims reversed;
  for (int d = a.num_dimensions() - 1; d >= 0; --d) reversed.push_back(d);
  return transpose(context, a, reversed);
}

}  // namespace plait::sparse
