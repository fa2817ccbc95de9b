// Builds a KnnIndex, and adds references to it.
#include "knn/index.hpp"

#include "knn/arguments.hpp"
#include "knn/spatial/tree.hpp"
#include "knn/transfers.hpp"

namespace plait {
namespace detail::neighbors {
namespace {

/// The storage grows by this share, so a row is copied a bounded number of times on average.
constexpr int64_t growth_divisor = 4;
/// Rows that stay in 16 bits grow by less, since they are chosen to save memory.
constexpr int64_t narrow_growth_divisor = 16;
/// The index is built again once the rows outside it exceed this share of those in it. Such a row
/// costs a search of few queries many times as much as one inside.
constexpr int64_t unindexed_divisor = 32;

RowStorage allocate_rows(const Operation& op, DType dtype, int64_t capacity, int64_t dims,
                         Metric metric) {
  const bool cosine = metric == Metric::cosine;
  const bool reads_narrow = metric == Metric::inner_product || dims > tree_axes;
  RowStorage storage{op.result(dtype, {capacity, dims}), {}, {}, {}};
  if (is_narrow(dtype) ? !reads_narrow : cosine) {
    storage.working = op.result(working_type(dtype), {capacity, dims});
  } else if (cosine) {
    storage.lengths = op.result(DType::float64, {capacity});
  }
  if (cosine) storage.zeros_before = op.result(DType::int64, {capacity + 1});
  return storage;
}

/// Stores `rows` from row `first` on, and returns all the rows up to their end.
StoredRows store_rows(const Operation& op, const RowStorage& storage, int64_t first,
                      const View& rows, Metric metric) {
  const int64_t count = rows.shape()[0];
  const auto dims = static_cast<int>(rows.shape()[1]);
  const auto place_in = [&](const Array& array) {
    return static_cast<char*>(array.mutable_data()) + first * dims * size_of(array.dtype());
  };
  PLAIT_ON_DEVICE(copy_strided, op, rows, place_in(storage.given));
  const Clouds added = one_cloud(place_in(storage.given), rows.dtype(), count, dims);
  const Array& read = storage.working ? *storage.working : storage.given;
  StoredRows stored{one_cloud(read.data(), read.dtype(), first + count, dims)};
  if (storage.working) {
    PLAIT_ON_DEVICE(convert_rows, op, added, metric == Metric::cosine, place_in(read));
  }
  if (storage.lengths) {
    PLAIT_ON_DEVICE(measure_lengths, op, added, storage.lengths->mutable_data<double>() + first);
    stored.lengths = storage.lengths->data<double>();
  }
  if (metric == Metric::cosine) {
    PLAIT_ON_DEVICE(count_zero_rows, op, stored.marks(), first,
                    storage.zeros_before.mutable_data<int64_t>());
  }
  return stored;
}

}  // namespace

const KnnIndexState& state_of(const Operation& op, const KnnIndex& index) {
  const KnnIndexState* state = KnnIndexState::of(index);
  if (state == nullptr) op.fail("the index was moved from");
  op.expect_on_device("the index", state->storage.given);
  return *state;
}

}  // namespace detail::neighbors

KnnIndex::KnnIndex(const Context& context, const View& references, const KnnIndexOptions& options)
    : state_(std::make_unique<detail::neighbors::KnnIndexState>()) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "KnnIndex");
  expect_references(op, "references", references);
  expect_metric(op, options.metric, options.algorithm);
  const int64_t count = references.shape()[0];
  Boundaries batch(op, "batch_dims", options.batch_dims, count, options.validate);
  KnnIndexState& state = *state_;
  state.algorithm = options.algorithm;
  state.metric = options.metric;
  state.storage = allocate_rows(op, references.dtype(), count, references.shape()[1], state.metric);
  state.stored = store_rows(op, state.storage, 0, references, state.metric);
  if (options.batch_dims) {
    state.batch_dims = result_from(op, *options.batch_dims);
    state.stored.rows.batches = batch.batches();
    state.stored.rows.batches.boundaries.data = state.batch_dims->data();
  }
  state.on_host = std::move(batch.on_host);
  state.index = build_index(op, state.stored, state.metric == Metric::inner_product,
                            state.algorithm, state.on_host ? &state.on_host->batches() : nullptr);
  state.indexed = count;
}

KnnIndex::KnnIndex(KnnIndex&& other) noexcept = default;
KnnIndex& KnnIndex::operator=(KnnIndex&& other) noexcept = default;
KnnIndex::~KnnIndex() = default;

View KnnIndex::references() const {
  if (state_ == nullptr) detail::fail("KnnIndex.references", "the index was moved from");
  const Array& given = state_->storage.given;
  return {given.data(),
          given.dtype(),
          {state_->stored.rows.count(), state_->stored.rows.dims},
          given.strides(),
          given.device()};
}

void KnnIndex::add(const Context& context, const View& rows) {
  PLAIT_USING_SUBJECT(neighbors);
  const Operation op(context, "KnnIndex.add");
  if (state_of(op, *this).batch_dims) op.fail("the index must have no batch_dims");
  KnnIndexState& state = *state_;
  const View old = references();
  expect_points(op, "rows", rows);
  if (rows.dtype() != old.dtype()) {
    op.fail<TypeError>("rows must be ", old.dtype(), " like the references, got ", rows.dtype());
  }
  if (rows.shape()[1] != old.shape()[1]) {
    op.fail("rows must have the ", old.shape()[1], " dimensions of the references, got ",
            rows.shape()[1]);
  }
  if (rows.shape()[0] > max_references - old.shape()[0]) {
    op.fail("the index can hold at most ", max_references, " rows, got ", rows.shape()[0],
            " more than its ", old.shape()[0]);
  }
  context.synchronize();  // which refuses a graph's capture

  // The state changes only once nothing can fail.
  const int64_t count = old.shape()[0] + rows.shape()[0];
  std::optional<RowStorage> grown;
  if (count > state.storage.given.shape()[0]) {
    const int64_t divisor =
        is_narrow(state.stored.rows.dtype) ? narrow_growth_divisor : growth_divisor;
    const int64_t capacity = max(count, old.shape()[0] + old.shape()[0] / divisor);
    grown = allocate_rows(op, old.dtype(), capacity, old.shape()[1], state.metric);
    store_rows(op, *grown, 0, old, state.metric);
  }
  const StoredRows stored =
      store_rows(op, grown ? *grown : state.storage, old.shape()[0], rows, state.metric);
  std::optional<ReferenceIndex> index;
  if ((grown && !is_narrow(stored.rows.dtype)) ||
      count - state.indexed > state.indexed / unindexed_divisor) {
    index = build_index(op, stored, state.metric == Metric::inner_product, state.algorithm);
  }
  // Earlier searches on any stream may still read what is replaced, and later ones need the rows.
  if (op.device().is_cuda()) detail::cuda::synchronize_device(op.device().index());
  state.stored = stored;
  state.on_host.emplace(count);
  if (index) {
    state.index = std::move(*index);
    state.indexed = count;
  }
  if (grown) state.storage = std::move(*grown);
}

}  // namespace plait
