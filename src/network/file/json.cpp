// JsonReader's strings and numbers.
#include "network/file/json.hpp"

#include <algorithm>
#include <charconv>

#include "core/message.hpp"

namespace plait::detail::network {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  constexpr std::uint32_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  int following = 0;
  for (const std::uint32_t limit : {0x80U, 0x800U, 0x10000U}) following += code >= limit ? 1 : 0;
  text += static_cast<char>(leads[following] | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80 | (code >> (6 * following) & 0x3F));
}

}  // namespace

void JsonReader::fail(const char* reason) const {
  detail::fail(owner_, "the file is damaged: ", subject_, ' ', reason);
}

char JsonReader::peek() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  return rest_.empty() ? '\0' : rest_.front();
}

bool JsonReader::accept(char mark) {
  if (peek() != mark) return false;
  rest_.remove_prefix(1);
  return true;
}

void JsonReader::expect(char mark) {
  if (!accept(mark)) fail("is not JSON of the expected form");
}

void JsonReader::finish() {
  peek();
  if (!rest_.empty()) fail("goes on after its end");
}

char JsonReader::take() {
  if (rest_.empty()) fail("ends within a string");
  const char next = rest_.front();
  rest_.remove_prefix(1);
  return next;
}

std::uint32_t JsonReader::code_unit() {
  const char digits[] = {take(), take(), take(), take()};
  std::uint32_t code = 0;
  if (std::from_chars(digits, digits + 4, code, 16).ptr != digits + 4) fail("has a bad escape");
  return code;
}

void JsonReader::append_escape(std::string& text) {
  constexpr std::string_view letters = "\"\\/bfnrt";
  constexpr std::string_view meanings = "\"\\/\b\f\n\r\t";
  const char letter = take();
  if (const std::size_t place = letters.find(letter); place != std::string_view::npos) {
    text += meanings[place];
    return;
  }
  if (letter != 'u') fail("has a bad escape");
  std::uint32_t code = code_unit();
  if (code >= 0xD800 && code < 0xE000) {  // one half of a surrogate pair
    if (code >= 0xDC00 || take() != '\\' || take() != 'u') fail("has a bad escape");
    const std::uint32_t low = code_unit();
    if (low < 0xDC00 || low >= 0xE000) fail("has a bad escape");
    code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }
  append_utf8(text, code);
}

std::string JsonReader::string() {
  expect('"');
  std::string text;
  for (char next = take(); next != '"'; next = take()) {
    if (static_cast<unsigned char>(next) < ' ') fail("has a control character in a string");
    if (next == '\\') {
      append_escape(text);
    } else {
      text += next;
    }
  }
  return text;
}

template <class T>
T JsonReader::number() {
  peek();
  const std::size_t length = std::min(rest_.find_first_not_of("0123456789+-.eE"), rest_.size());
  const char* first = rest_.data();
  T value{};
  const auto [end, error] = std::from_chars(first, first + length, value);
  if (error != std::errc{} || end != first + length) fail("has a bad number");
  rest_.remove_prefix(length);
  return value;
}

std::int64_t JsonReader::count() {
  if (peek() == '-') fail("has a negative count");
  return number<std::int64_t>();
}

double JsonReader::real() { return number<double>(); }

}  // namespace plait::detail::network
