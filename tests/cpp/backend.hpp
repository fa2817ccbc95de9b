// A fixture that runs each test on every instruction set and on CUDA.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "plait/plait.hpp"

namespace plait::test {

using std::int32_t;
using std::int64_t;
using Ints = std::vector<int64_t>;

enum class Backend : std::uint8_t { baseline, avx2, avx512, cuda };

/// Skips the test without a GPU, or fails it if PLAIT_REQUIRE names cuda.
void require_cuda();

// racecheck slows a kernel about a thousand times. For it, PLAIT_BRIEF=1 runs every test on fewer
// and smaller cases.
bool brief();
/// `count`, or a sixteenth of it in a brief run.
int64_t scaled(int64_t count);
/// In a brief run, true at all but a test's first call and every `period`-th after it.
bool left_out(int period);

class OnBackend : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override;
  void TearDown() override;

  const Context& context() const { return context_; }

  /// The values as an int32 or int64 array on the device.
  Array upload(const Ints& values, DType dtype, const Dims& shape) const;
  Array upload(const Ints& values, DType dtype = DType::int32) const {
    return upload(values, dtype, {static_cast<int64_t>(values.size())});
  }
  template <class T>
  Array upload(const std::vector<T>& values, const Dims& shape) const {
    return Array::copy_of(context_, View(values.data(), shape));
  }

  /// Any integer array's values.
  Ints integers(const View& array) const;
  template <class T>
  std::vector<T> download(const View& array) const {
    const Array host = to_host(context_, array);
    return {host.data<T>(), host.data<T>() + host.size()};
  }

 private:
  Context context_ = Context::cpu();
};

std::string name_of_backend(const testing::TestParamInfo<Backend>& info);

#define PLAIT_TEST_ON_BACKENDS(Suite)                                                    \
  class Suite : public OnBackend {};                                                     \
  INSTANTIATE_TEST_SUITE_P(                                                              \
      On, Suite,                                                                         \
      testing::Values(Backend::baseline, Backend::avx2, Backend::avx512, Backend::cuda), \
      name_of_backend)

#define PLAIT_TEST_ON_CUDA(Suite)    \
  class Suite : public OnBackend {}; \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values(Backend::cuda), name_of_backend)

/// Whether `call` throws Exception with `words` in its message.
template <class Exception = ValueError>
testing::AssertionResult refuses(const std::string& words, const std::function<void()>& call) {
  try {
    call();
  } catch (const Exception& error) {
    if (std::string(error.what()).find(words) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the message was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace plait::test
