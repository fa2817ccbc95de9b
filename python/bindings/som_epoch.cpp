// The steps of train_som one at a time, on the host, for plait.dask to spread over its workers.
#include "embedsom/arguments.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using detail::som::Totals;
using nb::handle;

View host_input(Call& call, const char* argument, handle array) {
  const View view = call.input(argument, array);
  if (view.device().is_cuda()) {
    detail::fail(call.name(), argument, " must be in host memory, got ", view.device());
  }
  return view;
}

Dims shape_of_totals(const View& landmarks) {
  const int64_t runs = detail::ceil_div<int64_t>(landmarks.shape()[1] + 1, Totals::alignment);
  return {landmarks.shape()[0], runs * Totals::alignment};
}

Totals totals_in(const Array& sums) {
  return {sums.mutable_data<double>(), sums.shape()[1], static_cast<int>(sums.shape()[0])};
}

/// The ranks, among `available` finite rows, of those that train_som starts from.
nb::object starting_ranks(int64_t available, int count, handle seed) {
  const Call call("train_som");
  if (available < count) {
    detail::fail(call.name(), "points must have a finite row for each of the ", count,
                 " landmarks, got ", available);
  }
  const auto bits = static_cast<uint64_t>(call.integer("seed", seed));
  nb::list ranks;
  for (const int64_t rank : detail::som::draw_ranks(available, count, bits)) ranks.append(rank);
  return ranks;
}

/// The Totals of some of the points. Those of all the points are the sum of such arrays.
nb::object sum_points(handle points, handle landmarks) {
  Call call("train_som");
  const View rows = host_input(call, "points", points);
  const View marks = call.input("landmarks", landmarks);
  return call.output(call.run([&](const Context& context) {
    const Operation op(context, call.name());
    detail::som::expect_points(op, rows);
    detail::som::expect_landmarks(op, "landmarks", marks, rows);
    const detail::Packed packed(op, marks);
    const detail::Clouds references = detail::one_cloud(
        packed.data(), marks.dtype(), marks.shape()[0], static_cast<int>(marks.shape()[1]));

    Array sums = op.result(DType::float64, shape_of_totals(marks));
    const Totals totals = totals_in(sums);
    detail::som::cpu::clear_totals(op, totals);
    detail::som::Chunks chunks(op, rows, 1, {});
    const Array distances = op.scratch(rows.dtype(), {chunks.max_rows()});
    const auto winners = op.scratch<int32_t>(chunks.max_rows());
    chunks.for_each([&](int64_t, const detail::Clouds& chunk) {
      detail::neighbors::search(
          op, {chunk, references, 1, distances.mutable_data(), {winners.data(), 4}});
      detail::som::cpu::add_to_totals(op, chunk, winners.data(), totals);
    });
    return sums;
  }));
}

/// The landmarks after an epoch with these totals.
nb::object move_landmarks(handle landmarks, handle totals, handle shape, double radius) {
  Call call("train_som");
  const View marks = host_input(call, "landmarks", landmarks);
  const View sums = call.input("totals", totals);
  const Dims extents = call.integers("shape", shape);
  return call.output(call.run([&](const Context& context) {
    const Operation op(context, call.name());
    const detail::som::MapShape map = detail::som::checked_shape(op, extents);
    detail::som::expect_points(op, marks);
    if (marks.shape()[0] != map.size() || sums.shape() != shape_of_totals(marks)) {
      op.fail("landmarks ", marks.shape(), " and totals ", sums.shape(), " must fit the map ",
              extents);
    }
    Array moved = op.result(marks.dtype(), marks.shape());
    const detail::Packed packed(op, marks);
    detail::som::cpu::convert_reals(op, packed.data(), marks.dtype(), moved);
    const Array own_sums = Array::copy_of(context, sums);
    detail::som::cpu::move_landmarks(op, map, radius, totals_in(own_sums), moved);
    return moved;
  }));
}

void bind_som_epoch(nb::module_& module) {
  bind(module, "som_starting_ranks", starting_ranks);
  bind(module, "som_totals", sum_points);
  bind(module, "som_move", move_landmarks);
}

const Subject subject(bind_som_epoch);

}  // namespace
}  // namespace plait::python
