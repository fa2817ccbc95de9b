// Morton and Hilbert keys, and the run-time twin of SpaceFillingCurve.
#pragma once

#include <optional>

#include "plait/array.hpp"
#include "plait/space_filling_curve.hpp"

namespace plait {

enum class Curve : std::uint8_t {
  morton,   ///< the axes' bits in turn, axis 0 the most significant
  hilbert,  ///< Skilling's construction
};

struct CurveOptions {
  /// B + 1 row boundaries. A row's cloud number sits directly above its key.
  std::optional<View> batch_dims = {};
  bool validate = true;
};

/// The int64 keys, [N], of int32 or int64 cells, [N, 2] or [N, 3], from 0 to 2^depth - 1.
/// Key and cloud number must fit 63 bits.
Array curve_keys(const Context& context, const View& coordinates, int depth,
                 Curve curve = Curve::hilbert, const CurveOptions& options = {});

/// The inverse, int32 [N, ndim]. It ignores the bits above the key, and refuses a negative key.
Array curve_coordinates(const Context& context, const View& keys, int ndim, int depth,
                        Curve curve = Curve::hilbert, bool validate = true);

/// SpaceFillingCurve with run-time parameters and 64-bit indices. What would not compile there
/// throws ValueError here.
class DynamicSpaceFillingCurve {
 public:
  /// By default the last dimension is the fastest, and an access is one element.
  explicit DynamicSpaceFillingCurve(const Dims& lengths,
                                    const std::optional<Dims>& access_order = {},
                                    const std::optional<Dims>& scalars_per_access = {},
                                    bool snake = true);

  int ndim() const { return lengths_.size(); }
  const Dims& lengths() const { return lengths_; }
  const Dims& dim_access_order() const { return scan_.order; }
  const Dims& scalars_per_access() const { return scan_.block; }
  bool snake() const { return scan_.snake; }
  std::int64_t num_accesses() const { return num_accesses_; }
  std::int64_t scalars_per_vector() const { return scalars_per_vector_; }
  Dims access_lengths() const;
  const Dims& ordered_access_lengths() const { return scan_.counts; }

  Dims to_index_adaptor(std::int64_t access) const;
  Dims index(std::int64_t access) const;
  /// Every access's index, int64 [accesses, ndim], in host memory.
  Array indices() const;
  std::int64_t position(const Dims& element) const;
  Dims step_between(std::int64_t from, std::int64_t to) const;
  Dims forward_step(std::int64_t access) const;
  Dims backward_step(std::int64_t access) const;

 private:
  void expect_access(std::int64_t access) const;

  Dims lengths_;
  detail::Scan<std::int64_t, Dims> scan_;
  std::int64_t num_accesses_;
  std::int64_t scalars_per_vector_;
};

}  // namespace plait
