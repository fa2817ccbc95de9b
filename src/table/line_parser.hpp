// The fields of one line of a text table.
#pragma once

#include <algorithm>
#include <limits>

#include "table/decimal.hpp"
#include "table/rows.hpp"

namespace plait::detail::table {

/// Reads those lines of a text that end in a line feed, which is what stops each of its loops.
class LineParser {
 public:
  LineParser(const RowLayout& layout, std::string_view text)
      : layout_(layout),
        limit_(text.data() + text.size()),
        separator_(layout.separator),
        bare_decimal_(layout.decimal == layout.separator ? '\0' : layout.decimal) {}

  /// Tells the kind of the line at `line`. If it is plain, this has written its numbers and labels,
  /// and `end` is at its line feed. A label keeps the pairs of quotes within it.
  PLAIT_INLINE LineKind parse(const char* line, double* numbers, std::string_view* labels,
                              const char*& end) const {
    const char* at = line;
    while (is_blank(*at)) ++at;
    if (*at == '#' || *at == '%' || (*at == '/' && at[1] == '/')) return LineKind::other;
    if (*at == '\n') return LineKind::blank;

    const bool* const is_label = layout_.is_label.data();
    const auto width = std::ssize(layout_.is_label);
    int64_t fields = 0;
    int64_t filled = 0;  // the numbers that are not empty
    for (at = line;; ++at) {
      while (*at == ' ' || (*at == '\t' && separator_ == ' ')) ++at;
      if (separator_ == ' ' && is_line_end(*at)) break;
      const bool wants_number = fields < width && !is_label[fields];
      const char* const after =
          wants_number ? read_decimal(at, limit_, bare_decimal_, *numbers) : nullptr;
      if (after != nullptr && (*after == separator_ || *after == '\n' || *after == '\r')) {
        at = after;
        ++filled;
      } else {
        std::string_view field;
        at = next_field(at, field);
        if (at == nullptr) return unless_blank(line);
        if (wants_number) {
          if (!read_number(field, *numbers)) return unless_blank(line);
          filled += static_cast<int64_t>(!field.empty());
        } else if (fields < width) {
          *labels++ = field;
        } else if (!field.empty()) {
          return unless_blank(line);
        }
      }
      numbers += static_cast<int>(wants_number);
      ++fields;
      if (is_line_end(*at)) break;
    }

    end = at + static_cast<int>(*at == '\r');
    if (*end != '\n' || fields < layout_.least || (layout_.counted && filled < 2) ||
        (filled == 0 && std::none_of(line, end, is_content))) {
      return unless_blank(line);
    }
    for (; fields < width; ++fields) {
      if (is_label[fields]) {
        *labels++ = {};
      } else {
        *numbers++ = not_a_number;
      }
    }
    return LineKind::plain;
  }

 private:
  static constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

  static bool is_blank(char c) { return c == ' ' || c == '\t'; }
  static bool is_line_end(char c) { return c == '\n' || c == '\r'; }
  static bool is_filler(char c) {
    return std::string_view(" \t\r,;|\"").find(c) != std::string::npos;
  }
  /// Whether a character certainly makes its line more than blank.
  static bool is_content(char c) { return c > ' ' && c <= '~' && !is_filler(c); }

  /// Returns the kind of a line that is not plain.
  static LineKind unless_blank(const char* line) {
    while (is_filler(*line)) ++line;
    return *line == '\n' ? LineKind::blank : LineKind::other;
  }

  bool ends_field(char c) const {
    return c == separator_ || is_line_end(c) || (c == '\t' && separator_ == ' ');
  }

  /// Finds the field at `at`, without its quotes and outer blanks, and returns the place of the
  /// separator or line end after it. It returns null if the field's quotes are unusual.
  const char* next_field(const char* at, std::string_view& field) const {
    const char* begin = at;
    const char* end = nullptr;
    if (*at == '"') {
      for (begin = ++at; *at != '"' || at[1] == '"'; at += *at == '"' ? 2 : 1) {
        if (is_line_end(*at) || (*at == '\t' && separator_ == ' ')) return nullptr;
      }
      end = at++;
      while (!ends_field(*at) && is_blank(*at)) ++at;
      if (!ends_field(*at)) return nullptr;
    } else {
      for (; !ends_field(*at); ++at) {
        if (*at == '"') return nullptr;
      }
      end = at;
    }
    while (begin < end && is_blank(*begin)) ++begin;
    while (begin < end && is_blank(end[-1])) --end;
    field = {begin, static_cast<size_t>(end - begin)};
    return at;
  }

  bool read_number(std::string_view field, double& value) const {
    const char* const begin = field.data();
    const char* const end = begin + field.size();
    const char decimal = *end == separator_ ? bare_decimal_ : layout_.decimal;
    if (!field.empty() && read_decimal(begin, limit_, decimal, value) == end) return true;
    value = not_a_number;
    if (field.empty() || std::ranges::count(layout_.missing, field) > 0) return true;
    // What is left that ends in a letter is a spelling of infinity or NaN.
    if (field.back() < 'A') return false;
    const auto [last, error] = std::from_chars(begin, end, value);
    return last == end && error == std::errc{};
  }

  const RowLayout& layout_;
  const char* limit_;
  char separator_;
  /// The decimal mark of a number with no quotes, which the separator cannot be.
  char bare_decimal_;
};

}  // namespace plait::detail::table
