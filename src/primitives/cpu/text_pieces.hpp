// Cutting text into pieces of whole lines, so that threads can parse them side by side.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace plait::detail::cpu {

/// Returns pieces of about 256 kB that make up `text`. All but the last end in a line feed.
inline std::vector<std::string_view> text_pieces(std::string_view text) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 18;
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n', piece_bytes), text.size() - 1) + 1;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end);
  }
  return pieces;
}

}  // namespace plait::detail::cpu
