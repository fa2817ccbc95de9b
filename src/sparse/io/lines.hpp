// The lines of Matrix Market and FROSTT files: an entry's indices, then its value.
//
// SciPy's reader stops at the first character that it does not know, and so
// takes "1,5" and "1.5D+03" for 1 and 1.5. This one reads a whole field or names the line.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/operation.hpp"

namespace plait::detail::sparse_ops {

/// What the lines of a file are expected to hold.
struct LineLayout {
  /// The extent of each dimension. A line has one index for each.
  Dims extents;
  /// The index of the first row: 0 or 1.
  int64_t base;
  /// The values' type: int64, float64 or complex128. Without one, a line's value is absent or 1.
  std::optional<DType> dtype;
  /// The number of the text's first line in its file.
  int64_t first_line;
  /// How many entries a header promised, or -1.
  int64_t declared;
};

/// The entries that were read. There are no values if the layout has no type.
struct ParsedLines {
  /// int64 [entries, indices], counting from 0.
  Array coordinates;
  std::optional<Array> values;
};

/// Parses the entries. Blank lines are skipped, and # or % begins a comment. Errors name the line.
ParsedLines parse_lines(const Operation& op, std::string_view text, const LineLayout& layout);

/// Prints one line for each entry, from packed arrays like those of ParsedLines. Indices count from
/// 1, and numbers read back exactly.
std::string format_lines(const Operation& op, const View& coordinates, const View& values);

}  // namespace plait::detail::sparse_ops
