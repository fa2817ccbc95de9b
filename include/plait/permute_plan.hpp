// A tensor permutation that is planned once and run many times.
#pragma once

#include <coroutine>
#include <memory>
#include <stop_token>

#include "plait/permute.hpp"

namespace plait {

/// A handle on the work of an asynchronous call. Copies refer to the same work.
class Completion {
 public:
  /// Waits until the work is done, and throws what the work threw.
  void wait() const;
  /// Returns whether the work has finished or was cancelled. It does not wait.
  bool done() const;
  /// Returns whether the work was cancelled before its launch, which leaves the output untouched.
  bool cancelled() const;

  /// Returns `done()`, so that `co_await completion` does not suspend if the work is done.
  bool await_ready() const { return done(); }
  /// Resumes the coroutine `caller` on another thread once the work is done.
  void await_suspend(std::coroutine_handle<> caller) const;
  /// Ends a `co_await`, and throws what the work threw.
  void await_resume() const { wait(); }

 private:
  friend class TensorPermutation;
  struct State;
  explicit Completion(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// Which axis of a packed tensor has stride 1: the first, as in cuTENSOR, or the last, as in NumPy.
enum class MemoryOrder : std::uint8_t { column_major, row_major };

/// The settings of a TensorPermutation, which are fixed when it is planned.
struct TensorPermutationOptions {
  /// The type of the input.
  DType dtype = DType::float32;
  /// The operator that is applied to each element.
  UnaryOp op = UnaryOp::identity;
  /// The type of the output. By default it is `dtype`.
  std::optional<DType> out_dtype = std::nullopt;
  /// The memory order of flat buffers and raw pointers. A shaped view has its own strides.
  MemoryOrder order = MemoryOrder::column_major;
  /// Whether `execute` waits for the GPU. On the CPU it always finishes.
  bool blocking = true;
};

/// A planned permutation, B = alpha * op(A) + beta * B. A's axes have the labels `mode_a`, and B
/// has the same labels in the order `mode_b`. Labels are any integers, such as {'n', 'c', 'h'}.
///
/// An operand is a view of the tensor's shape, a 1-D view with at least as many elements, or a raw
/// pointer. Several threads may execute one plan. Memory must stay valid until the work is done.
class TensorPermutation {
 public:
  /// The type of the factors alpha and beta.
  using Scalar = std::complex<double>;

  /// Plans a permutation that runs with the caller's context.
  /// @param context The device, stream and allocator to use. The stream is borrowed.
  /// @param extent_a The shape of A.
  /// @param mode_a A label for each axis of A.
  /// @param mode_b The same labels, in the order of B's axes.
  /// @param options The types, the operator, the memory order, and whether calls block.
  TensorPermutation(const Context& context, const Dims& extent_a, const Dims& mode_a,
                    const Dims& mode_b, const TensorPermutationOptions& options = {});
  /// Plans a permutation that, on a GPU, runs on a stream of its own. That stream is ordered with
  /// CUDA's default stream.
  /// @param device The device to run on.
  /// @param extent_a The shape of A.
  /// @param mode_a A label for each axis of A.
  /// @param mode_b The same labels, in the order of B's axes.
  /// @param options The types, the operator, the memory order, and whether calls block.
  TensorPermutation(Device device, const Dims& extent_a, const Dims& mode_a, const Dims& mode_b,
                    const TensorPermutationOptions& options = {});
  /// Takes over the plan of `other`.
  TensorPermutation(TensorPermutation&& other) noexcept;
  /// Takes over the plan of `other`, and returns this object.
  TensorPermutation& operator=(TensorPermutation&& other) noexcept;
  /// Waits for CPU work, but not for the GPU.
  ~TensorPermutation();

  /// Returns the shape of A.
  const Dims& extent_a() const;
  /// Returns the shape of B.
  const Dims& extent_b() const;
  /// Returns the context that calls use when they are given none.
  Context context() const;

  /// Runs the permutation.
  /// @param a The input.
  /// @param b The output, which must not overlap `a`.
  /// @param alpha The factor, which is applied after the operator.
  /// @param beta The factor of the output's old values. With 0, they are not read.
  void execute(const View& a, const View& b, Scalar alpha = 1, Scalar beta = 0) const;
  /// Runs the permutation on packed buffers on the plan's device.
  /// @param a The address of the input.
  /// @param b The address of the output, which must not overlap the input.
  /// @param alpha The factor, which is applied after the operator.
  /// @param beta The factor of the output's old values. With 0, they are not read.
  void execute(const void* a, void* b, Scalar alpha = 1, Scalar beta = 0) const;
  /// Runs the permutation on another stream or device than the plan's.
  /// @param context The device, stream and allocator to use.
  /// @param a The input.
  /// @param b The output, which must not overlap `a`.
  /// @param alpha The factor, which is applied after the operator.
  /// @param beta The factor of the output's old values. With 0, they are not read.
  void execute(const Context& context, const View& a, const View& b, Scalar alpha = 1,
               Scalar beta = 0) const;

  /// Checks the arguments, starts the permutation and returns before it is done. One plan's CPU
  /// calls run in order, on another thread.
  /// @param a The input.
  /// @param b The output, which must not overlap `a`.
  /// @param alpha The factor, which is applied after the operator.
  /// @param cancel A token that is read just before the launch, and can prevent it.
  /// @param beta The factor of the output's old values. With 0, they are not read.
  /// @return A handle with which to wait for the work.
  Completion execute_async(const View& a, const View& b, Scalar alpha = 1,
                           const std::stop_token& cancel = {}, Scalar beta = 0) const;
  /// Starts the permutation on packed buffers on the plan's device.
  /// @param a The address of the input.
  /// @param b The address of the output, which must not overlap the input.
  /// @param alpha The factor, which is applied after the operator.
  /// @param cancel A token that is read just before the launch, and can prevent it.
  /// @param beta The factor of the output's old values. With 0, they are not read.
  /// @return A handle with which to wait for the work.
  Completion execute_async(const void* a, void* b, Scalar alpha = 1,
                           const std::stop_token& cancel = {}, Scalar beta = 0) const;
  /// Starts the permutation on another stream or device than the plan's.
  /// @param context The device, stream and allocator to use.
  /// @param a The input.
  /// @param b The output, which must not overlap `a`.
  /// @param alpha The factor, which is applied after the operator.
  /// @param cancel A token that is read just before the launch, and can prevent it.
  /// @param beta The factor of the output's old values. With 0, they are not read.
  /// @return A handle with which to wait for the work.
  Completion execute_async(const Context& context, const View& a, const View& b, Scalar alpha = 1,
                           const std::stop_token& cancel = {}, Scalar beta = 0) const;

  /// Waits for CPU work and for the plan's own stream. Later calls, except this one, throw.
  void close();

 private:
  class State;
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace plait
