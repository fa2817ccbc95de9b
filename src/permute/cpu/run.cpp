// The CPU's tiled transpose. A task owns a range of tiles, and each thread has one tile buffer.
#include <cstring>
#include <utility>

#include "permute/cpu/plan.hpp"
#include "permute/operators.hpp"
#include "permute/tuning.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/parallel.hpp"

namespace plait::detail::permutation {
namespace {

Offsets offsets_of(const CpuPlan::Table& table) {
  return {table.data(), static_cast<int64_t>(table.size())};
}

/// Copies `count` elements of `size` bytes, which lie the given numbers of bytes apart.
void copy_strided(const char* from, int64_t from_step, char* to, int64_t to_step, int64_t count,
                  int size) {
  visit_bits(size, [=]<class T>(T) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_step, from + i * from_step, sizeof(T));
  });
}

/// Moves a range of tiles through one buffer.
template <class Isa>
class Worker {
 public:
  Worker(const Problem& problem, const CpuPlan& plan, char* buffer)
      : problem_(problem), plan_(plan), load_(plan.load), buffer_(buffer) {
    load_.sources = offsets_of(plan.sources);
    load_.targets = offsets_of(plan.targets);
    load_.start_sources = offsets_of(plan.start_sources);
    load_.start_targets = offsets_of(plan.start_targets);
  }

  void move(int64_t first, int64_t end) {
    const bool reads = problem_.from != nullptr;
    if (!reads) std::memset(buffer_, 0, plan_.pitch * plan_.writes.size());
    Origin next = origin_of(first);
    for (int64_t tile = first; tile < end; ++tile) {
      const Origin origin = std::exchange(next, origin_of(tile + 1));
      Prefetcher ahead;
      if (reads) {
        ahead = {problem_.from + next.from, plan_.reads.data(),
                 plan_.reads.data() + (tile + 1 < end ? plan_.reads.size() : 0), plan_.read_bytes};
      }
      if (problem_.transform.accumulates()) {
        if (reads) load_tile<Isa>(load_, problem_.from + origin.from, buffer_, &ahead);
        accumulate(origin, ahead, tile + 1 < end ? output_of(next) : Prefetcher{});
      } else {
        if (reads) load_tile<Isa>(load_, problem_.from + origin.from, buffer_);
        write(problem_.to + origin.to, ahead);
      }
    }
    if (plan_.streaming) finish_streaming<Isa>();
  }

 private:
  struct Origin {
    int64_t from = 0;
    int64_t to = 0;
    /// The axes of the grid, a bit for each, along which the tile is the last.
    uint64_t last = 0;
  };

  Origin origin_of(int64_t tile) const {
    Origin origin;
    for (uint64_t bit = 1; const TileAxis& axis : plan_.grid) {
      const int64_t start = min(tile % axis.tiles * axis.tile_extent, axis.last_start);
      origin = {origin.from + start * axis.from, origin.to + start * axis.to,
                origin.last | (start == axis.last_start ? bit : 0)};
      tile /= axis.tiles;
      bit *= 2;
    }
    return origin;
  }

