// Network: a file's graph and weights on one device, and the way from a caller's arrays to the
// engine and back.
#include "plait/network.hpp"

#include <algorithm>
#include <cstring>

#include "network/chain.hpp"
#include "network/file/network_file.hpp"
#include "primitives/copy.hpp"

namespace plait {
namespace detail::network {
namespace {

constexpr const char* name = "Network";

void expect_floating(const Operation& op, const char* argument, std::optional<DType> dtype) {
  if (dtype && !is_floating(*dtype)) {
    op.fail<TypeError>(argument, " must be float16, bfloat16, float32 or float64, got ", *dtype);
  }
}

/// The type in which to keep each operand: that of the convolutions that read it, if nothing else
/// does and they agree. Program::prepare then has nothing to convert, and makes no second copy.
std::vector<DType> kept_types(const Graph& graph, const std::vector<StoredTensor>& tensors) {
  std::vector<std::optional<DType>> wanted(tensors.size());
  for (const Node& node : graph.nodes) {
    for (const int i : {node.weight, node.bias, node.running_mean, node.running_variance}) {
      if (i < 0) continue;
      const bool converts = node.op == Op::conv && wanted[i].value_or(node.dtype) == node.dtype;
      wanted[i] = converts ? node.dtype : tensors[i].dtype;
    }
  }
  std::vector<DType> types(tensors.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = wanted[i].value_or(tensors[i].dtype);
  return types;
}

Converted upload(const Operation& op, const StoredTensor& tensor, DType dtype) {
  Array stored = op.result(tensor.dtype, Dims(std::span(tensor.shape)));
  const char* bytes = tensor.bytes.data();
  if (op.device().is_cuda()) {
    cuda::upload(op.name(), op.stream(), stored.mutable_data(), bytes, tensor.bytes.size());
  } else {
    std::memcpy(stored.mutable_data(), bytes, tensor.bytes.size());
  }
  Converted result = converted(op, stored, dtype);
  if (dtype == tensor.dtype) result.copy = std::move(stored);
  return result;
}

/// An argument on the operation's device, which is a copy if it came from the host.
Converted on_device(const Operation& op, const char* argument, const View& view) {
  if (view.device() == op.device()) return {view};
  op.expect_on_device_or_host(argument, view);
  Array copy = Array::copy_of(op.context(), view);
  const View copied = copy;
  return {copied, std::move(copy)};
}

/// A packed result in memory of `op`, with another type or an equivalent shape.
Array copy_as(const Operation& op, const View& from, DType dtype, const Dims& shape) {
  Array to = op.result(dtype, shape);
  if (to.size() == 0) return to;
  PLAIT_ON_DEVICE(copy_rows, op, RowCopy::flat(to.size(), from.data(), from.dtype(), to));
  return to;
}

std::optional<Array> copy_of(const Operation& op, const std::optional<View>& view) {
  if (!view) return std::nullopt;
  return Array::copy_of(op.context(), *view);
}

}  // namespace

class LoadedNetwork {
 public:
  LoadedNetwork(const Operation& op, NetworkFile file, bool tf32)
      : info(std::move(file.info)),
        device(op.device()),
        program_(std::move(file.graph)),
        returns_(std::move(file.returns)),
        points_(std::move(file.points)),
        tf32_(tf32 && device.is_cuda()),
        slabs_(op.context().allocator()),
        input_slabs_(op.context().allocator()) {
    const std::vector<DType> types = kept_types(program_.graph(), file.operands);
    for (size_t i = 0; i < types.size(); ++i) {
      operands_.push_back(weights_.emplace_back(upload(op, file.operands[i], types[i])).view);
    }
    constants_ = program_.prepare(op, operands_, tf32_);
    drop_packed_weights();
    op.context().synchronize();  // so that any stream may read them
  }
  LoadedNetwork(const LoadedNetwork&) = delete;
  LoadedNetwork& operator=(const LoadedNetwork&) = delete;

  /// The weights are released on one stream, while others may still be reading them.
  ~LoadedNetwork() {
    if (device.is_cuda()) cuda::synchronize_device(device.index());
  }

  std::vector<NetworkResult> run(const Operation& op, const View& features, const View& coordinates,
                                 const NetworkRunOptions& options) const {
    if (coordinates.rank() != 2 || coordinates.shape()[1] != info.axes) {
      op.fail("coordinates must have shape [N, ", info.axes, "], for the network's axes, got ",
              coordinates.shape());
    }
    return with_workspace(op, options, [&](const Operation& inner) {
      const Converted rows = on_device(inner, "features", features);
      const Converted cells = on_device(inner, "coordinates", coordinates);
      const OwnedLevel level =
          sort_coordinates(inner, cells.view, options.batch_dims, program_.graph().input);
      return run_level(op, inner, rows.view, cells.view, level.view(), options.result_dtype);
    });
  }

  PointResults run_points(const Operation& op, const View& points,
                          const NetworkRunOptions& options) const {
    if (!points_) op.fail("it takes no raw points, since it was saved without a voxel_size");
    expect_floating(op, "points", points.dtype());
    op.expect_on_device_or_host("points", points);
    if (points.rank() != 2 || points.shape()[1] != points_->columns) {
      op.fail("points must have shape [N, ", points_->columns, "], for the network's columns, got ",
              points.shape());
    }
    const PointRule& rule = *points_;
    return with_workspace(op, options, [&](const Operation& inner) {
      Voxels voxels = voxelize_points(inner, rule, points, options.batch_dims);
      const OwnedLevel level{
          std::move(voxels.coordinates), std::move(voxels.batch_dims), {}, info.spatial_shape};
      return PointResults{run_level(op, inner, voxels.features.value(), level.cells, level.view(),
                                    options.result_dtype),
                          Array::copy_of(op.context(), voxels.inverse)};
    });
  }

