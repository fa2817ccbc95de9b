// The steps of the GPU's tiled transpose for unaligned rows. A block owns a tile. Its threads load
// words of the input rows and store them to shared memory in the output's order, and then write
// whole sectors from there. Each step is what one thread does between two barriers.
#pragma once

#include <tuple>

#include "core/half.hpp"
#include "permute/cuda/indexing.hpp"
#include "permute/cuda/unaligned/plan.hpp"

namespace plait::detail::permutation {

/// A funnel shift: returns the four bytes from byte `shift` % 4 of `low` on, continued in `high`.
PLAIT_INLINE uint32_t funnel(uint32_t low, uint32_t high, uint32_t shift) {
#ifdef __CUDA_ARCH__
  uint32_t word;
  asm("prmt.b32.f4e %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(shift));
  return word;
#else
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> shift % 4 * 8);
#endif
}

/// A byte permute: each nibble of `choice` picks one of the eight bytes of `low` and `high`.
PLAIT_INLINE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choice) {
  uint32_t word = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(choice));
#else
  for (int i = 0; i < 4; ++i) {
    word |= ((uint64_t{high} << 32 | low) >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  }
#endif
  return word;
}

/// Transposes a square of narrow elements, with one row in each word. The columns come out rotated,
/// beginning with column `first`.
template <int Length>
PLAIT_INLINE void transpose_square(uint32_t (&words)[Length], uint32_t first) {
  if constexpr (Length == 2) {
    const uint32_t choice = 0x5410 + first % 2 * 0x2222;
    const uint32_t top = words[0];
    words[0] = pick_bytes(top, words[1], choice);
    words[1] = pick_bytes(top, words[1], choice ^ 0x2222);
  } else if constexpr (Length == 4) {
    const uint32_t choice = 0x4073625140 >> first % 4 * 8;
    const uint32_t top[] = {pick_bytes(words[0], words[1], choice),
                            pick_bytes(words[0], words[1], choice ^ 0x2222)};
    const uint32_t bottom[] = {pick_bytes(words[2], words[3], choice),
                               pick_bytes(words[2], words[3], choice ^ 0x2222)};
    PLAIT_UNROLL
    for (int j = 0; j < 4; ++j) {
      words[j] = pick_bytes(top[j / 2], bottom[j / 2], j % 2 == 0 ? 0x5410 : 0x7632);
    }
  }
}

/// What a thread must know about the edges of its tile.
struct TileEdges {
  /// Whether the tile writes the part of a sector at the start of each run, and at its end.
  bool heads;
  bool tails;
  /// Whether the aligned words around one of this thread's rows pass an end of the input.
  bool near_end;
};

/// Step 1: writes the tables of input rows and output runs to shared memory.
template <int Size>
PLAIT_INLINE TileEdges locate_rows(const UnalignedPlan& plan, uint32_t tile, int thread,
                                   char* shared) {
  TileOrigin origin{0, 0};
  const int64_t read_start = plan.grid[0].advance(tile, origin);
  const int64_t write_start = plan.grid[1].advance(tile, origin);
  PLAIT_ROLLED
  for (int k = 2; k < plan.grid_rank; ++k) plan.grid[k].advance(tile, origin);
  TileEdges edges{!plan.trimmed || write_start == 0,
                  !plan.trimmed || write_start == plan.grid[1].last_start, false};

  const uint32_t first_read = static_cast<uint32_t>(write_start) * plan.reads_per_step;
  const Place base = place_of(origin.from, 0) - write_start * plan.shared_per_step;
  PLAIT_ROLLED
  for (int listed = thread; listed < plan.read_rows; listed += plan.threads) {
    uint32_t i = listed;
    if (Size < 4 && plan.squares) {
      constexpr uint32_t length = word_length(Size);
      const uint32_t word = plan.rows_across.divide(i / length);
      const uint32_t element =
          min<uint32_t>(word * length + i % length, plan.write_bytes / Size - 1);
      i = i / length + (element - word) * plan.rows_across.value;
    }
    const uint32_t row = plan.segments.divide(i);
    const Place place = base + plan.reads[first_read + row] +
                        min((i - row * plan.segments.value) * plan.segment_step, plan.last_segment);
    at<Place>(shared + plan.reads_at + 8 * listed) = place;
    if (Size < 4) {
      edges.near_end |= !plan.bounds.hold(global_part(place) - 3, plan.read_length * Size + 7);
    }
  }
  const uint32_t first_write = static_cast<uint32_t>(read_start) * plan.writes_per_step;
  PLAIT_ROLLED
  for (int i = plan.threads - 1 - thread; i < plan.write_rows; i += plan.threads) {
    at<int64_t>(shared + plan.writes_at + 8 * i) = origin.to + plan.writes[first_write + i];
  }
  return edges;
}

