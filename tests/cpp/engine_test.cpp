// The network engine: its graphs, its schedule, its two passes and its workspace. The Python tests
// compare it with PyTorch's layers.
#include <cmath>
#include <numeric>
#include <random>

#include "backend.hpp"
#include "network/chain.hpp"
#include "network/frame.hpp"

namespace plait::test {
namespace {

using namespace detail::network;
using detail::Operation;
using Reals = std::vector<double>;

/// Every kind of node, on 19 channels so that a span is cut short. Its operands are convolution
/// weights, two vectors and the running statistics.
constexpr std::string_view every_node = R"(input axes=2 shape=30,30
features channels=19 dtype=float64
windows from=0 stride=2,2 size=2,1 padding=0,0 dilation=1,1 output_scale=2,2 shape=26,30
map sources=0 targets=0 offsets=0,0,0,1,-1,0
map sources=0 targets=1 offsets=0,0,1,0
operand shape=3,19,19
operand shape=19
operand shape=19
operand shape=19
operand shape=19
conv in=0 map=0 channels=19 weight=0 bias=1
batch_norm in=1 weight=2 bias=1 epsilon=0.1 running_mean=3 running_variance=4 training=1
arithmetic in=0,2 operator=add dtype=float64
activation in=3 function=silu
layer_norm in=4 weight=1 bias=2 epsilon=0.1
global_pool in=5 reduce=mean
broadcast in=6 level=0
reduce_channels in=7 reduce=sum
arithmetic in=8,4 operator=multiply dtype=float64
constant value=2 channels=19 dtype=float64
arithmetic in=9,10 operator=divide dtype=float64
slice in=11 first=2 channels=9 dtype=float64
cat in=12,5 dtype=float64
dropout in=13 probability=0.25
pool in=14 map=1 reduce=mean
dense in=15 origin=0,0 stride=2,2
instance_norm in=13 epsilon=0.1
slice in=17 first=0 channels=19 dtype=float64
instance_norm in=18 weight=2 bias=1 epsilon=0.1
result node=16
result node=19)";

Reals random_reals(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  Reals values(count);
  for (double& value : values) value = std::uniform_real_distribution(0.5, 1.5)(random);
  return values;
}

class EngineOn : public OnBackend {
 protected:
  static constexpr int64_t rows = 150;

  /// The values of the features and of each operand.
  static std::vector<Reals> arguments() {
    std::vector<Reals> all{random_reals(rows * 19, 1), random_reals(3 * 19 * 19, 2)};
    for (unsigned seed = 3; seed < 7; ++seed) all.push_back(random_reals(19, seed));
    return all;
  }

  /// A weighted sum of the results. With `gradients`, also its gradient by the first four
  /// arguments.
  double loss(const Program& program, const std::vector<Reals>& values,
              std::vector<Reals>* gradients = nullptr) {
    const Operation op(context(), "test");
    Ints cells;
    for (int64_t i = 0; i < rows; ++i) cells.insert(cells.end(), {i * 7 % 15 * 2 + i / 75, i / 15});
    const Ints ends{0, 100, 100, rows};
    const OwnedLevel level = sort_coordinates(op, upload(cells, DType::int32, {rows, 2}),
                                              View(ends.data(), {4}), program.graph().input);
    const Array features = upload(values[0], {rows, 19});
    std::vector<Array> arrays;
    for (size_t i = 1; i < values.size(); ++i) {
      arrays.push_back(upload(values[i], i == 1 ? Dims{3, 19, 19} : Dims{19}));
    }
    const std::vector<View> operands(arrays.begin(), arrays.end());
    Inputs inputs{.features = features, .levels = {level.view()}, .operands = operands};
    if (gradients != nullptr) inputs.wants_gradient = {true, true, true, true, false, false};
    Frame frame(op, program, slabs_, inputs);
    double total = 0;
    std::vector<Array> weights;
    for (const Array& result : frame.forward(op, inputs).results) {
      const Reals factors = random_reals(result.size(), 9);
      const Reals got = reals(result);
      total = std::inner_product(got.begin(), got.end(), factors.begin(), total);
      const Array wide = upload(factors, result.shape());
      weights.push_back(Array::copy_of(context(), converted(op, wide, result.dtype()).view));
    }
    if (gradients == nullptr) return total;
    const std::vector<std::optional<View>> grads(weights.begin(), weights.end());
    const Gradients got = frame.backward(op, operands, grads, false);
    gradients->push_back(reals(*got.features));
    for (int i = 0; i < 3; ++i) gradients->push_back(reals(*got.operands[i]));
    EXPECT_FALSE(got.operands[3]);
    EXPECT_TRUE(refuses("not kept", [&] { frame.backward(op, operands, grads, false); }));
    return total;
  }

