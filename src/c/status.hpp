// The border between C++ and C: exceptions become a status, and a message for the thread.
#pragma once

#include "plait/error.hpp"
#include "plait/plait.h"

namespace plait::detail::c {

/// Thrown where a token prevents a launch.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// Returns the status of the exception that is being handled, and keeps its message.
plait_status status_of_exception(const char* function) noexcept;

}  // namespace plait::detail::c
