// Bindings of the network engine, for plait.nn.compile.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

#include <mutex>

#include "levels.hpp"
#include "network/frame.hpp"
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
  std::optional<Frame> frame;
  std::mutex mutex;
};

std::vector<View> views_of(TrackedInputs& tracked, handle operands) {
  std::vector<View> views;
  views.reserve(nb::len(operands));
  for (const handle operand : operands) views.push_back(tracked.view("the weights", operand));
  return views;
}

/// Returns the results, the exported levels, and with `wants_gradient` a tape.
nb::tuple run(handle self, handle features, handle levels, handle operands, handle slabs,
              handle wants_gradient, uint64_t seed, bool tf32) {
  const auto& program = nb::cast<const Program&>(self);
  auto& cache = nb::cast<SlabCache&>(slabs);
  Call call(name);
  Inputs inputs{call.input("the input", features), {}, {}, {}, {}, seed, tf32};
  for (const handle level : levels) inputs.levels.push_back(level_of(call, level));
  TrackedInputs tracked(call);
  const std::vector<View> views = views_of(tracked, operands);
  inputs.operands = views;
  for (const handle wanted : wants_gradient)
    inputs.wants_gradient.push_back(nb::cast<bool>(wanted));

  std::unique_ptr<Tape> tape;
  if (!inputs.wants_gradient.empty()) {
    tape = std::make_unique<Tape>();
    tape->program = nb::borrow(self);
    tape->slabs = nb::borrow(slabs);
    tape->levels = nb::borrow(levels);
  }
  Outputs outputs = call.run([&](const Context& context) {
    const Operation op(context, name);
    if (!tape) return program.run(op, cache, inputs);
    return tape->frame.emplace(op, program, cache, inputs).forward(op, inputs);
  });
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

/// Returns the gradient of the features and then of each operand, or None.
nb::list backward(Tape& tape, handle result_grads, handle operands, bool keep) {
  Call call(name);
  call.input("the input", tape.levels[0][0]);
  std::vector<std::optional<View>> grads;
  for (const handle grad : result_grads) grads.push_back(call.optional_input("a gradient", grad));
  TrackedInputs tracked(call);
  const std::vector<View> views = views_of(tracked, operands);
  Gradients gradients = call.run([&](const Context& context) {
    const std::scoped_lock lock(tape.mutex);
    return tape.frame->backward({context, name}, views, grads, keep);
  });
  nb::list all;
  all.append(call.output(std::move(gradients.features)));
  for (std::optional<Array>& grad : gradients.operands) all.append(call.output(std::move(grad)));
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
  bind(program, "run", run, "features", nb::kw_only(), "levels", "operands", "slabs",
       "wants_gradient", "seed", "tf32");
  nb::class_<Tape> tape(module, "Tape");
  tape.def_prop_ro("differentiable", differentiable);
  bind(tape, "backward", backward, "result_grads", nb::kw_only(), "operands", "keep");
}

const Subject subject(bind_engine);

}  // namespace
}  // namespace plait::python
