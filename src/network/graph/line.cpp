// The fields of one line of a graph's text. Messages never quote the text, which may be any bytes.
#include "network/graph/line.hpp"

#include <algorithm>
#include <cmath>

namespace plait::detail::network {
namespace {

template <class T>
bool parse(std::string_view text, T& value) {
  const char* first = text.data();
  const auto [end, error] = std::from_chars(first, first + text.size(), value);
  return error == std::errc{} && end == first + text.size();
}

}  // namespace

Line::Line(const char* owner, int64_t number, std::string_view text)
    : owner_(owner), number_(number), kind_(take_until(text, ' ')) {
  while (!text.empty()) {
    std::string_view field = take_until(text, ' ');
    const std::string_view key = take_until(field, '=');
    if (field.empty()) fail("a field has no value");
    fields_.push_back({key, field});
  }
}

bool Line::has(std::string_view key) const {
  return std::ranges::find(fields_, key, &Field::key) != fields_.end();
}

std::string_view Line::take(std::string_view key) {
  const auto found = std::ranges::find(fields_, key, &Field::key);
  if (found == fields_.end()) fail(key, " is missing");
  const std::string_view value = found->value;
  fields_.erase(found);
  return value;
}

std::vector<int64_t> Line::integers(std::string_view key, int64_t low, int64_t high) {
  std::vector<int64_t> values;
  for (std::string_view text = has(key) ? take(key) : ""; !text.empty();) {
    int64_t& value = values.emplace_back();
    if (!parse(take_until(text, ','), value) || value < low || value > high) {
      fail(key, " must hold integers from ", low, " to ", high);
    }
  }
  return values;
}

int64_t Line::integer(std::string_view key, int64_t low, int64_t high) {
  const std::vector<int64_t> values = integers(key, low, high);
  if (values.size() != 1) fail(key, " must be one integer");
  return values[0];
}

double Line::real(std::string_view key) {
  double value = 0;
  if (has(key) && (!parse(take(key), value) || std::isnan(value))) fail(key, " must be a number");
  return value;
}

std::vector<double> Line::lengths(std::string_view key) {
  std::vector<double> values;
  for (std::string_view text = take(key); !text.empty();) {
    double& value = values.emplace_back();
    if (!parse(take_until(text, ','), value) || !std::isfinite(value) || value <= 0) {
      fail(key, " must hold positive numbers");
    }
  }
  return values;
}

int Line::choice(std::string_view key, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, take(key));
  if (found == names.end()) fail(key, " has an unknown value");
  return static_cast<int>(found - names.begin());
}

void Line::finish() const {
  if (!fields_.empty()) fail("a field is unknown or repeated");
}

}  // namespace plait::detail::network
