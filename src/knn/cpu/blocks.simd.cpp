// The distances from one point to rows in blocks. A SIMD lane owns one row.
#include "knn/cpu/blocks.hpp"

#include "knn/spatial/cpu/layout.hpp"
#include "primitives/cpu/isa.hpp"

namespace plait::detail::neighbors::cpu {

template <class Isa, class T>
void measure_blocks(Isa, const T* blocks, int64_t count, int dims, const T* point, T* distances) {
  for (int64_t first = 0; first < count * fan_out; first += fan_out) {
    distances_to_block(blocks + first * dims, dims, point, distances + first);
  }
}

template void measure_blocks(PLAIT_ISA, const float*, int64_t, int, const float*, float*);
template void measure_blocks(PLAIT_ISA, const double*, int64_t, int, const double*, double*);

}  // namespace plait::detail::neighbors::cpu
