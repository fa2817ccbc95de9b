// The entry points of indexing and of triangles.
#include "sparse/algebra/parts.hpp"

#include <algorithm>
#include <utility>

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

/// Resolves a slice as Python does.
Progression progression_of(const Operation& op, const Slice& slice, int64_t extent) {
  if (slice.step == 0) op.fail("a slice's step must not be 0");
  const int64_t step = max(slice.step, -INT64_MAX);
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + extent;
  const auto resolved = [&](const std::optional<int64_t>& bound, int64_t otherwise) {
    return bound ? clamp(*bound < 0 ? *bound + extent : *bound, low, high) : otherwise;
  };
  const int64_t start = resolved(slice.start, step > 0 ? low : high);
  const int64_t stop = resolved(slice.stop, step > 0 ? high : low);
  const int64_t length = step > 0 ? stop - start : start - stop;
  if (length <= 0) return {0, 1, 0};
  const int64_t count = (length - 1) / std::abs(step) + 1;
  return {start, count > 1 ? step : 1, count};
}

/// Checked subscripts: the part that they take, and the dimensions that are left of it.
struct Indexing {
  TensorPart part;
  Dims kept;

  Indexing(const Operation& op, const Dims& shape, std::span<const Subscript> subscripts)
      : part(shape) {
    const auto ellipses = std::ranges::count_if(
        subscripts, [](const Subscript& s) { return std::holds_alternative<Ellipsis>(s); });
    const int64_t spare = shape.size() - (std::ssize(subscripts) - ellipses);
    if (ellipses > 1) op.fail<IndexError>("there may be only one ellipsis, got ", ellipses);
    if (spare < 0) {
      op.fail<IndexError>("the shape ", shape, " takes at most ", shape.size(), " subscripts, got ",
                          shape.size() - spare);
    }
    int d = 0;
    int groups = 0;  // of neighbouring integers and lists
    bool in_group = false;
    for (const Subscript& subscript : subscripts) {
      const auto* coordinate = std::get_if<int64_t>(&subscript);
      const auto* list = std::get_if<View>(&subscript);
      if (coordinate != nullptr) {
        take_one(op, *coordinate, d, shape[d]);
        ++d;
      } else if (list != nullptr) {
        take_list(op, *list, d, shape[d]);
        kept.push_back(d++);
      } else if (const auto* slice = std::get_if<Slice>(&subscript)) {
        part.ranges[d] = progression_of(op, *slice, shape[d]);
        kept.push_back(d++);
      } else {
        for (int64_t i = 0; i < spare; ++i) kept.push_back(d++);
      }
      const bool follows = std::exchange(in_group, coordinate != nullptr || list != nullptr);
      if (in_group && !follows) ++groups;
    }
    while (d < shape.size()) kept.push_back(d++);
    // As in NumPy, a list's dimension comes first if a slice parts it from an integer.
    for (int at = kept.size() - 1; part.list && groups > 1 && at > 0; --at) {
      if (kept[at] == part.list->dimension) std::swap(kept[at], kept[at - 1]);
    }
  }

 private:
  void take_one(const Operation& op, int64_t coordinate, int d, int64_t extent) {
    if (coordinate < -extent || coordinate >= extent) refuse_subscript(op, coordinate, d, extent);
    part.ranges[d] = {coordinate < 0 ? coordinate + extent : coordinate, 1, 1};
  }

  void take_list(const Operation& op, const View& list, int d, int64_t extent) {
    if (part.list) {
      op.fail<IndexError>("only one subscript may be an array; index twice, as in a[i][:, j]");
    }
    op.expect_on_device_or_host("an array of subscripts", list);
    op.expect_index_type("an array of subscripts", list.dtype());
    op.expect_rank("an array of subscripts", list, 1, "[N]");
    part.list = PLAIT_ON_DEVICE(checked_list, op, list, d, extent);
  }
};

/// Cuts the smallest window that holds a part out of compressed rows. The part is changed to what
/// is still to be taken of the window.
Tensor narrow_to_window(const Operation& op, const Tensor& a, const SortedRows& matrix,
                        TensorPart& part) {
  Progression& rows = part.ranges[matrix.row_dimension];
  Progression& columns = part.ranges[1 - matrix.row_dimension];
  const int64_t last = columns[max<int64_t>(columns.count - 1, 0)];
  RowWindow window{rows, nullptr, min(columns.start, last),
                   columns.count > 0 ? std::abs(last - columns.start) + 1 : 0,
                   matrix.row_dimension == 0 ? part.band : part.band.transposed()};
  const bool lists_rows = part.list && part.list->dimension == matrix.row_dimension;
  if (lists_rows) {
    window.rows.count = part.list->count;
    window.listed = static_cast<const int64_t*>(part.list->coordinates.data);
  }
  Tensor cut = PLAIT_ON_DEVICE(cut_window, op, a, matrix, window);
  if (lists_rows) part.list.reset();
  rows = {0, 1, window.rows.count};
  columns.start -= window.first_column;
  part.band = {};
  return cut;
}

