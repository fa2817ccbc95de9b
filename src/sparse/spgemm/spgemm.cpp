// The entry points of products of two sparse matrices.
#include "plait/spgemm.hpp"

#include "primitives/copy.hpp"
#include "sparse/spgemm/plan.hpp"

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

Tensor multiply(const Operation& op, const Tensor& a, const Tensor& b, const Tensor* mask,
                const MatmulOptions& options) {
  return SpgemmPlan(op, a, b, mask, options).product(op, a.val(), b.val());
}

/// New values for a planned operand, checked and packed.
struct NewValues {
  NewValues(const Operation& op, const char* name, const View& given, const Tensor& planned) {
    op.expect_on_device(name, given);
    if (given.dtype() != planned.dtype()) {
      op.fail<TypeError>(name, " must be ", planned.dtype(), " as planned, got ", given.dtype());
    }
    if (given.shape() != Dims{planned.nse()}) {
      op.fail(name, " must have shape ", Dims{planned.nse()}, " as planned, got ", given.shape());
    }
    packed = Packed(op, given);
    view = {packed.data(), given.dtype(), given.shape(), {1}, op.device()};
  }

  Packed packed;
  View view;
};

}  // namespace

Tensor matmul(const Context& context, const Tensor& a, const Tensor& b,
              const MatmulOptions& options) {
  return multiply(Operation(context, "matmul"), a, b, nullptr, options);
}

Tensor matmul(const Context& context, const Tensor& a, const Tensor& b, const Tensor& mask,
              const MatmulOptions& options) {
  return multiply(Operation(context, "matmul"), a, b, &mask, options);
}

struct SparseMatmul::State {
  State(const Context& context, const Tensor& left, const Tensor& right, const Tensor* given_mask,
        const MatmulOptions& options)
      : a(borrowing(left, left.val())), b(borrowing(right, right.val())), options(options) {
    const Operation op(context, "SparseMatmul");
    checked_spgemm(op, a, b, given_mask, options);
    if (given_mask != nullptr) mask = borrowing(*given_mask, given_mask->val());
    if (has_fixed_pattern(a.tensor_format()) && has_fixed_pattern(b.tensor_format()) &&
        (!mask || has_fixed_pattern(mask->tensor_format()))) {
      pattern = plan.emplace(op, a, b, given_mask, options).pattern(op);
    }
  }

  Tensor a;
  Tensor b;
  std::optional<Tensor> mask;
  MatmulOptions options;
  /// Nothing if the pattern depends on the values.
  std::optional<SpgemmPlan> plan;
  ProductPattern pattern;
};

SparseMatmul::SparseMatmul(const Context& context, const Tensor& a, const Tensor& b,
                           const MatmulOptions& options)
    : state_(std::make_unique<State>(context, a, b, nullptr, options)) {}

SparseMatmul::SparseMatmul(const Context& context, const Tensor& a, const Tensor& b,
                           const Tensor& mask, const MatmulOptions& options)
    : state_(std::make_unique<State>(context, a, b, &mask, options)) {}

SparseMatmul::SparseMatmul(SparseMatmul&& other) noexcept = default;
SparseMatmul& SparseMatmul::operator=(SparseMatmul&& other) noexcept = default;
SparseMatmul::~SparseMatmul() = default;

Tensor SparseMatmul::execute(const Context& context, const View& a_val, const View& b_val) const {
  const Operation op(context, "SparseMatmul.execute");
  const State& state = *state_;
  if (op.device() != state.a.device()) {
    op.fail("the plan was made for ", state.a.device(), ", got ", op.device());
  }
  const NewValues left(op, "a_val", a_val, state.a);
  const NewValues right(op, "b_val", b_val, state.b);
  if (!state.plan) {
    return multiply(op, borrowing(state.a, left.view), borrowing(state.b, right.view),
                    state.mask ? &*state.mask : nullptr, state.options);
  }
  Tensor planned = state.plan->blank_result(state.pattern.pos.dtype());
  TensorAccess::borrow(planned, TensorAccess::pos(1), state.pattern.pos);
  TensorAccess::borrow(planned, TensorAccess::crd(1), state.pattern.crd);
  return owning(planned, state.plan->values(op, state.pattern.rows(), left.view, right.view));
}

}  // namespace plait::sparse
