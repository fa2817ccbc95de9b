// DynamicSpaceFillingCurve: the raster or snake scan of a box, with run-time parameters.
#include <algorithm>

#include "core/operation.hpp"
#include "curve/tuning.hpp"
#include "plait/curves.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait {
namespace {

using detail::fail;
using std::int64_t;

constexpr const char* name = "SpaceFillingCurve";

int64_t checked_product(const char* what, const Dims& factors) {
  if (std::ranges::count(factors, 0) > 0) return 0;
  int64_t product = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product)) {
      fail(name, "the number of ", what, " must fit 63 bits, got the product of ", factors);
    }
  }
  return product;
}

}  // namespace

DynamicSpaceFillingCurve::DynamicSpaceFillingCurve(const Dims& lengths,
                                                   const std::optional<Dims>& access_order,
                                                   const std::optional<Dims>& scalars_per_access,
                                                   bool snake)
    : lengths_(lengths) {
  if (ndim() == 0) fail(name, "lengths must have at least one dimension, got ", lengths);
  Dims in_turn;
  Dims ones;
  for (int dim = 0; dim < ndim(); ++dim) {
    in_turn.push_back(dim);
    ones.push_back(1);
  }
  scan_ = {ndim(), access_order.value_or(in_turn), {}, scalars_per_access.value_or(ones), snake};
  const Dims& block = scan_.block;
  if (!std::ranges::is_permutation(scan_.order, in_turn)) {
    fail(name, "access_order must be a permutation of 0 to ", ndim() - 1, ", got ", scan_.order);
  }
  if (block.size() != ndim() || std::ranges::min(block) < 1) {
    fail(name, "scalars_per_access must be ", ndim(), " positive numbers, got ", block);
  }
  if (std::ranges::min(lengths) < 0) fail(name, "lengths must not be negative, got ", lengths);
  for (const int64_t entry : scan_.order) {
    const auto dim = static_cast<int>(entry);
    if (lengths[dim] % block[dim] != 0) {
      fail(name, "each length must be a multiple of its scalars_per_access, got ", lengths, " and ",
           block);
    }
    scan_.counts.push_back(lengths[dim] / block[dim]);
  }
  num_accesses_ = checked_product("accesses", scan_.counts);
  scalars_per_vector_ = checked_product("scalars in an access", block);
}

Dims DynamicSpaceFillingCurve::access_lengths() const {
  Dims counts = lengths_;
  for (int dim = 0; dim < ndim(); ++dim) counts[dim] /= scan_.block[dim];
  return counts;
}

void DynamicSpaceFillingCurve::expect_access(int64_t access) const {
  if (access < 0 || access >= num_accesses_) {
    fail(name, "an access must be at least 0 and below ", num_accesses_, ", got ", access);
  }
}

Dims DynamicSpaceFillingCurve::to_index_adaptor(int64_t access) const {
  expect_access(access);
  Dims digits = lengths_;
  scan_.split(access, [&](int level, int64_t digit, int64_t) { digits[level] = digit; });
  return digits;
}

Dims DynamicSpaceFillingCurve::index(int64_t access) const {
  expect_access(access);
  Dims corner = lengths_;
  scan_.locate(access, corner);
  return corner;
}

Array DynamicSpaceFillingCurve::indices() const {
  constexpr int64_t grain = detail::curves::tuning::cpu_task_accesses;
  const detail::Operation op(Context::cpu(), name);
  Array corners = op.result(DType::int64, {num_accesses_, ndim()});
  auto* const rows = corners.mutable_data<int64_t>();
  detail::cpu::parallel_for(op.threads(), num_accesses_, grain, [&](int64_t begin, int64_t end) {
    for (int64_t access = begin; access < end; ++access) {
      int64_t* corner = rows + access * ndim();
      scan_.locate(access, corner);
    }
  });
  return corners;
}

int64_t DynamicSpaceFillingCurve::position(const Dims& element) const {
  const auto inside = [](int64_t value, int64_t length) { return value >= 0 && value < length; };
  if (!std::ranges::equal(element, lengths_, inside)) {
    fail(name, "index must lie inside the lengths ", lengths_, ", got ", element);
  }
  return scan_.position(element);
}

Dims DynamicSpaceFillingCurve::step_between(int64_t from, int64_t to) const {
  const Dims start = index(from);
  Dims step = index(to);
  for (int dim = 0; dim < ndim(); ++dim) step[dim] -= start[dim];
  return step;
}

Dims DynamicSpaceFillingCurve::forward_step(int64_t access) const {
  expect_access(access);
  if (access == num_accesses_ - 1) {
    fail(name, "there is no forward step from the last access, ", access);
  }
  return step_between(access, access + 1);
}

Dims DynamicSpaceFillingCurve::backward_step(int64_t access) const {
  expect_access(access);
  if (access == 0) fail(name, "there is no backward step from the first access, 0");
  return step_between(access, access - 1);
}

}  // namespace plait
