// The implicit GEMM and the split-K weight gradient (wgrad) on the CPU.
//
// A task is a tile of output rows, or a split-K slot of the weight gradient. It sums into a buffer
// whose groups are padded to whole vectors. No task depends on the number of threads, so neither do
// the results.
#include <algorithm>
#include <utility>

#include "conv/cpu/kernels.hpp"
#include "conv/row_epilogue.hpp"
#include "conv/tuning.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/loops.hpp"

namespace plait::detail::conv::cpu {
namespace {

constexpr int line_bytes = 64;

/// Returns a group's output channels, rounded up to whole cache lines.
template <class Sum>
int padded_width(const Channels& channels) {
  constexpr int line = line_bytes / sizeof(Sum);
  return channels.depthwise() ? 1 : ceil_div(channels.out, line) * line;
}

/// Scratch memory in `parts` of `size` values, each of which starts on a cache line.
template <class Sum>
class AlignedBuffers {
 public:
  AlignedBuffers(const Operation& op, int64_t parts, int64_t size)
      : stride_(ceil_div(size, line) * line), memory_(op.scratch<Sum>(parts * stride_ + line)) {}

  Sum* operator[](int64_t part) const {
    const auto skip = (0 - reinterpret_cast<std::uintptr_t>(memory_.data())) % line_bytes;
    return memory_.data() + skip * line / line_bytes + part * stride_;
  }

 private:
  static constexpr int64_t line = line_bytes / sizeof(Sum);
  int64_t stride_;
  Scratch<Sum> memory_;
};

/// An array in the type of the sums, followed by `slack` readable values. It is the caller's own
/// array if that qualifies, and otherwise a converted copy.
template <class T>
class Widened {
 public:
  Widened(const Operation& op, const void* values, int64_t count, int slack = 0)
      : data_(static_cast<const SumOf<T>*>(values)) {
    if (std::is_same_v<T, SumOf<T>> && slack == 0) return;
    copy_ = op.scratch<SumOf<T>>(count + slack);
    SumOf<T>* to = copy_.data();
    for_each(op, count, [=](int64_t i) { to[i] = static_cast<const T*>(values)[i]; });
    std::fill_n(to + count, slack, 0);
    data_ = to;
  }

  const SumOf<T>* data() const { return data_; }

