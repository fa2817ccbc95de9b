// Plans the GPU's tiled transpose for unaligned rows, once the tile is chosen.
#include "permute/cuda/unaligned/plan.hpp"

#include <algorithm>
#include <utility>

#include "core/cuda/limits.hpp"
#include "permute/tile.hpp"
#include "permute/tuning.hpp"

namespace plait::detail::permutation {
namespace {

/// An axis that a tile holds whole, or its part of a Cut. Strides count bytes.
struct UnalignedSubaxis {
  int extent;
  int64_t from;
  /// Its stride in shared memory is `bytes` plus `runs` times the pitch of the output runs.
  int bytes;
  int runs;

  Place read_stride(int pitch) const { return place_of(from, bytes + runs * pitch); }
};

class Planner {
 public:
  Planner(const Layout& layout, const UnalignedTile& tile, const UnalignedOptions& options)
      : layout_(layout),
        tile_(tile),
        options_(options),
        input_(layout),
        size_(layout.from_size),
        to_size_(layout.to_size) {}

  std::optional<UnalignedPlan> plan() {
    plan_.threads = options_.threads;
    plan_.tiles = tile_.count;
    plan_.trimmed = tile_.trimmed;
    plan_.height = tile_.height;
    plan_writes();
    cut_read_rows();
    choose_pitch();
    plan_reads();
    if (size_ < 4) plan_staging();
    plan_grid();
    if (!lay_out_shared_memory()) return std::nullopt;
    return plan_;
  }

 private:
  /// Plans the output runs, and lists the subaxes of an input run in `run_`.
  void plan_writes() {
    int rows = 1;
    for (int place = 0; place < tile_.read.first; ++place) {
      const int k = input_.axes[place];
      const Axis& axis = layout_.axes[k];
      UnalignedSubaxis subaxis{static_cast<int>(axis.extent), axis.from * size_, 0, rows};
      if (k < tile_.write.first) {
        subaxis.bytes = static_cast<int>(axis.to) * size_;
        subaxis.runs = 0;
      } else {
        plan_.writes.append(axis.extent, axis.to * to_size_);
        rows *= subaxis.extent;
      }
      run_.push_back(subaxis);
    }
    UnalignedSubaxis cut{static_cast<int>(tile_.read.extent), tile_.read.inner * size_, 0, rows};
    if (tile_.joined) {
      cut.bytes = static_cast<int>(tile_.write.inner) * size_;
      cut.runs = 0;
    } else {
      for (int place = tile_.read.first; place < tile_.read.end; ++place) {
        const Axis& axis = layout_.axes[input_.axes[place]];
        plan_.writes.append(axis.extent, axis.to * to_size_);
      }
      plan_.writes_per_step = rows;
      rows *= cut.extent;
    }
    run_.push_back(cut);
    plan_.write_rows = rows;
    plan_.write_bytes = static_cast<int>(tile_.write.run()) * to_size_;
    plan_.chunks = FastDivmod(plan_.write_bytes / sector * (sector / chunk));
  }

