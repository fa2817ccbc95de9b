// Sums the points by nearest landmark on the CPU. Each worker owns a range of landmarks and adds
// their points in row order, so the sums are the same at any thread count.
#include "embedsom/kernels.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::som::cpu {
namespace {

template <class T>
void add_range(const Rows<T>& points, const int32_t* winners, const Totals& totals, int64_t begin,
               int64_t end) {
  constexpr int64_t batch = 1024;
  int64_t owned[batch];
  for (int64_t first = 0; first < points.count; first += batch) {
    int count = 0;
    for (int64_t row = first; row < min(points.count, first + batch); ++row) {
      owned[count] = row;  // without a branch, which could not be predicted
      count += static_cast<int>(static_cast<uint64_t>(winners[row] - begin) <
                                static_cast<uint64_t>(end - begin));
    }
    for (int i = 0; i < count; ++i) {
      const T* point = points[owned[i]];
      double* sums = totals.data + winners[owned[i]] * totals.stride;
      for (int c = 0; c < points.dims; ++c) sums[c] += point[c];
      sums[points.dims] += 1;
    }
  }
}

}  // namespace

void add_to_totals(const Operation& op, const Clouds& points, const int32_t* winners,
                   const Totals& totals) {
  const int64_t share = ceil_div(totals.landmarks, op.threads());
  parallel_for(op.threads(), totals.landmarks, share, [&](int64_t begin, int64_t end) {
    if (points.dtype == DType::float32) {
      add_range(points.rows<float>(), winners, totals, begin, end);
    } else {
      add_range(points.rows<double>(), winners, totals, begin, end);
    }
  });
}

}  // namespace plait::detail::som::cpu
