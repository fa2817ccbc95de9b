// The format language of sparse tensors: how dimensions map to levels of storage.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "plait/view.hpp"

namespace plait::sparse {

/// How a level stores its coordinates.
enum class LevelFormat : std::uint8_t {
  /// Every coordinate is present, and none is stored.
  dense,
  /// Like `dense`, but each coordinate has its own row of the later levels' arrays.
  batch,
  /// `crd` lists the coordinates that are present, and `pos` says where each parent's begin.
  compressed,
  /// `crd` holds one coordinate for each position of the level before.
  singleton,
  /// The dense run along a diagonal that an earlier level names.
  range,
  /// Like `compressed`, but `crd` holds the gaps between coordinates.
  delta,
  /// Each parent has the same number of children, whose coordinates `crd` lists in ascending order.
  structured,
  /// A parent's coordinates run up from a fixed one, and `pos` says where each parent's begin.
  const_offset,
  /// Like `const_offset`, but `crd` holds each parent's first coordinate.
  var_offset,
};
/// Whether a level's coordinates are distinct, and whether they ascend, under each parent. A level
/// is unique and ordered unless it says otherwise.
enum class LevelProperty : std::uint8_t { unique, nonunique, ordered, unordered };

/// A level's coordinate in terms of the tensor's dimensions, which are numbered from 0.
struct Expression {
  /// The forms of an expression: `i`, `i // c`, `i % c`, `i + j` and `i - j`.
  enum class Kind : std::uint8_t { plain, quotient, remainder, sum, difference };

  /// The form of this expression.
  Kind kind = Kind::plain;
  /// The number of its first or only dimension.
  int dimension = 0;
  /// The divisor of a quotient or remainder, or the second dimension of a sum or difference.
  std::int64_t operand = 0;

  /// Returns the expression for dimension `a` itself.
  static constexpr Expression plain(int a) { return {Kind::plain, a, 0}; }
  /// Returns the expression for dimension `a` divided by `c`, which numbers blocks.
  static constexpr Expression quotient(int a, std::int64_t c) { return {Kind::quotient, a, c}; }
  /// Returns the expression for dimension `a` modulo `c`, which is a place in a block.
  static constexpr Expression remainder(int a, std::int64_t c) { return {Kind::remainder, a, c}; }
  /// Returns the sum of dimensions `a` and `b`, which numbers antidiagonals.
  static constexpr Expression sum(int a, int b) { return {Kind::sum, a, b}; }
  /// Returns dimension `a` less dimension `b`, which numbers diagonals.
  static constexpr Expression difference(int a, int b) { return {Kind::difference, a, b}; }

  /// Returns whether this is a sum or a difference.
  constexpr bool is_diagonal() const { return kind == Kind::sum || kind == Kind::difference; }
  /// Returns whether two expressions are the same.
  friend bool operator==(const Expression&, const Expression&) = default;
};

/// One level of a format: which coordinate it stores, and how.
struct Level {
  /// The coordinate that the level stores.
  Expression expression;
  /// How it is stored.
  LevelFormat format = LevelFormat::dense;
  /// The properties that were given for the level.
  std::vector<LevelProperty> properties = {};
  /// The width of a DELTA level's gaps, from 1 to 32.
  int bits = 0;
  /// The number of children that each parent has in a STRUCTURED level.
  std::int64_t count = 0;
  /// The first coordinate under each parent of a CONST_OFFSET level.
  std::int64_t offset = 0;
  /// Whether a RANGE level leaves out the slots that lie outside the tensor. Such a level prints as
  /// `(RANGE, False)`.
  bool compact = false;

  /// Returns whether the level lacks the property `nonunique`.
  bool is_unique() const;
  /// Returns whether the level lacks the property `unordered`.
  bool is_ordered() const;
  /// Returns whether the level has an array of offsets.
  bool has_pos() const {
    return format == LevelFormat::compressed || format == LevelFormat::delta || compact ||
           format == LevelFormat::const_offset || format == LevelFormat::var_offset;
  }
  /// Returns whether the level has an array of coordinates.
  bool has_crd() const {
    return format == LevelFormat::compressed || format == LevelFormat::delta ||
           format == LevelFormat::singleton || format == LevelFormat::structured ||
           format == LevelFormat::var_offset;
  }
};

/// A storage format, such as CSR, as a list of levels. It is immutable, and cheap to copy.
class TensorFormat {
 public:
  /// The most levels, and the most dimensions, that a format can have.
  static constexpr int max_levels = 32;

