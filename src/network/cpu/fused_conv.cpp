// The CPU's convolution with an epilogue, which runs on each tile's sums while they are in the
// cache.
#include "conv/cpu/kernels.hpp"
#include "conv/row_epilogue.hpp"
#include "network/chain.hpp"
#include "network/kernels/activations.hpp"

namespace plait::detail::network::cpu {
namespace {

/// A tile's rows lie anywhere, so their residuals are prefetched this many rows ahead.
constexpr int prefetch_distance = 8;

/// Any epilogue of one row.
template <class S>
void finish_spans(const Epilogue& epilogue, S* sums, int64_t row, int64_t first, int64_t count) {
  for (int64_t done = 0; done < count; done += span_size) {
    const Place place = place_of(row, first + done, first + count);
    Span<S> values;
    load_from(sums + done, place.count, values);
    normalize_and_add(epilogue, place, values);
    activate(epilogue.activation, values);
    store_to(sums + done, place.count, values);
  }
}

/// The usual epilogue, which has a norm, and whose values stay in registers. `floor` is 0 for a
/// ReLU, and otherwise minus infinity.
template <class S>
void finish_usual(S* __restrict sums, const S* scale, const S* shift, const S* residual, S floor,
                  int64_t count) {
  if (residual == nullptr) {
    for (int64_t c = 0; c < count; ++c) sums[c] = max(sums[c] * scale[c] + shift[c], floor);
    return;
  }
  for (int64_t c = 0; c < count; ++c) {
    sums[c] = max(sums[c] * scale[c] + shift[c] + residual[c], floor);
  }
}

template <class S>
void finish_tile(const void* state, const conv::TileSums& tile) {
  const Epilogue epilogue = *static_cast<const Epilogue*>(state);
  const Matrix residual = epilogue.residual.from_channel(tile.first_channel);
  const int64_t value_bytes = size_of(residual.dtype);
  const auto residual_of = [&](int i) -> const void* {
    if (residual.data == nullptr) return nullptr;
    return static_cast<const char*>(residual.data) + tile.rows[i] * residual.stride * value_bytes;
  };
  const Function function = epilogue.activation.function;
  const Matrix coefficients = epilogue.coefficients.from_channel(tile.first_channel);
  const auto* vectors = static_cast<const S*>(coefficients.data);
  const bool is_usual = vectors != nullptr &&
                        (function == Function::relu || function == Function::identity) &&
                        (residual.data == nullptr || residual.dtype == coefficients.dtype);
  for (int i = -prefetch_distance; i < tile.count; ++i) {
    if (residual.data != nullptr && i + prefetch_distance < tile.count) {
      conv::cpu::prefetch_row(residual_of(i + prefetch_distance), tile.channels * value_bytes);
    }
    if (i < 0) continue;
    S* sums = static_cast<S*>(tile.data) + i * tile.stride;
    if (is_usual) {
      finish_usual(sums, vectors + norm_scale * coefficients.stride,
                   vectors + norm_shift * coefficients.stride,
                   static_cast<const S*>(residual_of(i)),
                   function == Function::relu ? 0 : -infinity<S>, tile.channels);
    } else {
      finish_spans(epilogue, sums, tile.rows[i], tile.first_channel, tile.channels);
    }
  }
}

}  // namespace

void multiply_and_finish(const Operation& op, const conv::ImplicitGemm& product,
                         const Epilogue& epilogue) {
  conv::cpu::multiply(
      op, product,
      {product.dtype == DType::float64 ? finish_tile<double> : finish_tile<float>, &epilogue});
}

}  // namespace plait::detail::network::cpu
