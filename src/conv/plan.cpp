// ConvPlan: it checks a kernel map, arranges it in tiles, and inverts it when a gradient asks.
#include <new>

#include "conv/tables.hpp"
#include "primitives/copy.hpp"

namespace plait {
namespace detail::conv {

Tiles allocate_tiles(const Operation& op, int taps, int64_t rows, bool with_places) {
  if (rows > max_rows) op.fail("a convolution can have at most ", max_rows, " rows, got ", rows);
  TilesView view{};
  view.taps = taps;
  view.rows = rows;
  const int64_t tiles = view.tiles();
  const int64_t index_words = tiles * taps * int64_t{sizeof(GatherIndices) / sizeof(int32_t)};
  const int64_t places = with_places ? rows : 0;
  const int64_t other_words = tiles * (tile_rows + 1 + taps) + places + rows * view.words();
  Array memory = op.result(DType::int32, {index_words + other_words});
  view.gather_indices = static_cast<GatherIndices*>(memory.mutable_data());
  view.order = memory.mutable_data<int32_t>() + index_words;
  view.places = with_places ? view.order + tiles * tile_rows : nullptr;
  view.counts = view.order + tiles * tile_rows + places;
  view.slots = view.counts + tiles;
  view.masks = reinterpret_cast<uint32_t*>(view.slots + tiles * taps);
  return {std::move(memory), view};
}

const ConvTables& ConvTables::of(const ConvPlan& plan) {
  if (plan.tables_.size() == 0) fail("ConvPlan", "the plan was moved from");
  return *static_cast<const ConvTables*>(plan.tables_.data());
}

const ConvTables& ConvTables::of(const Operation& op, const ConvPlan& plan) {
  const ConvTables& tables = of(plan);
  if (tables.device() != op.device()) {
    op.fail("plan must be on the same device as the rest of the call, ", op.device(), ", got ",
            tables.device());
  }
  return tables;
}

const Inverse& ConvTables::inverse(const Operation& op) const {
  const std::scoped_lock lock(mutex_);
  if (!inverse_) {
    const Operation own(op.context().with_allocator(context_.allocator()), op.name());
    inverse_ = PLAIT_ON_DEVICE(invert, own, forward(), sources_);
  }
  return *inverse_;
}

const HitsView& ConvTables::hits(const Operation& op) const {
  const std::scoped_lock lock(mutex_);
  if (inverse_) return inverse_->hits;
  if (!lists_) {
    const Operation own(op.context().with_allocator(context_.allocator()), op.name());
    const TileJob job{{}, forward()};
    lists_ = PLAIT_ON_DEVICE(list_hits, own, {&job, 1}, {&hits_, 1});
    op.context().synchronize();  // so that any stream may read them
  }
  return hits_;
}

}  // namespace detail::conv

using detail::conv::ConvTables;

ConvPlan::ConvPlan(const Context& context, const View& kernel_map, std::int64_t num_sources,
                   const ConvPlanOptions& options) {
  PLAIT_USING_SUBJECT(conv);
  constexpr int64_t max_taps = 1 << 20;
  const Operation op(context, "ConvPlan");
  op.expect_index_type("kernel_map", kernel_map.dtype());
  op.expect_rank("kernel_map", kernel_map, 2, "[K, targets]");
  op.expect_on_device("kernel_map", kernel_map);
  const Dims& shape = kernel_map.shape();
  if (shape[0] < 1 || shape[0] > max_taps || shape[1] > max_rows) {
    op.fail("kernel_map must have 1 to ", max_taps, " offsets and at most ", max_rows,
            " targets, got shape ", shape);
  }
  if (num_sources < 0 || num_sources > max_rows) {
    op.fail("num_sources must be from 0 to ", max_rows, ", got ", num_sources);
  }
  const Packed packed(op, kernel_map);
  const MapView map{{packed.data(), kernel_map.dtype() == DType::int64},
                    static_cast<int>(shape[0]),
                    shape[1],
                    num_sources};
  Tiles forward = allocate_tiles(op, map.taps, map.rows);
  const TileJob job{map, forward.view};
  PLAIT_ON_DEVICE(fill_tiles, op, {&job, 1}, options.validate);

  // The host's part comes from the caller's allocator too, so that a warm Arena needs no heap.
  const Operation host(Context::cpu().with_allocator(context.allocator()), op.name());
  tables_ = host.scratch(DType::uint8, {sizeof(ConvTables)});
  new (tables_.mutable_data()) ConvTables(context, std::move(forward), num_sources);
}

ConvPlan& ConvPlan::operator=(ConvPlan&& other) noexcept {
  ConvPlan taken(std::move(other));
  std::swap(tables_, taken.tables_);
  return *this;
}

ConvPlan::~ConvPlan() {
  if (tables_.size() > 0) static_cast<const ConvTables*>(tables_.data())->~ConvTables();
}

std::int64_t ConvPlan::kernel_volume() const { return ConvTables::of(*this).forward().taps; }
std::int64_t ConvPlan::num_sources() const { return ConvTables::of(*this).sources(); }
std::int64_t ConvPlan::num_targets() const { return ConvTables::of(*this).forward().rows; }
Device ConvPlan::device() const { return ConvTables::of(*this).device(); }

void ConvPlan::prepare_gradients(const Context& context) const {
  const detail::Operation op(context, "ConvPlan.prepare_gradients");
  ConvTables::of(op, *this).inverse(op);
}

}  // namespace plait
