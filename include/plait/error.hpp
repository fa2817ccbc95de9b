// The exceptions that Plait throws. Each message begins with the operation's name.
#pragma once

#include <stdexcept>

namespace plait {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument has a wrong shape, value or device.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// An array has a wrong element type.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// A result or scratch array does not fit in memory.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// The CUDA runtime reported a failure.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
