// The format language of sparse tensors: how dimensions map to levels of storage.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plait/view.hpp"

namespace plait::sparse {

enum class LevelFormat : std::uint8_t { dense, batch, compressed, singleton, range, delta };
enum class LevelProperty : std::uint8_t { unique, nonunique, ordered, unordered };

/// A level's coordinate, in terms of the dimensions, which go by their numbers.
struct Expression {
  enum class Kind : std::uint8_t { plain, quotient, remainder, sum, difference };

  Kind kind = Kind::plain;
  int dimension = 0;
  /// The divisor of a quotient or remainder, or the second dimension of a sum or difference.
  std::int64_t operand = 0;

  static constexpr Expression plain(int a) { return {Kind::plain, a, 0}; }
  static constexpr Expression quotient(int a, std::int64_t c) { return {Kind::quotient, a, c}; }
  static constexpr Expression remainder(int a, std::int64_t c) { return {Kind::remainder, a, c}; }
  static constexpr Expression sum(int a, int b) { return {Kind::sum, a, b}; }
  static constexpr Expression difference(int a, int b) { return {Kind::difference, a, b}; }

  constexpr bool is_diagonal() const { return kind == Kind::sum || kind == Kind::difference; }
  friend bool operator==(const Expression&, const Expression&) = default;
};

struct Level {
  Expression expression;
  LevelFormat format = LevelFormat::dense;
  std::vector<LevelProperty> properties = {};
  /// The width of a DELTA level's gaps, from 1 to 32.
  int bits = 0;

  bool is_unique() const;
  bool is_ordered() const;
  bool has_pos() const { return format == LevelFormat::compressed || format == LevelFormat::delta; }
  bool has_crd() const { return has_pos() || format == LevelFormat::singleton; }
};

/// Immutable, and cheap to copy.
class TensorFormat {
 public:
  static constexpr int max_levels = 32;

  /// Throws TypeError, naming the rule that is broken. Levels come outermost first.
  TensorFormat(std::vector<std::string> dimensions, std::vector<Level> levels,
               std::string name = {});

  /// Reads the printed form, or a short one such as "[i, j] -> (i: dense, j: compressed)".
  /// Throws ValueError, with the column, for text that does not parse.
  static TensorFormat parse(std::string_view text);

  const std::vector<std::string>& dimensions() const;
  const std::vector<Level>& levels() const;
  int num_dimensions() const { return static_cast<int>(dimensions().size()); }
  int num_levels() const { return static_cast<int>(levels().size()); }
  /// The name given, or else the levels in braces.
  const std::string& name() const;
  std::string to_string() const;

  /// The levels are the dimensions, plain and in order.
  bool is_identity() const;
  /// No level is UNORDERED.
  bool is_ordered() const;
  /// At least one level is unique.
  bool is_unique() const;
  /// It can hold slots that nobody stored, so a zero in it means absent.
  bool is_padded() const;
  /// No level has arrays.
  bool is_dense() const;

  /// The extent of each level, for a tensor of this shape.
  Dims level_extents(const Dims& shape) const;

  /// By structure: no name counts.
  friend bool operator==(const TensorFormat& a, const TensorFormat& b);

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// A format of nvmath's NamedFormats, such as "CSR", or one that its builders make from integers,
/// such as ("BSRRight", {4, 4}) or ("CSRd", {1, 0}). Block sizes come first.
TensorFormat named_format(std::string_view name, const Dims& arguments = {});

}  // namespace plait::sparse
