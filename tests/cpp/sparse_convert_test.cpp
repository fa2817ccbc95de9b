// Tests of conversions, at sizes that pass the tiles of every kernel. tests/python checks the
// layouts against a slow builder.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "plait/sparse.hpp"
#include "sparse/format/format.hpp"

namespace plait::test {
namespace {

using detail::sparse_ops::named_format;
using sparse::NamedFormats;
using sparse::Tensor;
using sparse::TensorFormat;

// Conversion has no code of its own for any instruction set.
class SparseConvert : public OnBackend {};
INSTANTIATE_TEST_SUITE_P(On, SparseConvert, testing::Values(Backend::baseline, Backend::cuda),
                         name_of_backend);

struct Triples {
  Dims shape;
  Ints coordinates = {};
  std::vector<float> values = {};

  void add(int64_t row, int64_t column) {
    if (column < 0 || column >= shape[1]) return;
    coordinates.insert(coordinates.end(), {row, column});
    values.push_back(static_cast<float>(values.size() % 7 + 1));
  }

  Tensor on(const Context& context, DType index_type = DType::int32) const {
    const auto count = static_cast<int64_t>(values.size());
    const std::vector<int32_t> narrow(coordinates.begin(), coordinates.end());
    const View rows = index_type == DType::int32 ? View(narrow.data(), {count, 2})
                                                 : View(coordinates.data(), {count, 2});
    return Tensor::from_coo(context, Array::copy_of(context, rows),
                            Array::copy_of(context, View(values.data(), {count})), shape);
  }
};

Triples scattered(const Dims& shape, int count) {
  std::mt19937_64 random(count);
  Triples triples{shape};
  for (int i = 0; i < count; ++i) {
    const auto row = static_cast<int64_t>(random() % shape[0]);
    triples.add(i % 3 == 0 ? row / 64 : row, static_cast<int64_t>(random() % shape[1]));
  }
  return triples;
}

Triples banded(const Dims& shape, const Ints& offsets, int sign = 1) {
  Triples triples{shape};
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (const int64_t offset : offsets) {
      if ((row + offset) % 11 != 0 && row % 97 != 5) triples.add(row, sign * row + offset);
    }
  }
  return triples;
}

std::string bytes_of(const Context& context, const View& array) {
  const Array host = to_host(context, array);
  return {static_cast<const char*>(host.data()),
          static_cast<size_t>(host.size() * size_of(host.dtype()))};
}

testing::AssertionResult same(const Context& context, const Tensor& got, const Tensor& on_host) {
  const auto equal = [&](const View& a, const View& b) {
    return a.dtype() == b.dtype() && bytes_of(context, a) == bytes_of(Context::cpu(), b);
  };
  for (int level = 0; level < got.num_levels(); ++level) {
    if (!equal(got.pos(level), on_host.pos(level)) || !equal(got.crd(level), on_host.crd(level))) {
      return testing::AssertionFailure() << "level " << level << " differs";
    }
  }
  if (equal(got.val(), on_host.val())) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "val differs";
}

TEST_P(SparseConvert, FromCooSortsAndSums) {
  for (const int count : {0, 1, 2, 1024, 8191, 8193, 140000}) {
    for (const Dims& shape :
         {Dims{3, 2}, Dims{1500, 70000}, Dims{int64_t{1} << 40, int64_t{1} << 62}}) {
      if (left_out(8)) continue;
      const Triples triples = scattered(shape, count);
      std::map<std::pair<int64_t, int64_t>, float> sums;
      for (int i = 0; i < count; ++i) {
        sums[{triples.coordinates[2 * i], triples.coordinates[2 * i + 1]}] += triples.values[i];
      }
      Ints rows;
      Ints columns;
      std::vector<float> values;
      for (const auto& [place, sum] : sums) {
        rows.push_back(place.first);
        columns.push_back(place.second);
        values.push_back(sum);
      }
      const Tensor coo = triples.on(context(), shape[0] == 1500 ? DType::int32 : DType::int64);
      EXPECT_TRUE(integers(coo.crd(0)) == rows && integers(coo.crd(1)) == columns) << count;
      EXPECT_TRUE(download<float>(coo.val()) == values) << count;
      if (shape[1] > INT32_MAX) continue;
      Ints pos(shape[1] + 1);
      for (const int64_t column : columns) ++pos[column + 1];
      std::partial_sum(pos.begin(), pos.end(), pos.begin());
      EXPECT_TRUE(integers(coo.convert(context(), NamedFormats::CSC()).pos(1)) == pos) << count;
    }
  }
}

// A GPU splits the columns into panels, and cuts a panel of over 20,480 entries into chunks.
TEST_P(SparseConvert, CsrBecomesCscWhereverTheEntriesCrowd) {
  const Context host = Context::cpu(1);
  Triples crowded{{70001, 3000}};
  for (int64_t row = 0; row < 70001; ++row) {
    crowded.add(row, 1500);
    crowded.add(row, row * row % (row % 4 == 0 ? 3000 : 1030));
  }
  Triples one_row = scattered({5, 90000}, 100);
  for (int64_t column = 0; column < 90000; column += 2) one_row.add(3, column);
  const Triples cases[] = {crowded,
                           one_row,
                           scattered({1 << 22, 1 << 20}, 40000),
                           scattered({(1 << 22) + 1, 1 << 19}, 3000),
                           scattered({(1 << 22) + 1, 1 << 20}, 3000),
                           scattered({9, 1025}, 1),
                           banded({16385, 16385}, {-9000, -1, 0, 1, 2, 700})};
  const DType dtypes[] = {DType::float32, DType::float16, DType::complex128, DType::float64};
  for (int number = 0; const Triples& triples : cases) {
    for (const DType index_type : {DType::int32, DType::int64}) {
      const sparse::ConvertOptions types{index_type, dtypes[number++ % 7 % 4]};
      if (left_out(14)) continue;
      const Tensor rows = triples.on(context()).convert(context(), NamedFormats::CSR(), types);
      EXPECT_TRUE(same(context(), rows.convert(context(), NamedFormats::CSC()),
                       triples.on(host).convert(host, NamedFormats::CSC(), types)))
          << number;
    }
  }
}

TEST_P(SparseConvert, RowsOfAnyLengthAreExpanded) {
  Triples triples{{400000, 20000}};
  std::mt19937_64 random(2);
  for (int64_t row = 30; row < 390000;
       row += 1 + static_cast<int64_t>(random() % 3 * (random() % 20))) {
    const auto length = static_cast<int64_t>(row % 5003 == 0 ? 20000 : random() % 19);
    for (int64_t column = 0; column < length; ++column) triples.add(row, column);
  }
  for (const DType index_type : {DType::int32, DType::int64}) {
    const Tensor rows = triples.on(context(), index_type).convert(context(), NamedFormats::CSR());
    EXPECT_TRUE(same(context(), rows.convert(context(), NamedFormats::COO()),
                     triples.on(Context::cpu(), index_type)));
  }
}

// No shortcut applies to COO on one CPU thread, so that is the reference for the shortcuts from
// CSR.
TEST_P(SparseConvert, ShortcutsGiveTheGeneralResult) {
  const Context host = Context::cpu(1);
  Ints wide(45);
  for (int i = 0; i < 45; ++i) wide[i] = i * i - 600;
  const std::vector<std::pair<Triples, std::vector<const char*>>> cases{
      {banded({1301, 997}, {-300, -1, 0, 1, 40}), {"DIAI", "DIAJ", "CROW", "DCSC", "DIAJCompact"}},
      {banded({700, 1203}, wide), {"DIAI", "DIAJ"}},
      {banded({900, 1100}, {3, 800, 801, 1500}, -1), {"SkewDIAI", "SkewDIAJ", "SkewDIAICompact"}},
      {scattered({130, 4501}, 50000), {"DIAI", "DCSR"}}};
  const DType dtypes[] = {DType::float32, DType::float16, DType::complex128, DType::float64};
  for (int number = 0; const auto& [triples, names] : cases) {
    std::vector formats{NamedFormats::CSR(),
                        NamedFormats::CSC(),
                        NamedFormats::DenseMatrixRight(),
                        NamedFormats::DenseMatrixLeft(),
                        NamedFormats::BSRRight({8, 8}),
                        NamedFormats::BSRLeft({3, 50}),
                        NamedFormats::BSCRight({1, 2}),
                        NamedFormats::DELTA(3)};
    for (const char* name : names) formats.push_back(named_format(name));
    const sparse::ConvertOptions types{number == 1 ? DType::int64 : DType::int32, dtypes[number]};
    const Tensor coo = triples.on(host).convert(host, NamedFormats::COO(), types);
    const Tensor here = triples.on(context());
    const Tensor sources[] = {here.convert(context(), NamedFormats::CSR(), types),
                              here.convert(context(), NamedFormats::CSC(), types)};
    for (const TensorFormat& format : formats) {
      if (left_out(4)) continue;
      SCOPED_TRACE(format.name() + " of case " + std::to_string(number));
      const Tensor expected = coo.convert(host, format);
      EXPECT_TRUE(same(context(), sources[0].convert(context(), format), expected));
      const Tensor result = sources[1].convert(context(), format);
      EXPECT_TRUE(same(context(), result, expected));
      EXPECT_TRUE(same(context(), result.convert(context(), coo.tensor_format()), coo));
    }
    ++number;
  }
}

TEST_P(SparseConvert, PaddedLevelsKeepTheMatrixAndPassTheirChecks) {
  const Context host = Context::cpu(1);
  const Triples triples = banded({20011, 19997}, {-9, -1, 0, 2, 30});
  const Tensor expected = triples.on(host);
  const Tensor rows = triples.on(context()).convert(context(), NamedFormats::CSR());
  for (const TensorFormat& format :
       {NamedFormats::DIAICompact(), NamedFormats::VarJagged(2), NamedFormats::Structured(6, 9001),
        TensorFormat::parse("[i, j] -> (j: dense, i // 16: compressed, i % 16: const_offset(0))"),
        TensorFormat::parse(
            "[i, j] -> (i // 2: dense, j // 2: structured(8), i % 2: dense, j % 2: dense)")}) {
    if (left_out(2)) continue;
    SCOPED_TRACE(format.name());
    const Tensor made = rows.convert(context(), format);
    EXPECT_TRUE(same(context(), made, expected.convert(host, format)));
    std::vector<View> pos;
    std::vector<View> crd;
    for (int level = 0; level < made.num_levels(); ++level) {
      pos.push_back(made.pos(level));
      crd.push_back(made.crd(level));
    }
    const Tensor view = Tensor::from_levels(context(), format, made.shape(), pos, crd, made.val());
    EXPECT_TRUE(same(context(), view.convert(context(), NamedFormats::COO()), expected));
  }
  EXPECT_TRUE(
      refuses("has too many", [&] { rows.convert(context(), NamedFormats::Structured(2, 4)); }));
  EXPECT_TRUE(refuses("[0, 2] lies before",
                      [&] { rows.convert(context(), NamedFormats::ConstJagged(2, 3)); }));
}

TEST_P(SparseConvert, FromCooPicksAmongDuplicates) {
  using enum sparse::Duplicates;
  constexpr int count = 140000;
  std::mt19937_64 random(1);
  Ints places(count);
  std::vector<float> values(count);
  std::map<int64_t, std::vector<float>> groups;
  for (int i = 0; i < count; ++i) {
    places[i] = i % 2 == 0 ? 7 : static_cast<int64_t>(random() % 50000);
    groups[places[i]].push_back(values[i] = static_cast<float>(random() % 1000001) - 500000);
  }
  const Array coordinates = Array::copy_of(context(), View(places.data(), {count, 1}));
  for (const sparse::Duplicates which : {min, max, last}) {
    std::vector<float> expected;
    for (const auto& [place, group] : groups) {
      const auto [least, greatest] = std::ranges::minmax(group);
      expected.push_back(which == last ? group.back() : (which == min ? least : greatest));
    }
    const Tensor made =
        Tensor::from_coo(context(), coordinates, upload(values, {count}), {50000}, true, which);
    EXPECT_TRUE(download<float>(made.val()) == expected);
  }
}

TEST_P(SparseConvert, BorrowsCopiesAndLooksUp) {
  const Array pos = upload({0, 1, 3});
  const Array crd = upload({1, 0, 2});
  const Array val = upload(std::vector<float>{7, 8, 9}, {3});
  const View positions[] = {{}, pos};
  const View coordinates[] = {{}, crd};
  Tensor view =
      Tensor::from_levels(context(), NamedFormats::CSR(), {2, 3}, positions, coordinates, val);
  EXPECT_EQ(view.val().data(), val.data());
  EXPECT_EQ(*view.get_value(context(), {1, 2})->data<float>(), 9);
  EXPECT_FALSE(view.get_value(context(), {1, 1}));
  const Array dense = view.to_dense(context());
  EXPECT_EQ(dense.shape(), (Dims{2, 3}));
  EXPECT_EQ(download<float>(dense), (std::vector<float>{0, 7, 0, 8, 0, 9}));
  EXPECT_TRUE(same(context(), view.clone(context()), view.to(context(), Context::cpu())));

  view.copy_(context(), Triples{{2, 3}, {0, 0, 0, 1, 1, 1}, {1, 2, 3}}.on(context()).convert(
                            context(), view.tensor_format()));
  EXPECT_EQ(integers(pos), (Ints{0, 2, 3}));
  EXPECT_EQ(download<float>(val), (std::vector<float>{1, 2, 3}));
  EXPECT_TRUE(refuses("out of range", [&] {
    Tensor::from_levels(context(), view.tensor_format(), {2, 1}, positions, coordinates, val);
  }));
}

/// Counts the bytes in use, and their peak.
class Meter final : public Allocator {
 public:
  Block allocate(const Request& request) override {
    const Block block = default_allocator().allocate(request);
    peak = std::max(peak, used += block.bytes);
    return block;
  }
  void release(const Block& block) noexcept override {
    used -= block.bytes;
    default_allocator().release(block);
  }

