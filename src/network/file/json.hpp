// A strict reader of JSON. The caller says what it expects next, so nothing nests deeper than the
// caller's own code. Messages never quote the text, which may be any bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plait::detail::network {

class JsonReader {
 public:
  /// Errors begin with `owner`, and say that `subject` is damaged.
  JsonReader(const char* owner, const char* subject, std::string_view text)
      : owner_(owner), subject_(subject), rest_(text) {}

  /// Calls `member(key)` for each member of an object, which must read the value.
  template <class Member>
  void object(const Member& member) {
    sequence('{', '}', [&] {
      std::string key = string();
      expect(':');
      member(std::move(key));
    });
  }
  /// Calls `element()` for each element of an array, which must read it.
  template <class Element>
  void array(const Element& element) {
    sequence('[', ']', element);
  }

  bool at_string() { return peek() == '"'; }
  std::string string();
  /// An integer from 0 up.
  std::int64_t count();
  /// A finite number.
  double real();
  /// Refuses anything but white space after the value.
  void finish();

  [[noreturn]] void fail(const char* reason) const;

 private:
  template <class Item>
  void sequence(char open, char close, const Item& item) {
    expect(open);
    if (accept(close)) return;
    do {
      item();
    } while (accept(','));
    expect(close);
  }

  /// The next character that is not white space, or 0 at the end.
  char peek();
  bool accept(char mark);
  void expect(char mark);
  char take();
  std::uint32_t code_unit();
  void append_escape(std::string& text);
  template <class T>
  T number();

  const char* owner_;
  const char* subject_;
  std::string_view rest_;
};

}  // namespace plait::detail::network
