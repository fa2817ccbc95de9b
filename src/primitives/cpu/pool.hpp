// The process's pool of worker threads.
#pragma once

namespace plait::detail::cpu {

/// Work that any number of threads can share: each takes pieces of it until none is left.
using SharedWork = void (*)(void* state, int worker) noexcept;

/// Calls work(state, 0) on this thread, and offers `helpers` seats, numbered from 1, to the pool.
/// A thread that takes one calls work(state, seat). Seats that are still free when this thread's
/// call ends are withdrawn, so it never waits for a thread that had no core to start on.
/// Several threads may call this at once, and so may a forked child.
void share_work(int helpers, SharedWork work, void* state);

}  // namespace plait::detail::cpu
