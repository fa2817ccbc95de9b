// Bindings of the network engine, for plait.nn.compile.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <mutex>
#include <numeric>

#include "levels.hpp"
#include "network/frame.hpp"
#include "primitives/copy.hpp"
#include "subjects.hpp"
#include "tracked.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using nb::handle;
using namespace detail::network;

constexpr const char* name = "compiled model";

/// A run that awaits its backward pass. It keeps alive what its frame refers to.
struct Tape {
  nb::object program;
  nb::object slabs;
  nb::object levels;
  nb::object layouts;
  StoredShapes stored_shapes;
  std::optional<Frame> frame;
  std::mutex mutex;
};

/// The operands of one call. `layouts` lists those that are another view of the tensor that is
/// given for them, each as its place and its strides in that tensor's packed values.
class Operands {
 public:
  Operands(Call& call, const Program& program, handle tensors, handle layouts)
      : tracked_(call), graph_(program.graph()), tensors_(tensors), layouts_(layouts) {}

  /// The tensors are those at `places`, or without such a list all of the operands.
  std::span<const View> describe(const Operation& op, const std::vector<int>* places = nullptr) {
    const nb::gil_scoped_acquire locked;
    const size_t count = places != nullptr ? places->size() : graph_.operands.size();
    if (nb::len(tensors_) != count) {
      op.fail("the graph has ", count, " operands, got ", nb::len(tensors_));
    }
    views_.resize(graph_.operands.size());
    std::vector<bool> is_given(views_.size());
    for (size_t i = 0; const handle tensor : tensors_) {
      const size_t place = places != nullptr ? places->at(i++) : i++;
      views_.at(place) = tracked_.view("the weights", tensor);
      is_given[place] = true;
    }
    for (const handle layout : layouts_) {
      const auto place = nb::cast<int>(layout[0]);
      if (is_given.at(place)) rearrange(op, place, layout[1]);
    }
    return views_;
  }

  StoredShapes take_stored_shapes() { return std::move(stored_); }

 private:
  void rearrange(const Operation& op, int place, handle given_strides) {
    View& view = views_[place];
    const Dims shape(std::span(graph_.operands[place].shape));
    Dims strides;
    for (const handle stride : given_strides) strides.push_back(nb::cast<int64_t>(stride));
    const int64_t size = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
    op.expect_on_device("the weights", view);
    if (view.size() != size)
      op.fail("operand ", place, " must have ", size, " values, got ", view.shape());
    stored_.emplace(place, view.shape());
    const void* data = view.is_contiguous() ? view.data() : copies_.emplace_back(op, view).data();
    view = View(data, view.dtype(), shape, strides, view.device());
  }

  TrackedInputs tracked_;
  const Graph& graph_;
  handle tensors_;
  handle layouts_;
  std::vector<View> views_;
  StoredShapes stored_;
  std::vector<detail::Packed> copies_;
};

/// Returns the results, two copies of each exported level, and with `wants_gradient` a tape.
nb::tuple run(handle self, handle features, handle levels, handle tensors, handle layouts,
              handle slabs, handle wants_gradient, uint64_t seed, bool tf32) {
  const auto& program = nb::cast<const Program&>(self);
  auto& cache = nb::cast<SlabCache&>(slabs);
  Call call(name);
  Inputs inputs{call.input("the input", features), {}, {}, {}, {}, seed, tf32, 2};
  for (const handle level : levels) inputs.levels.push_back(level_of(call, level));
  Operands operands(call, program, tensors, layouts);
  for (const handle wanted : wants_gradient)
    inputs.wants_gradient.push_back(nb::cast<bool>(wanted));

  std::unique_ptr<Tape> tape;
  if (!inputs.wants_gradient.empty()) {
    tape = std::make_unique<Tape>();
    tape->program = nb::borrow(self);
    tape->slabs = nb::borrow(slabs);
    tape->levels = nb::borrow(levels);
    tape->layouts = nb::borrow(layouts);
  }
  Outputs outputs = call.run([&](const Context& context) {
    const Operation op(context, name);
    inputs.describe_operands = [&] { return operands.describe(op); };
    if (!tape) return program.run(op, cache, inputs);
    return tape->frame.emplace(op, program, cache, inputs).forward(op, inputs);
  });
  if (tape) tape->stored_shapes = operands.take_stored_shapes();
  nb::list results;
  for (Array& result : outputs.results) results.append(call.output(std::move(result)));
  nb::list made;
  for (OwnedLevel& level : outputs.levels) made.append(call.outputs(level.cells, level.boundaries));
  return nb::make_tuple(results, made, std::move(tape));
}

nb::list differentiable(const Tape& tape) {
  nb::list flags;
  for (const int node : nb::cast<const Program&>(tape.program).graph().results) {
    flags.append(tape.frame->is_differentiable(node));
  }
  return flags;
}

const std::vector<int>& places_read(const Tape& tape) {
  return nb::cast<const Program&>(tape.program).schedule().backward_operands;
}

/// Takes the operands at `places_read`. Returns the gradient of the features and then of each
/// operand, or None.
nb::list backward(Tape& tape, handle result_grads, handle tensors, bool keep) {
  Call call(name);
  call.input("the input", tape.levels[0][0]);
  std::vector<std::optional<View>> grads;
  for (const handle grad : result_grads) grads.push_back(call.optional_input("a gradient", grad));
  Operands operands(call, nb::cast<const Program&>(tape.program), tensors, tape.layouts);
  const std::vector<int>& places = places_read(tape);
  const Gradients gradients = call.run([&](const Context& context) {
    const Operation op(context, name);
    const std::span<const View> views = operands.describe(op, &places);
    const std::scoped_lock lock(tape.mutex);
    return tape.frame->backward(op, views, grads, keep, tape.stored_shapes);
  });
  const auto output = [&](const Value& grad) {
    return grad ? call.output(std::move(*grad)) : nb::none();
  };
  nb::list all;
  all.append(output(gradients.features));
  for (const Value& grad : gradients.operands) all.append(output(grad));
  return all;
}

void bind_engine(nb::module_& module) {
  nb::class_<SlabCache>(module, "SlabCache").def(nb::init<>());
  nb::class_<Program> program(module, "Program");
  program
      .def(
          "__init__",
          [](Program* self, std::string_view graph) {
            new (self) Program(parse_graph(name, graph));
          },
          nb::arg("graph"))
      .def_prop_ro("steps", [](const Program& self) { return self.schedule().steps.size(); });
  bind(program, "run", run, "features", nb::kw_only(), "levels", "operands", "layouts", "slabs",
       "wants_gradient", "seed", "tf32");
  nb::class_<Tape> tape(module, "Tape");
  tape.def_prop_ro("differentiable", differentiable).def_prop_ro("places_read", places_read);
  bind(tape, "backward", backward, "result_grads", nb::kw_only(), "operands", "keep");
}

const Subject subject(bind_engine);

}  // namespace
}  // namespace plait::python
