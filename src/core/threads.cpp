// The default number of threads, and the look-up of an OpenMP runtime that the process has loaded.
#include "core/threads.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <vector>

namespace plait::detail {
namespace {

template <class Function>
Function* find_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// The OpenMP runtime's functions, once found. The runtime may be loaded after Plait, so a failed
// look-up is not remembered. dlsym keeps the library of a symbol that it returns from being
// unloaded.
std::atomic<int (*)()> omp_get_max_threads = nullptr;
std::atomic<int (*)()> omp_in_parallel = nullptr;

int read_threads() {
  if (const char* setting = std::getenv("OMP_NUM_THREADS")) {
    const long threads = std::strtol(setting, nullptr, 10);
    if (threads > 0 && threads <= INT_MAX) return static_cast<int>(threads);
  }
  cpu_set_t cores;
  if (sched_getaffinity(getpid(), sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
}

}  // namespace

bool has_openmp() {
  if (omp_get_max_threads != nullptr) return true;
  auto* const in_parallel = find_function<int()>("omp_in_parallel");
  if (in_parallel == nullptr) return false;
  omp_in_parallel = in_parallel;
  omp_get_max_threads = find_function<int()>("omp_get_max_threads");
  return omp_get_max_threads != nullptr;
}

int default_threads() {
  if (!has_openmp()) return threads_without_openmp();
  // Inside the program's own parallel region, the other cores are taken.
  return omp_in_parallel.load()() != 0 ? 1 : omp_get_max_threads.load()();
}

int threads_without_openmp() {
  static const int threads = read_threads();
  return threads;
}

std::optional<cpu_set_t> openmp_cores() {
  auto* const binds = find_function<int()>("omp_get_proc_bind");
  auto* const places = find_function<int()>("omp_get_num_places");
  auto* const size_of_place = find_function<int(int)>("omp_get_place_num_procs");
  auto* const cores_of_place = find_function<void(int, int*)>("omp_get_place_proc_ids");
  if (!binds || !places || !size_of_place || !cores_of_place) return std::nullopt;
  if (binds() == 0 || places() == 0) return std::nullopt;
  cpu_set_t cores{};
  for (int place = 0; place < places(); ++place) {
    std::vector<int> numbers(size_of_place(place));
    cores_of_place(place, numbers.data());
    for (const int number : numbers) CPU_SET(number, &cores);
  }
  return cores;
}

}  // namespace plait::detail
