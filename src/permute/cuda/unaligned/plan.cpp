// Plans the GPU's tiled transpose for unaligned rows, once the tile is chosen.
#include "permute/cuda/unaligned/plan.hpp"

#include <algorithm>

#include "permute/tile.hpp"

namespace plait::detail::permutation {
namespace {

/// An axis that a tile holds whole, or its part of a Cut. Strides count bytes.
struct UnalignedSubaxis {
  int extent;
  int64_t from;
  int64_t to;
  /// Its stride in shared memory is `bytes` plus `runs` times the pitch of the output runs.
  int bytes;
  int runs;

  Place read_stride(int pitch) const { return place_of(from, bytes + runs * pitch); }
};

class Planner {
 public:
  Planner(const Layout& layout, const UnalignedTile& tile, const UnalignedOptions& options)
      : layout_(layout), tile_(tile), options_(options), input_(layout), size_(layout.to_size) {}

  std::optional<UnalignedPlan> plan() {
    plan_.threads = options_.threads;
    plan_.tiles = tile_.count;
    plan_.trimmed = tile_.trimmed;
    plan_.bounds = input_bounds(layout_);
    plan_writes();
    cut_read_rows();
    choose_pitch();
    plan_reads();
    if (plan_.squares) pad_to_squares();
    plan_grid();
    // The last chunk is realigned from two.
    plan_.reads_at = round_up(plan_.write_rows * plan_.pitch, chunk) + chunk;
    plan_.writes_at = plan_.reads_at + plan_.read_rows * static_cast<int>(sizeof(Place));
    plan_.shared_bytes = plan_.writes_at + plan_.write_rows * static_cast<int>(sizeof(Place));
    if (plan_.shared_bytes > max_shared_bytes) return std::nullopt;
    return plan_;
  }

 private:
  /// Plans the output runs, and lists the subaxes of an input run in `run_`.
  void plan_writes() {
    int rows = 1;
    for (int place = 0; place < tile_.read.first; ++place) {
      const int k = input_.axes[place];
      const Axis& axis = layout_.axes[k];
      UnalignedSubaxis subaxis{static_cast<int>(axis.extent), axis.from * size_, axis.to * size_, 0,
                               rows};
      if (k < tile_.write.first) {
        subaxis.bytes = static_cast<int>(subaxis.to);
        subaxis.runs = 0;
      } else {
        plan_.writes.append(axis.extent, subaxis.to);
        rows *= subaxis.extent;
      }
      run_.push_back(subaxis);
    }
    UnalignedSubaxis cut{static_cast<int>(tile_.read.extent), tile_.read.inner * size_, 0, 0, rows};
    if (tile_.joined) {
      cut.bytes = static_cast<int>(tile_.write.inner) * size_;
      cut.runs = 0;
    } else {
      for (int place = tile_.read.first; place < tile_.read.end; ++place) {
        const Axis& axis = layout_.axes[input_.axes[place]];
        plan_.writes.append(axis.extent, axis.to * size_);
      }
      plan_.writes_per_step = rows;
      rows *= cut.extent;
    }
    run_.push_back(cut);
    plan_.write_rows = rows;
    plan_.squares = size_ < 4 && rows == tile_.read.run() && !tile_.joined;
    plan_.write_bytes = static_cast<int>(tile_.write.run()) * size_;
    plan_.chunks = FastDivmod(plan_.write_bytes / sector * (sector / chunk));
  }

  /// Cuts an input run into rows. A row is the run's first subaxes, and a segment of the next.
  void cut_read_rows() {
    const int word = word_length(size_);
    const int max_length = options_.row_words * word;
    int length = 1;
    while (row_subaxes_ + 1 < run_.size() && length * run_[row_subaxes_].extent <= max_length) {
      length *= run_[row_subaxes_++].extent;
    }
    const int extent = run_[row_subaxes_].extent;
    const int longest = max_length / length;
    plan_.segments = FastDivmod(ceil_div(extent, longest));
    segment_ = ceil_div<int>(extent, plan_.segments.value);
    plan_.read_length = length * segment_;
    plan_.row_threads = FastDivmod(ceil_div(plan_.read_length, word));
    plan_.rows_at_once = plan_.threads / static_cast<int>(plan_.row_threads.value);
  }

  Places columns(int pitch) const {
    Places places;
    for (size_t d = 0; d <= row_subaxes_; ++d) {
      places.append(d < row_subaxes_ ? run_[d].extent : segment_, run_[d].read_stride(pitch));
    }
    return places;
  }