  void write(char* to, Prefetcher& ahead) const {
    const Layout& layout = problem_.layout;
    const int size = layout.to_size;
    const int64_t step = layout.axes[0].to * size;
    const Offsets rows = offsets_of(plan_.writes);
    if (problem_.transform.plain && step == size) {
      store_tile<Isa>(buffer_, plan_.pitch, to, rows, plan_.write_length * size, plan_.streaming,
                      ahead);
      return;
    }
    alignas(cache_line) char results[transform_batch * 16];
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t done = 0; done < plan_.write_length; done += transform_batch) {
        const int count = min<int64_t>(plan_.write_length - done, transform_batch);
        const char* values = buffer_ + row * plan_.pitch + done * layout.from_size;
        if (!problem_.transform.plain) {
          transform_elements(problem_.transform, values, results, count);
          values = results;
        }
        if (step == size) {
          store_tile<Isa>(values, 0, to + done * size, {rows.values + row, 1},
                          int64_t{count} * size, plan_.streaming, ahead);
        } else {
          copy_strided(values, size, to + rows.values[row] + done * step, step, count, size);
        }
      }
    }
  }

  /// The cursor over a tile's output, if that is worth prefetching.
  Prefetcher output_of(const Origin& origin) const {
    const Layout& layout = problem_.layout;
    if (!plan_.streaming || layout.axes[0].to != 1) return {};
    return {problem_.to + origin.to, plan_.writes.data(), plan_.writes.data() + plan_.writes.size(),
            plan_.write_length * layout.to_size};
  }

  /// Adds a tile to the output, except for what it shares with the tiles before it.
  void accumulate(const Origin& origin, Prefetcher& input, Prefetcher output) const {
    const int64_t skipped = (origin.last & plan_.run_axis) != 0 ? plan_.run_overlap : 0;
    const auto is_shared = [&](int64_t row) { return (origin.last & plan_.row_axes[row]) != 0; };
    const int64_t rows = std::ssize(plan_.writes);
    for (int64_t first = 0, end = 0; first < rows; first = ++end) {
      while (end < rows && !is_shared(end)) ++end;
      if (end > first) accumulate_rows(problem_.to + origin.to, first, end, skipped, input, output);
    }
  }

  /// Adds a range of a tile's rows to the output, without the first `skipped` elements of each.
  void accumulate_rows(char* to, int64_t first, int64_t end, int64_t skipped, Prefetcher& input,
                       Prefetcher& output) const {
    const Transform& transform = problem_.transform;
    const Layout& layout = problem_.layout;
    const int size = layout.to_size;
    const int64_t step = layout.axes[0].to * size;
    if (step == size && is_evaluated(transform)) {
      accumulate_tile<Isa>(transform, buffer_ + first * plan_.pitch + skipped * layout.from_size,
                           plan_.pitch, to + skipped * size, {&plan_.writes[first], end - first},
                           plan_.write_length - skipped, input, output);
      return;
    }
    alignas(cache_line) char values[transform_batch * 16];
    alignas(cache_line) char packed[transform_batch * 16];
    constexpr int64_t no_offset = 0;
    for (int64_t row = first; row < end; ++row) {
      for (int64_t done = skipped; done < plan_.write_length; done += transform_batch) {
        const int count = min<int64_t>(plan_.write_length - done, transform_batch);
        char* target = to + plan_.writes[row] + done * step;
        evaluate_elements(transform, buffer_ + row * plan_.pitch + done * layout.from_size, values,
                          count);
        if (step != size) copy_strided(target, step, packed, size, count, size);
        accumulate_tile<Isa>(transform, values, 0, step == size ? target : packed, {&no_offset, 1},
                             count, input, output);
        if (step != size) copy_strided(packed, size, target, step, count, size);
      }
    }
  }

  const Problem& problem_;
  const CpuPlan& plan_;
  LoadPlan load_;
  char* buffer_;
};

}  // namespace

void run_on_cpu(const Operation& op, const Problem& problem, const CpuPlan& plan) {
  const int64_t grain = ceil_div(plan.tiles, cpu_tasks_per_thread * op.threads());
  const int64_t tasks = ceil_div(plan.tiles, grain);
  const int64_t lines = ceil_div<int64_t>(plan.pitch * std::ssize(plan.writes), cache_line);
  const int64_t bytes = min<int64_t>(op.threads(), tasks) * lines * cache_line;
  const Scratch<char> scratch = op.scratch<char>(bytes + cache_line);
  char* buffers = scratch.data() + (0 - reinterpret_cast<uintptr_t>(scratch.data())) % cache_line;
  cpu::visit_isa([&]<class Isa>(Isa) {
    cpu::parallel_tasks(op.threads(), tasks, [&](int64_t task, int worker) {
      Worker<Isa>(problem, plan, buffers + worker * lines * cache_line)
          .move(task * grain, min((task + 1) * grain, plan.tiles));
    });
  });
}

}  // namespace plait::detail::permutation
