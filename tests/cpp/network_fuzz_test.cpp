// Damaged networks' files. Whatever the damage, loading and running either work or throw one of
// Plait's errors, which the sanitized build holds them to.
#include <random>

#include "backend.hpp"
#include "network/file/crc32.hpp"
#include "network_files.hpp"

namespace plait::test {
namespace {

/// Changes texts at random, mostly in ways that keep them well-formed.
class Mutator {
 public:
  size_t below(size_t limit) { return random_() % limit; }

  void mutate(std::string& text) {
    if (text.empty()) return;
    const size_t place = below(text.size());
    switch (below(12)) {
      case 0: text[place] = static_cast<char>(random_()); break;
      case 1: text.erase(place, 1 + below(12)); break;
      case 2: text.insert(place, part_at(text, below(text.size()), "\n") + '\n'); break;
      case 3: replace(text, place, "\n", part_at(text, below(text.size()), "\n")); break;
      case 4: replace(text, place, " \n", part_at(text, below(text.size()), " \n")); break;
      case 5: replace(text, text.find("dtype=", place), " \n", pick(types)); break;
      case 6:
      case 7:
      case 8: replace_number(text, place, pick(extremes)); break;
      default: replace_number(text, place, std::to_string(below(below(3) == 0 ? 22 : 5)));
    }
  }

 private:
  static constexpr const char* types[] = {"dtype=float16", "dtype=bfloat16", "dtype=float64"};
  static constexpr const char* extremes[] = {"-1",
                                             "255",
                                             "1024",
                                             "1048577",
                                             "2147483647",
                                             "-2147483647",
                                             "2147483648",
                                             "4294967296",
                                             "4611686018427387904",
                                             "9223372036854775807",
                                             "-9223372036854775807",
                                             "-9223372036854775808",
                                             "18446744073709551616",
                                             "1e308",
                                             "1e-320",
                                             "inf"};

  template <size_t Count>
  const char* pick(const char* const (&choices)[Count]) {
    return choices[below(Count)];
  }

  /// The start and the length of the text around `place`, between two of the `ends`.
  static std::pair<size_t, size_t> around(const std::string& text, size_t place, const char* ends) {
    const size_t begin = text.find_last_of(ends, place) + 1;
    return {begin, std::min(text.find_first_of(ends, begin), text.size()) - begin};
  }
  static std::string part_at(const std::string& text, size_t place, const char* ends) {
    const auto [begin, length] = around(text, place, ends);
    return text.substr(begin, length);
  }
  static void replace(std::string& text, size_t place, const char* ends, const std::string& with) {
    if (place == std::string::npos) return;
    const auto [begin, length] = around(text, place, ends);
    text.replace(begin, length, with);
  }
  static void replace_number(std::string& text, size_t place, const std::string& with) {
    replace(text, text.find_first_of("0123456789", place), " \n=,[]", with);
  }

