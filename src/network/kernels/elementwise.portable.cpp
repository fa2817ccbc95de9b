// Copies, arithmetic, dropout and plain sums of feature rows, on both devices.
#include "network/kernels/column_sums.hpp"
#include "network/kernels/row_teams.hpp"
#include "primitives/loop_list.hpp"

namespace plait::detail::network::PLAIT_BACKEND {
namespace {

template <class S>
void copy_as(const Operation& op, const RowCopy& copy) {
#ifdef __CUDACC__
  // Spans that are not aligned would move a value at a time, each thread in a sector of its own.
  const int64_t count = copy.shape.rows * copy.shape.channels;
  if (copy.shape.channels % span_size != 0 && count > 0 && count <= INT32_MAX) {
    constexpr int batch = 4;  // loads in flight together
    const FastDivmod channels(copy.shape.channels);
    const int64_t threads = ceil_div<int64_t>(count, batch);
    return for_each(op, threads, [=] __device__(int64_t i) {
      S values[batch];
      int64_t places[batch];
#pragma unroll
      for (int own = 0; own < batch; ++own) {  // the last value may be copied again
        const auto number = static_cast<uint32_t>(min(i + own * threads, count - 1));
        const uint32_t row = channels.divide(number);
        const uint32_t channel = number - row * channels.value;
        const int64_t from = copy.from_index.data != nullptr ? copy.from_index[row] : row;
        const int64_t to = copy.to_index.data != nullptr ? copy.to_index[row] : row;
        const int64_t place = from * copy.from.stride + (copy.from.one_channel ? 0 : channel);
        values[own] = copy.from.data != nullptr ? read<S>(copy.from, place) : S{0};
        places[own] = to * copy.to.stride + channel;
      }
#pragma unroll
      for (int own = 0; own < batch; ++own) write(copy.to, places[own], values[own]);
    });
  }
#endif
  for_each_span(
      op, copy.shape, PLAIT_LAMBDA(Place place) {
        const int64_t from =
            copy.from_index.data != nullptr ? copy.from_index[place.row] : place.row;
        const int64_t to = copy.to_index.data != nullptr ? copy.to_index[place.row] : place.row;
        Span<S> values{};
        if (copy.from.data != nullptr) values = load_spread<S>(copy.from, place.in_row(from));
        store(copy.to, place.in_row(to), values);
      });
}

struct CastValue {
  Matrix from;
  Matrix to;

  PLAIT_INLINE void operator()(int64_t i) const {
    if (from.dtype != DType::int32 && from.dtype != DType::int64)
      return write(to, i, read<double>(from, i));
    const Integers integers{from.data, from.dtype == DType::int64};
    IntegerSink{to.data, to.dtype == DType::int64 ? 8 : 4}.set(i, integers[i]);
  }
};

template <class S>
void combine_as(const Operation& op, Shape shape, Arithmetic arithmetic, Matrix a, Matrix b,
                Matrix y) {
  for_each_span(
      op, shape, PLAIT_LAMBDA(Place place) {
        Span<S> left = load_spread<S>(a, place);
        const Span<S> right = load_spread<S>(b, place);
        if (arithmetic == Arithmetic::add) {
          PLAIT_EACH(i) left[i] += right[i];
        } else if (arithmetic == Arithmetic::subtract) {
          PLAIT_EACH(i) left[i] -= right[i];
        } else if (arithmetic == Arithmetic::multiply) {
          PLAIT_EACH(i) left[i] *= right[i];
        } else {
          PLAIT_EACH(i) left[i] /= right[i];
        }
        store(y, place, left);
      });
}

/// Value number `index` of the SplitMix64 sequence (Steele, Lea and Flood) that starts at `seed`.
PLAIT_INLINE uint64_t random_word(uint64_t seed, uint64_t index) {
  uint64_t word = seed + (index + 1) * 0x9E3779B97F4A7C15ULL;
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL;
  word = (word ^ word >> 27) * 0x94D049BB133111EBULL;
  return word ^ word >> 31;
}

template <class S>
void drop_out_as(const Operation& op, Shape shape, Matrix x, double probability, uint64_t seed,
                 Matrix y) {
  const auto limit = static_cast<uint64_t>(probability * 0x1p53);
  const auto factor = static_cast<S>(probability < 1 ? 1 / (1 - probability) : 0);
  const uint64_t start = random_word(seed, 0);  // near seeds would give shifted sequences
  for_each_span(
      op, shape, PLAIT_LAMBDA(Place place) {
        Span<S> values = load<S>(x, place);
        const int64_t first = place.row * shape.channels + place.channel;
        PLAIT_EACH(i) values[i] *= random_word(start, first + i) >> 11 < limit ? S{0} : factor;
        store(y, place, values);
      });
}

template <class S>
void sum_rows_as(const Operation& op, Shape shape, Matrix x, Matrix y) {
  const ColumnSums<S> sums = column_sums<S>(
      op, shape, PLAIT_LAMBDA(Place place, Span<S> & sum, Span<S>&) {
        const Span<S> values = load<S>(x, place);
        PLAIT_EACH(i) sum[i] += values[i];
      });
  for_each_total(op, sums.view, PLAIT_LAMBDA(int64_t c, double sum, double) { write(y, c, sum); });
}

template <class S>
void reduce_channels_as(const Operation& op, Shape shape, Matrix x, bool maximum, Matrix y) {
  const S start = maximum ? -infinity<S> : 0;
  for_each_row(
      op, shape, PLAIT_LAMBDA(RowTeam team) {
        const auto combine = [&](S a, S b) { return maximum ? max(a, b) : a + b; };
        S total = start;
        team.each_span([&](Place place) {
          const Span<S> values = load<S>(x, place);
          PLAIT_EACH(i) {
            if (i < place.count) total = combine(total, values[i]);
          }
        });
        total = team.reduced(total, combine);
        if (team.member == 0) write(y, team.row, total);
      });
}

}  // namespace

void copy_rows(const Operation& op, const RowCopy& copy) {
  PLAIT_IN_PRECISION_OF(copy.to.dtype, copy_as, op, copy);
}

void cast_vectors(const Operation& op, std::span<const VectorCast> casts) {
  LoopList<CastValue> loops;
  for (const VectorCast& cast : casts) loops.add(cast.count, {cast.from, cast.to});
  loops.run(op);
}

void combine(const Operation& op, Shape shape, Arithmetic arithmetic, Matrix a, Matrix b,
             Matrix y) {
  PLAIT_IN_PRECISION_OF(y.dtype, combine_as, op, shape, arithmetic, a, b, y);
}

void drop_out(const Operation& op, Shape shape, Matrix x, double probability, uint64_t seed,
              Matrix y) {
  PLAIT_IN_PRECISION_OF(y.dtype, drop_out_as, op, shape, x, probability, seed, y);
}

void sum_rows(const Operation& op, Shape shape, Matrix x, Matrix y) {
  PLAIT_IN_PRECISION_OF(x.dtype, sum_rows_as, op, shape, x, y);
}

void reduce_channels(const Operation& op, Shape shape, Matrix x, bool maximum, Matrix y) {
  PLAIT_IN_PRECISION_OF(y.dtype, reduce_channels_as, op, shape, x, maximum, y);
}

}  // namespace plait::detail::network::PLAIT_BACKEND
