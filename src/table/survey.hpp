// One pass over a text table, for what must be known before its rows are parsed.
#pragma once

#include <cstdint>
#include <string_view>

namespace plait::detail::table {

struct Survey {
  std::int64_t line_feeds = 0;
  /// Whether a carriage return has no line feed after it, and so ends a line by itself.
  bool has_lone_return = false;
  /// Whether a line has an odd number of quotes, as it does if a quoted cell spans lines.
  bool has_open_quote = false;
};

Survey survey(int threads, std::string_view text);

std::int64_t count_line_feeds(std::string_view text);

}  // namespace plait::detail::table
