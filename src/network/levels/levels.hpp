// Levels and the kernel maps between them. A level is one set of coordinates in a network: the
// input's, or one that a strided or generative layer makes. The engine and the layers of plait.nn
// both build theirs here.
#pragma once

#include <optional>
#include <vector>

#include "coords/cuda/ell_maps.hpp"
#include "core/operation.hpp"

namespace plait::detail::network {

/// An integer for each axis. Where a member says so, an empty list stands for "none".
using Axes = std::vector<int64_t>;

/// A level in memory that someone else owns. Its arrays are packed, and are trusted.
struct Level {
  /// [N, D], sorted within each cloud.
  View cells;
  /// The B + 1 row boundaries of the clouds, if it is a batch.
  std::optional<View> boundaries = {};
  /// [N]: the user's row for each cell, unless the user's rows are in this order already.
  std::optional<View> order = {};
  /// The cells lie in [0, shape), or anywhere if it is empty.
  Axes shape = {};

  int64_t rows() const { return cells.shape()[0]; }
  int axes() const { return static_cast<int>(cells.shape()[1]); }
  int64_t clouds() const { return boundaries ? boundaries->size() - 1 : 1; }
};

/// A level that owns its arrays.
struct OwnedLevel {
  Array cells;
  std::optional<Array> boundaries = {};
  std::optional<Array> order = {};
  Axes shape = {};
  /// Whether no two rows share a cell.
  bool distinct = true;
  /// Whether the user's rows are not listed cloud by cloud.
  bool interleaved = false;

  Level view() const;
};

/// What a user's coordinates must satisfy.
struct InputRule {
  Axes shape;
  bool allows_duplicates;
};

/// Copies of a user's cells, in the user's order, and of the level's boundaries. A tensor keeps one
/// of the cells and shows the others. They cost no launch of their own.
struct LevelCopies {
  Array cells[2];
  std::optional<Array> boundaries;
};

/// Sorts and checks a user's coordinates, [N, D]. It waits once.
OwnedLevel sort_coordinates(const Operation& op, const View& coordinates,
                            const std::optional<View>& batch_dims, const InputRule& rule,
                            LevelCopies* copies = nullptr);

/// The same for [N, 1 + D], with each row's cloud first. Without `clouds`, the highest one counts.
OwnedLevel sort_indices(const Operation& op, const View& indices, std::optional<int64_t> clouds,
                        const InputRule& rule, LevelCopies* copies = nullptr);

/// How a level follows from another. Without a `size`, cells are rounded down to multiples of
/// `stride`. With one, the cells c become `c * input_scale + input_shift`, each output of
/// window_outputs is multiplied by `output_scale`, and those outside `shape` are dropped. The
/// scales and the shift may be empty.
struct LevelRule {
  Axes stride;
  Axes size = {};
  Axes padding = {};
  Axes dilation = {};
  Axes input_scale = {};
  Axes input_shift = {};
  Axes output_scale = {};
  Axes shape = {};
};

/// Makes the level that `rule` describes. It waits, since the number of cells depends on the data.
OwnedLevel next_level(const Operation& op, const Level& from, const LevelRule& rule);

/// Applies rules in turn, as many as can share one wait, and at least the first.
std::vector<OwnedLevel> next_levels(const Operation& op, const Level& from,
                                    std::span<const LevelRule* const> rules);

/// The cells that are in either level. It keeps their shape if they have the same one, and waits.
OwnedLevel united_level(const Operation& op, const Level& first, const Level& second);

/// Tap k joins the target t to the source s for which
/// `s * source_scale == t * target_scale + offsets[k]`. The scales may be empty.
struct MapRule {
  /// [K, D], row by row.
  std::vector<int64_t> offsets;
  Axes source_scale = {};
  Axes target_scale = {};
};

/// The kernel map, [K, targets], between the sorted rows of two levels. It does not wait, unless it
/// must scale a level that has no shape.
Array sorted_map(const Operation& op, const Level& sources, const Level& targets,
                 const MapRule& rule);

/// That map as a problem for the ELL form, if it suits it. The sources must be distinct.
std::optional<coords::cuda::EllProblem> ell_problem(const Level& sources, const Level& targets,
                                                    const MapRule& rule);

/// The same map between the users' rows.
Array ordered_map(const Operation& op, const Level& sources, const Level& targets,
                  const MapRule& rule);

}  // namespace plait::detail::network
