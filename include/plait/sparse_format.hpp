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

  /// By structure: no name counts.
  friend bool operator==(const TensorFormat& a, const TensorFormat& b);

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// Common formats, and builders of them. Right is row-major, and Left column-major.
class NamedFormats {
 public:
  static TensorFormat Scalar() { return named("Scalar"); }
  static TensorFormat DenseVector() { return named("DenseVector"); }
  static TensorFormat SparseVector() { return named("SparseVector"); }
  static TensorFormat DenseMatrixRight() { return named("DenseMatrixRight"); }
  static TensorFormat DenseMatrixLeft() { return named("DenseMatrixLeft"); }
  static TensorFormat COO() { return named("COO"); }
  static TensorFormat CSR() { return named("CSR"); }
  static TensorFormat CSC() { return named("CSC"); }
  static TensorFormat DCSR() { return named("DCSR"); }
  static TensorFormat DCSC() { return named("DCSC"); }
  static TensorFormat CROW() { return named("CROW"); }
  static TensorFormat CCOL() { return named("CCOL"); }
  static TensorFormat DIAI() { return named("DIAI"); }
  static TensorFormat DIAJ() { return named("DIAJ"); }
  static TensorFormat SkewDIAI() { return named("SkewDIAI"); }
  static TensorFormat SkewDIAJ() { return named("SkewDIAJ"); }
  static TensorFormat BatchedCSR() { return named("BatchedCSR"); }
  static TensorFormat BatchedDIAINonUniform() { return named("BatchedDIAINonUniform"); }
  static TensorFormat BatchedDIAIUniform() { return named("BatchedDIAIUniform"); }

  static TensorFormat BlockVector(std::int64_t blocksize) {
    return named("BlockVector", {blocksize});
  }
  static TensorFormat BSRRight(const Dims& blocksize) { return named("BSRRight", blocksize); }
  static TensorFormat BSRLeft(const Dims& blocksize) { return named("BSRLeft", blocksize); }
  static TensorFormat BSCRight(const Dims& blocksize) { return named("BSCRight", blocksize); }
  static TensorFormat BSCLeft(const Dims& blocksize) { return named("BSCLeft", blocksize); }
  static TensorFormat BSR3(const Dims& blocksize) { return named("BSR3", blocksize); }
  static TensorFormat DELTA(int delta) { return named("DELTA", {delta}); }
  static TensorFormat DensedRight(int dim) { return named("DensedRight", {dim}); }
  static TensorFormat DensedLeft(int dim) { return named("DensedLeft", {dim}); }
  static TensorFormat CSFd(int dim) { return named("CSFd", {dim}); }
  static TensorFormat COOd(int sparse_dim, int dense_dim = 0) {
    return named("COOd", {sparse_dim, dense_dim});
  }
  static TensorFormat CSRd(int batch_dim = 0, int dense_dim = 0) {
    return named("CSRd", {batch_dim, dense_dim});
  }
  static TensorFormat CSCd(int batch_dim = 0, int dense_dim = 0) {
    return named("CSCd", {batch_dim, dense_dim});
  }
  static TensorFormat BSRRightd(const Dims& blocksize, int batch_dim = 0, int dense_dim = 0);
  static TensorFormat BSCRightd(const Dims& blocksize, int batch_dim = 0, int dense_dim = 0);

 private:
  static TensorFormat named(std::string_view name, const Dims& arguments = {});
};

}  // namespace plait::sparse
