// Bindings that parse and print the entries of Matrix Market and FROSTT files. Their one caller,
// plait/sparse/_io/text.py, passes contiguous arrays of the right types.
#include "sparse/io/lines.hpp"
#include "subjects.hpp"

namespace plait::python {
namespace {

using detail::Operation;
using nb::handle;

nb::tuple parse(handle text, handle extents, int64_t base, handle dtype, int64_t first_line,
                int64_t declared) {
  Call call("from_file");
  const View bytes = call.input("text", text);
  const detail::sparse_ops::LineLayout layout{call.integers("extents", extents), base,
                                              call.dtype("dtype", dtype), first_line, declared};
  detail::sparse_ops::ParsedLines lines = call.run([&](const Context& context) {
    const std::string_view characters(static_cast<const char*>(bytes.data()), bytes.size());
    return parse_lines(Operation(context, call.name()), characters, layout);
  });
  return call.outputs(lines.coordinates, lines.values);
}

nb::bytes format(handle coordinates, handle values) {
  Call call("to_file");
  const View indices = call.input("coordinates", coordinates);
  const View numbers = call.input("values", values);
  const std::string text = call.run([&](const Context& context) {
    return detail::sparse_ops::format_lines(Operation(context, call.name()), indices, numbers);
  });
  return nb::bytes(text.data(), text.size());
}

void bind_lines(nb::module_& module) {
  bind(module, "parse_lines", parse, "text", nb::kw_only(), "extents", "base", "dtype",
       "first_line", "declared");
  bind(module, "format_lines", format, "coordinates", "values");
}

const Subject subject(bind_lines);

}  // namespace
}  // namespace plait::python
