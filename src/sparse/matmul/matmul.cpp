// The entry points of sparse products: the checks, and the copies that bring b and c into the form
// that the kernels take.
#include "plait/matmul.hpp"

#include <algorithm>

#include "primitives/copy.hpp"
#include "sparse/matmul/arguments.hpp"
#include "sparse/matmul/check.hpp"
#include "sparse/matmul/kernels.hpp"
#include "sparse/matmul/operand.hpp"
#include "sparse/matmul/operand_kernels.hpp"
#include "sparse/tensor/memory_range.hpp"

namespace plait::detail::sparse_ops {
namespace {

/// Whether no two elements share memory: each stride passes all that the shorter strides reach.
bool has_distinct_elements(const View& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] > 1)
      axes.emplace_back(std::abs(view.strides()[axis]), view.shape()[axis]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [step, extent] : axes) {
    if (step <= reach) return false;
    reach += step * (extent - 1);
  }
  return true;
}

}  // namespace

/// A checked product, which both `matmul` and `Matmul` run.
class MatmulPlan {
 public:
  /// Checks the arguments. `prepare` or `run_once` then does the work.
  MatmulPlan(const Operation& op, const Tensor& a, const View& b,
             const sparse::MatmulOptions& options)
      : shapes(op, a.shape(), b.shape(), options.transpose_a),
        dtype(promoted(a.dtype(), b.dtype())),
        device_(op.device()),
        b_shape_(b.shape()),
        b_type_(b.dtype()),
        transpose_(options.transpose_a),
        conjugate_(options.conjugate_a),
        product_{.dtype = working_type(dtype),
                 .semiring = options.semiring,
                 .rows = shapes.batches * shapes.height,
                 .inner = shapes.stacked * shapes.width,
                 .columns = shapes.columns,
                 .alpha = factor_of(op, "alpha", options.alpha, dtype),
                 .beta = factor_of(op, "beta", options.beta, dtype)} {
    op.expect_on_device("a", a.val());
    op.expect_on_device("b", b);
    expect_semiring_fits(op, product_);
    for (int array = 0; array < TensorAccess::val(a); ++array) {
      const View& indices = TensorAccess::view(a, array);
      if (indices.size() > 0) indices_.emplace_back(indices);
    }
  }

  /// Plans for many runs.
  void prepare(const Operation& op, const Tensor& a) {
    if (shapes.columns == 0) return;
    stage_.emplace(op, a, *this, Runs::many);
#if PLAIT_HAS_CUDA
    const Operand& operand = stage_->operand;
    if (!device_.is_cuda() || operand.layout != Operand::Layout::rows || operand.summed_from)
      return;
    cuda::plan_sections(op, product_, operand.rows, stage_->rows);
#endif
  }

  void check_b(const Operation& op, const View& b) const {
    if (op.device() != device_) op.fail("the plan was made for ", device_, ", got ", op.device());
    op.expect_on_device("b", b);
    if (b.dtype() != b_type_)
      op.fail<TypeError>("b must be ", b_type_, " as planned, got ", b.dtype());
    if (b.shape() != b_shape_)
      op.fail("b must have shape ", b_shape_, " as planned, got ", b.shape());
  }

  void check_c(const Operation& op, const View& c) const {
    op.expect_on_device("c", c);
    if (c.dtype() != dtype)
      op.fail<TypeError>("c must be ", dtype, ", as a @ b is, got ", c.dtype());
    if (c.shape() != shapes.result) {
      op.fail("c must have shape ", shapes.result, ", as a @ b has, got ", c.shape());
    }
    if (c.size() > 0 && !c.is_contiguous() && !has_distinct_elements(c)) {
      op.fail("c must not overlap itself, got the strides ", c.strides());
    }
    const MemoryRange written(c);
    for (const MemoryRange& indices : indices_) {
      if (written.overlaps(indices)) op.fail("c must not overlap the indices of a in memory");
    }
  }

  void check_without_c(const Operation& op) const {
    if (!product_.beta.is(0)) op.fail("a beta other than 0 needs c");
  }

  Array new_result(const Operation& op) const {
    check_without_c(op);
    return op.result(dtype, shapes.result);
  }

  /// Computes the product into c, after `prepare`.
  void run(const Operation& op, const View& b, const View& c) const {
    if (!stage_) return;
    if (stage_->operand.summed_from) {
      return run(op, Stage(op, *stage_->operand.summed_from, *this, Runs::one), b, c);
    }
    run(op, *stage_, b, c);
  }

  /// Computes the product without `prepare`. It calls result() for c once any planning has begun.
  template <class Result>
  void run_once(const Operation& op, const Tensor& a, const View& b, const Result& result) const {
    if (shapes.columns == 0) return static_cast<void>(result());
    // A solver calls this again and again for one matrix, so the calls take turns as a plan's do.
    static thread_local unsigned earlier_calls = 0;
    runs_ = earlier_calls++;
    const Stage stage(op, a, *this, Runs::one);
    run(op, stage, b, result());
  }

  const ProductShapes shapes;
  const DType dtype;

 private:
  enum class Runs : std::uint8_t { one, many };

  /// The sparse operand in a layout that has kernels, with its plan.
  struct Stage {
    Operand operand;
    RowPlan rows;
    bool is_planned = true;

    Stage(const Operation& op, const Tensor& a, const MatmulPlan& plan, [[maybe_unused]] Runs runs)
        : operand(op, a, plan.shapes, plan.transpose_) {
      if (operand.layout != Operand::Layout::rows) return;
#if PLAIT_HAS_CUDA
      is_planned = runs == Runs::many || !plan.device_.is_cuda() ||
                   !cuda::needs_no_plan(plan.product_, operand.rows);
#endif
      if (is_planned) rows = PLAIT_ON_DEVICE(plan_rows, op, plan.product_, operand.rows);
    }
  };

