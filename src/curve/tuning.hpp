// The sizes of the Morton and Hilbert kernels. They affect speed only, never a result.
#pragma once

#include <cstdint>

namespace plait::detail::curves::tuning {

/// Rows that a CPU thread splits into columns and transforms at a time.
inline constexpr int cpu_strip_rows = 256;
/// SIMD registers of cells that are transformed together. Each of Skilling's steps depends on the
/// one before, so several independent chains are needed to keep the core busy.
inline constexpr int cpu_registers = 4;
/// Accesses in one task of DynamicSpaceFillingCurve::indices.
inline constexpr std::int64_t cpu_task_accesses = 8192;

/// Threads in a GPU block. There must be one for each 16 bytes of a HilbertTable.
inline constexpr int gpu_threads = 256;
/// Rows for each GPU thread. Their look-ups in the HilbertTable overlap.
inline constexpr int gpu_rows_per_thread = 4;

}  // namespace plait::detail::curves::tuning
