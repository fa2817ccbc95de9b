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

/// Writes `count` packed elements of `size` bytes to places that lie `step` bytes apart.
void store_strided(const char* from, char* to, int64_t count, int size, int64_t step) {
  visit_bits(size, [=]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * step, from + i * sizeof(T), sizeof(T));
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
        load_tile<Isa>(load_, problem_.from + origin.from, buffer_);
        ahead = {problem_.from + next.from, plan_.reads.data(),
                 plan_.reads.data() + (tile + 1 < end ? plan_.reads.size() : 0), plan_.read_bytes};
      }
      write(problem_.to + origin.to, ahead);
    }
    if (plan_.streaming) finish_streaming<Isa>();
  }

 private:
  struct Origin {
    int64_t from = 0;
    int64_t to = 0;
  };

  Origin origin_of(int64_t tile) const {
    Origin origin;
    for (const TileAxis& axis : plan_.grid) {
      const int64_t start = min(tile % axis.tiles * axis.tile_extent, axis.last_start);
      origin = {origin.from + start * axis.from, origin.to + start * axis.to};
      tile /= axis.tiles;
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
          store_strided(values, to + rows.values[row] + done * step, count, size, step);
        }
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
