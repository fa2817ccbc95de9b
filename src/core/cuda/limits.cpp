// The occupancy estimate of DeviceLimits, and the parser of PLAIT_DEVICE_LIMITS.
#include "core/cuda/limits.hpp"

#include <algorithm>
#include <charconv>

#include "core/message.hpp"

namespace plait::detail::cuda {
namespace {

constexpr const char* variable = "PLAIT_DEVICE_LIMITS";

struct Setting {
  std::string_view name;
  int DeviceLimits::* limit;
  int minimum;
};

constexpr Setting known_settings[] = {
    {"shared", &DeviceLimits::shared_bytes, portable_shared_bytes},
    {"multiprocessors", &DeviceLimits::multiprocessors, 1},
    {"capability", &DeviceLimits::capability, 0},
    {"memory_pools", &DeviceLimits::memory_pools, 0},
};

void apply_setting(DeviceLimits& limits, std::string_view text) {
  const std::string_view name = text.substr(0, text.find('='));
  const auto* setting = std::ranges::find(known_settings, name, &Setting::name);
  if (setting == std::end(known_settings) || name == text) {
    fail(variable, "expected shared=N, multiprocessors=N, capability=N or memory_pools=N, got '",
         text, "'");
  }
  const std::string_view digits = text.substr(name.size() + 1);
  const char* end = digits.data() + digits.size();
  int value = 0;
  const auto parsed = std::from_chars(end - digits.size(), end, value);
  if (parsed.ec != std::errc{} || parsed.ptr != end || value < setting->minimum) {
    fail(variable, name, " must be an integer of at least ", setting->minimum, ", got '", digits,
         "'");
  }
  limits.*setting->limit = std::min(limits.*setting->limit, value);
}

}  // namespace

std::int64_t DeviceLimits::resident_blocks(int per_multiprocessor, std::size_t block_bytes) const {
  constexpr std::size_t reserved = 1024;  // the system takes this much beside each block's own
  const auto fitting = static_cast<int>((shared_bytes + reserved) / (block_bytes + reserved));
  return std::int64_t{multiprocessors} * std::clamp(fitting, 1, per_multiprocessor);
}

DeviceLimits lower_limits(DeviceLimits limits, std::string_view settings) {
  while (!settings.empty()) {
    const std::string_view first = settings.substr(0, settings.find(','));
    apply_setting(limits, first);
    settings.remove_prefix(std::min(first.size() + 1, settings.size()));
  }
  return limits;
}

}  // namespace plait::detail::cuda
