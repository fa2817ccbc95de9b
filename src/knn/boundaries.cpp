// Reads and checks the boundaries of clouds on the host.
#include "knn/boundaries.hpp"

#include "knn/transfers.hpp"
#include "knn/tuning.hpp"

namespace plait::detail::neighbors {
namespace {

View view_of(const Operation& op, const Batches& batches) {
  return {batches.boundaries.data,
          batches.boundaries.wide ? DType::int64 : DType::int32,
          {batches.clouds + 1},
          {1},
          op.device()};
}

}  // namespace

HostBoundaries::HostBoundaries(const Operation& op, const View& batch_dims, int64_t rows) {
  const Operation host(Context::cpu(1), op.name());
  values_ = batch_dims.device().is_cuda() ? downloaded(op, batch_dims, host)
                                          : result_from(host, batch_dims);
  batches_ = {{values_.data(), values_.dtype() == DType::int64}, values_.size() - 1, rows};
}

HostBoundaries::HostBoundaries(const Operation& op, const Batches& batches)
    : HostBoundaries(op, view_of(op, batches), batches.rows) {}

Boundaries::Boundaries(const Operation& op, const char* name, const std::optional<View>& batch_dims,
                       int64_t rows, bool validate)
    : batch_(op, name, batch_dims, rows) {
  if (!batch_dims || (batch_.unchecked() && !validate && batch_.batches().clouds == 1)) {
    on_host.emplace(rows);
  } else if (!batch_.unchecked()) {
    on_host.emplace(op, *batch_dims, rows);
  } else if (validate && batch_.batches().clouds > max_weighed_clouds) {
    batch_.check(op);
  } else if (validate) {
    const Batches& read = on_host.emplace(op, *batch_dims, rows).batches();
    const int64_t boundary = cpu::find_bad_boundary({Context::cpu(1), op.name()}, read);
    if (boundary >= 0) batch_.report(op, boundary);
  }
}

double CloudSizes::mean_references(int64_t begin, int64_t end) const {
  double pairs = 0;
  for (int64_t cloud = begin; cloud < end; ++cloud) {
    pairs += static_cast<double>(queries_of(cloud, cloud + 1).size()) *
             static_cast<double>(references_of(cloud, cloud + 1).size());
  }
  return pairs / static_cast<double>(max<int64_t>(queries_of(begin, end).size(), 1));
}

}  // namespace plait::detail::neighbors