  /// Makes a format. It throws TypeError, naming the rule, if the levels break one.
  /// @param dimensions The name of each dimension.
  /// @param levels The levels, outermost first.
  /// @param name The name to show. By default it is made from the levels.
  TensorFormat(std::vector<std::string> dimensions, std::vector<Level> levels,
               std::string name = {});

  /// Parses a format. It throws ValueError, with the column, for text that does not parse.
  /// @param text The printed form, or a short one such as "[i, j] -> (i: dense, j: compressed)".
  /// @return The format.
  static TensorFormat parse(std::string_view text);

  /// Returns the name of each dimension.
  const std::vector<std::string>& dimensions() const;
  /// Returns the levels, outermost first.
  const std::vector<Level>& levels() const;
  /// Returns the number of dimensions.
  int num_dimensions() const { return static_cast<int>(dimensions().size()); }
  /// Returns the number of levels.
  int num_levels() const { return static_cast<int>(levels().size()); }
  /// Returns the name that was given, or else the levels in braces.
  const std::string& name() const;
  /// Returns the printed form, which `parse` reads back.
  std::string to_string() const;

  /// Returns whether the levels are the dimensions themselves, in order.
  bool is_identity() const;
  /// Returns whether no level is UNORDERED.
  bool is_ordered() const;
  /// Returns whether at least one level is unique.
  bool is_unique() const;

  /// Evaluates each level's expression.
  /// @param indices A coordinate for each dimension, or with `as_size` an extent. None is negative.
  /// @param as_size Whether to map a shape to the extents of the levels.
  /// @return A coordinate or an extent for each level.
  Dims dim2lvl(const Dims& indices, bool as_size = false) const;
  /// Inverts `dim2lvl`.
  /// @param indices A coordinate for each level.
  /// @return A coordinate for each dimension. Those of a padding slot may lie outside the tensor.
  Dims lvl2dim(const Dims& indices) const;

  /// Returns whether `a` and `b` have the same levels. Names are not compared.
  friend bool operator==(const TensorFormat& a, const TensorFormat& b);

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// The common formats, and builders of them. In a name, Right means row-major and Left means
/// column-major.
class NamedFormats {
 public:
  /// Returns the format of a single value, with no dimensions.
  static TensorFormat Scalar() { return named("Scalar"); }
  /// Returns the format of a dense vector.
  static TensorFormat DenseVector() { return named("DenseVector"); }
  /// Returns the format of a vector that lists its entries.
  static TensorFormat SparseVector() { return named("SparseVector"); }
  /// Returns the format of a dense row-major matrix.
  static TensorFormat DenseMatrixRight() { return named("DenseMatrixRight"); }
  /// Returns the format of a dense column-major matrix.
  static TensorFormat DenseMatrixLeft() { return named("DenseMatrixLeft"); }
  /// Returns the coordinate format, which stores a row and a column for each entry.
  static TensorFormat COO() { return named("COO"); }
  /// Returns the compressed sparse row format.
  static TensorFormat CSR() { return named("CSR"); }
  /// Returns the compressed sparse column format.
  static TensorFormat CSC() { return named("CSC"); }
  /// Returns doubly compressed CSR, which leaves out empty rows.
  static TensorFormat DCSR() { return named("DCSR"); }
  /// Returns doubly compressed CSC, which leaves out empty columns.
  static TensorFormat DCSC() { return named("DCSC"); }
  /// Returns the format that lists some rows, and stores each of them densely.
  static TensorFormat CROW() { return named("CROW"); }
  /// Returns the format that lists some columns, and stores each of them densely.
  static TensorFormat CCOL() { return named("CCOL"); }
  /// Returns the diagonal format in which a diagonal has a slot for each row.
  static TensorFormat DIAI() { return named("DIAI"); }
  /// Returns the diagonal format in which a diagonal has a slot for each column.
  static TensorFormat DIAJ() { return named("DIAJ"); }
  /// Returns the format of antidiagonals that have a slot for each row.
  static TensorFormat SkewDIAI() { return named("SkewDIAI"); }
  /// Returns the format of antidiagonals that have a slot for each column.
  static TensorFormat SkewDIAJ() { return named("SkewDIAJ"); }
  /// Returns DIAI without the slots that lie outside the matrix.
  static TensorFormat DIAICompact() { return named("DIAICompact"); }
  /// Returns DIAJ without the slots that lie outside the matrix.
  static TensorFormat DIAJCompact() { return named("DIAJCompact"); }
  /// Returns SkewDIAI without the slots that lie outside the matrix.
  static TensorFormat SkewDIAICompact() { return named("SkewDIAICompact"); }
  /// Returns SkewDIAJ without the slots that lie outside the matrix.
  static TensorFormat SkewDIAJCompact() { return named("SkewDIAJCompact"); }
  /// Returns the format of a batch of CSR matrices, whose numbers of entries may differ.
  static TensorFormat BatchedCSR() { return named("BatchedCSR"); }
  /// Returns the format of a batch of DIAI matrices, each with its own diagonals.
  static TensorFormat BatchedDIAINonUniform() { return named("BatchedDIAINonUniform"); }
  /// Returns the format of a batch of DIAI matrices that share their diagonals.
  static TensorFormat BatchedDIAIUniform() { return named("BatchedDIAIUniform"); }

