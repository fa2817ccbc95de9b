// The loops of primitives/cpu/parallel.hpp, and the pool of threads behind them.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <vector>

#include "primitives/cpu/interrupt.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::cpu {
namespace {

/// Whether every task runs once, under a worker's number that is in range and used by no other.
bool runs_each_task_once(int threads, int tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<int>> users(std::min(threads, tasks));
  std::atomic<bool> right = true;
  parallel_tasks(threads, tasks, [&](int64_t task, int worker) {
    if (worker < 0 || worker >= std::ssize(users)) {
      right = false;
      return;
    }
    if (++users[worker] != 1) right = false;
    ++runs[task];
    if (task % 16 == 0) std::this_thread::yield();
    --users[worker];
  });
  return right && std::ranges::count(runs, 1) == tasks;
}

/// Whether `threads` tasks are in progress together, all with that `rounding`. Each waits for all
/// the others.
bool threads_meet(int threads, int rounding = FE_TONEAREST) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  std::atomic<int> arrived = 0;
  std::atomic<bool> met = true;
  parallel_tasks(threads, threads, [&](int64_t, int) {
    if (std::fegetround() != rounding) met = false;
    ++arrived;
    while (arrived < threads && met) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  });
  return met;
}

TEST(Threads, EachTaskRunsOnce) {
  for (const int threads : {7, 1, 2, 3}) {
    for (const int tasks : {0, 1, 2, 6, 7, 8, 500}) {
      EXPECT_TRUE(runs_each_task_once(threads, tasks)) << threads << " threads, " << tasks;
    }
  }
}

TEST(Threads, AllTakePartAlsoAfterSleeping) {
  for (const int threads : {2, 9, 4, 9}) {
    EXPECT_TRUE(threads_meet(threads)) << threads;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST(Threads, SeveralCallersShareThePool) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers;
  callers.reserve(5);
  for (int caller = 0; caller < 5; ++caller) {
    callers.emplace_back([&, caller] {
      for (int tasks = 0; tasks < 60; ++tasks) wrong += !runs_each_task_once(2 + caller, tasks);
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

TEST(Threads, LoopsNest) {
  std::atomic<int> right = 0;
  parallel_tasks(4, 20, [&](int64_t, int) { right += runs_each_task_once(4, 30); });
  EXPECT_EQ(right, 20);
}

TEST(Threads, AnInterruptionEndsTheLoopAndLeavesThePoolUsable) {
  set_interrupt_check([] { throw std::runtime_error("stop"); });
  constexpr int64_t endless = int64_t{1} << 50;
  EXPECT_THROW(parallel_tasks(4, endless, [](int64_t, int) {}), std::runtime_error);
  set_interrupt_check(nullptr);
  EXPECT_TRUE(threads_meet(4));
}

TEST(Threads, ALoopThrowsWhatItsFirstFailedTaskThrew) {
  for (const int threads : {1, 2, 4}) {
    const auto task = [](int64_t number, int) {
      if (number == 5) std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (number == 5) throw std::bad_alloc();
      if (number > 5) throw std::runtime_error("a later task");
    };
    EXPECT_THROW(parallel_tasks(threads, int64_t{1} << 50, task), std::bad_alloc);
  }
  EXPECT_TRUE(threads_meet(4));
}

TEST(Threads, WorkersFollowTheCallersFloatingPointEnvironment) {
  EXPECT_TRUE(threads_meet(3));
  std::fesetround(FE_UPWARD);
  EXPECT_TRUE(threads_meet(12, FE_UPWARD));  // which starts some of them
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(threads_meet(12));
}

TEST(Threads, AForkedChildStartsItsOwn) {
  ASSERT_TRUE(threads_meet(4));
  const pid_t child = fork();
  if (child == 0) _exit(threads_meet(4) && runs_each_task_once(3, 100) ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(threads_meet(4));
}

}  // namespace
}  // namespace plait::detail::cpu
