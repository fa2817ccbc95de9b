// The table of handles.
#include "c/handles.hpp"

#include <mutex>
#include <unordered_map>

namespace plait::detail::c {
namespace {

struct Table {
  std::mutex mutex;
  std::unordered_map<const void*, std::shared_ptr<Object>> objects;
  /// Handles step as aligned addresses would, since some languages assume that of a pointer.
  static constexpr uintptr_t step = alignof(std::max_align_t);
  uintptr_t last = 1 << 16;
};

Table& table() {
  static auto* const table = new Table;  // outlives the handles that are destroyed at exit
  return *table;
}

}  // namespace

void* add_handle(std::shared_ptr<Object> object) {
  const std::scoped_lock lock(table().mutex);
  void* handle = reinterpret_cast<void*>(table().last += Table::step);
  table().objects[handle] = std::move(object);
  return handle;
}

std::shared_ptr<Object> find_handle(const void* handle) {
  const std::scoped_lock lock(table().mutex);
  const auto found = table().objects.find(handle);
  return found == table().objects.end() ? nullptr : found->second;
}

void remove_handle(const void* handle) {
  const std::scoped_lock lock(table().mutex);
  table().objects.erase(handle);
}

int64_t live_handles() {
  const std::scoped_lock lock(table().mutex);
  return std::ssize(table().objects);
}

}  // namespace plait::detail::c
