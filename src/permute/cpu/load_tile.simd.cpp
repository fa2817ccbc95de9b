// The first step of the CPU's tiled transpose: rearranging a tile into a buffer in the output's
// order, by copies, transposes in vector registers, interleaving or a gather.
#include <utility>

#include "permute/cpu/kernels.hpp"
#include "plait/space_filling_curve.hpp"
#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"

// Tells GCC that a loop's reads and writes do not overlap. Clang checks that as the loop runs.
#ifdef __clang__
#define PLAIT_IVDEP
#else
#define PLAIT_IVDEP _Pragma("GCC ivdep")
#endif

namespace plait::detail::permutation {
namespace {

using cpu::Vector;
using cpu::vector_bytes;

template <class T>
PLAIT_INLINE T read(const char* from) {
  T value;
  memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
PLAIT_INLINE void write(char* to, T value) {
  memcpy(to, &value, sizeof value);
}

/// Calls move(from, to) for each start and repeat.
template <class Move>
PLAIT_INLINE void for_each_move(const LoadPlan& plan, const char* from, char* buffer,
                                const Move& move) {
  const LoadPlan local = plan;  // no store can change this copy
  for (int64_t start = 0; start < local.start_sources.count; ++start) {
    const char* source = from + local.start_sources.values[start];
    char* target = buffer + local.start_targets.values[start];
    for (int repeat = 0; repeat < local.repeats; ++repeat) {
      move(source + repeat * local.repeat_source, target + repeat * local.repeat_target);
    }
  }
}

/// Calls visit(first) for pieces of Step that cover [0, count). The last may overlap the others.
template <int Step, class Visit>
PLAIT_INLINE void for_each_piece(int count, const Visit& visit) {
  for (int first = 0; first < count; first += Step) visit(min(first, count - Step));
}

template <int Bytes>
void copy_runs(const LoadPlan& plan, const char* from, char* buffer, Prefetcher* ahead) {
  const int bytes = plan.length * plan.size;
  if constexpr (Bytes > 2) {
    if (bytes < Bytes) return copy_runs<Bytes / 2>(plan, from, buffer, ahead);
  }
  if (ahead != nullptr) {
    Prefetcher local = *ahead;  // no store can change this copy
    for_each_move(plan, from, buffer, [=, &local](const char* source, char* target) {
      for_each_piece<Bytes>(bytes, [=, &local](int at) {
        prefetch_next<3>(local);
        write(target + at, read<Vector<uint8_t, Bytes>>(source + at));
      });
    });
    *ahead = local;
    return;
  }
  for_each_move(plan, from, buffer, [=](const char* source, char* target) {
    for_each_piece<Bytes>(
        bytes, [=](int at) { write(target + at, read<Vector<uint8_t, Bytes>>(source + at)); });
  });
}

/// Returns alternate lanes of a and b, from lane First on.
template <int First, class Row, int... Lane>
PLAIT_INLINE Row zip(Row a, Row b, std::integer_sequence<int, Lane...>) {
  return cpu::shuffle<(First + Lane / 2 + Lane % 2 * sizeof...(Lane))...>(a, b);
}

/// Transposes a square in registers. Zipping the upper rows with the lower ones rotates the bits of
/// (row, lane) by one place, so log2(Side) rounds exchange row and lane. The first `kept` rows are
/// written, in order.
template <class T, int Side, class SourceOf, class TargetOf>
PLAIT_INLINE void transpose_square(const SourceOf& source_of, const TargetOf& target_of,
                                   int kept = Side) {
  using Row = Vector<T, Side * sizeof(T)>;
  constexpr std::make_integer_sequence<int, Side> lanes;
  Row rows[Side];
#pragma GCC unroll 16
  for (int i = 0; i < Side; ++i) rows[i] = read<Row>(source_of(i));
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(Side); ++round) {
    Row zipped[Side];
#pragma GCC unroll 8
    for (int i = 0; i < Side / 2; ++i) {
      zipped[2 * i] = zip<0>(rows[i], rows[i + Side / 2], lanes);
      zipped[2 * i + 1] = zip<Side / 2>(rows[i], rows[i + Side / 2], lanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) rows[i] = zipped[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < Side; ++i) {
    if (i < kept) write(target_of(i), rows[i]);
  }
}

[[gnu::noinline]] void prefetch_lines(Prefetcher& ahead, int count) {
  for (int line = 0; line < count; ++line) prefetch_next<3>(ahead);
}

/// Transposes blocks of Block by Block elements, a square at a time. A block is walked in a snake,
/// so that each square shares its cache lines, on one side, with the square before it.
template <class T, int Side, int Block>
void transpose_blocks(const LoadPlan& plan, const char* from, char* buffer, Prefetcher* ahead) {
  using Walk = SpaceFillingCurve<Seq<Block, Block>, Seq<0, 1>, Seq<Side, Side>>;
  const int length = plan.length;
  const int width = plan.width;
  const int64_t* sources = plan.sources.values;
  const int64_t* targets = plan.targets.values;
  for_each_move(plan, from, buffer, [=](const char* source, char* target) {
    for_each_piece<Block>(length, [=](int first_row) {
      for_each_piece<Block>(width, [=](int first_column) {
        if (Block * sizeof(T) == cache_line && ahead != nullptr) prefetch_lines(*ahead, Block);
        for (int access = 0; access < Walk::num_accesses(); ++access) {
          const auto square = Walk::index(access);
          const int row = first_row + square[0];
          const int column = first_column + square[1];
          transpose_square<T, Side>(
              [=](int i) { return source + column * sizeof(T) + sources[row + i]; },
              [=](int i) { return target + row * sizeof(T) + targets[column + i]; });
        }
      });
    });
  });
}

template <class T>
void transpose(const LoadPlan& plan, const char* from, char* buffer, Prefetcher* ahead) {
  constexpr int line = cache_line / sizeof(T);
  constexpr int widest = min(cpu::lanes<T>, 16);
  constexpr int narrowest = 16 / sizeof(T);
  const int side = min(plan.length, plan.width);
  if (side >= line) return transpose_blocks<T, widest, line>(plan, from, buffer, ahead);
  transpose_blocks<T, narrowest, narrowest>(plan, from, buffer, ahead);
}

/// Interleaves or deinterleaves `Width` rows. The compiler turns these loops into shuffles.
template <class T, int Width>
void interleave_rows(const LoadPlan& plan, const char* from, char* buffer) {
  const int64_t length = plan.length;
  constexpr int size = sizeof(T);
  if (plan.kind == LoadKind::interleave) {
    const int64_t pitch = plan.sources.values[1];
    for_each_move(plan, from, buffer, [=](const char* source, char* target) {
      PLAIT_IVDEP
      for (int64_t i = 0; i < length; ++i) {
        for (int k = 0; k < Width; ++k) {
          write(target + (i * Width + k) * size, read<T>(source + k * pitch + i * size));
        }
      }
    });
  } else {
    const int64_t pitch = plan.targets.values[1];
    for_each_move(plan, from, buffer, [=](const char* source, char* target) {
      PLAIT_IVDEP
      for (int64_t i = 0; i < length; ++i) {
        for (int k = 0; k < Width; ++k) {
          write(target + k * pitch + i * size, read<T>(source + (i * Width + k) * size));
        }
      }
    });
  }
}

/// Interleaves or deinterleaves more than 4 rows, but fewer than a square has, by transposing
/// squares. Each interleaved group is moved as a whole row of the square, which reaches into the
/// next groups. So the last few groups are moved an element at a time.
template <class T, bool Interleaves>
void interleave_by_squares(const LoadPlan& plan, const char* from, char* buffer) {
  constexpr int64_t size = sizeof(T);
  constexpr int side = 16 / size;
  const int width = plan.width;
  const int length = plan.length;
  const int inner = length - (side - 1) / width;
  const int squared = inner >= side ? inner : 0;
  const int64_t pitch = (Interleaves ? plan.sources : plan.targets).values[1];
  for_each_move(plan, from, buffer, [=](const char* source, char* target) {
    for_each_piece<side>(squared, [=](int64_t first) {
      const auto interleaved = [=](int i) { return (first + i) * width * size; };
      const auto apart = [=](int k) { return k * pitch + first * size; };
      if constexpr (Interleaves) {
        transpose_square<T, side>([=](int k) { return source + apart(min(k, width - 1)); },
                                  [=](int i) { return target + interleaved(i); });
      } else {
        transpose_square<T, side>([=](int i) { return source + interleaved(i); },
                                  [=](int k) { return target + apart(k); }, width);
      }
    });
    for (int64_t i = squared; i < length; ++i) {
      for (int k = 0; k < width; ++k) {
        const int64_t interleaved = (i * width + k) * size;
        const int64_t apart = k * pitch + i * size;
        write(target + (Interleaves ? interleaved : apart),
              read<T>(source + (Interleaves ? apart : interleaved)));
      }
    }
  });
}

template <class T>
void gather(const LoadPlan& plan, const char* from, char* buffer) {
  const Offsets sources = plan.sources;
  for_each_move(plan, from, buffer, [=](const char* source, char* target) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < sources.count; ++i) {
      write(target + i * sizeof(T), read<T>(source + sources.values[i]));
    }
  });
}

template <class T>
void rearrange(const LoadPlan& plan, const char* from, char* buffer, Prefetcher* ahead) {
  if (plan.kind == LoadKind::gather) return gather<T>(plan, from, buffer);
  if (plan.kind == LoadKind::transpose) return transpose<T>(plan, from, buffer, ahead);
  if (plan.width == 2) return interleave_rows<T, 2>(plan, from, buffer);
  if (plan.width == 3) return interleave_rows<T, 3>(plan, from, buffer);
  if (plan.width == 4) return interleave_rows<T, 4>(plan, from, buffer);
  if constexpr (sizeof(T) < 4) {
    if (plan.kind == LoadKind::interleave)
      return interleave_by_squares<T, true>(plan, from, buffer);
    interleave_by_squares<T, false>(plan, from, buffer);
  }
}

}  // namespace

template <class Isa>
void load_tile(const LoadPlan& plan, const char* from, char* buffer, Prefetcher* ahead) {
  if (plan.kind == LoadKind::runs) return copy_runs<vector_bytes>(plan, from, buffer, ahead);
  switch (plan.size) {
    case 1: return rearrange<uint8_t>(plan, from, buffer, ahead);
    case 2: return rearrange<uint16_t>(plan, from, buffer, ahead);
    case 4: return rearrange<uint32_t>(plan, from, buffer, ahead);
    case 8: return rearrange<uint64_t>(plan, from, buffer, ahead);
    default: return gather<Vector<uint8_t, 16>>(plan, from, buffer);
  }
}

template void load_tile<cpu::PLAIT_ISA>(const LoadPlan&, const char*, char*, Prefetcher*);

}  // namespace plait::detail::permutation
