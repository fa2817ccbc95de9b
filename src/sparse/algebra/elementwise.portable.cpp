// The loops of elementwise algebra, on either device.
#include "sparse/algebra/elementwise.hpp"

#include "primitives/copy.hpp"
#include "primitives/scan.hpp"
#include "sparse/algebra/spans.hpp"

namespace plait::detail::sparse_ops::PLAIT_BACKEND {
namespace {

/// Writes one slot's result. If `What` is a std::integral_constant, the loops around it vectorise.
template <class T, class What>
struct SlotWriter {
  What what;
  DType dtype;
  void* result;
  TypedColumn values;
  bool padded;

  PLAIT_INLINE void operator()(int64_t slot, const Number& y, bool inside = true) const {
    const Formula formula{what, dtype, result};
    const Number x = number_at<T>(values, slot);
    if (!inside || (padded && x.real == 0 && x.imaginary == 0 && x.integer == 0)) {
      formula.write_zero<T>(slot);
    } else {
      formula.write<T>(slot, x, y);
    }
  }

  /// The same for a slot that cannot be padding.
  PLAIT_INLINE void entry(int64_t slot, const Number& y) const {
    const Formula formula{what, dtype, result};
    formula.write<T>(slot, number_at<T>(values, slot), y);
  }

  PLAIT_INLINE static Number factor(const TypedColumn& elements, int64_t place) {
    if constexpr (std::is_same_v<T, AnyValueType>) {
      return element_at(elements, place);
    } else {
      return number_at<T>(elements, place);
    }
  }
};

template <class T, class What>
SlotWriter<T, What> writer_of(const ValueMap& map, What what) {
  return {what, map.formula.dtype, map.formula.result, map.values, map.padded};
}

template <class Writer>
void map_with_scalar(const Operation& op, const ValueMap& map, const Writer& write) {
  const Number scalar = map.scalar;
  for_each_span(
      op, map.count, PLAIT_LAMBDA(int64_t begin, int64_t end) {
        if (write.padded) {
          for (int64_t slot = begin; slot < end; ++slot) write(slot, scalar);
        } else {
          for (int64_t slot = begin; slot < end; ++slot) write.entry(slot, scalar);
        }
      });
}

template <class Writer>
void map_with_dense(const Operation& op, const ValueMap& map, const Writer& write) {
  const Broadcast& dense = map.dense;
  const TypedColumn elements = dense.elements;
  if (dense.pos.data != nullptr) {
    const Column columns = dense.coordinates[0];
    const int64_t row_stride = dense.row_stride;
    const int64_t stride = dense.strides[0];
    for_each_segment(
        op, dense.pos, dense.rows, map.count,
        PLAIT_LAMBDA(int64_t row, int64_t begin, int64_t end) {
          for (int64_t slot = begin; slot < end; ++slot) {
            const int64_t along = stride != 0 ? columns[slot] * stride : 0;
            write(slot, Writer::factor(elements, row * row_stride + along));
          }
        });
    return;
  }
  for_each(
      op, map.count, PLAIT_LAMBDA(int64_t slot) {
        int64_t place = 0;  // also for a slot outside the tensor
        for (int axis = 0; axis < dense.axes; ++axis) {
          place += dense.coordinates[axis][slot] * dense.strides[axis];
        }
        write(slot, Writer::factor(elements, place), dense.mask == nullptr || dense.mask[slot]);
      });
}

template <Arithmetic What>
inline constexpr std::integral_constant<Arithmetic, What> known{};

template <class T>
void map_as(const Operation& op, const ValueMap& map) {
  const Arithmetic what = map.formula.what;
  const bool has_dense = map.dense.elements.column.data != nullptr;
  const auto by_scalar = [&](auto fixed) { map_with_scalar(op, map, writer_of<T>(map, fixed)); };
  const auto by_either = [&](auto fixed) {
    has_dense ? map_with_dense(op, map, writer_of<T>(map, fixed)) : by_scalar(fixed);
  };
  if constexpr (std::is_same_v<T, AnyValueType>) {
    by_either(what);
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (what == Arithmetic::divide) return by_either(known<Arithmetic::divide>);
    }
    if (what == Arithmetic::multiply) return by_either(known<Arithmetic::multiply>);
    if (what == Arithmetic::negative) return by_scalar(known<Arithmetic::negative>);
    if (what == Arithmetic::abs) return by_scalar(known<Arithmetic::abs>);
    by_scalar(known<Arithmetic::conj>);
  }
}

/// The merge path of two sorted tables. Each step takes one entry, and a's come first in a tie.
struct MergePath {
  /// The columns, in the order by which the tables are sorted.
  Coordinates a;
  Coordinates b;
  int64_t a_count;
  int64_t b_count;
  bool intersects;

  PLAIT_INLINE int compare(int64_t i, int64_t j) const {
    for (int key = 0; key < a.rank; ++key) {
      const int64_t x = a.columns[key][i];
      const int64_t y = b.columns[key][j];
      if (x != y) return x < y ? -1 : 1;
    }
    return 0;
  }

