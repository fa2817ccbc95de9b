// The objects behind the C interface's handles.
//
// A handle is a number that is never used twice, and not an address. So one that was destroyed, or
// is of another kind, is found out. A call shares the objects that it uses, which therefore outlive
// a destruction by another thread.
#pragma once

#include <memory>

#include "core/portable.hpp"

namespace plait::detail::c {

/// The base of each `plait_opaque_*` struct.
struct Object {
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
};

/// Keeps an object, and returns its new handle.
void* add_handle(std::shared_ptr<Object> object);
/// Returns a handle's object, or null.
std::shared_ptr<Object> find_handle(const void* handle);
/// Forgets a handle. The caller should hold its object, so that no destructor runs under the lock.
void remove_handle(const void* handle);
/// The number of handles that have not been destroyed, for tests.
int64_t live_handles();

/// Makes a T of the arguments, and returns its handle.
template <class T, class... Arguments>
T* make_handle(Arguments&&... arguments) {
  return static_cast<T*>(add_handle(std::make_shared<T>(std::forward<Arguments>(arguments)...)));
}

}  // namespace plait::detail::c
