// Tests of SpGEMM, the sampled product and softmax, against slow references.
#include "plait/spgemm.hpp"

#include <cmath>
#include <map>
#include <random>

#include "backend.hpp"
#include "plait/sddmm.hpp"
#include "sparse/spgemm/plan.hpp"

namespace plait::test {
namespace {

using sparse::NamedFormats;
using sparse::Tensor;

/// Each row's values by column.
using Matrix = std::vector<std::map<int64_t, double>>;

/// Rows of the given lengths, or a little shorter, with small whole values.
Matrix random_matrix(const Ints& lengths, int64_t columns, unsigned seed) {
  std::mt19937_64 random(seed);
  Matrix matrix;
  for (const int64_t length : lengths) {
    auto& row = matrix.emplace_back();
    for (int64_t i = 0; i < length; ++i) {
      row[static_cast<int64_t>(random() % columns)] = static_cast<double>(random() % 5) - 2;
    }
  }
  return matrix;
}

Matrix slow_product(const Matrix& a, const Matrix& b, const Matrix* mask) {
  Matrix c(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    for (const auto& [k, x] : a[i]) {
      for (const auto& [j, y] : b[k]) {
        if (mask == nullptr || (*mask)[i].contains(j)) c[i][j] += x * y;
      }
    }
  }
  return c;
}

class SparseProducts : public OnBackend {
 protected:
  Tensor csr_of(const Matrix& matrix, int64_t columns) const {
    Ints places;
    std::vector<double> values;
    for (int64_t row = 0; row < std::ssize(matrix); ++row) {
      for (const auto& [column, value] : matrix[row]) {
        places.insert(places.end(), {row, column});
        values.push_back(value);
      }
    }
    const int64_t count = std::ssize(values);
    const DType type = columns > INT32_MAX ? DType::int64 : DType::int32;
    return Tensor::from_coo(context(), upload(places, type, {count, 2}), upload(values, {count}),
                            {std::ssize(matrix), columns})
        .convert(context(), NamedFormats::CSR());
  }