 private:
  Scratch<SumOf<T>> copy_;
  const SumOf<T>* data_;
};

template <class T>
PrefetchQueue upcoming_rows(const T* const* rows, int count, int64_t width) {
  return {reinterpret_cast<const void* const*>(rows), count, width * sizeof(T)};
}

/// The input rows and sum rows of up to tile_rows hits of one tap.
template <class Sum>
struct TapRows {
  const Sum* inputs[tile_rows];
  Sum* sums[tile_rows];
  int count = 0;
  int tap = 0;
};

template <class Sum>
void add_tap(const Channels& channels, const TapRows<Sum>& rows, const Sum* weights,
             PrefetchQueue upcoming) {
  const int width = padded_width<Sum>(channels);
  const int64_t matrix_size = int64_t{channels.in} * width;
  const Sum* matrices = weights + rows.tap * matrix_size * channels.groups;
  visit_isa([&](auto isa) {
    if (channels.depthwise()) {
      add_scaled(isa, rows.inputs, rows.sums, rows.count, matrices, channels.groups);
      return;
    }
    for (int64_t group = 0; group < channels.groups; ++group) {
      const RowProducts<Sum> products{
          rows.inputs, rows.sums, rows.count, matrices + group * matrix_size, channels.in, width};
      add_products(isa, products, group * channels.in, group * width, upcoming);
    }
  });
  upcoming.prefetch(upcoming.count);
}

/// Adds a tile's products to `sums`, [tile_rows, groups, width]. Each tap's rows are listed before
/// the previous tap is multiplied, so that they are prefetched during its products. `outputs` are
/// prefetched during the last tap's.
template <class Sum>
void sum_tile(const ImplicitGemm& product, int64_t tile, const Sum* input, const Sum* weights,
              Sum* sums, const PrefetchQueue& outputs) {
  const Channels& channels = product.channels;
  const int64_t row_size = int64_t{channels.groups} * padded_width<Sum>(channels);
  TapRows<Sum> lists[2];
  TapRows<Sum>* waiting = lists;
  TapRows<Sum>* next = lists + 1;
  int count = 0;
  const auto advance = [&](int tap) {
    add_tap(channels, *waiting, weights, upcoming_rows(next->inputs, count, channels.all_in()));
    next->count = std::exchange(count, 0);
    next->tap = tap;
    std::swap(waiting, next);
  };
  for (int slot = 0; slot < product.tiles.counts[tile]; ++slot) {
    const GatherIndices& indices = product.tiles.gather_indices_of(tile)[slot];
    if (product.next == nullptr) {
      for (int64_t i = 0; i < tile_rows; ++i) {  // with no branch, since hits come at random
        next->inputs[count] = input + max(indices.inputs[i], 0) * channels.all_in();
        next->sums[count] = sums + i * row_size;
        count += indices.inputs[i] >= 0;
      }
    } else {
      for (int64_t i = 0; i < tile_rows; ++i) {
        for (int32_t row = indices.inputs[i]; row >= 0;
             row = product.input_after(indices.tap, row)) {
          if (count == tile_rows) advance(indices.tap);
          next->inputs[count] = input + row * channels.all_in();
          next->sums[count++] = sums + i * row_size;
        }
      }
    }
    advance(indices.tap);
  }
  add_tap(channels, *waiting, weights, outputs);
}

/// Copies the weights into the layout of RowProducts, with a matrix for each tap and group.
template <class T>
AlignedBuffers<SumOf<T>> pack_weights(const Operation& op, const ImplicitGemm& product) {
  using Sum = SumOf<T>;
  const Channels& channels = product.channels;
  const int64_t width = padded_width<Sum>(channels);
  const int64_t panel = min<int64_t>(width, panel_columns<Sum>);
  const int64_t matrices = int64_t{product.tiles.taps} * channels.groups;
  AlignedBuffers<Sum> packed(op, 1, matrices * channels.in * width);
  const int64_t grain = ceil_div(loop_grain, max<int64_t>(channels.in * width, 1));
  parallel_for(op.threads(), matrices, grain, [&](int64_t begin, int64_t end) {
    const Weights weights = product.weights;
    for (int64_t matrix = begin; matrix < end; ++matrix) {
      const int64_t tap = matrix / channels.groups;
      const int64_t group = matrix % channels.groups;
      Sum* to = packed[0] + matrix * channels.in * width;
      for (int64_t first = 0; first < width; first += panel) {
        const int64_t count = min(panel, channels.out - first);
        for (int64_t in = 0; in < channels.in; ++in, to += panel) {
          for (int64_t i = 0; i < count; ++i) to[i] = weights.at<T>(tap, group, in, first + i);
          std::fill(to + count, to + panel, 0);
        }
      }
    }
  });
  return packed;
}

template <class T>
void implicit_gemm_typed(const Operation& op, const ImplicitGemm& product,
                         const RowEpilogue& epilogue) {
  using Sum = SumOf<T>;
  const Channels& channels = product.channels;
  const TilesView& tiles = product.tiles;
  const int64_t width = padded_width<Sum>(channels);
  const AlignedBuffers<Sum> weights = pack_weights<T>(op, product);
  const Widened<T> input(op, product.input, product.input_rows * channels.all_in());
  const int64_t tile_size = tile_rows * width * channels.groups;
  const AlignedBuffers<Sum> buffers(op, min<int64_t>(op.threads(), tiles.tiles()), tile_size);
  // If the groups need no padding, a whole row is copied as one run.
  const int64_t runs = width == channels.out ? 1 : channels.groups;
  const int64_t run = channels.all_out() / runs;
  parallel_tasks(op.threads(), tiles.tiles(), [&](int64_t tile, int worker) {
    Sum* sums = buffers[worker];
    std::fill_n(sums, tile_size, 0);
    const int32_t* rows = tiles.order + tile * tile_rows;
    T* outputs[tile_rows];
    int count = 0;
    for (; count < tile_rows && rows[count] >= 0; ++count) {
      outputs[count] = static_cast<T*>(product.output) + rows[count] * product.output_stride();
    }
    sum_tile(product, tile, input.data(), weights[0], sums,
             upcoming_rows<T>(outputs, count, channels.all_out()));
    const T* bias = static_cast<const T*>(product.bias);
    const int64_t stride = channels.groups * width;
    for (int64_t part = 0; part < runs; ++part) {
      Sum* first = sums + part * width;
      for (int64_t i = 0; i < count && bias != nullptr; ++i) {
        for (int64_t c = 0; c < run; ++c) first[i * stride + c] += bias[part * run + c];
      }
      if (epilogue.apply != nullptr) {
        epilogue.apply(epilogue.state, {first, stride, rows, count, part * run, run});
      }
      for (int64_t i = 0; i < count; ++i) {
        T* to = outputs[i] + part * run;
        for (int64_t c = 0; c < run; ++c) to[c] = static_cast<T>(first[i * stride + c]);
      }
    }
  });
}

/// Adds the outer products of one split-K slice to `sums`, [groups, in, width].
template <class Sum>
void sum_slice(const Wgrad& product, const SplitKSlice& slice, const Sum* features,
               const Sum* gradient, Sum* sums) {
  constexpr int chunk = cpu_wgrad_chunk_hits;
  const Channels& channels = product.channels;
  const int width = padded_width<Sum>(channels);
  const Sum* left[chunk];
  const Sum* right[chunk];
  for (int64_t first = slice.first(chunk); first < slice.end; first += slice.stride(chunk)) {
    const RowPairs<Sum> pairs{left, right,
                              static_cast<int>(min<int64_t>(slice.end - first, chunk))};
    for (int i = 0; i < pairs.count; ++i) {
      const Hit hit = product.hits.list[first + i];
      left[i] = features + hit.source * channels.all_in();
      right[i] = gradient + hit.target * channels.all_out();
      prefetch_row(left[i], channels.all_in() * sizeof(Sum));
      prefetch_row(right[i], channels.all_out() * sizeof(Sum));
    }
    visit_isa([&](auto isa) {
      if (channels.depthwise()) {
        add_elementwise(isa, pairs, sums, channels.groups);
        return;
      }
      for (int64_t group = 0; group < channels.groups; ++group) {
        add_outer_products(isa, pairs, group * channels.in, group * channels.out,
                           sums + group * channels.in * width, channels.in, width);
      }
    });
  }
}

template <class T>
void wgrad_typed(const Operation& op, const Wgrad& product) {
  using Sum = SumOf<T>;
  const Channels& channels = product.channels;
  const int width = padded_width<Sum>(channels);
  const Widened<T> features(op, product.features, product.sources * channels.all_in());
  const Widened<T> gradient(op, product.gradient, product.targets * channels.all_out(),
                            width - channels.out);
  const int64_t waves =
      clamp<int64_t>(cpu_wgrad_partial_sums / product.tap_size(), 1, cpu_wgrad_max_waves);
  const Partials partials = plan_split_k(
      op, product, choose_split_k(product.hits, waves, cpu_wgrad_slots, cpu_wgrad_min_hits));
  const int64_t slots = partials.view.split.count();
  const int64_t size = channels.all_in() * width;
  const AlignedBuffers<Sum> buffers(op, min<int64_t>(op.threads(), slots), size);
  parallel_tasks(op.threads(), slots, [&](int64_t slot, int worker) {
    Sum* sums = buffers[worker];
    std::fill_n(sums, size, 0);
    sum_slice(product, partials.view.split_slices[slot], features.data(), gradient.data(), sums);
    Sum* to = static_cast<Sum*>(partials.view.sums) + slot * product.tap_size();
    for (int64_t in = 0; in < channels.in; ++in) {
      for (int64_t group = 0; group < channels.groups; ++group) {
        to = std::copy_n(sums + (group * channels.in + in) * width, channels.out, to);
      }
    }
  });
  add_partials(op, product, partials.view);
}

}  // namespace

void multiply(const Operation& op, const ImplicitGemm& product, const RowEpilogue& epilogue) {
  visit_floating(product.dtype, [&]<class T>(T) { implicit_gemm_typed<T>(op, product, epilogue); });
}

void multiply(const Operation& op, const ImplicitGemm& product) { multiply(op, product, {}); }

void multiply(const Operation& op, const Wgrad& product) {
  visit_floating(product.dtype, [&]<class T>(T) { wgrad_typed<T>(op, product); });
}

}  // namespace plait::detail::conv::cpu
