// Error messages: "operation: what was wanted, got what came".
#pragma once

#include <sstream>
#include <string>

#include "plait/error.hpp"
#include "plait/view.hpp"

namespace plait::detail {

/// A size, printed as "1.5 GB".
struct Bytes {
  double count;
};

std::ostream& operator<<(std::ostream& out, DType dtype);
std::ostream& operator<<(std::ostream& out, Device device);
std::ostream& operator<<(std::ostream& out, const Dims& dims);
std::ostream& operator<<(std::ostream& out, Bytes bytes);

/// Throws `Exception`, with the operation's name and then `parts` as its message.
template <class Exception = ValueError, class... Parts>
[[noreturn, gnu::cold]] void fail(const char* operation, const Parts&... parts) {
  std::ostringstream out;
  out << operation << ": ";
  (out << ... << parts);
  throw Exception(out.str());
}

}  // namespace plait::detail
