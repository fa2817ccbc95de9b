// The fixture of backend.hpp.
#include "backend.hpp"

#include <cstdlib>

#include "core/cuda/runtime.hpp"
#include "core/types.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::test {

using detail::cpu::Isa;

void require_cuda() {
  const char* reason = detail::cuda::unavailable_reason();
  if (reason == nullptr) return;
  const char* required = std::getenv("PLAIT_REQUIRE");
  if (required != nullptr && std::string(required).find("cuda") != std::string::npos) {
    FAIL() << "PLAIT_REQUIRE names cuda, but " << reason;
  }
  GTEST_SKIP() << reason;
}

bool brief() { return std::getenv("PLAIT_BRIEF") != nullptr; }

int64_t scaled(int64_t count) { return brief() ? (count + 15) / 16 : count; }

static int cases_offered = 0;

bool left_out(int period) { return brief() && cases_offered++ % period != 0; }

void OnBackend::SetUp() {
  cases_offered = 0;
  if (GetParam() == Backend::cuda) {
    require_cuda();
    if (cuda_device_count() > 0) context_ = Context::cuda();
    return;
  }
  const auto isa = static_cast<Isa>(GetParam());
  if (isa > detail::cpu::best_isa()) GTEST_SKIP() << "this processor lacks " << name_of(isa);
  detail::cpu::limit_isa(isa);
  context_ = Context::cpu(3 - static_cast<int>(isa) * 2 % 3);  // 3, 1 and 2 threads
}

void OnBackend::TearDown() { detail::cpu::limit_isa(Isa::avx512); }

Array OnBackend::upload(const Ints& values, DType dtype, const Dims& shape) const {
  if (dtype == DType::int64) return upload(values, shape);
  return upload(std::vector<int32_t>(values.begin(), values.end()), shape);
}

Ints OnBackend::integers(const View& array) const {
  return detail::visit_real(array.dtype(), [&]<class T>(T) -> Ints {
    if constexpr (std::is_integral_v<T>) {
      const std::vector<T> values = download<T>(array);
      return {values.begin(), values.end()};
    } else {
      throw TypeError("the array is not of integers");
    }
  });
}

std::string name_of_backend(const testing::TestParamInfo<Backend>& info) {
  return info.param == Backend::cuda ? "cuda" : name_of(static_cast<Isa>(info.param));
}

}  // namespace plait::test
