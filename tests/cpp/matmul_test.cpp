// Tests of SpMV and SpMM in every layout and semiring, against a slow reference.
#include "plait/matmul.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "sparse/matmul/kernels.hpp"
#include "sparse/tensor/tensor.hpp"

namespace plait::test {
namespace {

using detail::sparse_ops::named_format;
using sparse::Matmul;
using sparse::MatmulOptions;
using sparse::Semiring;
using sparse::Tensor;
using sparse::TensorFormat;

PLAIT_TEST_ON_BACKENDS(Products);

/// Small whole numbers, none of them 0, so that every order of summation is exact.
template <class T>
std::vector<T> small_numbers(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> numbers(count);
  for (T& number : numbers) {
    const int drawn = static_cast<int>(random() % 6) - 3;
    number = static_cast<T>(drawn < 0 ? drawn : drawn + 1);
  }
  return numbers;
}

struct Pattern {
  int64_t rows;
  int64_t columns;
  Ints coordinates = {};

  int64_t count() const { return std::ssize(coordinates) / 2; }
};

Pattern with_lengths(const Ints& lengths, int64_t columns) {
  Pattern pattern{std::ssize(lengths), columns};
  std::mt19937 random(1);
  Ints all(columns);
  std::iota(all.begin(), all.end(), 0);
  for (int64_t row = 0; row < pattern.rows; ++row) {
    for (int64_t i = 0; i < lengths[row]; ++i) {
      std::swap(all[i], all[i + random() % (columns - i)]);
      pattern.coordinates.insert(pattern.coordinates.end(), {row, all[i]});
    }
  }
  return pattern;
}

/// Rows that end on, before and after the edges of words and tiles, among runs of empty ones.
Pattern uneven() {
  Ints lengths = {0, 0, 256, 256, 1, 255, 257, 0, 31, 32, 33, 0, 0, 0, 2400, 511, 1, 1, 1, 1, 1300};
  std::mt19937 random(2);
  for (int row = 0; row < 1100; ++row) lengths.push_back(random() % 4 == 0 ? random() % 5 : 0);
  lengths.insert(lengths.end(), {700, 0, 0});
  return with_lengths(lengths, 2400);
}

Pattern banded(int64_t rows, int64_t columns, int reach) {
  Pattern pattern{rows, columns};
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row - reach; column <= row + reach; ++column) {
      if (column < 0 || column >= columns || (row * 7 + column) % 5 == 0) continue;
      pattern.coordinates.insert(pattern.coordinates.end(), {row, column});
    }
  }
  return pattern;
}

template <class T>
std::vector<T> slow_product(const Pattern& a, const std::vector<T>& values, const std::vector<T>& b,
                            int64_t columns, const MatmulOptions& options) {
  using Limits = std::numeric_limits<T>;
  const T top = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T bottom = Limits::has_infinity ? -top : Limits::min();
  const T identities[] = {0, top, bottom, 0};
  const int kind = static_cast<int>(options.semiring);
  std::vector<T> c((options.transpose_a ? a.columns : a.rows) * columns, identities[kind]);
  for (int64_t entry = 0; entry < a.count(); ++entry) {
    const int64_t row = a.coordinates[2 * entry + options.transpose_a];
    const int64_t inner = a.coordinates[2 * entry + !options.transpose_a];
    for (int64_t j = 0; j < columns; ++j) {
      T& sum = c[row * columns + j];
      const T met = b[inner * columns + j];
      switch (options.semiring) {
        case Semiring::plus_times: sum += values[entry] * met; break;
        case Semiring::min_plus: sum = std::min<T>(sum, values[entry] + met); break;
        case Semiring::max_plus: sum = std::max<T>(sum, values[entry] + met); break;
        case Semiring::or_and: sum = sum != 0 || met != 0; break;
      }
    }
  }
  return c;
}