  Reals reals(const View& array) const {
    return download<double>(converted({context(), "test"}, array, DType::float64).view);
  }

 private:
  SlabCache slabs_;
};

// Only the batch norm's kernels differ by instruction set, and they have tests of their own.
INSTANTIATE_TEST_SUITE_P(On, EngineOn, testing::Values(Backend::baseline, Backend::cuda),
                         name_of_backend);

TEST_P(EngineOn, GradientsAreTheSlopesOfTheResults) {
  const Program program(parse_graph("test", every_node));
  std::vector<Reals> gradients;
  const double plain = loss(program, arguments());
  EXPECT_NEAR(loss(program, arguments(), &gradients), plain, 1e-9 * std::abs(plain));
  for (size_t which = 0; which < gradients.size(); ++which) {
    const Reals direction = random_reals(std::ssize(gradients[which]), 11);
    const auto moved = [&](double distance) {
      std::vector<Reals> values = arguments();
      for (size_t i = 0; i < direction.size(); ++i)
        values[which][i] += distance * (direction[i] - 1);
      return loss(program, values);
    };
    double slope = 0;
    for (size_t i = 0; i < direction.size(); ++i) slope += (direction[i] - 1) * gradients[which][i];
    EXPECT_GT(std::abs(slope), 1) << which;
    EXPECT_NEAR((moved(1e-5) - moved(-1e-5)) / 2e-5, slope, 1e-5 * std::abs(slope)) << which;
  }
}

TEST_P(EngineOn, NarrowerTypesFollowFloat64) {
  std::vector<Reals> wide;
  const double exact = loss(Program(parse_graph("test", every_node)), arguments(), &wide);
  const std::pair<DType, double> tolerances[] = {
      {DType::float32, 1e-4}, {DType::float16, 0.02}, {DType::bfloat16, 0.15}};
  for (const auto& [dtype, tolerance] : tolerances) {
    std::vector<Reals> narrow;
    EXPECT_NEAR(loss(Program(parse_graph("test", every_node, dtype)), arguments(), &narrow), exact,
                tolerance * std::abs(exact));
    for (size_t which = 0; which < wide.size(); ++which) {
      double norm = 0;
      double error = 0;
      for (size_t i = 0; i < wide[which].size(); ++i) {
        norm = std::hypot(norm, wide[which][i]);
        error = std::hypot(error, narrow[which][i] - wide[which][i]);
      }
      EXPECT_LT(error, tolerance * norm) << name_of(dtype) << ' ' << which;
    }
  }
}

/// The last node of each step of a graph on one channel, whose own lines are `nodes`.
Ints step_outputs(const std::string& nodes) {
  const std::string start =
      "input axes=1\nfeatures channels=1 dtype=float32\noperand shape=1,1,1\noperand shape=1\n";
  Ints outputs;
  for (const Step& step : schedule_graph(parse_graph("test", start + nodes)).steps) {
    outputs.push_back(step.output);
  }
  return outputs;
}

TEST(Schedule, FusesOnlyWhatNothingElseReads) {
  const std::string conv = "conv in=0 channels=1 weight=0\n";
  const std::string norm = " running_mean=1 running_variance=1 training=1\n";
  const std::string chain = conv + "batch_norm in=1" + norm +
                            "arithmetic in=0,2 operator=add dtype=float32\n"
                            "activation in=3 function=relu\n";
  EXPECT_EQ(step_outputs(chain + "result node=4"), (Ints{0, 4}));
  EXPECT_EQ(step_outputs(chain + "result node=4\nresult node=2"), (Ints{0, 2, 4}));
  // The norm still updates its statistics, and the rest is dead.
  EXPECT_EQ(step_outputs(chain + "result node=0"), (Ints{0, 2}));
  // The norms share their statistics, and keep their order.
  EXPECT_EQ(step_outputs(conv + conv + "batch_norm in=2" + norm + "batch_norm in=1" + norm +
                         "result node=4"),
            (Ints{0, 1, 3, 4}));
}

TEST(Graph, RefusesLinesThatDoNotFit) {
  const std::pair<const char*, const char*> cases[] = {
      {"detach in=1", "in must hold integers from 0 to 0"},
      {"conv in=0 channels=2 weight=0", "weight has the wrong shape"},
      {"slice in=0 first=0 channels=2 dtype=float32", "channels must hold integers from 1 to 1"},
      {"broadcast in=0 level=0", "a row for each cloud"},
      {"batch_norm in=0", "running statistics are missing"},
      {"activation in=0 function=relu c=1", "unknown or repeated"},
      {"activation in=0 function=relu a=nan", "a must be a number"},
      {"downsample from=0 stride=2,2", "a value for each axis"},
      {"given\nmap sources=1 targets=0 offsets=0\npool in=0 map=0 reduce=max", "map's sources"},
      {"result node=0\nresult node=0", "repeats"},
      {"", "no result"}};
  for (const auto& lines_and_words : cases) {
    EXPECT_TRUE(refuses(lines_and_words.second, [&] { step_outputs(lines_and_words.first); }));
  }
}

class Counting final : public Allocator {
 public:
  Block allocate(const Request& request) override {
    if (request.bytes > limit) throw std::bad_alloc();
    ++calls;
    ++live;
    return default_allocator().allocate(request);
  }
  void release(const Block& block) noexcept override {
    --live;
    default_allocator().release(block);
  }

