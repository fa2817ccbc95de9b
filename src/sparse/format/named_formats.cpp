// The formats and builders of nvmath-python's NamedFormats, under the same names.
#include <map>

#include "sparse/tensor/tensor.hpp"

namespace plait::detail::sparse_ops {
namespace {

using enum LevelFormat;
using std::to_string;
using Levels = std::vector<Level>;

const std::map<std::string_view, TensorFormat>& fixed_formats() {
  static const auto formats = [] {
    constexpr std::pair<const char*, const char*> texts[] = {
        {"Scalar", "[] -> ()"},
        {"DenseVector", "[i] -> (i: dense)"},
        {"SparseVector", "[i] -> (i: compressed)"},
        {"DenseMatrixRight", "[i, j] -> (i: dense, j: dense)"},
        {"DenseMatrixLeft", "[i, j] -> (j: dense, i: dense)"},
        {"COO", "[i, j] -> (i: compressed(nonunique), j: singleton)"},
        {"CSR", "[i, j] -> (i: dense, j: compressed)"},
        {"CSC", "[i, j] -> (j: dense, i: compressed)"},
        {"DCSR", "[i, j] -> (i: compressed, j: compressed)"},
        {"DCSC", "[i, j] -> (j: compressed, i: compressed)"},
        {"CROW", "[i, j] -> (i: compressed, j: dense)"},
        {"CCOL", "[i, j] -> (j: compressed, i: dense)"},
        {"DIAI", "[i, j] -> (j - i: compressed, i: range)"},
        {"DIAJ", "[i, j] -> (j - i: compressed, j: range)"},
        {"SkewDIAI", "[i, j] -> (i + j: compressed, i: range)"},
        {"SkewDIAJ", "[i, j] -> (i + j: compressed, j: range)"},
        {"DIAICompact", "[i, j] -> (j - i: compressed, i: range(false))"},
        {"DIAJCompact", "[i, j] -> (j - i: compressed, j: range(false))"},
        {"SkewDIAICompact", "[i, j] -> (i + j: compressed, i: range(false))"},
        {"SkewDIAJCompact", "[i, j] -> (i + j: compressed, j: range(false))"},
        {"BatchedCSR", "[batch, i, j] -> (batch: dense, i: dense, j: compressed)"},
        {"BatchedDIAINonUniform", "[batch, i, j] -> (batch: dense, j - i: compressed, i: range)"},
        {"BatchedDIAIUniform", "[batch, i, j] -> (j - i: compressed, batch: dense, i: range)"}};
    std::map<std::string_view, TensorFormat> all;
    for (const auto& [name, text] : texts) {
      const TensorFormat parsed = TensorFormat::parse(text);
      all.emplace(name, TensorFormat(parsed.dimensions(), parsed.levels(), name));
    }
    return all;
  }();
  return formats;
}

/// Builds a named format that takes arguments, such as a block size or a count of dimensions.
class Builder {
 public:
  Builder(std::string_view name, const Dims& arguments) : name_(name), arguments_(arguments) {}

  TensorFormat build() {
    if (name_ == "BlockVector") return blocks(1, name_, false, false);
    if (name_ == "BSR3") return blocks(3, name_, false, false);
    if (name_ == "BSRRight" || name_ == "BSRLeft")
      return blocks(2, name_, false, name_ == "BSRLeft");
    if (name_ == "BSCRight") return blocks(2, "BSCRow", true, false);
    if (name_ == "BSCLeft") return blocks(2, "BSCCol", true, true);
    if (name_ == "CSRd" || name_ == "CSCd") return batched(0, name_ == "CSCd");
    if (name_ == "BSRRightd" || name_ == "BSCRightd") return batched(2, name_ == "BSCRightd");
    if (name_ == "COOd") return coordinates();
    if (name_ == "DensedRight" || name_ == "DensedLeft" || name_ == "CSFd") return uniform();
    if (name_ == "Structured") return strips();
    if (name_ == "ConstJagged" || name_ == "VarJagged") return jagged(name_ == "ConstJagged");
    if (name_ != "DELTA") fail("NamedFormats", "there is no format called '", name_, "'");
    expect_arguments(1, 1);
    add(1, dense);
    add(1, delta);
    levels_[1].bits = static_cast<int>(clamp<int64_t>(arguments_[0], 0, 33));
    return finish("Delta" + to_string(arguments_[0]));
  }

 private:
  void expect_arguments(int min_count, int max_count) const {
    if (arguments_.size() >= min_count && arguments_.size() <= max_count) return;
    fail<TypeError>(name_.c_str(), "takes ", min_count,
                    min_count < max_count ? " to " + to_string(max_count) : "", " integers, got ",
                    arguments_);
  }

  /// Returns an argument that counts dimensions, or 0 if it was left out.
  int count(int place, int min_value = 0) const {
    const int64_t value = place < arguments_.size() ? arguments_[place] : 0;
    if (value < min_value || value > TensorFormat::max_levels) {
      fail<TypeError>(name_.c_str(), "a count of dimensions must be from ", min_value, " to ",
                      TensorFormat::max_levels, ", got ", value);
    }
    return static_cast<int>(value);
  }

  void add(int dimensions, LevelFormat format) {
    for (int i = 0; i < dimensions; ++i) levels_.push_back({Expression::plain(rank_++), format});
  }

