// The checks of a permutation's arguments: types, operators, overlap and axis labels.
#include <algorithm>
#include <cctype>
#include <utility>

#include "permute/operator_names.hpp"
#include "permute/permute.hpp"

namespace plait::detail {
namespace {

struct Range {
  uintptr_t first;
  uintptr_t end;
};

/// The addresses from a view's lowest element to past its highest.
Range range_of(const Operation& op, const char* argument, const View& view) {
  const auto address = reinterpret_cast<uintptr_t>(view.data());
  const int size = size_of(view.dtype());
  Range range{address, address + size};
  double reach = size;
  for (int k = 0; k < view.rank(); ++k) {
    const int64_t steps = view.shape()[k] - 1;
    const int64_t stride = view.strides()[k];
    reach += std::abs(static_cast<double>(steps) * static_cast<double>(stride)) * size;
    (stride < 0 ? range.first : range.end) += static_cast<uintptr_t>(steps) * stride * size;
  }
  // GPU kernels keep 48 bits of an offset. No machine has that much memory.
  if (reach >= 0x1p46) op.fail(argument, " spans ", Bytes{reach}, ", over the limit of 2^46 bytes");
  return range;
}

/// Refuses a view whose elements may share memory. Each axis must step over all the faster ones.
void expect_distinct_elements(const Operation& op, const char* argument, const View& view) {
  std::pair<int64_t, int64_t> axes[Dims::max_rank];
  int count = 0;
  for (int k = 0; k < view.rank(); ++k) {
    if (view.shape()[k] > 1) axes[count++] = {std::abs(view.strides()[k]), view.shape()[k]};
  }
  std::sort(axes, axes + count);
  int64_t span = 1;
  for (const auto& [stride, extent] : std::span(axes, count)) {
    if (stride < span) {
      op.fail(argument, " must not overlap itself, but has shape ", view.shape(), " and strides ",
              view.strides());
    }
    span += (extent - 1) * stride;
  }
}

bool converts(DType from, DType to) {
  if (from == to) return true;
  if (to >= DType::complex64) return from == DType::uint8 || from >= DType::float16;
  if (!is_floating(to)) return false;
  return from == DType::uint8 ||
         (is_floating(from) && (from == DType::float32 || to == DType::float32));
}

/// Refuses a factor that a result of `dtype` cannot take. Integers take only the `neutral` one.
void expect_factor(const Operation& op, const char* argument, std::complex<double> factor,
                   double neutral, DType dtype) {
  if (dtype < DType::complex64 && factor.imag() != 0) {
    op.fail(argument, " must be real for ", dtype, ", got ", factor);
  }
  if (dtype < DType::float16 && factor != neutral) {
    op.fail(argument, " must be ", neutral, " for ", dtype, ", got ", factor.real());
  }
}

std::string label_text(int64_t label, bool letters) {
  if (!letters || label > 127 || std::isgraph(static_cast<int>(label)) == 0) {
    return std::to_string(label);
  }
  return {'\'', static_cast<char>(label), '\''};
}

}  // namespace

void expect_supported(const char* operation, DType from, DType to, UnaryOp unary) {
  if (operator_name(unary) == nullptr) {
    fail(operation, "op must be a unary operator, got the number ", static_cast<int>(unary));
  }
  if (!converts(from, to)) {
    fail<TypeError>(operation, "cannot convert ", from, " to ", to,
                    "; float32 converts to and from any floating type, uint8 to any floating type, "
                    "and all of those and the complex types to a complex type");
  }
  const bool complex = from >= DType::complex64;
  if (unary == UnaryOp::identity || (!complex && to >= DType::float16)) return;
  if (complex && (unary == UnaryOp::conj || unary == UnaryOp::neg)) return;
  fail(operation, "op must be ", complex ? "identity, conj or neg" : "identity", " for ", from,
       ", got ", operator_name(unary));
}

void expect_writable(const Operation& op, const char* argument, const View& view) {
  if (view.size() == 0) return;
  view.mutable_data();
  range_of(op, argument, view);
  expect_distinct_elements(op, argument, view);
}

void expect_copyable(const Operation& op, const View& from, const View& to, const char* target,
                     UnaryOp unary, const Factors& factors) {
  op.expect_on_device("a", from);
  op.expect_on_device(target, to);
  expect_supported(op.name(), from.dtype(), to.dtype(), unary);
  expect_factor(op, "alpha", factors.alpha, 1, to.dtype());
  expect_factor(op, "beta", factors.beta, 0, to.dtype());
  if (from.shape() != to.shape()) {
    op.fail(target, " must have shape ", from.shape(), ", got ", to.shape());
  }
  if (to.size() == 0) return;
  expect_writable(op, target, to);
  const Range read = range_of(op, "a", from);
  const Range written = range_of(op, target, to);
  if (read.first < written.end && written.first < read.end) {
    op.fail(target, " must not overlap a in memory; a permutation does not work in place");
  }
}

Dims axes_of_modes(const char* operation, const Dims& mode_a, const Dims& mode_b, bool letters) {
  for (const auto& [name, labels] : {std::pair{"input", &mode_a}, std::pair{"output", &mode_b}}) {
    for (const int64_t label : *labels) {
      if (std::ranges::count(*labels, label) == 1) continue;
      fail(operation, "the ", name, "'s labels must be distinct, but ", label_text(label, letters),
           " is repeated");
    }
  }
  Dims axes;
  for (const int64_t label : mode_b) {
    const int64_t* found = std::ranges::find(mode_a, label);
    if (found == mode_a.end()) {
      fail(operation, "the output's label ", label_text(label, letters),
           " is not among the input's");
    }
    axes.push_back(found - mode_a.begin());
  }
  for (const int64_t label : mode_a) {
    if (std::ranges::count(mode_b, label) == 1) continue;
    fail(operation, "the input's label ", label_text(label, letters),
         " is missing from the output's");
  }
  return axes;
}

}  // namespace plait::detail