/// How a thread moves a word of the input to shared memory.
enum class WordLoad : uint8_t {
  /// It loads and stores each element alone.
  elements,
  /// It loads the two aligned words that hold the elements, and stores each element alone.
  words,
  /// It loads words from several rows, transposes them in registers, and stores words.
  squares,
};

/// Loads a tile. A thread owns one word of the input rows, and stores its elements at their places
/// in the output's order. It has the loads of `Rows` rows in flight.
template <class T, WordLoad Kind, int Rows>
PLAIT_INLINE void load_rows(const UnalignedPlan& plan, const char* from, int thread, char* shared) {
  constexpr int size = sizeof(T);
  constexpr int length = word_length(size);
  // The rows that move as one.
  constexpr int height = Kind == WordLoad::squares ? length : 1;
  const int first = static_cast<int>(plan.row_threads.divide(thread));
  if (first >= plan.rows_at_once) return;
  const uint32_t column =
      min<int>((thread - first * plan.row_threads.value) * length, plan.read_length - length);
  // Lanes that would store their first columns in the same bank begin with different ones.
  const uint32_t turn = Kind == WordLoad::squares ? column / warp - column : 0;
  int columns[length];
  PLAIT_UNROLL
  for (int j = 0; j < length; ++j) {
    columns[j] = shared_part(plan.columns[column + (j + turn) % length]);
  }
  from += column * size;
  const int count = plan.read_rows / height;

  using Loaded = std::conditional_t<(size < 4), uint32_t, T>;
  const auto move = [&]<int Count>(int nth) {
    int targets[Count];
    [[maybe_unused]] uint32_t shifts[Count][height];
    Loaded loaded[Count][height][Kind == WordLoad::elements ? length : 2];
    PLAIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      const int mine = min(nth + k * plan.rows_at_once, count - 1);
      const auto places = at<Group<Place, height>>(shared + plan.reads_at + 8 * height * mine);
      targets[k] = shared_part(places.elements[0]);
      PLAIT_UNROLL
      for (int h = 0; h < height; ++h) {
        const char* source = from + global_part(places.elements[h]);
        if constexpr (Kind == WordLoad::elements) {
          PLAIT_UNROLL
          for (int j = 0; j < length; ++j) loaded[k][h][j] = at<T>(source + j * size);
        } else {
          shifts[k][h] = misalignment(source, 4);
          loaded[k][h][0] = at<uint32_t>(source - shifts[k][h]);
          loaded[k][h][1] = at<uint32_t>(source - shifts[k][h] + 4);
        }
      }
    }
    PLAIT_UNROLL
    for (int k = 0; k < Count; ++k) {
      [[maybe_unused]] uint32_t words[height];
      if constexpr (Kind != WordLoad::elements) {
        PLAIT_UNROLL
        for (int h = 0; h < height; ++h) {
          words[h] = funnel(loaded[k][h][0], loaded[k][h][1], shifts[k][h]);
        }
        transpose_square(words, turn);
      }
      PLAIT_UNROLL
      for (int j = 0; j < length; ++j) {
        char* target = shared + (targets[k] + columns[j]);
        if constexpr (Kind == WordLoad::squares) {
          at<uint32_t>(target) = words[j];
        } else if constexpr (Kind == WordLoad::words) {
          at<T>(target) = words[0] >> 8 * size * j;
        } else {
          at<T>(target) = loaded[k][0][j];
        }
      }
    }
  };
  constexpr int batch = Rows / height;
  int nth = first;
  // Rows past the end repeat the last ones.
  PLAIT_ROLLED
  for (; nth - first + batch / 2 * plan.rows_at_once < count; nth += batch * plan.rows_at_once) {
    move.template operator()<batch>(nth);
  }
  if (nth < count) move.template operator()<batch / 2>(nth);
}