  /// Returns the format of a sparse vector of dense blocks, of `blocksize` elements each.
  static TensorFormat BlockVector(std::int64_t blocksize) {
    return named("BlockVector", {blocksize});
  }
  /// Returns block sparse rows, with row-major blocks of the shape `blocksize`.
  static TensorFormat BSRRight(const Dims& blocksize) { return named("BSRRight", blocksize); }
  /// Returns block sparse rows, with column-major blocks of the shape `blocksize`.
  static TensorFormat BSRLeft(const Dims& blocksize) { return named("BSRLeft", blocksize); }
  /// Returns block sparse columns, with row-major blocks of the shape `blocksize`.
  static TensorFormat BSCRight(const Dims& blocksize) { return named("BSCRight", blocksize); }
  /// Returns block sparse columns, with column-major blocks of the shape `blocksize`.
  static TensorFormat BSCLeft(const Dims& blocksize) { return named("BSCLeft", blocksize); }
  /// Returns the format of a 3-D tensor of dense blocks of the shape `blocksize`.
  static TensorFormat BSR3(const Dims& blocksize) { return named("BSR3", blocksize); }
  /// Returns CSR with the gaps between columns stored in place of the columns, in `delta` bits.
  static TensorFormat DELTA(int delta) { return named("DELTA", {delta}); }
  /// Returns the format of a matrix with at most `n` non-zeros in each `m` columns of a row.
  static TensorFormat Structured(std::int64_t n, std::int64_t m) {
    return named("Structured", {n, m});
  }
  /// Returns the format of `dim` dimensions whose rows run from `offset` to their last entry.
  static TensorFormat ConstJagged(int dim, std::int64_t offset = 0) {
    return named("ConstJagged", {dim, offset});
  }
  /// Returns the format of `dim` dimensions whose rows run from their first entry to their last.
  static TensorFormat VarJagged(int dim) { return named("VarJagged", {dim}); }
  /// Returns the dense row-major format of `dim` dimensions.
  static TensorFormat DensedRight(int dim) { return named("DensedRight", {dim}); }
  /// Returns the dense column-major format of `dim` dimensions.
  static TensorFormat DensedLeft(int dim) { return named("DensedLeft", {dim}); }
  /// Returns the compressed sparse fibre format of `dim` dimensions.
  static TensorFormat CSFd(int dim) { return named("CSFd", {dim}); }
  /// Returns COO over `sparse_dim` dimensions, followed by `dense_dim` dense ones.
  static TensorFormat COOd(int sparse_dim, int dense_dim = 0) {
    return named("COOd", {sparse_dim, dense_dim});
  }
  /// Returns CSR between `batch_dim` batch dimensions and `dense_dim` dense ones.
  static TensorFormat CSRd(int batch_dim = 0, int dense_dim = 0) {
    return named("CSRd", {batch_dim, dense_dim});
  }
  /// Returns CSC between `batch_dim` batch dimensions and `dense_dim` dense ones.
  static TensorFormat CSCd(int batch_dim = 0, int dense_dim = 0) {
    return named("CSCd", {batch_dim, dense_dim});
  }
  /// Returns BSRRight of `blocksize`, between `batch_dim` batch dimensions and `dense_dim` dense
  /// ones.
  static TensorFormat BSRRightd(const Dims& blocksize, int batch_dim = 0, int dense_dim = 0);
  /// Returns BSCRight of `blocksize`, between `batch_dim` batch dimensions and `dense_dim` dense
  /// ones.
  static TensorFormat BSCRightd(const Dims& blocksize, int batch_dim = 0, int dense_dim = 0);

 private:
  static TensorFormat named(std::string_view name, const Dims& arguments = {});
};

}  // namespace plait::sparse