/// Returns the leading keys of an order that still hold once a part has been picked.
Order order_in_part(const Order& order, const TensorPart& part) {
  const auto is_listed = [&](int64_t d) { return part.list && part.list->dimension == d; };
  const auto is_unmoved = [&](int64_t d) {
    return !is_listed(d) && part.ranges[d].step == 1 && part.ranges[d].start == 0;
  };
  Order kept;
  for (const Expression& key : order) {
    const int d = key.dimension;
    const bool rises = is_listed(d) ? part.list->ascends : part.ranges[d].step > 0;
    const bool stays = is_unmoved(d) && (!key.is_diagonal() || is_unmoved(key.operand));
    if (!(key.kind == Expression::Kind::plain ? rises : stays)) break;
    kept.push_back(key);
  }
  return kept;
}

Tensor take_part(const Operation& op, const Tensor& a, TensorPart part, const Dims& kept) {
  const bool keeps_rank = kept.size() == a.num_dimensions();
  const TensorFormat format = keeps_rank ? a.tensor_format() : NamedFormats::COOd(kept.size());
  std::optional<Tensor> window;
  if (const auto matrix = SortedRows::of(a)) {
    const int row = matrix->row_dimension;
    const int listed = part.list ? part.list->dimension : -1;
    const bool has_gaps = listed == 1 - row || part.ranges[1 - row].step != 1;
    const bool picks_rows =
        listed == row || part.ranges[row].count < matrix->rows || part.ranges[row].step < 0;
    if (!has_gaps || picks_rows) window = narrow_to_window(op, a, *matrix, part);
    if (keeps_rank && !has_gaps) return std::move(*window);
    if (keeps_rank && !op.device().is_cuda()) {
      if (auto picked = cpu::pick_columns(op, window ? *window : a, part))
        return std::move(*picked);
    }
  }
  Entries picked;
  {
    const Entries entries = distinct_entries(op, window ? *window : a);
    picked = PLAIT_ON_DEVICE(pick_entries, op, entries, part);
    picked.order = order_in_part(entries.order, part);
  }
  if (!keeps_rank) keep_dimensions(picked, kept, true);
  return tensor_from_entries(op, std::move(picked), format, a.index_type());
}

/// Looks one element up by a search, and returns it as a tensor of no dimensions.
Tensor take_element(const Operation& op, const Tensor& a, const TensorPart& part) {
  Dims place;
  for (const Progression& range : part.ranges) place.push_back(range.start);
  const std::optional<Array> found = a.get_value(op.context(), place);
  const std::complex<double> zero = 0;  // in any type
  const View element(found ? found->data() : &zero, a.dtype(), {1}, {1}, Device::cpu());
  Tensor result = TensorAccess::blank(NamedFormats::Scalar(), {}, a.index_type(), op.device());
  TensorAccess::own(result, TensorAccess::val(result), Array::copy_of(op.context(), element));
  return result;
}

Tensor take_band(const Operation& op, const Tensor& a, const DiagonalBand& band) {
  op.expect_on_device("the tensor", a.val());
  expect_matrices(op, a);
  TensorPart part(a.shape());
  part.band = band;
  return take_part(op, a, std::move(part), every_axis(a));
}

}  // namespace

Tensor index(const Context& context, const Tensor& a, std::span<const Subscript> subscripts) {
  const Operation op(context, "index");
  op.expect_on_device("the tensor", a.val());
  Indexing indexing(op, a.shape(), subscripts);
  if (indexing.kept.size() == 0) return take_element(op, a, indexing.part);
  return take_part(op, a, std::move(indexing.part), indexing.kept);
}

Tensor tril(const Context& context, const Tensor& a, int64_t k) {
  return take_band(Operation(context, "tril"), a, {.highest = max(k, -INT64_MAX)});
}

Tensor triu(const Context& context, const Tensor& a, int64_t k) {
  return take_band(Operation(context, "triu"), a, {.lowest = max(k, -INT64_MAX)});
}

}  // namespace plait::sparse