  /// Adds divided dimensions, and returns the block's size as text.
  std::string add_blocks(int count, bool by_columns, bool column_major) {
    std::string size;
    for (int i = 0; i < count; ++i) {
      const int d = by_columns ? count - 1 - i : i;
      levels_.push_back({Expression::quotient(rank_ + d, arguments_[d]),
                         i == 0 && count > 1 ? dense : compressed});
      size.append(i > 0 ? "x" : "").append(to_string(arguments_[i]));
    }
    for (int i = 0; i < count; ++i) {
      const int d = column_major ? count - 1 - i : i;
      levels_.push_back({Expression::remainder(rank_ + d, arguments_[d]), dense});
    }
    rank_ += count;
    return size;
  }

  TensorFormat blocks(int rank, const std::string& name, bool by_columns, bool column_major) {
    expect_arguments(rank, rank);
    return finish(name + add_blocks(rank, by_columns, column_major));
  }

  TensorFormat batched(int block_rank, bool by_columns) {
    expect_arguments(block_rank, block_rank + 2);
    const int batches = count(block_rank);
    const int trailing = count(block_rank + 1);
    std::string name = name_.substr(0, name_.size() - 1);
    add(batches, batch);
    if (block_rank > 0) {
      name += add_blocks(block_rank, by_columns, false);
    } else {
      add(1, dense);
      add(1, compressed);
      if (by_columns) std::swap(levels_[batches].expression, levels_[batches + 1].expression);
    }
    add(trailing, dense);
    if (batches > 0) name.append("-b").append(to_string(batches));
    if (trailing > 0) name.append("-d").append(to_string(trailing));
    return finish(name);
  }

  TensorFormat coordinates() {
    expect_arguments(1, 2);
    const int listed = count(0, 1);
    add(1, compressed);
    if (listed > 1) levels_[0].properties = {sparse::LevelProperty::nonunique};
    add(listed - 1, singleton);
    add(count(1), dense);
    if (count(1) > 0) return finish("");
    return finish(listed == 2 ? "COO" : "COO" + to_string(listed));
  }

  TensorFormat uniform() {
    expect_arguments(1, 1);
    add(count(0), name_ == "CSFd" ? compressed : dense);
    if (name_ == "CSFd") return finish("CSF" + to_string(rank_));
    if (name_ == "DensedLeft") levels_ = Levels(levels_.rbegin(), levels_.rend());
    return finish("Dense" + to_string(rank_) + name_.substr(6));
  }

  TensorFormat strips() {
    expect_arguments(2, 2);
    const int64_t n = arguments_[0];
    const int64_t m = arguments_[1];
    if (n < 1 || n > m) fail<TypeError>("Structured", "N must be from 1 to M, got ", n, " and ", m);
    add(1, dense);
    levels_.push_back({Expression::quotient(rank_, m), dense});
    levels_.push_back(
        {.expression = Expression::remainder(rank_++, m), .format = structured, .count = n});
    return finish("Structured" + to_string(n) + ":" + to_string(m));
  }

  TensorFormat jagged(bool is_constant) {
    expect_arguments(1, is_constant ? 2 : 1);
    const int64_t offset = arguments_.size() > 1 ? arguments_[1] : 0;
    if (offset < 0) fail<TypeError>("ConstJagged", "offset must not be negative, got ", offset);
    add(std::min(count(0), 1), dense);
    add(count(0) - 1, is_constant ? const_offset : var_offset);
    for (int at = 1; at < rank_; ++at) levels_[at].offset = offset;
    if (is_constant) return finish("Const" + to_string(rank_) + "Jagged" + to_string(offset));
    return finish("Var" + to_string(rank_) + "Jagged");
  }

  TensorFormat finish(const std::string& name) const {
    std::vector<std::string> letters(rank_);
    for (int d = 0; d < rank_; ++d) {
      const bool has_letter = d <= 'z' - 'i';
      letters[d]
          .append(1, has_letter ? static_cast<char>('i' + d) : 'i')
          .append(has_letter ? "" : to_string(d));
    }
    return {letters, levels_, name};
  }

  std::string name_;
  Dims arguments_;
  Levels levels_;
  int rank_ = 0;
};

}  // namespace

TensorFormat named_format(std::string_view name, const Dims& arguments) {
  const auto found = fixed_formats().find(name);
  if (found == fixed_formats().end()) return Builder(name, arguments).build();
  if (arguments.size() > 0) fail<TypeError>("NamedFormats", name, " takes no arguments");
  return found->second;
}

}  // namespace plait::detail::sparse_ops

namespace plait::sparse {
namespace {

Dims followed_by(const Dims& blocksize, int batch_dim, int dense_dim) {
  if (blocksize.size() != 2) {
    detail::fail<TypeError>("NamedFormats", "blocksize must be 2 integers, got ", blocksize);
  }
  return {blocksize[0], blocksize[1], batch_dim, dense_dim};
}

}  // namespace

TensorFormat NamedFormats::BSRRightd(const Dims& blocksize, int batch_dim, int dense_dim) {
  return named("BSRRightd", followed_by(blocksize, batch_dim, dense_dim));
}

TensorFormat NamedFormats::BSCRightd(const Dims& blocksize, int batch_dim, int dense_dim) {
  return named("BSCRightd", followed_by(blocksize, batch_dim, dense_dim));
}

TensorFormat NamedFormats::named(std::string_view name, const Dims& arguments) {
  return detail::sparse_ops::named_format(name, arguments);
}

}  // namespace plait::sparse
