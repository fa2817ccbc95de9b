// Bindings of the levels and kernel maps that the layers of plait.nn use. Messages begin with the
// `owner` that the layer gives.
#include "levels.hpp"

#include <algorithm>

#include "network/levels/indices.hpp"
#include "primitives/copy.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using nb::handle;
using namespace detail::network;

/// A tuple of integers, or an empty list for None.
Axes axes_of(const Call& call, const char* argument, handle values) {
  if (values.is_none()) return {};
  const Dims dims = call.integers(argument, values);
  return {dims.begin(), dims.end()};
}

nb::tuple sort_level(const nb::str& owner, handle rows, handle batch_dims, bool has_clouds,
                     handle clouds, handle shape, bool allows_duplicates) {
  Call call(owner.c_str());
  const View given = call.input(has_clouds ? "indices" : "coordinates", rows);
  const std::optional<View> boundaries = call.optional_small_input("batch_dims", batch_dims);
  const InputRule rule{axes_of(call, "spatial_shape", shape), allows_duplicates};
  std::optional<int64_t> count;
  if (!clouds.is_none()) count = call.integer("batch_size", clouds);
  LevelCopies copies;
  OwnedLevel level = call.run([&](const Context& context) {
    const Operation op(context, call.name());
    return has_clouds ? sort_indices(op, given, count, rule, &copies)
                      : sort_coordinates(op, given, boundaries, rule, &copies);
  });
  return nb::make_tuple(call.output(std::move(level.cells)),
                        call.output(std::move(level.boundaries)),
                        call.output(std::move(level.order)), level.distinct, level.interleaved,
                        call.outputs(copies.cells[0], copies.cells[1], copies.boundaries));
}

nb::tuple make_level(const nb::str& owner, handle level, handle stride, handle size, handle padding,
                     handle dilation, handle input_scale, handle input_shift, handle output_scale,
                     handle shape) {
  Call call(owner.c_str());
  const Level from = level_of(call, level);
  const LevelRule rule{
      axes_of(call, "stride", stride),       axes_of(call, "kernel_size", size),
      axes_of(call, "padding", padding),     axes_of(call, "dilation", dilation),
      axes_of(call, "stride", input_scale),  axes_of(call, "padding", input_shift),
      axes_of(call, "stride", output_scale), axes_of(call, "spatial_shape", shape)};
  OwnedLevel made = call.run(
      [&](const Context& context) { return next_level({context, call.name()}, from, rule); });
  return call.outputs(made.cells, made.boundaries);
}

nb::tuple unite_levels(handle first, handle second) {
  Call call("union");
  const Level a = level_of(call, first);
  const Level b = level_of(call, second);
  OwnedLevel made =
      call.run([&](const Context& context) { return united_level({context, call.name()}, a, b); });
  return call.outputs(made.cells, made.boundaries);
}

/// `offsets` holds the int64 values of [K, D], row by row.
nb::object make_map(handle sources, handle targets, const nb::bytes& offsets, handle source_scale,
                    handle target_scale) {
  Call call("SparseTensor");
  const Level from = level_of(call, sources);
  const Level to = level_of(call, targets);
  if (from.axes() == 0 || offsets.size() % (from.axes() * sizeof(int64_t)) != 0) {
    detail::fail(call.name(), "offsets must be int64 values of [K, ", from.axes(), "]");
  }
  MapRule rule{Axes(offsets.size() / sizeof(int64_t)), axes_of(call, "stride", source_scale),
               axes_of(call, "stride", target_scale)};
  std::copy_n(offsets.c_str(), offsets.size(), reinterpret_cast<char*>(rule.offsets.data()));
  return call.output(call.run(
      [&](const Context& context) { return ordered_map({context, call.name()}, from, to, rule); }));
}

/// Gives a level's indices, [N, 1 + D], and a copy of them.
nb::tuple list_indices(handle level) {
  Call call("SparseConvTensor");
  const Level from = level_of(call, level);
  Array indices;
  Array copy;
  call.run([&](const Context& context) {
    PLAIT_USING_SUBJECT(network);
    const Operation op(context, call.name());
    indices = op.result(from.cells.dtype(), {from.rows(), 1 + from.axes()});
    copy = op.result(indices.dtype(), indices.shape());
    PLAIT_ON_DEVICE(write_indices, op, from, sink_of(indices), sink_of(copy));
  });
  return call.outputs(indices, copy);
}

void bind_levels(nb::module_& module) {
  bind(module, "sort_level", sort_level, "owner", "rows", nb::kw_only(), "batch_dims", "has_clouds",
       "clouds", "shape", "allows_duplicates");
  bind(module, "next_level", make_level, "owner", "level", "stride", "size", "padding", "dilation",
       "input_scale", "input_shift", "output_scale", "shape");
  bind(module, "level_indices", list_indices, "level");
  bind(module, "united_level", unite_levels, "first", "second");
  bind(module, "level_map", make_map, "sources", "targets", "offsets", nb::kw_only(),
       "source_scale", "target_scale");
}

const Subject subject(bind_levels);

}  // namespace

Level level_of(Call& call, nb::handle level) {
  Level result{call.input("coordinates", level[0]), call.optional_input("batch_dims", level[1]),
               call.optional_input("order", level[2]), axes_of(call, "spatial_shape", level[3])};
  const auto is_list = [](const View& view, int rank) {
    return view.rank() == rank && detail::is_index(view.dtype()) && view.is_contiguous();
  };
  if (!is_list(result.cells, 2) || (result.boundaries && !is_list(*result.boundaries, 1)) ||
      (result.order && !(is_list(*result.order, 1) && result.order->size() == result.rows())) ||
      (!result.shape.empty() && std::ssize(result.shape) != result.axes())) {
    detail::fail(call.name(), "a level must consist of packed integer arrays that fit together");
  }
  return result;
}

}  // namespace plait::python
