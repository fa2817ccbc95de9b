// The parser of formats:
//
//   format     = "[" names "]" "->" "(" [level {"," level}] ")"
//   level      = (expression | "(" expression ")") ":" kind
//   expression = name [("//" | "%") integer | ("+" | "-") name]
//   kind       = word ["(" argument ")"] | "(" word "," argument ")"
//   argument   = properties | integer | "True" | "False"
//
// A word is `dense`, `DENSE`, `LevelFormat.DENSE` or `<LevelFormat.DENSE>`.
#include <algorithm>
#include <charconv>

#include "sparse/format/format.hpp"

namespace plait::sparse {
namespace {

using Kind = Expression::Kind;

constexpr size_t max_bytes = size_t{1} << 20;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  TensorFormat format() {
    expect("[");
    list("]", [&] { names_.emplace_back(name("a dimension")); });
    expect("->");
    expect("(");
    std::vector<Level> levels;
    list(")", [&] { levels.push_back(level()); });
    if (skip_spaces() < text_.size()) fail("the end of the text");
    return {names_, levels};
  }

 private:
  template <class Exception = ValueError>
  [[noreturn]] void fail(const std::string& wanted) const {
    const auto is_continuation = [](char c) { return (c & 0xC0) == 0x80; };  // of UTF-8
    size_t end = std::min(at_ + 24, text_.size());
    while (end < text_.size() && is_continuation(text_[end])) ++end;
    const auto column = at_ + 1 - std::ranges::count_if(text_.substr(0, at_), is_continuation);
    std::string got(text_.substr(at_, end - at_));
    std::ranges::replace_if(got, [](unsigned char c) { return c < ' '; }, ' ');
    detail::fail<Exception>("TensorFormat.parse", "expected ", wanted, " at column ", column,
                            ", got ", got.empty() ? "the end of the text" : "'" + got + "'");
  }

  size_t skip_spaces() {
    return at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
  }

  bool accept(std::string_view token) {
    if (!text_.substr(skip_spaces()).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void expect(const std::string& token) {
    if (!accept(token)) fail("'" + token + "'");
  }

  template <class Item>
  void list(const std::string& close, const Item& item) {
    for (int count = 0; !accept(close); ++count) {
      if (count > TensorFormat::max_levels) fail<TypeError>("at most 32 items");
      item();
      if (accept(close)) return;
      if (!accept(",")) fail("',' or '" + close + "'");
    }
  }

  bool at_digit() { return skip_spaces() < text_.size() && text_[at_] >= '0' && text_[at_] <= '9'; }

  std::string_view name(const char* wanted) {
    if (at_digit()) fail(wanted);
    const size_t begin = at_;
    const auto belongs = [](unsigned char c) {
      return c >= 0x80 || c == '_' || std::isalnum(c) != 0;
    };
    while (at_ < text_.size() && belongs(text_[at_])) ++at_;
    if (at_ == begin) fail(wanted);
    return text_.substr(begin, at_ - begin);
  }

  template <class Integer>
  Integer integer() {
    Integer value = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + skip_spaces(), text_.data() + text_.size(), value);
    if (error != std::errc{})
      fail(error == std::errc::invalid_argument ? "an integer" : "a smaller integer");
    at_ = end - text_.data();
    return value;
  }

  int dimension() {
    const size_t begin = skip_spaces();
    const auto found = std::ranges::find(names_, name("a dimension"));
    if (found != names_.end()) return static_cast<int>(found - names_.begin());
    at_ = begin;
    fail<TypeError>("a declared dimension");
  }

  template <size_t Count>
  int word(const std::string& type, const std::array<const char*, Count>& words) {
    const size_t begin = skip_spaces();
    const bool angled = accept("<");
    accept(type + ".");
    std::string wanted = "a " + type;
    std::string got(name(wanted.c_str()));
    std::ranges::transform(got, got.begin(), [](unsigned char c) { return std::toupper(c); });
    const auto found = std::ranges::find(words, got);
    if (found == words.end()) {
      at_ = begin;
      for (const char* known : words) wanted.append(known == words[0] ? " (" : ", ").append(known);
      fail(wanted + ")");
    }
    if (angled) expect(">");
    return static_cast<int>(found - words.begin());
  }

  std::optional<Kind> operation() {
    if (accept("//")) return Kind::quotient;
    if (accept("%")) return Kind::remainder;
    if (accept("+")) return Kind::sum;
    return accept("-") ? std::optional(Kind::difference) : std::nullopt;
  }

  void refuse_nesting() {
    const size_t begin = skip_spaces();
    if (!operation()) return;
    at_ = begin;
    fail<TypeError>("':', since expressions do not nest,");
  }

  Expression expression() {
    const bool enclosed = accept("(");
    Expression result = Expression::plain(dimension());
    if (const auto kind = operation()) {
      result.kind = *kind;
      result.operand = result.is_diagonal() ? dimension() : integer<int64_t>();
    }
    refuse_nesting();
    if (enclosed) expect(")");
    refuse_nesting();
    return result;
  }

  /// Reads a level's number, or RANGE's True or False, and returns whether one came next.
  bool accept_argument(Level& level) {
    if (level.format == LevelFormat::range) {
      level.compact = accept("False") || accept("false") || accept("FALSE");
      if (level.compact || accept("True") || accept("true") || accept("TRUE")) return true;
      fail("True or False");
    }
    if (!at_digit() && !text_.substr(at_).starts_with('-')) return false;
    if (level.format == LevelFormat::structured) {
      level.count = integer<int64_t>();
    } else if (level.format == LevelFormat::const_offset) {
      level.offset = integer<int64_t>();
    } else {
      level.bits = integer<int>();
    }
    return true;
  }

  Level level() {
    Level level{expression()};
    expect(":");
    const bool paired = accept("(");
    level.format =
        static_cast<LevelFormat>(word("LevelFormat", detail::sparse_ops::level_format_names));
    const auto property = [&] {
      level.properties.push_back(static_cast<LevelProperty>(
          word("LevelProperty", detail::sparse_ops::level_property_names)));
    };
    if (paired) expect(",");
    if (!paired && !accept("(")) return level;
    bool has_argument = false;
    list(")", [&] {
      if (has_argument) fail("')', since a level takes one argument,");
      has_argument = accept_argument(level);
      if (has_argument) return;
      if (accept("[")) {
        list("]", property);
      } else if (accept("(")) {
        list(")", property);
      } else {
        property();
      }
    });
    return level;
  }

  std::string_view text_;
  size_t at_ = 0;
  std::vector<std::string> names_;
};

}  // namespace

TensorFormat TensorFormat::parse(std::string_view text) {
  if (text.size() > max_bytes) {
    detail::fail("TensorFormat.parse", "text must have at most ", max_bytes, " bytes, got ",
                 text.size());
  }
  return Parser(text).format();
}

}  // namespace plait::sparse
