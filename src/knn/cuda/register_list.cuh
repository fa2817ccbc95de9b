// A top-k list that one thread keeps sorted in its registers.
#pragma once

#include "knn/cuda/sorting_networks.cuh"
#include "knn/products.hpp"

namespace plait::detail::neighbors::cuda {

inline constexpr int spill_values = 32;

/// A thread's shared memory, which holds its distances to a tile and, at the end, its row of the
/// result. The spare Pack spreads the threads over the banks.
template <class T>
union Spill {
  Pack<T> packs[spill_values / Pack<T>::size + 1];
  T values[spill_values];
};

template <class T, int K>
struct RegisterList {
  T distances[K];
  int32_t indices[K];

  __device__ __forceinline__ explicit RegisterList(const SearchProblem& problem) {
#pragma unroll
    for (int i = 0; i < K; ++i) {
      distances[i] = next_above(problem.limit<T>());
      indices[i] = -1;
    }
  }

  /// Inserts a reference if it is near enough. References come in order, so an equal distance goes
  /// behind.
  __device__ __forceinline__ void insert(T distance, int32_t index) {
    bool moves = distance < distances[K - 1];
#pragma unroll
    for (int i = K - 1; i > 0; --i) {
      const bool next_moves = distance < distances[i - 1];
      if (moves) {
        distances[i] = next_moves ? distances[i - 1] : distance;
        indices[i] = next_moves ? indices[i - 1] : index;
      }
      moves = next_moves;
    }
    if (moves) {
      distances[0] = distance;
      indices[0] = index;
    }
  }
};

/// Writes the warp's rows of the result through shared memory, so that the stores are coalesced.
template <class T, int K>
__device__ __forceinline__ void write_rows(const SearchProblem& problem, int64_t first,
                                           const RegisterList<T, K>& list,
                                           Spill<T> (&buffer)[warp_size]) {
  constexpr int width = min(K & -K, spill_values / 2);  // divides K
#pragma unroll
  for (int part = 0; part < K; part += width) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < width; ++i) {
      buffer[lane_id()].values[i] = list.distances[part + i];
      buffer[lane_id()].values[width + i] = value_of(static_cast<Bits<T>>(list.indices[part + i]));
    }
    __syncwarp();
    const int own = lane_id() % width;
    const int64_t rows = min<int64_t>(warp_size, problem.queries.count() - first);
    if (part + own >= problem.k) continue;
#pragma unroll 2
    for (int row = lane_id() / width; row < rows; row += warp_size / width) {
      problem.write(first + row, part + own, buffer[row].values[own],
                    static_cast<int32_t>(bits_of(buffer[row].values[width + own])));
    }
  }
}

}  // namespace plait::detail::neighbors::cuda