template <class T>
std::vector<T> values_of(const Context& context, const View& array) {
  const Array host = to_host(context, array);
  return {host.data<T>(), host.data<T>() + host.size()};
}

template <class T>
Tensor tensor_of(const Context& context, const Pattern& pattern, const std::vector<T>& values,
                 const TensorFormat& format, DType index_type = DType::int32) {
  const Array coordinates =
      Array::copy_of(context, View(pattern.coordinates.data(), {pattern.count(), 2}));
  const Array numbers = Array::copy_of(context, View(values.data(), {pattern.count()}));
  return Tensor::from_coo(context, coordinates, numbers, {pattern.rows, pattern.columns})
      .convert(context, format, {index_type});
}

/// Checks a plan's first and second runs, which go opposite ways, into a c that holds rubbish.
template <class T>
void expect_right(const Context& context, const Pattern& pattern, const TensorFormat& format,
                  const Ints& widths, const MatmulOptions& options = {},
                  DType index_type = DType::int32) {
  if (left_out(13)) return;
  const std::vector<T> values = small_numbers<T>(pattern.count(), 3);
  const Tensor a = tensor_of(context, pattern, values, format, index_type);
  const int64_t inner = options.transpose_a ? pattern.rows : pattern.columns;
  for (const int64_t columns : widths) {
    SCOPED_TRACE(format.name() + " of " + name_of(a.dtype()) + " by " + std::to_string(columns));
    std::vector<T> numbers = small_numbers<T>(inner * columns, 4);
    std::ranges::replace(numbers, T{2}, T{0});
    const Array b = Array::copy_of(context, View(numbers.data(), {inner, columns}));
    const std::vector<T> expected = slow_product(pattern, values, numbers, columns, options);
    const std::vector<T> rubbish(expected.size(), 77);
    const Matmul plan(context, a, b, options);
    for (int run = 0; run < 2; ++run) {
      const Array c = Array::copy_of(context, View(rubbish.data(), plan.shape()));
      plan.execute(context, b, c);
      ASSERT_EQ(values_of<T>(context, c), expected);
    }
  }
}

TEST_P(Products, CompressedRowsOfEveryLength) {
  const TensorFormat csr = named_format("CSR");
  for (const DType index_type : {DType::int32, DType::int64}) {
    expect_right<float>(context(), uneven(), csr, {1, 3, 4, 68, 300}, {}, index_type);
    expect_right<double>(context(), uneven(), csr, {1, 2, 35}, {}, index_type);
    expect_right<int32_t>(context(), uneven(), csr, {1, 5}, {}, index_type);
  }
  for (const int64_t length : {0, 1, 255, 256, 257, 512, 100000}) {
    expect_right<float>(context(), with_lengths({length}, 100000), csr, {1, 4});
  }
}

// A GPU first adds up each stretch of 128 tiles of 256 entries. These rows begin and end around the
// edges of the stretches.
TEST_P(Products, RowsThatSpanManyTiles) {
  constexpr int64_t stretch = int64_t{128} * 256;
  for (const int64_t before : {0, 1, 255, 256, 20000}) {
    for (const int64_t end : {stretch, stretch + 1, 3 * stretch + 257}) {
      const Pattern pattern = with_lengths({before, end - before, 300, 2 * stretch}, 4 * stretch);
      expect_right<float>(context(), pattern, named_format("CSR"), {3});
    }
  }
}

TEST_P(Products, CompressedColumnsThatAreLongEnoughToShare) {
  const Pattern pattern = with_lengths({60000, 0, 1, 60000, 0, 0, 20000, 0}, 60000);
  expect_right<float>(context(), pattern, named_format("CSC"), {1, 3});
  expect_right<float>(context(), uneven(), named_format("COO"), {1}, {.transpose_a = true});
}

