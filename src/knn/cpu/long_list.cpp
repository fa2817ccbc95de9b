// The selection and the sort of a long list, which *.simd.cpp files cannot take from <algorithm>.
#include "knn/cpu/long_list.hpp"

#include <algorithm>

#include "knn/products.hpp"

namespace plait::detail::neighbors::cpu {
namespace {

/// Compares two neighbours as one integer each, which takes no branch.
constexpr auto is_before = []<class T>(const Neighbor<T>& a, const Neighbor<T>& b) {
  using Wide = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
  const auto whole = [](const Neighbor<T>& neighbor) {
    return Wide{key_of(neighbor.distance)} << 32 | static_cast<uint32_t>(neighbor.index);
  };
  return whole(a) < whole(b);
};

}  // namespace

template <class T>
void select_neighbors(Neighbor<T>* neighbors, int64_t k, int64_t count) {
  std::nth_element(neighbors, neighbors + k - 1, neighbors + count, is_before);
}

template <class T>
void sort_neighbors(Neighbor<T>* neighbors, int64_t count) {
  std::sort(neighbors, neighbors + count, is_before);
}

template void select_neighbors(Neighbor<float>*, int64_t, int64_t);
template void select_neighbors(Neighbor<double>*, int64_t, int64_t);
template void sort_neighbors(Neighbor<float>*, int64_t);
template void sort_neighbors(Neighbor<double>*, int64_t);

}  // namespace plait::detail::neighbors::cpu
