// How types, devices, shapes and sizes are printed in error messages.
#include "core/message.hpp"

#include <array>
#include <cmath>

namespace plait::detail {

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

std::ostream& operator<<(std::ostream& out, Device device) {
  return device.is_cuda() ? out << "cuda:" << device.index() : out << "cpu";
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '[';
  for (int axis = 0; axis < dims.size(); ++axis) out << (axis > 0 ? ", " : "") << dims[axis];
  return out << ']';
}

std::ostream& operator<<(std::ostream& out, Bytes bytes) {
  constexpr std::array units{"bytes", "kB", "MB", "GB", "TB"};
  std::size_t unit = 0;
  for (; bytes.count >= 1000 && unit + 1 < units.size(); ++unit) bytes.count /= 1000;
  return out << std::round(bytes.count * 10) / 10 << ' ' << units[unit];
}

}  // namespace plait::detail
