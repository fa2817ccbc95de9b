// Parsing the plain rows of a text table. A task owns a piece of whole lines. It encodes each of
// its columns of labels by a dictionary, so that Python makes a string only for each distinct word.
#include "table/rows.hpp"

#include <bit>
#include <numeric>

#include "primitives/cpu/parallel.hpp"
#include "primitives/cpu/text_pieces.hpp"
#include "table/line_parser.hpp"
#include "table/survey.hpp"

namespace plait::detail::table {
namespace {

/// Gives each distinct label a number, by a hash table with linear probing.
class Dictionary {
 public:
  explicit Dictionary(int64_t most) : slots_(std::bit_ceil<uint64_t>(2 * most + 1)) {}

  /// Returns the label's number, from 0.
  int64_t code_of(std::string_view label) {
    size_t slot = std::hash<std::string_view>{}(label) & (slots_.size() - 1);
    for (; slots_[slot] != 0; slot = (slot + 1) & (slots_.size() - 1)) {
      if (labels_[slots_[slot] - 1] == label) return slots_[slot] - 1;
    }
    labels_.push_back(label);
    slots_[slot] = static_cast<int32_t>(labels_.size());
    return size() - 1;
  }

  int64_t size() const { return std::ssize(labels_); }

  /// Returns the labels as lines, with one quote for each pair.
  std::string words() const {
    std::string text;
    for (std::string_view label : labels_) {
      for (size_t quote = 0; (quote = label.find('"')) != label.npos;) {
        text += label.substr(0, quote + 1);
        label.remove_prefix(quote + 2);
      }
      text.append(label).push_back('\n');
    }
    return text;
  }

 private:
  /// One more than a label's number, or 0 for a free slot.
  std::vector<int32_t> slots_;
  std::vector<std::string_view> labels_;
};

/// What a task keeps besides its numbers. Its codes count from its own first word.
struct Piece {
  std::vector<int32_t> plain_lines;
  std::string others;
  std::vector<std::string> words;
  std::vector<int64_t> word_counts;
};

/// Where a task writes: the places of its first line in the results.
struct Targets {
  double* numbers;
  LineKind* kinds;
  int64_t* codes;
  /// The step from one column's codes to the next's.
  int64_t all_lines;
};

Piece parse_piece(std::string_view text, int64_t lines, const RowLayout& layout, int64_t labels,
                  const Targets& to) {
  Piece piece;
  const LineParser parser(layout, text);
  const int64_t numeric = std::ssize(layout.is_label) - labels;
  std::vector<std::string_view> cells(labels);
  std::vector<std::string_view> found;  // [plain lines, labels]
  for (int64_t line = 0; line < lines; ++line) {
    const char* const begin = text.data();
    const char* end = nullptr;
    // The parser stops at a line feed, so a last line that lacks one is not for it.
    const bool is_ended = line + 1 < lines || text.back() == '\n';
    const LineKind kind = is_ended
                              ? parser.parse(begin, to.numbers + line * numeric, cells.data(), end)
                              : LineKind::other;
    const size_t size = kind == LineKind::plain ? end - begin : text.find('\n');
    to.kinds[line] = kind;
    if (kind == LineKind::other) piece.others.append(text.substr(0, size)).push_back('\n');
    if (kind == LineKind::plain && labels > 0) {
      piece.plain_lines.push_back(static_cast<int32_t>(line));
      for (const std::string_view label : cells) found.push_back(label);
    }
    if (is_ended) text.remove_prefix(size + 1);
  }

  for (int64_t column = 0; column < labels; ++column) {
    Dictionary dictionary(std::ssize(piece.plain_lines));
    int64_t* const codes = to.codes + column * to.all_lines;
    for (int64_t row = 0; const int32_t line : piece.plain_lines) {
      codes[line] = dictionary.code_of(found[row++ * labels + column]);
    }
    piece.words.push_back(dictionary.words());
    piece.word_counts.push_back(dictionary.size());
  }
  return piece;
}

}  // namespace

ParsedRows parse_rows(const Operation& op, std::string_view text, const RowLayout& layout,
                      const View& numbers) {
  const auto texts = cpu::text_pieces(text);
  const auto count = std::ssize(texts);
  std::vector<int64_t> starts(count + 1);
  cpu::parallel_tasks(op.threads(), count, [&](int64_t task, int) {
    starts[task] = count_line_feeds(texts[task]) + (texts[task].back() == '\n' ? 0 : 1);
  });
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});

  const int64_t lines = starts.back();
  const int64_t labels = std::count(layout.is_label.begin(), layout.is_label.end(), true);
  const int64_t numeric = std::ssize(layout.is_label) - labels;
  if (!numbers.is_contiguous() || numbers.size() < lines * numeric) {
    op.fail("numbers must be packed, with ", lines, " rows of ", numeric, ", got ",
            numbers.shape());
  }
  ParsedRows result{op.result(DType::uint8, {lines}),
                    {},
                    std::vector<std::string>(labels),
                    op.result(DType::int64, {labels, lines})};
  const Targets all{numbers.mutable_data<double>(),
                    static_cast<LineKind*>(result.kinds.mutable_data()),
                    result.codes.mutable_data<int64_t>(), lines};
  std::vector<Piece> pieces(count);
  cpu::parallel_tasks(op.threads(), count, [&](int64_t task, int) {
    const int64_t first = starts[task];
    const Targets to{all.numbers + first * numeric, all.kinds + first,
                     labels > 0 ? all.codes + first : nullptr, lines};
    pieces[task] = parse_piece(texts[task], starts[task + 1] - first, layout, labels, to);
  });

  for (const Piece& piece : pieces) result.others += piece.others;
  for (int64_t column = 0; column < labels; ++column) {
    int64_t* const codes = all.codes + column * lines;
    for (int64_t task = 0, before = 0; task < count; ++task) {
      for (const int32_t line : pieces[task].plain_lines) codes[starts[task] + line] += before;
      result.words[column] += pieces[task].words[column];
      before += pieces[task].word_counts[column];
    }
  }
  return result;
}

}  // namespace plait::detail::table
