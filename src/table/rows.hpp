// The plain rows of a text table. python/plait/io/_text.py finds the layout, and has the rules for
// every line. This reads the lines for which those rules are simple, and hands back the others.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/operation.hpp"

namespace plait::detail::table {

struct RowLayout {
  /// A space stands for any run of spaces and tabs.
  char separator;
  char decimal;
  /// For each column, whether it holds labels. The others hold numbers.
  std::span<const bool> is_label;
  /// The fewest fields of a row. Those that it lacks are empty.
  int64_t least;
  /// Whether a lone integer may be a count of rows.
  bool counted;
  /// What stands for NaN, besides an empty field.
  std::vector<std::string> missing;
};

enum class LineKind : uint8_t { plain, blank, other };

struct ParsedRows {
  /// uint8 [lines]: each line's LineKind.
  Array kinds;
  /// The lines of the kind `other`, each with a line feed after it.
  std::string others;
  /// For each column of labels, its words, each with a line feed after it. They may repeat.
  std::vector<std::string> words;
  /// int64 [columns of labels, lines]: the place of each plain line's label among those words.
  Array codes;
};

/// Parses lines that end in LF or CR LF. A plain line's numbers go to the row of `numbers` that has
/// the line's place. That array is packed float64, with a row for each line or more.
ParsedRows parse_rows(const Operation& op, std::string_view text, const RowLayout& layout,
                      const View& numbers);

}  // namespace plait::detail::table
