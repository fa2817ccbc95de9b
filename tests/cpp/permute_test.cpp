// Tests of the public interface of permute and TensorPermutation.
#include <cmath>
#include <future>
#include <numeric>

#include "backend.hpp"
#include "core/half.hpp"
#include "plait/permute_plan.hpp"

namespace plait::test {
namespace {

using Floats = std::vector<float>;

Floats counting(int count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

const Floats example{0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11};

PLAIT_TEST_ON_BACKENDS(Permute);

TEST_P(Permute, AppliesTheAxesAndNotTheirInverse) {
  EXPECT_EQ(download<float>(permute(context(), upload(counting(8), {2, 2, 2}), {2, 0, 1})),
            (Floats{0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_EQ(download<float>(permute(context(), upload(counting(6), {2, 1, 3}), {-1, 1, 0})),
            (Floats{0, 3, 1, 4, 2, 5}));
}

TEST_P(Permute, TheOperatorComesBeforeAlpha) {
  const Array result = permute(context(), upload(Floats{-1, 2, 3, -4}, {2, 2}), {1, 0},
                               {.alpha = -2, .op = UnaryOp::relu, .dtype = DType::float64});
  EXPECT_EQ(download<double>(result), (std::vector<double>{0, -6, -4, 0}));
}

TEST_P(Permute, BetaScalesTheOldOutput) {
  const Array a = upload(Floats{1, 2, 3, 4}, {2, 2});
  const Array b = upload(Floats{10, 20, 30, 40}, {2, 2});
  permute(context(), a, {1, 0}, b, {.alpha = 2, .beta = 0.5});
  EXPECT_EQ(download<float>(b), (Floats{7, 16, 19, 28}));
  const TensorPermutation plan(context(), {2, 2}, {0, 1}, {1, 0});
  plan.execute(a, b, -1, 1);
  plan.execute_async(a.data(), b.mutable_data(), 0, {}, 2).wait();
  EXPECT_EQ(download<float>(b), (Floats{12, 26, 34, 48}));
  EXPECT_TRUE(refuses("without an out", [&] { permute(context(), a, {1, 0}, {.beta = 1}); }));
}

TEST_P(Permute, EverySixteenBitValueIsScaledAndAddedAsOneAloneWouldBe) {
  const auto check = [&]<class Half>(Half, DType dtype, float beta) {
    constexpr int count = 65537;
    constexpr float alpha = 1.25F;
    std::vector<uint16_t> inputs(count);
    std::vector<uint16_t> olds(count);
    for (int i = 0; i < count; ++i) {
      inputs[i] = i;
      olds[i] = i * 251;
    }
    const Array a = upload(inputs, {count});
    const Array b = upload(olds, {count});
    const auto typed = [&](const Array& bits) {
      return View(bits.mutable_data(), dtype, {count}, {1}, bits.device());
    };
    permute(context(), typed(a), {0}, typed(b), {.alpha = alpha, .beta = beta});
    const std::vector<uint16_t> results = download<uint16_t>(b);
    for (int i = 0; i < count; ++i) {
      const float scaled = alpha * detail::same_bits<Half>(inputs[i]);
      const Half expected(beta == 0 ? scaled : scaled + beta * detail::same_bits<Half>(olds[i]));
      const float found = detail::same_bits<Half>(results[i]);
      ASSERT_TRUE(std::isnan(float{expected}) ? std::isnan(found) : results[i] == expected.bits)
          << name_of(dtype) << ", beta " << beta << ", element " << i;
    }
  };
  for (const float beta : {0.0F, -0.75F}) {
    check(detail::Float16{}, DType::float16, beta);
    check(detail::BFloat16{}, DType::bfloat16, beta);
  }
}

TEST_P(Permute, RefusesOverlapAndLeavesMemoryAlone) {
  const Array memory = upload(counting(10), {10});
  const auto square_at = [&](int first) {
    return View(memory.mutable_data<float>() + first, {3, 3}, memory.device());
  };
  for (const int first : {0, 1}) {
    EXPECT_TRUE(refuses("must not overlap a",
                        [&] { permute(context(), square_at(0), {1, 0}, square_at(first)); }));
  }
  EXPECT_EQ(download<float>(memory), counting(10));
}

TEST_P(Permute, APlanIsColumnMajorAndTakesPointersOrViews) {
  const Array a = upload(counting(12), {12});
  const Array b = upload(Floats(12), {12});
  const TensorPermutation own(context().device(), {2, 3, 2}, {7, 8, 9}, {9, 7, 8});
  EXPECT_EQ(own.extent_b(), (Dims{2, 2, 3}));
  EXPECT_EQ(own.context().stream() != nullptr, context().device().is_cuda());
  own.execute(a.data(), b.mutable_data());
  EXPECT_EQ(download<float>(b), example);

  const TensorPermutation borrowing(context(), {3, 4}, {'i', 'j'}, {'j', 'i'},
                                    {.order = MemoryOrder::row_major, .blocking = false});
  borrowing.execute(a, b, 2);
  EXPECT_EQ(download<float>(b), (Floats{0, 8, 16, 2, 10, 18, 4, 12, 20, 6, 14, 22}));
}

TEST_P(Permute, ACancelledCallLeavesTheOutputAlone) {
  const Array a = upload(counting(12), {12});
  const Array b = upload(Floats(12, -1), {12});
  TensorPermutation plan(context(), {2, 3, 2}, {7, 8, 9}, {9, 7, 8});
  std::stop_source stop;
  stop.request_stop();
  const Completion cancelled = plan.execute_async(a, b, 1, stop.get_token());
  EXPECT_TRUE(cancelled.done() && cancelled.cancelled());
  EXPECT_EQ(download<float>(b), Floats(12, -1));

  const Completion completion = plan.execute_async(a.data(), b.mutable_data());
  completion.wait();
  EXPECT_TRUE(completion.done() && !completion.cancelled());
  EXPECT_EQ(download<float>(b), example);

  plan.close();
  plan.close();
  EXPECT_TRUE(refuses("closed", [&] { plan.execute(a, b); }));
  EXPECT_TRUE(refuses("closed", [&] { plan.execute_async(context(), a, b); }));
}

struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached report(Completion completion, std::promise<bool> was_done) {
  co_await completion;
  was_done.set_value(completion.done());
}

TEST_P(Permute, AsynchronousCallsRunInOrderAndCanBeAwaited) {
  constexpr int side = 600;
  const Array a = upload(counting(side * side), {side * side});
  const Array b = upload(Floats(side * side), {side * side});
  const Array c = upload(Floats(side * side), {side * side});
  const TensorPermutation plan(context(), {side, side}, {0, 1}, {1, 0});
  plan.execute_async(a, b);
  std::promise<bool> promise;
  std::future<bool> was_done = promise.get_future();
  report(plan.execute_async(b, c), std::move(promise));
  EXPECT_TRUE(was_done.get());
  EXPECT_EQ(download<float>(c), counting(side * side));
}

TEST_P(Permute, PlansOver2To30Elements) {
  const TensorPermutation plan(context(), {1025, 1024, 1024}, {0, 1, 2}, {2, 0, 1},
                               {.order = MemoryOrder::row_major});
  EXPECT_EQ(plan.extent_b(), (Dims{1024, 1025, 1024}));
}

TEST(PermutePlan, RefusesBadArguments) {
  const auto make = [](const Dims& extents, const TensorPermutationOptions& options = {}) {
    return TensorPermutation(Device::cpu(), extents, {0, 1}, {1, 0}, options);
  };
  EXPECT_TRUE(refuses("the number 3", [&] { make({2, 2}, {.op = static_cast<UnaryOp>(3)}); }));
  EXPECT_TRUE(refuses("overflows", [&] { make({int64_t{1} << 31, int64_t{1} << 31}); }));
  float values[8] = {};
  EXPECT_TRUE(refuses("b must not be a null", [&] { make({2, 2}).execute(values, nullptr); }));
  const View read_only(static_cast<const float*>(values + 4), {4});
  EXPECT_TRUE(refuses("read-only", [&] { make({2, 2}).execute(View(values, {4}), read_only); }));
}

}  // namespace
}  // namespace plait::test