  /// Chooses the padding of the runs in shared memory, so that a warp's stores spread over the
  /// banks.
  void choose_pitch() {
    if (plan_.squares) {
      plan_.pitch = round_up(plan_.write_bytes, 4) | 4;
      return;
    }
    // An address is linear in the pitch.
    const Places bytes = columns(0);
    const Places more = columns(1);
    int fixed[warp];
    int runs[warp];
    for (int lane = 0; lane < warp; ++lane) {
      const int column = min<int>(lane, plan_.row_threads.value - 1) * word_length(size_);
      fixed[lane] = shared_part(bytes[column]);
      runs[lane] = shared_part(more[column]) - fixed[lane];
    }
    int fewest = warp + 1;
    const int max_pitch = plan_.write_bytes + plan_.write_bytes / 8;
    for (int pad = 0; pad < 16 && fewest > max(size_ / 4, 1); ++pad) {
      const int pitch = plan_.write_bytes + pad * size_;
      if (pitch > max_pitch) break;
      int addresses[warp];
      for (int lane = 0; lane < warp; ++lane) addresses[lane] = fixed[lane] + runs[lane] * pitch;
      const int conflicts = bank_conflicts(addresses);
      if (conflicts < fewest) plan_.pitch = pitch;
      fewest = min(fewest, conflicts);
    }
  }

  void plan_reads() {
    const int pitch = plan_.pitch;
    plan_.columns = columns(pitch);
    const UnalignedSubaxis& segmented = run_[row_subaxes_];
    plan_.segment_step = segment_ * segmented.read_stride(pitch);
    plan_.last_segment = (segmented.extent - segment_) * segmented.read_stride(pitch);
    for (const UnalignedSubaxis& subaxis : std::span(run_).subspan(row_subaxes_ + 1)) {
      plan_.reads.append(subaxis.extent, subaxis.read_stride(pitch));
    }
    const auto append = [&](const Axis& axis) {
      plan_.reads.append(axis.extent, place_of(axis.from * size_, 0) + axis.to * size_);
    };
    for (int k = 0; k < tile_.write.first; ++k) {
      if (!is_read(k)) append(layout_.axes[k]);
    }
    plan_.read_rows = plan_.reads.count * static_cast<int>(plan_.segments.value);
    if (tile_.joined) return;
    plan_.reads_per_step = plan_.reads.count;
    plan_.shared_per_step = static_cast<int>(tile_.write.inner) * size_;
    plan_.read_rows *= static_cast<int>(tile_.write.extent);
    for (int k = tile_.write.first; k < tile_.write.end; ++k) append(layout_.axes[k]);
  }

  /// Rounds the number of input rows up to whole squares.
  void pad_to_squares() {
    const auto run = static_cast<int>(tile_.write.run());
    plan_.rows_across = FastDivmod(plan_.read_rows / run);
    plan_.read_rows = plan_.read_rows / run * round_up(run, word_length(size_));
  }

  void plan_grid() {
    const auto axis_of = [&](const Cut& cut, int64_t from, int64_t to) {
      return GridAxis{FastDivmod(cut.tiles()), static_cast<uint32_t>(cut.step),
                      cut.total - cut.extent, from * size_, to * size_};
    };
    if (!tile_.joined) plan_.grid[0] = axis_of(tile_.read, tile_.read.inner, 0);
    plan_.grid[1] = axis_of(tile_.write, tile_.joined ? tile_.read.inner : 0, tile_.write.inner);
    plan_.grid_rank = 2;
    for (int k = tile_.write.end; k < layout_.rank; ++k) {
      const Axis& axis = layout_.axes[k];
      if (is_read(k)) continue;
      plan_.grid[plan_.grid_rank++] = axis_of({.total = axis.extent}, axis.from, axis.to);
    }
  }

  bool is_read(int axis) const {
    return std::count(input_.axes, input_.axes + tile_.read.end, axis) > 0;
  }

  const Layout& layout_;
  const UnalignedTile& tile_;
  const UnalignedOptions& options_;
  InputOrder input_;
  int size_;
  UnalignedPlan plan_;
  std::vector<UnalignedSubaxis> run_;
  size_t row_subaxes_ = 0;
  int segment_ = 1;
};

}  // namespace

std::optional<UnalignedPlan> unaligned_plan(const Layout& layout, const UnalignedTile& tile,
                                            const UnalignedOptions& options) {
  if (tile.count > INT32_MAX) return std::nullopt;
  return Planner(layout, tile, options).plan();
}

}  // namespace plait::detail::permutation