/// Step 2: loads the tile in the way that suits its element size and its place in the input.
template <int Size>
PLAIT_INLINE void load_unaligned_tile(const UnalignedPlan& plan, const char* from, bool near_end,
                                      int thread, char* shared) {
  using T =
      std::tuple_element_t<Size / 2 - Size / 8, std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;
  if constexpr (Size >= 4) {
    load_rows<T, WordLoad::elements, 8>(plan, from, thread, shared);
  } else if (near_end) {
    load_rows<T, WordLoad::elements, 4>(plan, from, thread, shared);
  } else if (plan.squares) {
    load_rows<T, WordLoad::squares, 8>(plan, from, thread, shared);
  } else {
    load_rows<T, WordLoad::words, 8>(plan, from, thread, shared);
  }
}

/// Reads the 16 bytes at any multiple of `Size` in shared memory, with two aligned loads.
template <int Size>
PLAIT_INLINE Group<uint32_t, 4> realigned(const char* shared, int offset) {
  const auto low = at<Group<uint32_t, 4>>(shared + (offset & -chunk));
  const auto high = at<Group<uint32_t, 4>>(shared + (offset & -chunk) + chunk);
  uint32_t words[8];
  PLAIT_UNROLL
  for (int j = 0; j < 4; ++j) {
    words[j] = low.elements[j];
    words[j + 4] = high.elements[j];
  }
  PLAIT_UNROLL
  for (int j = 0; j < 6; ++j) words[j] = (offset & 8) != 0 ? words[j + 2] : words[j];
  PLAIT_UNROLL
  for (int j = 0; j < 5; ++j) words[j] = Size < 8 && (offset & 4) != 0 ? words[j + 1] : words[j];
  Group<uint32_t, 4> result;
  PLAIT_UNROLL
  for (int j = 0; j < 4; ++j) {
    result.elements[j] = Size < 4 ? funnel(words[j], words[j + 1], offset) : words[j];
  }
  return result;
}

/// Step 3: consecutive threads write consecutive chunks of whole sectors, and then the elements
/// that are left at the ends.
template <class T, class Map>
PLAIT_INLINE void store_runs(const UnalignedPlan& plan, TileEdges edges, char* to, int thread,
                             const char* shared, const Map& map) {
  constexpr int size = sizeof(T);
  using Chunk = Group<T, chunk / size>;
  const auto run_at = [&](int row) { return to + at<int64_t>(shared + plan.writes_at + 8 * row); };
  const auto head_of = [](const char* run) { return -misalignment(run, sector) & (sector - 1); };
  const int chunks = plan.write_rows * static_cast<int>(plan.chunks.value);
  PLAIT_ROLLED
  for (int i = thread; i < chunks; i += plan.threads) {
    const int row = static_cast<int>(plan.chunks.divide(i));
    char* run = run_at(row);
    const int place = (i - row * static_cast<int>(plan.chunks.value)) * chunk;
    const int offset = head_of(run) + place;
    if (offset + (sector - place % sector) > plan.write_bytes) continue;
    at<Chunk>(run + offset) =
        map(same_bits<Chunk>(realigned<size>(shared, row * plan.pitch + offset)));
  }

  constexpr int lanes = sector / size;
  const int both = edges.heads && edges.tails ? 1 : 0;
  const int parts = edges.heads || edges.tails ? plan.write_rows << both : 0;
  const int within = thread % lanes * size;
  PLAIT_ROLLED
  for (int part = thread / lanes; part < parts; part += plan.threads / lanes) {
    const int row = part >> both;
    char* run = run_at(row);
    const bool tail = edges.tails && (part & both) == both;
    const int offset =
        within + (tail ? plan.write_bytes - misalignment(run + plan.write_bytes, sector)
                       : head_of(run) - sector);
    if (offset < 0 || offset >= plan.write_bytes) continue;
    at<T>(run + offset) = map(at<Group<T, 1>>(shared + (row * plan.pitch + offset))).elements[0];
  }
}

}  // namespace plait::detail::permutation
