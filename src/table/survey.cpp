// Counting a text's line ends and quotes. A task owns a piece of whole lines.
#include "table/survey.hpp"

#include <cstring>

#include "primitives/cpu/parallel.hpp"
#include "primitives/cpu/text_pieces.hpp"

namespace plait::detail::table {
namespace {

/// Counts the places below `size` that match. Counters of one byte let the loop be vectorised.
template <class Matches>
int64_t count_places(size_t size, const Matches& matches) {
  constexpr size_t run = 240;
  int64_t total = 0;
  for (size_t first = 0; first < size; first += run) {
    uint8_t count = 0;
    for (size_t at = first; at < min(size, first + run); ++at) count += matches(at);
    total += count;
  }
  return total;
}

bool has_lone_return(std::string_view text) {
  if (text.find('\r') == text.npos) return false;
  const auto is_lone = [text](size_t at) {
    return static_cast<int>(text[at] == '\r') & static_cast<int>(text[at + 1] != '\n');
  };
  return text.back() == '\r' || count_places(text.size() - 1, is_lone) > 0;
}

constexpr uint64_t each_byte = 0x0101010101010101;

/// Returns a word whose bytes have their lowest bit set where those of `word` equal `character`.
uint64_t bytes_equal(uint64_t word, char character) {
  word ^= each_byte * character;
  return ~(((word & 0x7F * each_byte) + 0x7F * each_byte) | word) >> 7 & each_byte;
}

/// Goes eight bytes at a time. A multiplication gives each byte the number of quotes up to it.
bool has_open_quote(std::string_view text) {
  size_t at = text.find('"');
  if (at == text.npos) return false;
  uint64_t quotes = 0;
  uint64_t open = 0;
  const auto take = [&](uint64_t word) {
    const uint64_t before = bytes_equal(word, '"') * each_byte;
    open |= (before ^ -(quotes & 1)) & bytes_equal(word, '\n');
    quotes += before >> 56;
  };
  for (uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    take(word);
  }
  for (; at < text.size(); ++at) take(static_cast<uint8_t>(text[at]));
  return open != 0 || quotes % 2 != 0;
}

}  // namespace

int64_t count_line_feeds(std::string_view text) {
  return count_places(text.size(), [text](size_t at) { return text[at] == '\n'; });
}

Survey survey(int threads, std::string_view text) {
  const auto pieces = cpu::text_pieces(text);
  std::vector<Survey> parts(pieces.size());
  cpu::parallel_tasks(threads, std::ssize(pieces), [&](int64_t task, int) {
    const std::string_view piece = pieces[task];
    parts[task] = {count_line_feeds(piece), has_lone_return(piece), has_open_quote(piece)};
  });
  Survey whole;
  for (const Survey& part : parts) {
    whole.line_feeds += part.line_feeds;
    whole.has_lone_return |= part.has_lone_return;
    whole.has_open_quote |= part.has_open_quote;
  }
  return whole;
}

}  // namespace plait::detail::table