  const NetworkInfo info;
  const Device device;

 private:
  /// Frees the operands that runs read only in their packed form.
  void drop_packed_weights() {
    const Graph& graph = program_.graph();
    std::vector<int> readers(weights_.size());
    for (const Node& node : graph.nodes) {
      if (node.weight >= 0) ++readers[node.weight];
    }
    for (size_t i = 0; i < constants_.size(); ++i) {
      if (!constants_[i].weights.packed) continue;
      const int operand = graph.nodes[program_.schedule().steps[i].conv].weight;
      if (--readers[operand] > 0) continue;
      weights_[operand] = {};
      operands_[operand] = {};
    }
  }

  /// Calls `work` with an operation that allocates from a workspace. It holds what a run needs
  /// beside the engine's own buffers: the voxels, the sort, and copies of the arguments.
  template <class Work>
  std::invoke_result_t<Work, const Operation&> with_workspace(const Operation& op,
                                                              const NetworkRunOptions& options,
                                                              const Work& work) const {
    if (op.device() != device) {
      op.fail("it was loaded on ", device, ", but the call is on ", op.device());
    }
    expect_floating(op, "result_dtype", options.result_dtype);
    Workspace workspace(op.context(), input_slabs_, input_footprint_);
    auto results = work(Operation(op.context().with_allocator(workspace), op.name()));
    workspace.set_finished(true);
    return results;
  }

  /// Whether the engine's results are the caller's as they are, in number, type and shape.
  bool is_direct(const Level& input, std::optional<DType> dtype) const {
    for (int i = 0; i < std::ssize(returns_); ++i) {
      if (returns_[i].result != i || (returns_[i].is_vector && !input.boundaries) ||
          dtype.value_or(info.results[i].dtype) != info.results[i].dtype) {
        return false;
      }
    }
    return true;
  }

  /// `cells` are the input level's, in the caller's order.
  std::vector<NetworkResult> run_level(const Operation& op, const Operation& inner,
                                       const View& features, const View& cells, const Level& input,
                                       std::optional<DType> dtype) const {
    const bool direct = is_direct(input, dtype);
    Inputs inputs{features, {input}, operands_, constants_};
    inputs.tf32 = tf32_;
    Outputs outputs = program_.run(direct ? op : inner, slabs_, inputs);

    const std::vector<int>& exported = program_.graph().exported_levels;
    std::vector<Level> levels;  // they stay valid when their arrays move
    levels.reserve(exported.size());
    for (const OwnedLevel& level : outputs.levels) levels.push_back(level.view());
    std::vector<bool> may_move(exported.size(), direct);

    std::vector<NetworkResult> results(returns_.size());
    for (size_t i = 0; i < results.size(); ++i) {
      NetworkResult& result = results[i];
      Array& made = outputs.results[returns_[i].result];
      const bool is_vector = returns_[i].is_vector && !input.boundaries;
      const Dims shape = is_vector ? Dims{made.size()} : made.shape();
      result.features =
          direct ? std::move(made) : copy_as(op, made, dtype.value_or(made.dtype()), shape);
      const int level = info.results[i].level;
      if (level < 0) continue;
      const auto place = std::ranges::find(exported, level) - exported.begin();
      if (level > 0 && may_move[place]) {
        may_move[place] = false;
        result.coordinates = std::move(outputs.levels[place].cells);
        result.batch_dims = std::move(outputs.levels[place].boundaries);
      } else {
        result.coordinates = copy_of(op, level == 0 ? cells : levels[place].cells);
        result.batch_dims = copy_of(op, (level == 0 ? input : levels[place]).boundaries);
      }
    }
    return results;
  }

  Program program_;
  std::vector<Returned> returns_;
  std::optional<PointRule> points_;
  bool tf32_;
  std::vector<Converted> weights_;
  std::vector<View> operands_;
  std::vector<ChainConstants> constants_;
  mutable SlabCache slabs_;
  mutable SlabCache input_slabs_;
  mutable Footprint input_footprint_;
};

namespace {

std::unique_ptr<LoadedNetwork> load(const Context& context, std::string_view bytes,
                                    const NetworkOptions& options) {
  const Operation op(context, name);
  expect_floating(op, "dtype", options.dtype);
  return std::make_unique<LoadedNetwork>(op, parse_network_file(name, bytes, options.dtype),
                                         options.tf32);
}

}  // namespace
}  // namespace detail::network

namespace network = detail::network;

Network::Network(const Context& context, const std::string& path, const NetworkOptions& options)
    : loaded_(network::load(context, network::read_network_file(network::name, path), options)) {}

Network::Network(const Context& context, std::span<const std::byte> bytes,
                 const NetworkOptions& options)
    : loaded_(network::load(context, {reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                            options)) {}

Network::Network(Network&& other) noexcept = default;
Network& Network::operator=(Network&& other) noexcept = default;
Network::~Network() = default;

const network::LoadedNetwork& Network::loaded() const {
  if (!loaded_) detail::fail(network::name, "it has been moved from");
  return *loaded_;
}

const NetworkInfo& Network::info() const { return loaded().info; }
Device Network::device() const { return loaded().device; }

std::vector<NetworkResult> Network::run(const Context& context, const View& features,
                                        const View& coordinates,
                                        const NetworkRunOptions& options) const {
  return loaded().run({context, network::name}, features, coordinates, options);
}

PointResults Network::run_points(const Context& context, const View& points,
                                 const NetworkRunOptions& options) const {
  return loaded().run_points({context, network::name}, points, options);
}

}  // namespace plait
