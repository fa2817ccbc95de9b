// Network, which runs a model that plait.nn.compile has saved, with no Python and no PyTorch.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/array.hpp"

namespace plait {

namespace detail::network {
class LoadedNetwork;
}

/// The options of Network's constructors.
struct NetworkOptions {
  /// The floating type in which every layer computes. By default each has its saved type.
  std::optional<DType> dtype = {};
  /// Whether a GPU may round the factors of float32 convolutions to TF32.
  bool tf32 = false;
};

/// What one of a network's results holds.
struct NetworkResultInfo {
  /// The set of cells that its rows stand for: 0 for the input's, a higher number for one that a
  /// layer makes, and -1 for pooled rows or a dense grid.
  int level;
  /// Its number of channels.
  std::int64_t channels;
  /// The type in which it is computed.
  DType dtype;
};

/// What a network's file says of its input and its results.
struct NetworkInfo {
  /// The number of axes of the coordinates.
  int axes = 0;
  /// The number of channels of the features.
  std::int64_t channels = 0;
  /// The step between the input's cells, on each axis.
  std::vector<std::int64_t> stride;
  /// The input's cells must lie in [0, spatial_shape). It is empty if they may lie anywhere.
  std::vector<std::int64_t> spatial_shape;
  /// The only number of clouds that a run may have, or 0 for any.
  std::int64_t clouds = 0;
  /// A voxel's edges, in the order of the points' columns. It is empty if the file has none.
  std::vector<double> voxel_size;
  /// The names of the columns that run_points takes, such as x, y, z and intensity. If the file
  /// names no fields, each feature has a column with an empty name.
  std::vector<std::string> columns;
  /// The names of the classes, if the file has any.
  std::vector<std::string> classes;
  /// The results, in the order in which the model returned them.
  std::vector<NetworkResultInfo> results;
};

/// The options of one run of a Network.
struct NetworkRunOptions {
  /// The B + 1 row boundaries of B clouds. Without them, all rows are one cloud.
  std::optional<View> batch_dims = {};
  /// A floating type to which the results' features are converted.
  std::optional<DType> result_dtype = {};
};

/// One result of a run. On the input's cells, its rows keep the input's order.
struct NetworkResult {
  /// [rows, C], or the pooled rows, or the dense grid.
  Array features;
  /// [rows, D]: each row's cell. Pooled rows and grids have none.
  std::optional<Array> coordinates;
  /// The row boundaries of the clouds, if there are coordinates and the input had boundaries.
  std::optional<Array> batch_dims;
};

/// The result of Network::run_points.
struct PointResults {
  /// What Network::run gives for the points' voxels, which are sorted.
  std::vector<NetworkResult> results;
  /// int64 [N]: each point's voxel, or -1 for a point that is not finite or lies outside the grid.
  Array inverse;
};

/// A trained network on one device.
///
/// Several threads may run it at once, each with its own context. The arguments of a run lie on the
/// network's device or in host memory, and its results lie on that device. A run waits for the
/// stream while it builds its levels, and returns when the layers are queued.
class Network {
 public:
  /// Loads a file, and waits for the stream. Throws ValueError if it cannot be read, is damaged, or
  /// has a later version.
  /// @param context The device. Its allocator supplies the weights and the CPU's workspace. The
  ///   allocator and the stream must outlive the network.
  /// @param path A file that a compiled model's `save` wrote.
  /// @param options The type to compute in.
  Network(const Context& context, const std::string& path, const NetworkOptions& options = {});
  /// Loads the `bytes` of such a file, with the same `context` and `options`. It keeps no reference
  /// to them.
  Network(const Context& context, std::span<const std::byte> bytes,
          const NetworkOptions& options = {});
  /// Takes over the weights of `other`, which can no longer be used.
  Network(Network&& other) noexcept;
  /// Takes over the weights of `other`, and returns this network.
  Network& operator=(Network&& other) noexcept;
  /// Waits for the GPU, if the network is on one, and releases its memory.
  ~Network();

  /// Returns what the file says of the input and the results.
  const NetworkInfo& info() const;
  /// Returns the device that holds the weights.
  Device device() const;

  /// Runs the network on a sparse tensor.
  /// @param context A context on the network's device. Its allocator supplies the results.
  /// @param features [N, C], of any floating type.
  /// @param coordinates int32 or int64, [N, D], in any order.
  /// @param options The clouds, and the results' type.
  /// @return An entry for each of `info().results`.
  std::vector<NetworkResult> run(const Context& context, const View& features,
                                 const View& coordinates,
                                 const NetworkRunOptions& options = {}) const;

  /// Voxelizes points as the file says, and runs the network on the voxels.
  /// @param context A context on the network's device. Its allocator supplies the results.
  /// @param points Floating values, with a row for each point and the columns of `info().columns`.
  /// @param options The points' clouds, and the results' type.
  /// @return The results, and each point's voxel.
  PointResults run_points(const Context& context, const View& points,
                          const NetworkRunOptions& options = {}) const;

 private:
  const detail::network::LoadedNetwork& loaded() const;

  std::unique_ptr<detail::network::LoadedNetwork> loaded_;
};

}  // namespace plait
