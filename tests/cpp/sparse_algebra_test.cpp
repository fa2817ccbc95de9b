// The C++ interface of sparse algebra. tests/python/test_sparse_algebra.py covers random formats.
#include "plait/sparse_algebra.hpp"

#include "backend.hpp"

namespace plait::test {
namespace {

using sparse::NamedFormats;
using sparse::Slice;
using sparse::Subscript;
using sparse::Tensor;

PLAIT_TEST_ON_BACKENDS(SparseAlgebra);

TEST_P(SparseAlgebra, GivesTheSameInEveryFormat) {
  const Context& c = context();
  const auto dense = [&](const Tensor& tensor) { return integers(tensor.to_dense(c)); };
  // [[1, 0, 2], [0, -3, 0], [4, 5, 0]]
  const Tensor coo =
      Tensor::from_coo(c, upload({0, 0, 0, 2, 1, 1, 2, 0, 2, 1}, DType::int32, {5, 2}),
                       upload({1, 2, -3, 4, 5}), {3, 3});
  for (const auto& format : {NamedFormats::CSR(), NamedFormats::CSC(), NamedFormats::COO(),
                             NamedFormats::DIAI(), NamedFormats::BSRRight({2, 2})}) {
    SCOPED_TRACE(format.name());
    const Tensor a = coo.convert(c, format);
    const Tensor t = transpose(c, a);
    EXPECT_EQ(t.val().data(), a.val().data());
    EXPECT_EQ(add(c, a, t).tensor_format(), format);
    EXPECT_EQ(dense(add(c, a, t)), (Ints{2, 0, 6, 0, -6, 5, 6, 5, 0}));
    EXPECT_EQ(dense(subtract(c, a, t)), (Ints{0, 0, -2, 0, 0, -5, 2, 5, 0}));
    EXPECT_EQ(dense(multiply(c, a, t)), (Ints{1, 0, 8, 0, 9, 0, 8, 0, 0}));
    EXPECT_EQ(dense(multiply(c, a, upload({1, 10, 100}))), (Ints{1, 0, 200, 0, -30, 0, 4, 50, 0}));
    EXPECT_EQ(dense(multiply(c, abs(c, a), 2)), (Ints{2, 0, 4, 0, 6, 0, 8, 10, 0}));
    EXPECT_EQ(download<double>(sum(c, divide(c, negative(c, conj(c, a)), 2))), std::vector{-4.5});
    EXPECT_EQ(integers(sum(c, a, {0})), (Ints{5, 2, 2}));
    EXPECT_EQ(integers(sum(c, a, {-1})), (Ints{3, -3, 9}));
    EXPECT_EQ(integers(diagonal(c, a, -1)), (Ints{0, 5}));
    EXPECT_EQ(dense(tril(c, a, -1)), (Ints{0, 0, 0, 0, 0, 0, 4, 5, 0}));
    EXPECT_EQ(dense(triu(c, a)), (Ints{1, 0, 2, 0, -3, 0, 0, 0, 0}));

    const Ints rows{2, -3, 2};  // in host memory
    const Subscript listed[] = {View(rows.data(), {3}), Slice{.step = -2}};
    EXPECT_EQ(dense(index(c, a, listed)), (Ints{0, 4, 2, 1, 0, 4}));
    const Subscript column[] = {sparse::Ellipsis{}, 1};
    EXPECT_EQ(index(c, a, column).tensor_format(), NamedFormats::SparseVector());
    EXPECT_EQ(dense(index(c, a, column)), (Ints{0, -3, 5}));
    const Subscript element[] = {-1, 1};
    EXPECT_EQ(dense(index(c, a, element)), Ints{5});
  }
  const sparse::SlotCoordinates slots = coordinates(c, transpose(c, coo));
  EXPECT_EQ(integers(slots.coordinates), (Ints{0, 0, 2, 0, 1, 1, 0, 2, 1, 2}));
  EXPECT_EQ(slots.mask.shape(), Dims{5});
}

TEST_P(SparseAlgebra, ATransposeThatMovesABatchOwnsItsArrays) {
  const Context& c = context();
  const Tensor moved =
      transpose(c,
                Tensor::from_coo(c, upload({0, 0, 1, 1, 0, 0}, DType::int32, {2, 3}),
                                 upload({7, 8}), {2, 1, 2})
                    .convert(c, NamedFormats::CSRd(1)),
                {2, 1, 0});
  EXPECT_EQ(integers(moved.to_dense(c)), (Ints{0, 8, 7, 0}));
}

TEST_P(SparseAlgebra, RefusesBadArguments) {
  const Context& c = context();
  const Tensor a = Tensor::from_coo(c, upload({0, 1}, DType::int32, {1, 2}), upload({7}), {2, 3});
  EXPECT_TRUE(refuses("b must have the shape of a", [&] { add(c, a, transpose(c, a)); }));
  EXPECT_TRUE(refuses("must broadcast", [&] { multiply(c, a, upload({1, 2})); }));
  EXPECT_TRUE(refuses("must not repeat", [&] { sum(c, a, {1, -1}); }));
  const Subscript outside[] = {2};
  EXPECT_TRUE(refuses<sparse::IndexError>("out of range", [&] { index(c, a, outside); }));
  const Subscript still[] = {Slice{.step = 0}};
  EXPECT_TRUE(refuses("step must not be 0", [&] { index(c, a, still); }));
  const int32_t factor = 1;  // it is refused before it is read
  const Device other = c.device().is_cuda() ? Device::cpu() : Device::cuda(0);
  EXPECT_TRUE(refuses("same device", [&] { multiply(c, a, View(&factor, {1}, other)); }));
}

}  // namespace
}  // namespace plait::test
