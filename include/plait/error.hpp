// The exceptions that Plait throws. Each message begins with the operation's name.
#pragma once

#include <stdexcept>

namespace plait {

/// The base class of Plait's exceptions.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown when an argument has a wrong shape, value or device.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// Thrown when an array has a wrong element type.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// Thrown when a result or scratch array does not fit in memory.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// Thrown when the CUDA runtime reports a failure.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace plait
