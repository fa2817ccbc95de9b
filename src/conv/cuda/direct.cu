// Direct convolution and its weight gradient (wgrad), with no tiles in shared memory, for groups
// too narrow to fill a tile. A thread owns one channel of one output row, or one weight of one
// split-K slot. In a depthwise convolution it owns as many as fit in 16 bytes.
#include "conv/cuda/kernels.hpp"
#include "conv/tuning.hpp"
#include "primitives/cuda/loops.cuh"
#include "primitives/cuda/pack.cuh"

namespace plait::detail::conv::cuda {
namespace {

/// Computes `Width` channels of one output row. With Width > 1 the convolution is depthwise, and
/// its weights are contiguous.
template <class T, int Width>
struct DirectGemm {
  ImplicitGemm product;
  bool only_chained;

  /// Whether the row at `place` has several inputs under one tap.
  __device__ bool is_chained(const GatherIndices* indices, int count, int64_t place) const {
    for (int slot = 0; slot < count; ++slot) {
      const int32_t row = indices[slot].inputs[place % tile_rows];
      if (row >= 0 && product.input_after(indices[slot].tap, row) >= 0) return true;
    }
    return false;
  }

  __device__ void operator()(int64_t i) const {
    const Channels& channels = product.channels;
    const int64_t per_row = channels.all_out() / Width;
    const int64_t place = i / per_row;
    const int column = static_cast<int>(i - place * per_row) * Width;
    const int group = column / channels.out;
    const int out = column - group * channels.out;
    const int depth = Width > 1 ? 1 : channels.in;
    const GatherIndices* indices = product.tiles.gather_indices_of(place / tile_rows);
    const int count = product.tiles.counts[place / tile_rows];
    if (only_chained && !is_chained(indices, count, place)) return;
    const T* input = static_cast<const T*>(product.input) + int64_t{group} * depth;
    const Weights& strides = product.weights;
    const T* weights = static_cast<const T*>(strides.data) + group * strides.group_stride +
                       out * strides.out_stride;
    SumOf<T> sums[Width] = {};
    for (int slot = 0; slot < count; ++slot) {
      const int tap = indices[slot].tap;
      for (int32_t row = indices[slot].inputs[place % tile_rows]; row >= 0;
           row = product.input_after(tap, row)) {
#pragma unroll 1
        for (int in = 0; in < depth; ++in) {
          const auto a = load_pack<Width>(input + row * channels.all_in() + in);
          const auto b =
              load_pack<Width>(weights + tap * strides.tap_stride + in * strides.in_stride);
#pragma unroll
          for (int c = 0; c < Width; ++c) {
            sums[c] = fma(upcast(a.values[c]), upcast(b.values[c]), sums[c]);
          }
        }
      }
    }
    const T* bias = static_cast<const T*>(product.bias);
    Pack<T, Width> result;
#pragma unroll
    for (int c = 0; c < Width; ++c) {
      result.values[c] =
          downcast<T>(bias != nullptr ? sums[c] + upcast(bias[column + c]) : sums[c]);
    }
    store_pack(static_cast<T*>(product.output) +
                   product.tiles.order[place] * product.output_stride() + column,
               result);
  }
};

/// Computes `Width` partial sums of one split-K slot.
template <class T, int Width>
struct DirectWgrad {
  Wgrad product;
  PartialsView partials;

  __device__ void operator()(int64_t i) const {
    constexpr int chunk = 4;
    const Channels& channels = product.channels;
    const int64_t slot = i * Width / product.tap_size();
    const int64_t element = i * Width - slot * product.tap_size();
    const int64_t in = element / channels.all_out();
    const auto column = static_cast<int>(element - in * channels.all_out());
    const T* features =
        static_cast<const T*>(product.features) + int64_t{column / channels.out} * channels.in + in;
    const T* gradient = static_cast<const T*>(product.gradient) + column;
    const SplitKSlice slice = partials.split_slices[slot];
    Pack<SumOf<T>, Width> sums{};
    for (int64_t first = slice.first(chunk); first < slice.end; first += slice.stride(chunk)) {
      Pack<T, Width> a[chunk] = {};
      Pack<T, Width> b[chunk] = {};
#pragma unroll
      for (int h = 0; h < chunk; ++h) {
        if (first + h >= slice.end) continue;
        const Hit hit = product.hits.list[first + h];
        a[h] = load_pack<Width>(features + hit.source * channels.all_in());
        b[h] = load_pack<Width>(gradient + hit.target * channels.all_out());
      }
#pragma unroll
      for (int h = 0; h < chunk; ++h) {
#pragma unroll
        for (int c = 0; c < Width; ++c) {
          sums.values[c] = fma(upcast(a[h].values[c]), upcast(b[h].values[c]), sums.values[c]);
        }
      }
    }
    store_pack(static_cast<SumOf<T>*>(partials.sums) + i * Width, sums);
  }
};

template <class T>
constexpr int widest = 16 / sizeof(T);

/// Whether a convolution is depthwise and can read both operands 16 bytes at a time.
template <class T>
bool has_packs(const Channels& channels, const void* a, const void* b) {
  return channels.depthwise() && channels.groups % widest<T> == 0 && is_pack_aligned(a) &&
         is_pack_aligned(b);
}

template <class T>
void implicit_gemm_typed(const Operation& op, const ImplicitGemm& product, bool only_chained) {
  const int64_t count = product.tiles.rows * product.channels.all_out();
  const Weights& weights = product.weights;
  if (has_packs<T>(product.channels, product.input, weights.data) && weights.group_stride == 1 &&
      weights.tap_stride % widest<T> == 0) {
    for_each(op, count / widest<T>, DirectGemm<T, widest<T>>{product, only_chained});
  } else {
    for_each(op, count, DirectGemm<T, 1>{product, only_chained});
  }
}

template <class T>
void wgrad_typed(const Operation& op, const Wgrad& product) {
  const bool packs = has_packs<T>(product.channels, product.features, product.gradient);
  const int64_t per_slot = product.tap_size() / (packs ? widest<T> : 1);
  const int64_t threads = direct_wgrad_threads * limits_of(op.device()).multiprocessors;
  const SplitK split =
      choose_split_k(product.hits, 1, min<int64_t>(threads / per_slot, direct_wgrad_max_slots),
                     direct_wgrad_min_hits);
  const Partials partials = plan_split_k(op, product, split);
  if (packs) {
    for_each(op, split.count() * per_slot, DirectWgrad<T, widest<T>>{product, partials.view});
  } else {
    for_each(op, split.count() * per_slot, DirectWgrad<T, 1>{product, partials.view});
  }
  add_partials(op, product, partials.view);
}

}  // namespace

void multiply_direct(const Operation& op, const ImplicitGemm& product, bool only_chained) {
  visit_floating(product.dtype,
                 [&]<class T>(T) { implicit_gemm_typed<T>(op, product, only_chained); });
}

void multiply_direct(const Operation& op, const Wgrad& product) {
  visit_floating(product.dtype, [&]<class T>(T) { wgrad_typed<T>(op, product); });
}

}  // namespace plait::detail::conv::cuda
