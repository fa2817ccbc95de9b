// TensorPermutation: a permutation that is planned once, with blocking and asynchronous calls.
#include <algorithm>
#include <atomic>
#include <utility>

#include "permute/async/completion.hpp"
#include "permute/async/task_queue.hpp"
#include "permute/permute.hpp"
#include "permute/plan.hpp"

namespace plait {

using namespace detail;

namespace {

constexpr const char* name = "TensorPermutation";

/// The input A or the output B, as the plan describes it.
struct Tensor {
  const char* argument;
  DType dtype;
  Dims extents;
  Dims packed_strides;
  int64_t count = 1;

  Tensor(const char* argument, DType dtype, const Dims& extents, MemoryOrder order)
      : argument(argument), dtype(dtype), extents(extents), packed_strides(extents) {
    if (std::ranges::any_of(extents, [](int64_t extent) { return extent < 0; })) {
      fail(name, "extents must not be negative, got ", extents);
    }
    if (std::ranges::count(extents, 0) > 0) count = 0;
    for (int place = 0; place < extents.size(); ++place) {
      const int axis = order == MemoryOrder::column_major ? place : extents.size() - 1 - place;
      packed_strides[axis] = count;
      if (__builtin_mul_overflow(count, extents[axis], &count) ||
          count > INT64_MAX / size_of(dtype)) {
        fail(name, "the size overflows: ", dtype, ' ', extents, " has over 2^63 bytes");
      }
    }
  }

  /// The strides with which a view holds this tensor.
  Dims strides_in(const View& view) const {
    if (view.dtype() != dtype) {
      fail<TypeError>(name, argument, " must be ", dtype, ", as planned, got ", view.dtype());
    }
    if (view.shape() == extents) return view.strides();
    if (view.rank() != 1) {
      fail(name, argument, " must be flat or have shape ", extents, ", got ", view.shape());
    }
    if (view.size() < count) {
      fail(name, argument, " is too short: it must have ", count, " elements, got ", view.size());
    }
    Dims strides = packed_strides;
    for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= view.strides()[0];
    return strides;
  }

  template <class Pointer>
  View at(Pointer data, Device device) const {
    if (data == nullptr && count > 0) fail(name, argument, " must not be a null pointer");
    return {data, dtype, {count}, {1}, device};
  }
};

/// The input and the output of one call, both as views of B's shape.
struct Operands {
  View from;
  View to;
};

}  // namespace

class TensorPermutation::State {
 public:
  State(const Context& context, const Dims& extent_a, const Dims& axes,
        const TensorPermutationOptions& options)
      : options(options),
        axes(axes),
        a("a", options.dtype, extent_a, options.order),
        b("b", options.out_dtype.value_or(options.dtype), reordered(extent_a, axes), options.order),
        device(context.device()),
        context_(context) {
    expect_supported(name, a.dtype, b.dtype, options.op);
    if (a.count == 0) return;
    // Planning never follows a pointer. It expects the alignment that an allocator gives.
    void* aligned = reinterpret_cast<void*>(uintptr_t{permutation::Layout::max_alignment});
    const View from(aligned, a.dtype, a.extents, a.packed_strides, device);
    const View to(aligned, b.dtype, b.extents, b.packed_strides, device);
    cache.plan_for(permutation::problem_of(transposed(from, axes), to, options.op, 1).layout,
                   device);
  }

  /// Returns the plan's context. Its stream is made at the first use, since that costs as much as
  /// planning.
  Context context() {
    const std::scoped_lock lock(mutex_);
    expect_open();
    if (owns_stream && !stream_) {
      const cuda::DeviceScope scope(device);
      stream_ = cuda::make_stream(name);
      context_ = Context::cuda(device.index(), stream_.get());
    }
    return context_;
  }

  Operands check(const Operation& op, const View& in, const View& out, const Factors& factors,
                 bool waits) const {
    expect_open();
    const View shaped(in.data(), a.dtype, a.extents, a.strides_in(in), in.device());
    const Operands operands{
        transposed(shaped, axes),
        {out.mutable_data(), b.dtype, b.extents, b.strides_in(out), out.device()}};
    expect_copyable(op, operands.from, operands.to, "b", options.op, factors);
    if (waits && op.device().is_cuda() && cuda::is_capturing(name, op.stream())) {
      op.fail("a CUDA graph can capture only execute, on a plan with blocking set to false");
    }
    return operands;
  }

  void launch(const Operation& op, const Operands& operands, const Factors& factors) {
    copy_unchecked(op, operands.from, operands.to, options.op, factors, &cache);
  }