  std::mt19937_64 random_{16};
};

/// Runs a network on two small clouds of the form that it asks for, as points and as cells.
void run_on_small_clouds(const Context& context, const Network& network, Mutator& random) {
  const NetworkInfo& info = network.info();
  constexpr int64_t rows = 12;
  const int64_t ends[] = {0, 5, rows};
  NetworkRunOptions options;
  if (random.below(2) == 0) options.batch_dims = View(ends, {3});
  std::vector<float> values(rows * std::max(info.channels, std::ssize(info.columns)));
  for (float& value : values) value = static_cast<float>(random.below(40)) / 10;
  if (random.below(2) == 0) {
    network.run_points(context, View(values.data(), {rows, std::ssize(info.columns)}), options);
    return;
  }
  Ints cells(rows * info.axes);
  for (int64_t i = 0; i < std::ssize(cells); ++i) cells[i] = i * 7 % 31;
  const std::vector<int32_t> narrow(cells.begin(), cells.end());
  const Dims shape{rows, info.axes};
  network.run(context, View(values.data(), {rows, info.channels}),
              random.below(2) == 0 ? View(cells.data(), shape) : View(narrow.data(), shape),
              options);
}

TEST(SavedNetworkFile, HasTheChecksumOfZlib) {
  EXPECT_EQ(detail::network::crc32("123456789", 0), 0xCBF43926);
}

TEST(SavedNetworkFile, IsRefusedAfterAnyChangeOfABitOrOfItsLength) {
  const std::string whole = every_layer().bytes();
  Mutator random;
  for (size_t place = 0; place < whole.size(); ++place) {
    std::string damaged = whole;
    damaged[place] = static_cast<char>(damaged[place] ^ 1 << random.below(8));
    ASSERT_TRUE(refuses("Network: ", [&] { load(Context::cpu(), damaged); })) << place;
    ASSERT_TRUE(refuses(place > 8 ? "truncated" : "not a network",
                        [&] { load(Context::cpu(), whole.substr(0, place)); }));
  }
  EXPECT_TRUE(refuses("goes on after", [&] { load(Context::cpu(), whole + '\0'); }));
}

TEST(SavedNetworkFile, NamesWhatIsWrongWithIt) {
  const auto with = [](const std::string& words, const auto& change) {
    NetworkParts parts = every_layer();
    change(parts);
    return refuses(words, [&] { load(Context::cpu(), parts.bytes()); });
  };
  const auto with_value = [&](const char* key, const std::string& value, const char* words) {
    return with(words, [&](NetworkParts& parts) { parts.metadata[key] = value; });
  };
  const std::string graph = every_layer().metadata["graph"];
  EXPECT_TRUE(with_value("version", "2", "version 2, which needs a later release"));
  EXPECT_TRUE(with_value("format", "pt", "holds tensors, but no network"));
  EXPECT_TRUE(with_value("colour", "[]", "a key that does not belong"));
  EXPECT_TRUE(with_value("returns", "[5]", "returns has a value out of range"));
  EXPECT_TRUE(with_value("voxel_size", "[1,0]", "voxel_size must be positive"));
  EXPECT_TRUE(with_value("classes", R"(["\ud83c"])", "bad escape"));
  EXPECT_TRUE(with_value("classes", std::string(100'000, '['), "not JSON"));
  EXPECT_TRUE(with_value("graph", graph + "\ngiven", "needs a given level"));
  EXPECT_TRUE(with_value("graph", graph + "\ndropout in=0 probability=0.5", "has dropout"));
  EXPECT_TRUE(with_value("graph",
                         graph + "\nbatch_norm in=1 running_mean=1 running_variance=2 training=1",
                         "changes operand 1"));
  EXPECT_TRUE(with("wrong shape", [](NetworkParts& parts) { parts.tensors[0].shape = "3,4,4"; }));
  EXPECT_TRUE(with("overlap", [](NetworkParts& parts) { parts.tensors[1].offsets = "0,16"; }));
  EXPECT_TRUE(with("not numbered", [](NetworkParts& parts) { parts.tensors[1].name = "0:a"; }));
  EXPECT_TRUE(with("truncated", [](NetworkParts& parts) {
    parts.tensors[0].shape = "1099511627776";
    parts.tensors[0].offsets = "0,4398046511104";
  }));
}

TEST(SavedNetworkFile, SurvivesChangesThatKeepItsChecksumRight) {
  const NetworkParts original = every_layer();
  Mutator random;
  CountingAllocator allocator;
  allocator.limit = 4 << 20;
  const Context context = Context::cpu(1).with_allocator(allocator);
  const int64_t rounds = scaled(6000);
  int64_t ran = 0;
  for (int64_t round = 0; round < rounds; ++round) {
    NetworkParts parts = original;
    for (size_t changes = 1 + random.below(2); changes > 0; --changes) {
      NetworkParts::Tensor& tensor = parts.tensors[random.below(parts.tensors.size())];
      const auto any = static_cast<std::ptrdiff_t>(random.below(parts.metadata.size()));
      std::string* const texts[] = {&tensor.name, &tensor.dtype, &tensor.shape, &tensor.content};
      const size_t choice = random.below(32);
      if (choice == 4) tensor.offsets = "192,208";
      if (choice < 4) random.mutate(*texts[choice]);
      if (choice == 4) random.mutate(tensor.offsets);
      if (choice > 4 && choice < 12) random.mutate(std::next(parts.metadata.begin(), any)->second);
      if (choice >= 12) random.mutate(parts.metadata["graph"]);
    }
    try {
      run_on_small_clouds(context, load(context, parts.bytes()), random);
      ++ran;
    } catch (const Error& error) {
      ASSERT_EQ(dynamic_cast<const DeviceError*>(&error), nullptr);
    }
    ASSERT_EQ(allocator.held, 0) << round;
  }
  EXPECT_GT(ran, rounds / 10);
  EXPECT_LT(ran, rounds / 2);
}

}  // namespace
}  // namespace plait::test