  int calls = 0;
  int live = 0;
  size_t limit = SIZE_MAX;
};

/// Replaces random buffers of fewer than `most` bytes, and checks that none overwrote another.
void churn(SlabCache& slabs, Footprint& footprint, unsigned seed = 0, unsigned most = 4000) {
  Workspace workspace(Context::cpu(), slabs, footprint);
  const Context context = Context::cpu().with_allocator(workspace);
  std::mt19937 random(seed);
  std::vector<Array> arrays(8);
  for (int round = 0; round < 300; ++round) {
    const auto place = static_cast<std::uint8_t>(random() % arrays.size());
    const auto* old = static_cast<const std::uint8_t*>(arrays[place].data());
    EXPECT_EQ(std::count(old, old + arrays[place].size(), place), arrays[place].size());
    arrays[place] = {};
    arrays[place] = Array::empty(context, DType::uint8, {static_cast<int64_t>(random() % most)});
    std::fill_n(arrays[place].mutable_data<std::uint8_t>(), arrays[place].size(), place);
  }
  workspace.set_finished(true);
}

TEST(Workspace, ReusesBuffersAndThenNeedsOneSlab) {
  Counting upstream;
  {
    SlabCache slabs(upstream);
    Footprint footprint;
    churn(slabs, footprint);
    const size_t bytes = footprint.plan()->bytes;
    EXPECT_LT(bytes, 9 * 4096);
    EXPECT_EQ(upstream.calls, 300);
    upstream.limit = bytes - 1;
    churn(slabs, footprint);  // with no room for a slab, it goes without
    upstream.limit = SIZE_MAX;
    upstream.calls = 0;
    churn(slabs, footprint);
    churn(slabs, footprint);
    churn(slabs, footprint, 1, 1000);  // a smaller run fits, whatever the order of its buffers
    EXPECT_EQ(upstream.calls, 1);

    // One that does not fit is planned for too, and then both are.
    churn(slabs, footprint, 2, 8000);
    churn(slabs, footprint, 2, 8000);
    upstream.calls = 0;
    churn(slabs, footprint);
    churn(slabs, footprint, 2, 8000);
    EXPECT_EQ(upstream.calls, 0);
  }
  EXPECT_EQ(upstream.live, 0);
}

}  // namespace
}  // namespace plait::test
