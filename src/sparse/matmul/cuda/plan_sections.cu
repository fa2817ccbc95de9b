// Plans the GPU's SpMV for scattered columns: builds Sections, if a sample of the entries shows
// that they pay.
#include "core/cuda/streams.hpp"
#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/warp.cuh"
#include "primitives/sort/columns.hpp"
#include "sparse/matmul/kernels.hpp"
#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

/// Tags each entry with its section, above 16 bits of its place in the section.
struct Tag {
  int section;
  uint32_t* tags;

  __device__ void operator()(int64_t i) const {
    const auto entry = static_cast<uint32_t>(i);
    tags[i] = entry / section << 16 | entry % section;
  }
};

/// Writes the words and bases of Sections from the sorted entries. The last run is padded with its
/// last entry.
struct PackWord {
  Column columns;
  Column tags;
  int64_t entries;
  uint32_t* words;
  int32_t* bases;

  __device__ void operator()(int64_t i) const {
    constexpr int each = Sections::run / warp_size;
    const int64_t first = i / Sections::run * Sections::run;
    const auto at = [&](int64_t nth) { return min(first + nth, entries - 1); };
    const int64_t own = at(i % each * warp_size + (i - first) / each);
    const uint32_t base = columns.unit(first, 0);
    words[i] = (columns.unit(own, 0) - base) << 16 | (tags.unit(own, 0) & 0xFFFFU);
    if (i != first) return;
    const bool fits = columns.unit(at(Sections::run - 1), 0) - base <= 0xFFFFU;
    bases[i / Sections::run] = fits ? static_cast<int32_t>(base) : -1;
  }
};

/// Counts the distinct 32-byte sectors of b that a sample of the entries reads. A block owns one
/// stretch of entries.
__global__ void __launch_bounds__(sample_entries)
    count_sectors(BlockRows rows, int sector_elements, int* total) {
  __shared__ int64_t sectors[sample_entries];
  const int64_t first = (rows.entries - sample_entries) / column_samples * blockIdx.x;
  const int64_t own = rows.crd[first + thread_id()] / sector_elements;
  sectors[thread_id()] = own;
  __syncthreads();
  bool is_new = true;
  for (int other = 0; other < thread_id(); ++other) is_new &= sectors[other] != own;
  const int count = __syncthreads_count(is_new);
  if (thread_id() == 0) atomicAdd(total, count);
}

}  // namespace

void cut_sections(const Operation& op, const Product& product, const BlockRows& rows, int entries,
                  RowPlan& plan) {
  std::vector<HeldColumn> columns;
  columns.emplace_back(Column::packed(rows.crd.data, rows.crd.wide ? DType::int64 : DType::int32),
                       DType::int32);
  columns.emplace_back(op, DType::int32, rows.entries);
  for_each(op, rows.entries, Tag{entries, static_cast<uint32_t*>(columns[1].mutable_data())});
  sort_columns(
      op, rows.entries, columns, 2,
      {{1, 16, bit_length((rows.entries - 1) / entries)}, {0, 0, bit_length(product.inner - 1)}});
  const int64_t runs = ceil_div<int64_t>(rows.entries, Sections::run);
  plan.section_memory = op.result(DType::int32, {runs * (Sections::run + 1)});
  auto* words = static_cast<uint32_t*>(plan.section_memory.mutable_data());
  int32_t* bases = plan.section_memory.mutable_data<int32_t>() + runs * Sections::run;
  for_each(op, runs * Sections::run, PackWord{columns[0], columns[1], rows.entries, words, bases});
  plan.sections = {entries, words, bases};
}

void plan_sections(const Operation& op, const Product& product, const BlockRows& rows,
                   RowPlan& plan) {
  const int size = size_of(product.dtype);
  const DeviceLimits& limits = limits_of(op.device());
  if (!is_spmv(product, rows) || size > Sections::max_value_bytes) return;
  if (rows.entries < min_sectioned_entries || rows.entries > 1 << 29 || product.inner > INT32_MAX) {
    return;
  }
  if (is_capturing(op.name(), op.stream())) return;

  const auto total = op.scratch<int>(1);
  check(op.name(), cudaMemsetAsync(total.data(), 0, sizeof(int), op.stream()));
  launch(op, count_sectors, {column_samples, sample_entries}, rows, 32 / size, total.data());
  const bool is_scattered = op.read(total.data()) > column_samples * sample_entries / 4;
  if (!is_scattered) return;

  const int64_t max_entries =
      min(limits.shared_bytes, max_section_bytes) / size / min_tile_entries * min_tile_entries;
  const int64_t slots = limits.multiprocessors;
  const int64_t sections = ceil_div(rows.entries, max_entries * slots) * slots;
  cut_sections(
      op, product, rows,
      static_cast<int>(ceil_div(rows.entries, sections * min_tile_entries) * min_tile_entries),
      plan);
}

}  // namespace plait::detail::sparse_ops::cuda
