// Morton and Hilbert keys, and the run-time counterpart of SpaceFillingCurve.
#pragma once

#include <optional>

#include "plait/array.hpp"
#include "plait/space_filling_curve.hpp"

namespace plait {

/// A space-filling curve, which gives each cell of a grid a key.
enum class Curve : std::uint8_t {
  morton,   ///< the axes' bits in turn, axis 0 the most significant
  hilbert,  ///< Skilling's construction
};

/// The options of curve_keys.
struct CurveOptions {
  /// The B + 1 row boundaries of B clouds. A row's cloud number is put in the bits directly above
  /// its key, so that sorting by key keeps the clouds apart.
  std::optional<View> batch_dims = {};
  /// Whether to check the coordinates' range and the boundaries. On a GPU this waits.
  bool validate = true;
};

/// Computes each cell's position along a space-filling curve.
/// @param context Where the operation runs.
/// @param coordinates int32 or int64 cells, [N, 2] or [N, 3], from 0 to 2^depth - 1.
/// @param depth The bits of each axis. The key and the cloud number together must fit 63 bits.
/// @param curve The curve to follow.
/// @param options The clouds, and whether to check the values.
/// @return The int64 keys, [N].
Array curve_keys(const Context& context, const View& coordinates, int depth,
                 Curve curve = Curve::hilbert, const CurveOptions& options = {});

/// Computes the cell of each key, which is the inverse of curve_keys.
/// @param context Where the operation runs.
/// @param keys int32 or int64, [N]. Bits above the key, such as a cloud number, are ignored.
/// @param ndim The number of axes, 2 or 3.
/// @param depth The bits of each axis.
/// @param curve The curve that gave the keys.
/// @param validate Whether to refuse a negative key. On a GPU this waits.
/// @return The int32 cells, [N, ndim].
Array curve_coordinates(const Context& context, const View& keys, int ndim, int depth,
                        Curve curve = Curve::hilbert, bool validate = true);

/// SpaceFillingCurve with run-time parameters and 64-bit indices. What would not compile there
/// throws ValueError here.
class DynamicSpaceFillingCurve {
 public:
  /// Makes the order in which a box is visited in equal blocks, called accesses.
  /// @param lengths The box's extent along each dimension.
  /// @param access_order The dimensions from slowest to fastest. By default the last is the
  ///   fastest.
  /// @param scalars_per_access A block's extent along each dimension. By default it is one element.
  /// @param snake Whether every other sweep runs backwards, so that each step moves by one block.
  explicit DynamicSpaceFillingCurve(const Dims& lengths,
                                    const std::optional<Dims>& access_order = {},
                                    const std::optional<Dims>& scalars_per_access = {},
                                    bool snake = true);

  /// Returns the number of dimensions.
  int ndim() const { return lengths_.size(); }
  /// Returns the box's extent along each dimension.
  const Dims& lengths() const { return lengths_; }
  /// Returns the dimensions from slowest to fastest.
  const Dims& dim_access_order() const { return scan_.order; }
  /// Returns a block's extent along each dimension.
  const Dims& scalars_per_access() const { return scan_.block; }
  /// Returns whether every other sweep runs backwards.
  bool snake() const { return scan_.snake; }
  /// Returns the number of blocks in the box.
  std::int64_t num_accesses() const { return num_accesses_; }
  /// Returns the number of elements in one block.
  std::int64_t scalars_per_vector() const { return scalars_per_vector_; }
  /// Returns the number of blocks along each dimension, in tensor order.
  Dims access_lengths() const;
  /// Returns the number of blocks along each dimension, from slowest to fastest.
  const Dims& ordered_access_lengths() const { return scan_.counts; }

  /// Returns the mixed-radix digits of `access`, slowest first, before any mirroring.
  Dims to_index_adaptor(std::int64_t access) const;
  /// Returns the lowest corner of the block of `access`, in elements.
  Dims index(std::int64_t access) const;
  /// Returns the `index` of every access, int64 [accesses, ndim], in host memory.
  Array indices() const;
  /// Returns the access whose block holds `element`, which is the inverse of `index`.
  std::int64_t position(const Dims& element) const;
  /// Returns the move from access `from` to access `to`, in elements.
  Dims step_between(std::int64_t from, std::int64_t to) const;
  /// Returns the move from `access` to the next one, in elements.
  Dims forward_step(std::int64_t access) const;
  /// Returns the move from `access` to the previous one, in elements.
  Dims backward_step(std::int64_t access) const;

 private:
  void expect_access(std::int64_t access) const;

  Dims lengths_;
  detail::Scan<std::int64_t, Dims> scan_;
  std::int64_t num_accesses_;
  std::int64_t scalars_per_vector_;
};

}  // namespace plait