  /// A product that has the values of `a` and b in the form that the kernels take, and no c yet.
  struct Factors {
    Product product;
    std::optional<Array> values_copy;
    std::optional<Array> b_copy;

    Factors(const Operation& op, const MatmulPlan& plan, const Operand& a, const View& b)
        : product(plan.product_) {
      product.padded = a.padded;
      product.backwards = plan.runs_++ % 2 == 1;
      product.values = entry_values(op, a.values, {a.numbers, a.rows.entries}, product.dtype,
                                    plan.conjugate_, values_copy);
      product.b = plan.shapes.b_order.empty()
                      ? prepared(op, b, product.dtype, b_copy)
                      : prepared(op, reordered(b, plan.shapes.b_order), product.dtype, b_copy);
    }
  };

  void run(const Operation& op, const Stage& stage, const View& b, const View& c) const {
    const Factors factors(op, *this, stage.operand, b);
    const MemoryRange written(c);
    const bool is_read =
        written.overlaps(MemoryRange(b)) || written.overlaps(MemoryRange(stage.operand.values));
    write(op, stage, factors.product, c, is_read);
  }

  /// Multiplies into c, or into a copy if it has another form or `is_read` as a factor.
  void write(const Operation& op, const Stage& stage, Product product, const View& c,
             bool is_read) const {
    void* const target = c.mutable_data();
    std::optional<View> c_reordered;
    const View& plain_c =
        shapes.c_order.empty() ? c : c_reordered.emplace(reordered(c, shapes.c_order));
    if (plain_c.is_contiguous() && dtype == product.dtype && !is_read) {
      product.c = target;
      return multiply(op, stage, product);
    }
    const Array copy = op.scratch(product.dtype, {c.size()});
    product.c = copy.mutable_data();
    if (!product.beta.is(0)) {
      PLAIT_ON_DEVICE(gather_values, op, Packed(op, plain_c).data(), dtype, {}, product.c,
                      product.dtype, c.size());
    }
    multiply(op, stage, product);
    PLAIT_ON_DEVICE(spread_values, op, product.c, product.dtype, plain_c, target);
  }

  static void multiply(const Operation& op, const Stage& stage, const Product& product) {
    const Operand& a = stage.operand;
    switch (a.layout) {
      case Operand::Layout::rows:
#if PLAIT_HAS_CUDA
        if (!stage.is_planned) return cuda::spmv_without_plan(op, product, a.rows);
#endif
        return PLAIT_ON_DEVICE(multiply_rows, op, product, a.rows, stage.rows);
      case Operand::Layout::columns: return cpu::multiply_columns(op, product, a.rows);
      case Operand::Layout::diagonals:
        if (a.origins.data != nullptr)
          return cpu::multiply_stripes(op, product, a.diagonals, a.origins);
        return PLAIT_ON_DEVICE(multiply_diagonals, op, product, a.diagonals);
    }
  }

  Device device_;
  Dims b_shape_;
  DType b_type_;
  bool transpose_;
  bool conjugate_;
  Product product_;
  /// Where the pos and crd arrays of `a` lie.
  std::vector<MemoryRange> indices_;
  mutable unsigned runs_ = 0;
  /// The prepared form of `a`, or nothing if the result is empty.
  std::optional<Stage> stage_;
};

void check_matmul(const Operation& op, const Tensor& a, const View& b, const std::optional<View>& c,
                  const sparse::MatmulOptions& options) {
  const MatmulPlan plan(op, a, b, options);
  c ? plan.check_c(op, *c) : plan.check_without_c(op);
}

}  // namespace plait::detail::sparse_ops

namespace plait::sparse {

using detail::Operation;
using detail::sparse_ops::MatmulPlan;

Array matmul(const Context& context, const Tensor& a, const View& b, const MatmulOptions& options) {
  const Operation op(context, "matmul");
  const MatmulPlan plan(op, a, b, options);
  plan.check_without_c(op);
  Array c;
  plan.run_once(op, a, b, [&]() -> const View& { return c = plan.new_result(op); });
  return c;
}

void matmul(const Context& context, const Tensor& a, const View& b, const View& c,
            const MatmulOptions& options) {
  const Operation op(context, "matmul");
  const MatmulPlan plan(op, a, b, options);
  plan.check_c(op, c);
  plan.run_once(op, a, b, [&]() -> const View& { return c; });
}

Matmul::Matmul(const Context& context, const Tensor& a, const View& b,
               const MatmulOptions& options) {
  const Operation op(context, "Matmul");
  plan_ = std::make_unique<MatmulPlan>(op, a, b, options);
  plan_->prepare(op, a);
}

Matmul::Matmul(Matmul&& other) noexcept = default;
Matmul& Matmul::operator=(Matmul&& other) noexcept = default;
Matmul::~Matmul() = default;

Array Matmul::execute(const Context& context, const View& b) const {
  const Operation op(context, "Matmul.execute");
  plan_->check_b(op, b);
  Array c = plan_->new_result(op);
  plan_->run(op, b, c);
  return c;
}

void Matmul::execute(const Context& context, const View& b, const View& c) const {
  const Operation op(context, "Matmul.execute");
  plan_->check_b(op, b);
  plan_->check_c(op, c);
  plan_->run(op, b, c);
}

const Dims& Matmul::shape() const { return plan_->shapes.result; }
DType Matmul::dtype() const { return plan_->dtype; }

}  // namespace plait::sparse