  std::shared_future<bool> queue(std::function<bool()> task) {
    const std::scoped_lock lock(mutex_);
    expect_open();
    return tasks_.push(std::move(task));
  }

  void wait_for_tasks() { tasks_.wait(); }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    wait_for_tasks();
    if (stream_) context_.synchronize();
  }

  const TensorPermutationOptions options;
  const Dims axes;
  const Tensor a;
  const Tensor b;
  const Device device;
  bool owns_stream = false;
  PlanCache cache;

 private:
  void expect_open() const {
    if (closed_) fail(name, "the plan is closed");
  }

  std::mutex mutex_;
  std::atomic<bool> closed_ = false;
  Context context_;
  cuda::OwnedStream stream_;
  /// The queue of CPU calls. It is the last member, so that its tasks end before what they use is
  /// destroyed.
  TaskQueue tasks_;
};

TensorPermutation::TensorPermutation(const Context& context, const Dims& extent_a,
                                     const Dims& mode_a, const Dims& mode_b,
                                     const TensorPermutationOptions& options) {
  if (extent_a.size() != mode_a.size()) {
    fail(name, "mode_a must have a label for each of the ", extent_a.size(), " extents, got ",
         mode_a.size());
  }
  state_ = std::make_unique<State>(context, extent_a, axes_of_modes(name, mode_a, mode_b), options);
}

TensorPermutation::TensorPermutation(Device device, const Dims& extent_a, const Dims& mode_a,
                                     const Dims& mode_b, const TensorPermutationOptions& options)
    : TensorPermutation(device.is_cuda() ? Context::cuda(device.index()) : Context::cpu(), extent_a,
                        mode_a, mode_b, options) {
  state_->owns_stream = device.is_cuda();
}

TensorPermutation::TensorPermutation(TensorPermutation&&) noexcept = default;
TensorPermutation& TensorPermutation::operator=(TensorPermutation&&) noexcept = default;
TensorPermutation::~TensorPermutation() = default;

TensorPermutation::State& TensorPermutation::state() const {
  if (!state_) fail(name, "the plan was moved from");
  return *state_;
}

const Dims& TensorPermutation::extent_a() const { return state().a.extents; }
const Dims& TensorPermutation::extent_b() const { return state().b.extents; }
Context TensorPermutation::context() const { return state().context(); }

void TensorPermutation::execute(const View& a, const View& b, Scalar alpha, Scalar beta) const {
  execute(context(), a, b, alpha, beta);
}

void TensorPermutation::execute(const void* a, void* b, Scalar alpha, Scalar beta) const {
  const State& plan = state();
  execute(plan.a.at(a, plan.device), plan.b.at(b, plan.device), alpha, beta);
}

void TensorPermutation::execute(const Context& context, const View& a, const View& b, Scalar alpha,
                                Scalar beta) const {
  State& plan = state();
  const Operation op(context, name);
  const Factors factors{alpha, beta};
  const Operands operands = plan.check(op, a, b, factors, plan.options.blocking);
  if (!op.device().is_cuda()) plan.wait_for_tasks();
  plan.launch(op, operands, factors);
  if (plan.options.blocking) context.synchronize();
}

Completion TensorPermutation::execute_async(const View& a, const View& b, Scalar alpha,
                                            const std::stop_token& cancel, Scalar beta) const {
  return execute_async(context(), a, b, alpha, cancel, beta);
}

Completion TensorPermutation::execute_async(const void* a, void* b, Scalar alpha,
                                            const std::stop_token& cancel, Scalar beta) const {
  const State& plan = state();
  return execute_async(plan.a.at(a, plan.device), plan.b.at(b, plan.device), alpha, cancel, beta);
}

Completion TensorPermutation::execute_async(const Context& context, const View& a, const View& b,
                                            Scalar alpha, const std::stop_token& cancel,
                                            Scalar beta) const {
  State& plan = state();
  const Operation op(context, name);
  const Factors factors{alpha, beta};
  const Operands operands = plan.check(op, a, b, factors, true);
  const auto completion = std::make_shared<Completion::State>();
  if (cancel.stop_requested()) return Completion(completion);
  if (op.device().is_cuda()) {
    plan.launch(op, operands, factors);
    completion->event = cuda::record_event(name, op.stream());
  } else {
    // A new thread inherits no OpenMP setting, and an Arena serves one thread.
    completion->task = plan.queue([&plan, threads = op.threads(), operands, factors, cancel] {
      if (cancel.stop_requested()) return false;
      plan.launch(Operation(Context::cpu(threads), name), operands, factors);
      return true;
    });
  }
  return Completion(completion);
}

void TensorPermutation::close() {
  if (state_) state_->close();
}

}  // namespace plait