TEST_P(Products, BlocksOfEveryShapeAndLayout) {
  for (const Dims& block : {Dims{8, 8}, {4, 12}, {3, 4}, {2, 2}, {7, 11}, {1, 1}, {2, 32}}) {
    expect_right<float>(context(), uneven(), named_format("BSRRight", block), {1, 3, 8});
  }
  expect_right<double>(context(), uneven(), named_format("BSRRight", {4, 4}), {1, 6}, {},
                       DType::int64);
  expect_right<float>(context(), uneven(), named_format("BSRLeft", {3, 8}), {1, 4});
  for (const char* name : {"BSCLeft", "BSCRight"}) {
    expect_right<float>(context(), uneven(), named_format(name, {4, 6}), {1, 4},
                        {.transpose_a = true});
  }
}

TEST_P(Products, DiagonalsOfEveryKind) {
  for (const char* name : {"DIAI", "DIAJ", "SkewDIAI", "SkewDIAJ"}) {
    for (const bool transpose : {false, true}) {
      const MatmulOptions options{.transpose_a = transpose};
      expect_right<float>(context(), banded(150, 197, 20), named_format(name), {1, 3, 8}, options);
      expect_right<int64_t>(context(), banded(9, 4, 3), named_format(name), {1, 2}, options);
    }
  }
  expect_right<double>(context(), banded(4200, 4100, 2), named_format("DIAJ"), {1, 2}, {},
                       DType::int64);
}

TEST_P(Products, EachSemiringGivesOneAnswerInEveryFormat) {
  const Pattern pattern = with_lengths({0, 3, 300, 0, 40, 1, 0}, 300);
  for (const TensorFormat& format :
       {named_format("CSR"), named_format("CSC"), named_format("COO"), named_format("DCSR"),
        named_format("DIAI"), named_format("DELTA", {2}), named_format("BSRRight", {2, 4})}) {
    for (const auto semiring :
         {Semiring::plus_times, Semiring::min_plus, Semiring::max_plus, Semiring::or_and}) {
      expect_right<float>(context(), pattern, format, {1, 9}, {.semiring = semiring});
      expect_right<int64_t>(context(), pattern, format, {1},
                            {.transpose_a = true, .semiring = semiring});
    }
  }
}

TEST_P(Products, ScalesAndAddsToC) {
  const Pattern pattern = uneven();
  const auto values = small_numbers<float>(pattern.count(), 5);
  for (const TensorFormat& format : {named_format("CSR"), named_format("BSRRight", {8, 8})}) {
    const Tensor a = tensor_of(context(), pattern, values, format);
    for (const int64_t columns : {1, 4}) {
      const auto b = small_numbers<float>(pattern.columns * columns, 6);
      const auto old = small_numbers<float>(pattern.rows * columns, 7);
      std::vector<float> expected = slow_product(pattern, values, b, columns, {});
      for (size_t i = 0; i < old.size(); ++i) expected[i] = 0.5F * expected[i] - 3 * old[i];
      const Array c = upload(old, {pattern.rows, columns});
      sparse::matmul(context(), a, upload(b, {pattern.columns, columns}), c,
                     {.alpha = 0.5, .beta = -3});
      EXPECT_EQ(download<float>(c), expected);
    }
  }
}

