// The lines of Matrix Market and FROSTT files: an entry's indices, then its value.
//
// SciPy's reader stops at the first character that it does not know, and so
// takes "1,5" and "1.5D+03" for 1 and 1.5. This one reads a whole field or names the line.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/operation.hpp"

namespace plait::detail {

struct LineLayout {
  /// One for each index.
  Dims extents;
  /// What the first row is called.
  int64_t base;
  /// int64, float64 or complex128. Without one, a line has no value, or the value 1.
  std::optional<DType> dtype;
  /// The number of the text's first line in its file.
  int64_t first_line;
  /// How many entries a header promised, or -1.
  int64_t declared;
};

struct ParsedLines {
  /// int64 [entries, indices], counting from 0.
  Array coordinates;
  std::optional<Array> values;
};

/// Blank lines are skipped, and # or % begins a comment. Messages name the line, not the operation.
ParsedLines parse_lines(const Operation& op, std::string_view text, const LineLayout& layout);

/// From packed arrays like those above. Indices count from 1, and each number reads back exactly.
std::string format_lines(const Operation& op, const View& coordinates, const View& values);

}  // namespace plait::detail