  /// Calls emit(i, j) for each entry of the result that these steps give, with -1 for the table
  /// that lacks it. An entry of both is given by the step that takes a's.
  template <class Emit>
  PLAIT_INLINE void walk(int64_t begin, int64_t end, const Emit& emit) const {
    int64_t i = partition_point(max<int64_t>(begin - b_count, 0), min(begin, a_count),
                                [&](int64_t at) { return compare(at, begin - 1 - at) <= 0; });
    int64_t j = begin - i;
    if (i > 0 && j < b_count && compare(i - 1, j) == 0) ++j;
    while (i + j < end) {
      const int order = i == a_count ? 1 : (j == b_count ? -1 : compare(i, j));
      if (order == 0 || !intersects) emit(order <= 0 ? i : -1, order >= 0 ? j : -1);
      i += order <= 0 ? 1 : 0;
      j += order >= 0 ? 1 : 0;
    }
  }
};

struct KeySinks {
  IntegerSink of[max_levels];
};

}  // namespace

sparse::SlotCoordinates list_slots(const Operation& op, const Tensor& tensor) {
  const int64_t slots = tensor.nse();
  const int rank = tensor.num_dimensions();
  DType index_type = tensor.index_type();
  for (const int64_t extent : tensor.shape()) {
    if (extent > INT32_MAX) index_type = DType::int64;
  }
  sparse::SlotCoordinates result{op.result(index_type, {slots, rank}),
                                 op.result(DType::bool_, {slots})};
  if (slots == 0) return result;
  const IntegerSink to = sink_of(result.coordinates);
  bool* mask = result.mask.mutable_data<bool>();
  if (!is_padded(tensor.tensor_format())) {  // each slot is then an entry
    const Entries entries = stored_entries(op, tensor);
    const Coordinates from = entries.coordinates();
    for_each_span(
        op, slots, PLAIT_LAMBDA(int64_t begin, int64_t end) {
          for (int d = 0; d < rank; ++d) {
            const Column column = from.columns[d];
            for (int64_t slot = begin; slot < end; ++slot) to.set(slot * rank + d, column[slot]);
          }
          for (int64_t slot = begin; slot < end; ++slot) mask[slot] = true;
        });
    return result;
  }
  const OpenTensor open = open_tensor(op, tensor);
  const Reader reader = open.reader;
  for_each(
      op, slots, PLAIT_LAMBDA(int64_t slot) {
        const bool inside = !reader.has_strays || !reader.is_stray(slot);
        Reader::Element element;
        reader.locate(slot, element);
        for (int d = 0; d < rank; ++d) to.set(slot * rank + d, inside ? element[d] : 0);
        mask[slot] = inside;
      });
  return result;
}

void map_values(const Operation& op, const ValueMap& map) {
#ifdef __CUDACC__
  map_as<AnyValueType>(op, map);
#else
  const DType dtype = map.formula.dtype;
  const TypedColumn& dense = map.dense.elements;
  const bool one_type =
      map.values.dtype == dtype && (dense.column.data == nullptr || dense.dtype == dtype);
  visit_value_type(dtype, one_type, [&]<class T>(T) { map_as<T>(op, map); });
#endif
}

Entries merge_entries(const Operation& op, const Entries& a, const Entries& b,
                      const Dims& dimensions, Arithmetic what, DType dtype) {
  constexpr int64_t steps_of_thread = algebra_tuning::thread_merge_steps;
  constexpr int64_t span = span_size<steps_of_thread>;
  const int rank = dimensions.size();
  MergePath path{{{}, rank}, {{}, rank}, a.count, b.count, what == Arithmetic::multiply};
  for (int key = 0; key < rank; ++key) {
    path.a.columns[key] = a.columns[dimensions[key]];
    path.b.columns[key] = b.columns[dimensions[key]];
  }
  const int64_t steps = a.count + b.count;
  const int64_t spans = ceil_div(steps, span);
  const auto memory = op.scratch<int64_t>(spans + 1);
  int64_t* starts = memory.data();
  for_each_span<steps_of_thread>(
      op, steps, PLAIT_LAMBDA(int64_t begin, int64_t end) {
        int64_t count = 0;
        path.walk(begin, end, [&](int64_t, int64_t) { ++count; });
        starts[begin / span] = count;
      });
  exclusive_scan(op, starts, spans + 1);

  Entries merged{a.shape, op.read(starts + spans)};
  merged.order = order_by(dimensions);
  for (const int64_t extent : a.shape) {
    merged.columns.emplace_back(op, index_type_for(extent), merged.count);
  }
  KeySinks sinks{};
  for (int key = 0; key < rank; ++key) sinks.of[key] = merged.columns[dimensions[key]].sink();
  const Formula formula{what, dtype,
                        merged.columns.emplace_back(op, dtype, merged.count).mutable_data()};
  const TypedColumn x = a.values();
  const TypedColumn y = b.values();
  for_each_span<steps_of_thread>(
      op, steps, PLAIT_LAMBDA(int64_t begin, int64_t end) {
        int64_t place = starts[begin / span];
        path.walk(begin, end, [&](int64_t i, int64_t j) {
          for (int key = 0; key < rank; ++key) {
            sinks.of[key].set(place, i >= 0 ? path.a.columns[key][i] : path.b.columns[key][j]);
          }
          formula.write<AnyValueType>(place++, i >= 0 ? x[i] : Number{}, j >= 0 ? y[j] : Number{});
        });
      });
  return merged;
}

}  // namespace plait::detail::sparse_ops::PLAIT_BACKEND
