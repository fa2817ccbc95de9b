// A tensor permutation that is planned once and run many times.
#pragma once

#include <coroutine>
#include <memory>
#include <stop_token>

#include "plait/permute.hpp"

namespace plait {

/// The end of an asynchronous call. Copies share it.
class Completion {
 public:
  /// Throws what the work threw.
  void wait() const;
  /// Whether the work has finished or was cancelled. It does not wait.
  bool done() const;
  /// Whether the work was cancelled before its launch, which leaves the output untouched.
  bool cancelled() const;

  /// `co_await completion` resumes on another thread, unless it is done already.
  bool await_ready() const { return done(); }
  void await_suspend(std::coroutine_handle<> caller) const;
  void await_resume() const { wait(); }

 private:
  friend class TensorPermutation;
  struct State;
  explicit Completion(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Which axis of a packed tensor has stride 1: the first, as in cuTENSOR, or the last, as in NumPy.
enum class MemoryOrder : std::uint8_t { column_major, row_major };

struct TensorPermutationOptions {
  DType dtype = DType::float32;
  UnaryOp op = UnaryOp::identity;
  /// By default, `dtype`.
  std::optional<DType> out_dtype = std::nullopt;
  /// Of flat buffers and raw pointers. A shaped view has its own strides.
  MemoryOrder order = MemoryOrder::column_major;
  /// Whether `execute` waits for the GPU. On the CPU it always finishes.
  bool blocking = true;
};

/// B = alpha * op(A). A's axes have the labels `mode_a`, and B has the same labels in the order
/// `mode_b`. Labels are any integers, such as {'n', 'c', 'h', 'w'}.
///
/// An operand is a view of the tensor's shape, a 1-D view with at least as many elements, or a raw
/// pointer. Several threads may execute one plan. Memory must stay valid until the work is done.
class TensorPermutation {
 public:
  using Scalar = std::complex<double>;

  /// Runs with the caller's context. Its stream is borrowed.
  TensorPermutation(const Context& context, const Dims& extent_a, const Dims& mode_a,
                    const Dims& mode_b, const TensorPermutationOptions& options = {});
  /// On a GPU, runs on a stream of its own, which is ordered with CUDA's default stream.
  TensorPermutation(Device device, const Dims& extent_a, const Dims& mode_a, const Dims& mode_b,
                    const TensorPermutationOptions& options = {});
  TensorPermutation(TensorPermutation&& other) noexcept;
  TensorPermutation& operator=(TensorPermutation&& other) noexcept;
  /// Waits for CPU work, but not for the GPU.
  ~TensorPermutation();

  const Dims& extent_a() const;
  const Dims& extent_b() const;
  /// What calls without a context run with.
  Context context() const;

  void execute(const View& a, const View& b, Scalar alpha = 1) const;
  void execute(const void* a, void* b, Scalar alpha = 1) const;
  /// On another stream or device than the plan's.
  void execute(const Context& context, const View& a, const View& b, Scalar alpha = 1) const;

  /// These check their arguments and return before the work is done. One plan's CPU calls run in
  /// order, on another thread. `cancel` is read just before the launch.
  Completion execute_async(const View& a, const View& b, Scalar alpha = 1,
                           const std::stop_token& cancel = {}) const;
  Completion execute_async(const void* a, void* b, Scalar alpha = 1,
                           const std::stop_token& cancel = {}) const;
  Completion execute_async(const Context& context, const View& a, const View& b, Scalar alpha = 1,
                           const std::stop_token& cancel = {}) const;

  /// Waits for CPU work and for the plan's own stream. Later calls, except this one, throw.
  void close();

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace plait
