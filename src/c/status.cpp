// Statuses, each thread's message, and the version.
#include "c/status.hpp"

#include <cstdio>
#include <new>

#include "c/call.hpp"

namespace plait::detail::c {
namespace {

// An array, so that keeping a message needs no memory and cannot fail. It has room for a path.
thread_local char message[5000] = "";

plait_status keep(plait_status status, const char* text, const char* function = nullptr) {
  if (function == nullptr) {
    std::snprintf(message, sizeof message, "%s", text);
  } else {
    std::snprintf(message, sizeof message, "%s: %s", function, text);
  }
  return status;
}

}  // namespace

plait_status status_of_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const ValueError& error) {
    return keep(PLAIT_ERROR_VALUE, error.what());
  } catch (const TypeError& error) {
    return keep(PLAIT_ERROR_TYPE, error.what());
  } catch (const MemoryError& error) {
    return keep(PLAIT_ERROR_MEMORY, error.what());
  } catch (const DeviceError& error) {
    return keep(PLAIT_ERROR_DEVICE, error.what());
  } catch (const Cancelled& error) {
    return keep(PLAIT_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return keep(PLAIT_ERROR_MEMORY, "out of memory", function);
  } catch (const std::exception& error) {
    return keep(PLAIT_ERROR_INTERNAL, error.what(), function);
  } catch (...) {
    return keep(PLAIT_ERROR_INTERNAL, "an unknown exception was thrown", function);
  }
}

}  // namespace plait::detail::c

using namespace plait::detail::c;

const char* plait_last_error() { return message; }

plait_status plait_version(int32_t* major, int32_t* minor, int32_t* patch) {
  return guarded(__func__, [&](const Call& call) {
    call.at("major", major) = PLAIT_VERSION_MAJOR;
    call.at("minor", minor) = PLAIT_VERSION_MINOR;
    call.at("patch", patch) = PLAIT_VERSION_PATCH;
  });
}