TEST_P(Products, RoundedSumsRepeatBitForBit) {
  const Pattern pattern = with_lengths({30000, 7, 50000, 0, 900, 20000}, 50000);
  std::vector<float> values(pattern.count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  const Tensor a = tensor_of(context(), pattern, values, named_format("CSR"));
  for (const int64_t columns : {1, 2}) {
    const Array b = upload(values, {pattern.columns, columns});
    const Context other = context().device().is_cuda() ? context() : Context::cpu(1);
    const std::vector<float> first = download<float>(sparse::matmul(other, a, b));
    const Matmul plan(context(), a, b);
    EXPECT_EQ(download<float>(plan.execute(context(), b)), first);
    EXPECT_EQ(download<float>(plan.execute(context(), b)), first);
  }
}

TEST_P(Products, ReadsArraysThatAreNotAligned) {
  constexpr int64_t length = 600;
  Ints columns(length + 1);
  std::iota(columns.begin(), columns.end(), -1);
  const auto numbers = small_numbers<float>(length + 1, 8);
  const auto shifted = [&](const View& array) {
    const void* second = static_cast<const char*>(array.data()) + 4;
    return View(second, array.dtype(), {length}, {1}, array.device());
  };
  const Array pos = upload(Ints{0, length});
  const Array crd = upload(columns);
  const Array val = upload(numbers, {length + 1});
  const Tensor a =
      Tensor::from_levels(context(), named_format("SparseVector"), {length}, std::vector<View>{pos},
                          std::vector{shifted(crd)}, shifted(val));
  const float squares =
      std::inner_product(numbers.begin() + 1, numbers.end(), numbers.begin() + 1, 0.0F);
  EXPECT_EQ(download<float>(sparse::matmul(context(), a, shifted(val))), std::vector{squares});
}

TEST_P(Products, RefusesWhatDoesNotMultiply) {
  const Tensor a = tensor_of(context(), {2, 3, {0, 1}}, std::vector<float>{1}, named_format("CSR"));
  const std::vector<float> ones(4, 1);
  const Array b = upload(ones, {3});
  EXPECT_TRUE(
      refuses("3 columns meet 4 rows", [&] { sparse::matmul(context(), a, upload(ones, {4})); }));
  EXPECT_TRUE(refuses("needs c", [&] { sparse::matmul(context(), a, b, {.beta = 1}); }));
  EXPECT_TRUE(refuses("c must have shape [2]", [&] { sparse::matmul(context(), a, b, b); }));
  const Matmul plan(context(), a, b);
  EXPECT_TRUE(refuses("as planned", [&] { plan.execute(context(), upload(ones, {3, 1})); }));
}

#if PLAIT_HAS_CUDA
PLAIT_TEST_ON_CUDA(ProductKernel);

TEST_P(ProductKernel, SectionsOfAnySize) {
  Pattern pattern = uneven();
  // Some runs then span more columns than a word holds.
  for (size_t i = 1; i < pattern.coordinates.size(); i += 2) {
    pattern.coordinates[i] += pattern.coordinates[i] / 1000 * 70000;
  }
  pattern.columns += 140000;
  const auto check = [&]<class T>(T, DType index_type) {
    const auto values = small_numbers<T>(pattern.count(), 3);
    const auto numbers = small_numbers<T>(pattern.columns, 4);
    const Tensor a = tensor_of(context(), pattern, values, named_format("CSR"), index_type);
    const Array b = upload(numbers, {pattern.columns});
    const bool wide = index_type == DType::int64;
    const detail::sparse_ops::BlockRows rows{
        {{a.pos(1).data(), wide}}, {{a.crd(1).data(), wide}}, pattern.rows, pattern.count()};
    const detail::Operation op(context(), "test");
    for (const int entries : {256, 1280, 12288}) {
      const Array c = upload(std::vector<T>(pattern.rows, 77), {pattern.rows});
      const detail::sparse_ops::Product product{.dtype = b.dtype(),
                                                .semiring = Semiring::plus_times,
                                                .rows = pattern.rows,
                                                .inner = pattern.columns,
                                                .columns = 1,
                                                .values = a.val().data(),
                                                .b = b.data(),
                                                .c = c.mutable_data(),
                                                .backwards = wide};
      detail::sparse_ops::RowPlan plan = detail::sparse_ops::cuda::plan_rows(op, product, rows);
      detail::sparse_ops::cuda::cut_sections(op, product, rows, entries, plan);
      detail::sparse_ops::cuda::multiply_rows(op, product, rows, plan);
      EXPECT_EQ(download<T>(c), slow_product(pattern, values, numbers, 1, {}));
    }
  };
  check(float{}, DType::int32);
  check(int64_t{}, DType::int64);
}
#endif

}  // namespace
}  // namespace plait::test