  size_t used = 0;
  size_t peak = 0;
};

/// Scratch is the peak, less the result. A dense step would take thousands of bytes an entry.
void expect_little_scratch(const Context& context, const Triples& triples,
                           const std::vector<TensorFormat>& formats) {
  Meter meter;
  const Context metered =
      (context.device().is_cuda() ? context : Context::cpu(1)).with_allocator(meter);
  const Tensor coo = triples.on(context);
  for (const TensorFormat& from : formats) {
    if (left_out(100)) continue;
    const Tensor source = coo.convert(context, from);
    for (const TensorFormat& to : formats) {
      if (brief() && &to != &formats[2]) continue;
      meter.peak = 0;
      const Tensor result = source.convert(metered, to);
      EXPECT_GE(meter.used, 4 * coo.nse());
      EXPECT_LE(meter.peak - meter.used, 48 * coo.nse()) << from.name() << " to " << to.name();
    }
  }
}

TEST_P(SparseConvert, ScratchIsAtMost48BytesAnEntry) {
  expect_little_scratch(
      context(), banded({40000, 40000}, {-200, -1, 0, 1, 2, 200}),
      {NamedFormats::COO(), NamedFormats::CSR(), NamedFormats::CSC(), NamedFormats::DCSC(),
       NamedFormats::DIAI(), NamedFormats::DIAJ(), NamedFormats::BSRRight({4, 4}),
       NamedFormats::BSCLeft({3, 3}), NamedFormats::DELTA(16), NamedFormats::DIAJCompact(),
       NamedFormats::Structured(6, 40000)});
}

TEST_P(SparseConvert, ScratchDoesNotGrowWithTheShape) {
  expect_little_scratch(
      context(), scattered({1 << 29, 1 << 29}, 200000),
      {NamedFormats::COO(), NamedFormats::DCSR(), NamedFormats::DCSC(),
       TensorFormat::parse("[i, j] -> (j // 2: compressed, i: compressed, j % 2: dense)")});
}

TEST(SparseFormat, SortsOnlyByWhatTheSourceLeavesOpen) {
  const auto keys = [](const TensorFormat& from, const TensorFormat& to) {
    return detail::sparse_ops::keys_to_sort(detail::sparse_ops::stored_order(from),
                                            detail::sparse_ops::needed_order(to))
        .size();
  };
  EXPECT_EQ(keys(NamedFormats::COO(), NamedFormats::DCSR()), 0);
  EXPECT_EQ(keys(NamedFormats::DenseMatrixLeft(), NamedFormats::CSC()), 0);
  EXPECT_EQ(keys(NamedFormats::CSR(), NamedFormats::CSC()), 1);
  EXPECT_EQ(keys(NamedFormats::CSR(), NamedFormats::BSCRight({2, 3})), 1);
  EXPECT_EQ(keys(NamedFormats::BSRLeft({2, 3}), NamedFormats::CSR()), 1);
  EXPECT_EQ(keys(NamedFormats::CSR(), NamedFormats::BSRRight({2, 3})), 2);
  EXPECT_EQ(keys(NamedFormats::DIAI(), NamedFormats::CSR()), 2);
}

TEST(SparseFormat, PrintsParsesAndRefuses) {
  using sparse::Expression;
  using enum sparse::LevelFormat;
  const TensorFormat made(
      {"r", "c"}, {{Expression::difference(1, 0), compressed}, {Expression::plain(0), range}});
  EXPECT_EQ(made.to_string(),
            "[r, c] -> ((c - r): <LevelFormat.COMPRESSED>, r: <LevelFormat.RANGE>)");
  EXPECT_TRUE(made == NamedFormats::DIAI() && made == TensorFormat::parse(made.to_string()));
  EXPECT_FALSE(made == NamedFormats::DIAJ());
  EXPECT_EQ(made.dim2lvl({3, 1}), (Dims{-2, 3}));
  EXPECT_EQ(made.lvl2dim({-2, 3}), (Dims{3, 1}));
  EXPECT_TRUE(refuses<TypeError>("only RANGE", [] {
    TensorFormat({"i"}, {{.expression = Expression::plain(0), .compact = true}});
  }));
  EXPECT_TRUE(
      refuses<TypeError>("not declared", [] { TensorFormat({"i"}, {{Expression::plain(1)}}); }));
  EXPECT_TRUE(refuses("column 11", [] { TensorFormat::parse("[i] -> (i dense)"); }));
  EXPECT_TRUE(refuses("no format called", [] { named_format("ELL"); }));
  EXPECT_EQ(NamedFormats::BSCRightd({2, 3}, 1, 2).name(), "BSCRight2x3-b1-d2");
  EXPECT_TRUE(refuses<TypeError>("2 integers", [] { NamedFormats::BSRRightd({2}, 1); }));
}

}  // namespace
}  // namespace plait::test