  Matrix matrix_of(const Tensor& csr) const {
    const Ints pos = integers(csr.pos(1));
    const Ints crd = integers(csr.crd(1));
    const std::vector<double> val = download<double>(csr.val());
    Matrix matrix(csr.shape()[0]);
    for (size_t row = 0; row < matrix.size(); ++row) {
      for (int64_t at = pos[row]; at < pos[row + 1]; ++at) {
        EXPECT_TRUE(at == pos[row] || crd[at - 1] < crd[at]);
        matrix[row][crd[at]] = val[at];
      }
    }
    return matrix;
  }
};

INSTANTIATE_TEST_SUITE_P(On, SparseProducts,
                         testing::Values(Backend::baseline, Backend::avx2, Backend::avx512,
                                         Backend::cuda),
                         name_of_backend);

TEST_P(SparseProducts, RowsOfAnyLengthAndWidth) {
  const Matrix a = random_matrix({0, 1, 1, 2, 0, 0, 3, 5, 40, 1, 300, 2, 0}, 60, 1);
  Ints lengths = {1, 2, 31, 32, 33, 255, 256, 257, 511, 512, 513, 2000};
  lengths.resize(60, 3);
  lengths[20] = 0;
  for (const int64_t columns : Ints{1, 700, 9000, 600000, int64_t{1} << 45}) {
    if (brief() && columns > 600000) continue;
    const Matrix b = random_matrix(lengths, columns, 2);
    Matrix mask = random_matrix(Ints(a.size(), 300), columns, 3);
    for (size_t row = 0; row < mask.size(); row += 2) mask[row].insert(b[11].begin(), b[11].end());
    const Tensor left = csr_of(a, 60);
    const Tensor right = csr_of(b, columns);
    const Tensor kept = csr_of(mask, columns);
    EXPECT_TRUE(matrix_of(matmul(context(), left, right)) == slow_product(a, b, nullptr));
    EXPECT_TRUE(matrix_of(matmul(context(), left, right, kept)) == slow_product(a, b, &mask));
  }
}

TEST_P(SparseProducts, AStampThatComesRoundAgainMarksNothing) {
  const Matrix b = {{{0, 1}}, {{1, 1}}, {{2, 1}}};
  Matrix a(65536, b[0]);
  a.front() = a.back() = b[1];
  a[65534] = b[2];
  const Context one_thread = context().device().is_cuda() ? context() : Context::cpu(1);
  EXPECT_TRUE(matrix_of(matmul(one_thread, csr_of(a, 3), csr_of(b, 3))) == a);
}

TEST_P(SparseProducts, APlanTakesNewValues) {
  const Matrix a = {{{0, 1}, {1, 2}}, {{1, 3}}};
  for (const auto& format : {NamedFormats::CSR(), NamedFormats::DenseMatrixRight()}) {
    const Tensor left = csr_of(a, 2).convert(context(), format);
    const Tensor right = csr_of(a, 2).convert(context(), NamedFormats::CSC());
    const sparse::SparseMatmul plan(context(), left, right, {.alpha = 2});
    const Array values = upload(std::vector<double>{1, 10, 100}, {3});
    EXPECT_EQ(matrix_of(plan.execute(context(), left.val(), values)),
              (Matrix{{{0, 2}, {1, 420}}, {{1, 600}}}));
    EXPECT_TRUE(refuses<TypeError>("b_val must be float64 as planned", [&] {
      plan.execute(context(), left.val(), upload({1, 2, 3}));
    }));
  }
}

TEST_P(SparseProducts, IndicesWidenWhenTheCountNeedsIt) {
  PLAIT_USING_SUBJECT(sparse_ops);
  const Tensor a = csr_of({{{0, 1}, {1, 2}}, {{0, 3}}}, 2);
  const Operation op(context(), "test");
  const BlockRows rows = rows_of(a.pos(1), a.crd(1));
  const SpgemmProblem problem{rows, rows, 2};
  EXPECT_EQ(ProductStorage().max_narrow_entries, INT32_MAX);
  for (const int64_t limit : {3, 4}) {
    const ProductStorage storage{DType::float64, DType::int32, limit};
    const ProductPattern pattern = PLAIT_ON_DEVICE(size_pattern, op, problem, storage);
    PLAIT_ON_DEVICE(list_columns, op, problem, pattern.rows());
    EXPECT_EQ(pattern.crd.dtype(), limit < 4 ? DType::int64 : DType::int32);
    EXPECT_EQ(integers(pattern.pos), (Ints{0, 2, 4}));
    EXPECT_EQ(integers(pattern.crd), (Ints{0, 1, 0, 1}));
  }
}

TEST_P(SparseProducts, SampledDotsHaveTheSameBitsOnEveryInstructionSet) {
  const Matrix pattern = random_matrix({0, 3, 40, 1, 9}, 5, 4);
  for (const int64_t depth : {1, 4, 15, 16, 17, 64, 333}) {
    std::vector<float> x(5 * depth);
    for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i));
    const Array dense = upload(x, {5, depth});
    const auto found = download<float>(sparse::sddmm(context(), csr_of(pattern, 5), dense, dense));
    for (int64_t row = 0, slot = 0; row < 5; ++row) {
      for (const auto& [column, value] : pattern[row]) {
        const auto term = [&, j = column](int64_t k) {
          return x[row * depth + k] * x[j * depth + k];
        };
        float sums[16] = {};
        const int64_t whole = depth / 16 * 16;
        for (int64_t k = 0; k < whole; ++k) sums[k % 16] += term(k);
        for (int half = 8; half > 0; half /= 2) {
          for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
        }
        for (int64_t k = whole; k < depth; ++k) sums[0] += term(k);
        EXPECT_NEAR(found[slot++], sums[0], GetParam() == Backend::cuda ? 1e-4 : 0);
      }
    }
  }
}

TEST_P(SparseProducts, SoftmaxOfNewValuesAlongEitherAxis) {
  const Tensor a = csr_of({{{0, 1}, {2, 1}}, {}, {{2, 1}}}, 3);
  const Array scores = upload(std::vector<double>{900, 900, -HUGE_VAL}, {3});
  const Tensor scored = with_values(a, scores);
  EXPECT_EQ(matrix_of(softmax(context(), a)), (Matrix{{{0, 0.5}, {2, 0.5}}, {}, {{2, 1}}}));
  EXPECT_EQ(matrix_of(softmax(context(), scored, 0)), (Matrix{{{0, 1}, {2, 1}}, {}, {{2, 0}}}));
  EXPECT_TRUE(
      refuses("values must be packed and have shape", [&] { with_values(a, upload({1})); }));
}

}  // namespace
}  // namespace plait::test
