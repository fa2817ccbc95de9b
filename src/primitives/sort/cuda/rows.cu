// The row sort on the GPU: a bucket sort where the keys allow it, and otherwise an LSD radix sort.
//
// The whole sort is one cooperative launch. It finds the bounds, lays out the keys and picks a
// method, so the host neither waits for the bounds nor pays for a launch per pass. A block owns a
// chunk of consecutive places, which it takes a tile at a time. A warp owns a run of a tile, and a
// lane every 32nd item of that.
#include "core/cuda/launch.cuh"
#include "primitives/sort/cuda/bucket_sort.cuh"
#include "primitives/sort/cuda/lsd_radix_sort.cuh"

namespace plait::detail::cuda {
namespace sorting {
namespace {

template <class T>
__global__ void __launch_bounds__(threads, 1) sort_kernel(const __grid_constant__ Params params) {
  extern __shared__ uint4 shared_memory[];
  auto& shared = *reinterpret_cast<Shared*>(shared_memory);

  params.clear_groups(0);
  if (blockIdx.x == 0) store_pack(params.bucket_sizes + buckets_per_thread * thread_id(), Counts{});
  if (!params.has_bounds) publish_limits<T>(params, shared);
  this_grid().sync();
  if (!params.has_bounds) gather_limits(params, shared.box);
  __syncthreads();
  if (thread_id() == 0) {
    shared.layout.fit(params.has_bounds ? params.bounds : shared.box, params.clouds,
                      params.flatten);
  }
  __syncthreads();

  if (!try_bucket_sort<T>(params, shared)) lsd_radix_sort<T>(params, shared);
}

}  // namespace
}  // namespace sorting

void sort_rows(const Operation& op, const SortProblem& problem, const SortPlan& plan) {
  const int64_t items = 2 * problem.clouds.count();
  const int64_t block_counts = int64_t{plan.blocks} * SortPlan::threads;
  const int64_t group_counts = int64_t{2} * plan.groups() * SortPlan::threads;
  const int64_t bucket_sizes = SortPlan::max_buckets / 2;
  const int64_t block_limits = int64_t{2} * max_dims * plan.blocks;
  const auto scratch =
      op.scratch<uint64_t>(block_counts + group_counts + bucket_sizes + items + block_limits);
  auto* counts = reinterpret_cast<sorting::CountPair*>(scratch.data());
  uint64_t* first_item = scratch.data() + block_counts + group_counts + bucket_sizes;
  const sorting::Params params{problem.clouds,
                               problem.order,
                               plan,
                               problem.bounds.value_or(Box{}),
                               problem.bounds.has_value(),
                               problem.flatten,
                               first_item,
                               counts,
                               counts + block_counts,
                               reinterpret_cast<uint32_t*>(first_item - bucket_sizes),
                               reinterpret_cast<int64_t*>(first_item + items)};
  const auto kernel = problem.clouds.dtype == DType::int32 ? sorting::sort_kernel<int32_t>
                                                           : sorting::sort_kernel<int64_t>;
  launch(op, kernel,
         {plan.blocks, SortPlan::threads, static_cast<size_t>(plan.shared_bytes()), true}, params);
}

void sort_rows(const Operation& op, const SortProblem& problem) {
  if (problem.clouds.count() == 0) return;
  const SortPlan plan = plan_sort(problem.clouds.count(), usable_multiprocessors(op),
                                  limits_of(op.device()).shared_bytes);
  sort_rows(op, problem, plan);
}

}  // namespace plait::detail::cuda
