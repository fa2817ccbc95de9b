// One line of a graph's text: `kind key=value key=1,2,3`.
#pragma once

#include <charconv>
#include <span>
#include <string_view>
#include <vector>

#include "core/message.hpp"

namespace plait::detail::network {

/// Each value is checked as it is taken, and `finish` refuses any that was not.
class Line {
 public:
  Line(const char* owner, int64_t number, std::string_view text);

  std::string_view kind() const { return kind_; }
  bool has(std::string_view key) const;

  /// Integers from `low` to `high`. The list is empty if the key is absent.
  std::vector<int64_t> integers(std::string_view key, int64_t low, int64_t high);
  int64_t integer(std::string_view key, int64_t low, int64_t high);
  /// The number of one of `count` things.
  int index(std::string_view key, size_t count) {
    return static_cast<int>(integer(key, 0, static_cast<int64_t>(count) - 1));
  }
  /// 0 or 1, and false if the key is absent.
  bool flag(std::string_view key) { return has(key) && integer(key, 0, 1) == 1; }
  /// Any number but NaN, and 0 if the key is absent.
  double real(std::string_view key);
  /// Positive, finite numbers.
  std::vector<double> lengths(std::string_view key);
  /// The place of the value among `names`.
  int choice(std::string_view key, std::span<const std::string_view> names);

  void finish() const;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    detail::fail(owner_, "line ", number_, " of the graph is damaged: ", parts...);
  }

 private:
  struct Field {
    std::string_view key;
    std::string_view value;
  };

  std::string_view take(std::string_view key);

  const char* owner_;
  int64_t number_;
  std::string_view kind_;
  std::vector<Field> fields_;
};

/// Removes the text up to the next separator, and the separator, from `text`, and returns the
/// first.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(first.size() + (first.size() < text.size() ? 1 : 0));
  return first;
}

}  // namespace plait::detail::network
