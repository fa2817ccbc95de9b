// Bindings that parse text tables. Their one caller, plait/io/_text.py, passes contiguous arrays of
// the right types.
#include "subjects.hpp"
#include "table/rows.hpp"
#include "table/survey.hpp"

namespace plait::python {
namespace {

namespace table = detail::table;
using nb::handle;

std::string_view characters_of(const View& bytes) {
  return {static_cast<const char*>(bytes.data()), static_cast<size_t>(bytes.size())};
}

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::tuple survey(handle text) {
  Call call("reading a table");
  const View bytes = call.input("text", text);
  const table::Survey found = call.run([&](const Context& context) {
    return table::survey(context.threads(), characters_of(bytes));
  });
  return nb::make_tuple(found.line_feeds, found.has_lone_return, found.has_open_quote);
}

nb::tuple parse_rows(handle text, handle numbers, handle separator, handle decimal, handle is_label,
                     int64_t least, bool counted, handle missing) {
  Call call("reading a table");
  const View bytes = call.input("text", text);
  const View rows = call.writable("numbers", numbers);
  const View flags = call.input("is_label", is_label);
  table::RowLayout layout{*nb::str(separator).c_str(),
                          *nb::str(decimal).c_str(),
                          {flags.data<bool>(), static_cast<size_t>(flags.size())},
                          least,
                          counted,
                          {}};
  for (const handle word : missing) layout.missing.emplace_back(nb::str(word).c_str());
  table::ParsedRows parsed = call.run([&](const Context& context) {
    const detail::Operation op(context, call.name());
    return table::parse_rows(op, characters_of(bytes), layout, rows);
  });
  nb::list words;
  for (const std::string& column : parsed.words) words.append(bytes_of(column));
  return nb::make_tuple(call.output(std::move(parsed.kinds)), bytes_of(parsed.others), words,
                        call.output(std::move(parsed.codes)));
}

void bind_table(nb::module_& module) {
  bind(module, "survey_table", survey, "text");
  bind(module, "parse_table_rows", parse_rows, "text", "numbers", nb::kw_only(), "separator",
       "decimal", "is_label", "least", "counted", "missing");
}

const Subject subject(bind_table);

}  // namespace
}  // namespace plait::python
