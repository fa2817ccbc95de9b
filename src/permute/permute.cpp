// The entry points of `permute`, and the names of its operators.
#include "permute/permute.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "permute/operator_names.hpp"

namespace plait {
namespace detail {
namespace {

constexpr std::pair<UnaryOp, const char*> operator_names[] = {
    {UnaryOp::identity, "identity"}, {UnaryOp::sqrt, "sqrt"},   {UnaryOp::relu, "relu"},
    {UnaryOp::conj, "conj"},         {UnaryOp::rcp, "rcp"},     {UnaryOp::sigmoid, "sigmoid"},
    {UnaryOp::tanh, "tanh"},         {UnaryOp::exp, "exp"},     {UnaryOp::log, "log"},
    {UnaryOp::abs, "abs"},           {UnaryOp::neg, "neg"},     {UnaryOp::sin, "sin"},
    {UnaryOp::cos, "cos"},           {UnaryOp::tan, "tan"},     {UnaryOp::sinh, "sinh"},
    {UnaryOp::cosh, "cosh"},         {UnaryOp::asin, "asin"},   {UnaryOp::acos, "acos"},
    {UnaryOp::atan, "atan"},         {UnaryOp::asinh, "asinh"}, {UnaryOp::acosh, "acosh"},
    {UnaryOp::atanh, "atanh"},       {UnaryOp::ceil, "ceil"},   {UnaryOp::floor, "floor"},
    {UnaryOp::mish, "mish"},         {UnaryOp::swish, "swish"}, {UnaryOp::softplus, "softplus"},
    {UnaryOp::softsign, "softsign"},
};

View checked_transpose(const Operation& op, const View& a, const Dims& axes) {
  if (axes.size() != a.rank()) {
    op.fail("axes must name each of the ", a.rank(), " axes of a, got ", axes);
  }
  Dims order;
  for (const int64_t axis : axes) {
    if (axis < -a.rank() || axis >= a.rank()) {
      op.fail("axes must be from ", -a.rank(), " to ", a.rank() - 1, ", got ", axes);
    }
    const int64_t place = axis < 0 ? axis + a.rank() : axis;
    if (std::ranges::count(order, place) > 0) {
      op.fail("axes must be distinct, but ", axes, " repeats axis ", place);
    }
    order.push_back(place);
  }
  return transposed(a, order);
}

}  // namespace

Dims reordered(const Dims& values, const Dims& axes) {
  Dims result;
  for (const int64_t axis : axes) result.push_back(values[static_cast<int>(axis)]);
  return result;
}

View transposed(const View& view, const Dims& axes) {
  return {view.data(), view.dtype(), reordered(view.shape(), axes), reordered(view.strides(), axes),
          view.device()};
}

void copy_elements(const Operation& op, const View& from, const View& to, UnaryOp unary,
                   const Factors& factors) {
  expect_copyable(op, from, to, "out", unary, factors);
  copy_unchecked(op, from, to, unary, factors);
}

const char* operator_name(UnaryOp op) {
  for (const auto& [known, name] : operator_names) {
    if (known == op) return name;
  }
  return nullptr;
}

std::optional<UnaryOp> operator_named(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const auto& [op, known] : operator_names) {
    if (std::ranges::equal(name, std::string_view(known), {}, lower)) return op;
  }
  return std::nullopt;
}

}  // namespace detail

Array permute(const Context& context, const View& a, const Dims& axes,
              const PermuteOptions& options) {
  const detail::Operation op(context, "permute");
  const View from = detail::checked_transpose(op, a, axes);
  const DType dtype = options.dtype.value_or(a.dtype());
  detail::expect_supported(op.name(), a.dtype(), dtype, options.op);
  if (options.beta != 0.0) op.fail("beta must be 0 without an out, whose old values it scales");
  Array result = op.result(dtype, from.shape());
  detail::copy_elements(op, from, result, options.op, {options.alpha});
  return result;
}

void permute(const Context& context, const View& a, const Dims& axes, const View& out,
             const PermuteOptions& options) {
  const detail::Operation op(context, "permute");
  const View from = detail::checked_transpose(op, a, axes);
  if (options.dtype && *options.dtype != out.dtype()) {
    op.fail<TypeError>("out must be ", *options.dtype, ", as dtype says, got ", out.dtype());
  }
  detail::copy_elements(op, from, out, options.op, {options.alpha, options.beta});
}

}  // namespace plait
