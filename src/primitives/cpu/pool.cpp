// The thread pool. A caller publishes an offer of work with a number of seats, one for each worker
// that it wants. Idle workers spin briefly and then sleep on a futex until the next offer.
#include "primitives/cpu/pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>

#include "core/threads.hpp"

namespace plait::detail::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// How long a thread spins before it sleeps. That bridges the serial steps between the loops of one
// call, yet soon leaves the core to other libraries and processes.
constexpr std::chrono::microseconds spin_time{100};
// A caller that finds this many others in the pool works alone.
constexpr int max_callers = 256;
constexpr size_t cache_line = 64;

/// Spins until `done()` or the deadline, and returns whether it is done.
template <class Done>
bool spin_until(Clock::time_point deadline, const Done& done) {
  for (int spins = 1; !done(); ++spins) {
    if (spins % 16 == 0 && Clock::now() > deadline) return false;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  return true;
}

// This and `wake` are bare futex calls: std::atomic's wait cannot wake a chosen number of threads,
// and keeps a table of waiters that a fork would leave wrong.
template <class T>
void sleep_while_equal(std::atomic<T>& word, T value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

template <class T>
void wake(std::atomic<T>& word, int threads) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, threads, nullptr, nullptr, 0);
}

/// One caller's work, and the seats that it offers. A worker reads the work only after it has taken
/// a seat.
class alignas(cache_line) Offer {
 public:
  bool try_reserve() { return !reserved_.exchange(true); }

  void open(int seats, SharedWork work, void* state) {
    work_ = work;
    state_ = state;
    offered_ = seats;
    unfinished_ = seats;
    free_seats_ = seats;
  }

  /// Takes a seat and works, if a seat is free.
  bool try_help() {
    int seats = free_seats_;
    do {
      if (seats == 0) return false;
    } while (!free_seats_.compare_exchange_weak(seats, seats - 1));
    work_(state_, offered_ - seats + 1);
    if (--unfinished_ == 0 && caller_sleeps_) wake(unfinished_, 1);
    return true;
  }

  /// Withdraws the free seats, waits for those who took one, and ends the reservation.
  void close() {
    unfinished_ -= free_seats_.exchange(0);
    if (!spin_until(Clock::now() + spin_time, [&] { return unfinished_ == 0; })) {
      caller_sleeps_ = true;
      while (const int left = unfinished_) sleep_while_equal(unfinished_, left);
      caller_sleeps_ = false;
    }
    reserved_ = false;
  }

 private:
  std::atomic<int> free_seats_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> reserved_ = false;
  std::atomic<bool> caller_sleeps_ = false;
  int offered_ = 0;
  SharedWork work_ = nullptr;
  void* state_ = nullptr;
};

/// Threads that serve the offers of all callers. They start on demand and never end.
class Pool {
 public:
  void share(int helpers, SharedWork work, void* state) {
    Offer* const offer = reserve_offer();
    if (offer == nullptr) return work(state, 0);
    // Callers share the cores, unless one alone asks for more threads than there are.
    const int wanted =
        std::min(demand_ += helpers, std::max(helpers, threads_without_openmp() - 1));
    if (threads_ < wanted) grow(wanted);
    offer->open(helpers, work, state);
    ++openings_;
    const int asleep = sleepers_;
    const int missing = wanted - (threads_ - asleep);
    if (asleep > 0 && missing > 0) wake(openings_, missing);
    work(state, 0);
    offer->close();
    demand_ -= helpers;
  }

 private:
  Offer* reserve_offer() {
    for (int at = 0; at < max_callers; ++at) {
      if (!offers_[at].try_reserve()) continue;
      int used = offers_used_;
      while (used <= at && !offers_used_.compare_exchange_weak(used, at + 1)) {
      }
      return &offers_[at];
    }
    return nullptr;
  }

  // Starts threads until there are `wanted`. If the system refuses a thread, the work is done by
  // fewer.
  void grow(int wanted) {
    const auto cores = openmp_cores();
    const auto start = [](void* pool) -> void* { static_cast<Pool*>(pool)->serve(); };
    const std::scoped_lock lock(growth_);
    for (pthread_t thread{}; threads_ < wanted; ++threads_) {
      if (pthread_create(&thread, nullptr, start, this) != 0) return;
      if (cores) pthread_setaffinity_np(thread, sizeof *cores, &*cores);
      pthread_detach(thread);
    }
  }

  // A worker's main loop.
  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "plait");
    Clock::time_point spin_deadline = Clock::now();
    for (;;) {
      const unsigned seen = openings_;
      bool helped = false;
      for (int at = 0; at < offers_used_; ++at) helped |= offers_[at].try_help();
      if (helped) spin_deadline = Clock::now() + spin_time;
      if (Clock::now() < spin_deadline &&
          spin_until(spin_deadline, [&] { return openings_ != seen; }))
        continue;
      ++sleepers_;
      sleep_while_equal(openings_, seen);
      --sleepers_;
      // A thread that wakes too late for one loop is in time for the call's next.
      spin_deadline = Clock::now() + spin_time;
    }
  }

  Offer offers_[max_callers];
  /// Counts the offers made so far. Idle threads watch it, and sleep on it.
  alignas(cache_line) std::atomic<unsigned> openings_ = 0;
  std::atomic<int> offers_used_ = 0;
  /// The seats of all open offers.
  alignas(cache_line) std::atomic<int> demand_ = 0;
  std::atomic<int> threads_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex growth_;
};

constinit Pool pool;

// A forked child has none of the threads, so it starts with an empty pool. Nothing is locked
// before the fork, so no other library's fork handler can be in the way.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

}  // namespace

void share_work(int helpers, SharedWork work, void* state) { pool.share(helpers, work, state); }

}  // namespace plait::detail::cpu