  /// Cuts an input run into rows. A row is the run's first subaxes, and a segment of the next.
  void cut_read_rows() {
    const int word = word_length(size_);
    const int max_length = min(options_.row_bytes / size_, plan_.threads * word);
    int length = 1;
    while (row_subaxes_ + 1 < run_.size() && length * run_[row_subaxes_].extent <= max_length) {
      length *= run_[row_subaxes_++].extent;
    }
    const int extent = run_[row_subaxes_].extent;
    const int longest = max_length / length;
    // Long rows share fewer sectors, but a few more segments may leave fewer threads idle.
    double best = 0;
    const int fewest = ceil_div(extent, longest);
    for (int segments = fewest; segments <= min(2 * fewest + 1, extent); ++segments) {
      const int elements = length * ceil_div(extent, segments);
      if (segments > fewest && elements < word) break;
      const int rows_at_once = plan_.threads / ceil_div(elements, word);
      const double busy = static_cast<double>(rows_at_once) * extent / segments;
      const int bytes = elements * size_;
      const double score = busy * bytes / (bytes + row_overhead_bytes);
      if (score > best) plan_.segments = FastDivmod(segments);
      best = max(best, score);
    }
    segment_ = ceil_div<int>(extent, plan_.segments.value);
    plan_.read_length = length * segment_;
    plan_.read_bytes = plan_.read_length * size_;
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

  /// Chooses the padding of the runs in shared memory, and the order of a thread's columns, so that
  /// a warp's stores spread over the banks.
  void choose_pitch() {
    const int length = word_length(size_);
    const int unit = size_ * static_cast<int>(plan_.height);
    const int min_pitch = round_up(static_cast<int>(tile_.write.run()) * size_, unit);
    const int least = max(size_ / 4, 1);
    // An address is linear in the pitch.
    const Places bytes = columns(0);
    const Places more = columns(1);
    int fewest = warp + 1;
    // The last shift turns no thread.
    for (const int shift : {size_ == 1 ? 3 : 4, size_ == 1 ? 1 : 2, 16}) {
      int fixed[warp];
      int runs[warp];
      for (int lane = 0; lane < warp; ++lane) {
        const int column = min(lane * length + (lane >> shift) % length, plan_.read_length - 1);
        fixed[lane] = bytes.shared_at(column);
        runs[lane] = more.shared_at(column) - fixed[lane];
      }
      const int pads = plan_.write_rows == 1 ? 1 : 16;
      for (int pad = 0; pad < pads && fewest > least; ++pad) {
        const int pitch = min_pitch + pad * unit;
        if (pitch > min_pitch + min_pitch / 8) break;
        int addresses[warp];
        for (int lane = 0; lane < warp; ++lane) addresses[lane] = fixed[lane] + runs[lane] * pitch;
        const int conflicts = bank_conflicts(addresses);
        if (conflicts >= fewest) continue;
        fewest = conflicts;
        plan_.pitch = pitch;
        plan_.turn_shift = shift;
      }
      if (fewest == least || length == 1) return;
    }
  }

  void plan_reads() {
    const int pitch = plan_.pitch;
    plan_.columns = columns(pitch);
    const UnalignedSubaxis& segmented = run_[row_subaxes_];
    plan_.segment_length = segment_;
    plan_.last_segment = segmented.extent - segment_;
    plan_.segment_stride = segmented.read_stride(pitch);
    for (const UnalignedSubaxis& subaxis : std::span(run_).subspan(row_subaxes_ + 1)) {
      plan_.reads.append(subaxis.extent, subaxis.read_stride(pitch));
    }
    plan_.rows_across = FastDivmod(int64_t{plan_.reads.count} * plan_.segments.value);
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

  void plan_staging() {
    const auto across = static_cast<int>(plan_.rows_across.value);
    const int elements = plan_.read_rows / across;
    plan_.last_element = elements - 1;
    plan_.read_rows = across * round_up(elements, static_cast<int>(plan_.height));
    plan_.ring_bytes = ring_bytes_for(plan_.read_bytes, size_);
    plan_.ring_shift = bit_length(plan_.ring_bytes / chunk - 1);
    plan_.rings_at_once = plan_.threads >> plan_.ring_shift;
    plan_.bounds = input_bounds(layout_);
    plan_.inner = {plan_.bounds.lowest + chunk,
                   max<int64_t>(plan_.bounds.bytes - plan_.read_bytes - 2 * chunk, 0)};
  }

  void plan_grid() {
    const auto axis_of = [&](const Cut& cut, int64_t from, int64_t to) {
      return CutAxis{static_cast<uint32_t>(cut.tiles()), static_cast<uint32_t>(cut.step),
                     cut.total - cut.extent, from * size_, to * to_size_};
    };
    if (!tile_.joined) plan_.read_cut = axis_of(tile_.read, tile_.read.inner, 0);
    plan_.write_cut = axis_of(tile_.write, tile_.joined ? tile_.read.inner : 0, tile_.write.inner);
    const int64_t reads = plan_.read_cut.tiles;
    const int64_t writes = plan_.write_cut.tiles;
    const int64_t width = ceil_div(reads, ceil_div<int64_t>(reads, options_.strip_width));
    plan_.strips = {FastDivmod(reads * writes), FastDivmod(width * writes), FastDivmod(width),
                    FastDivmod(max<int64_t>(reads % width, 1)),
                    static_cast<uint32_t>(reads / width)};
    for (int k = tile_.write.end; k < layout_.rank; ++k) {
      const Axis& axis = layout_.axes[k];
      if (is_read(k)) continue;
      plan_.outer[plan_.outer_rank++] = {FastDivmod(axis.extent), axis.from * size_,
                                         axis.to * to_size_};
    }
  }

  /// Places the tables, and returns whether everything fits.
  bool lay_out_shared_memory() {
    int& end = plan_.shared_bytes;
    const auto take = [&](int bytes) { return std::exchange(end, end + round_up(bytes, chunk)); };
    // The last chunk of the runs is realigned from two.
    const int run_bytes = plan_.write_rows * plan_.pitch + chunk;
    const int staged_bytes = plan_.read_rows * plan_.ring_bytes;
    take(run_bytes);
    plan_.reads_at = take(8 * plan_.read_rows);
    plan_.writes_at = take(8 * plan_.write_rows);
    if (size_ < 4) {
      plan_.moves_at = take(4 * plan_.read_rows);
      plan_.columns_at = take(2 * plan_.read_length);
      end = round_up(end, l2_line);
      plan_.rings_at = take(staged_bytes);
    }
    return max(run_bytes, staged_bytes) <= UINT16_MAX && end <= cuda::portable_shared_bytes;
  }

  bool is_read(int axis) const {
    return std::count(input_.axes, input_.axes + tile_.read.end, axis) > 0;
  }

  const Layout& layout_;
  const UnalignedTile& tile_;
  const UnalignedOptions& options_;
  InputOrder input_;
  /// The bytes of an element in the input and in shared memory, and in the output.
  int size_;
  int to_size_;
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
