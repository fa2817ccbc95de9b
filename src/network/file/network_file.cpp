// Reads the metadata of a network's file, and holds it against the graph and the tensors.
#include "network/file/network_file.hpp"

#include <algorithm>
#include <cmath>

#include "network/file/json.hpp"

namespace plait::detail::network {
namespace {

/// Each value is checked as it is taken, and `finish` refuses any that was not.
class Metadata {
 public:
  Metadata(const char* owner, std::map<std::string, std::string> values)
      : owner_(owner), values_(std::move(values)) {}

  bool has(const char* key) const { return values_.contains(key); }

  std::string text(const char* key) {
    expect(has(key), key, " is missing");
    return std::move(values_.extract(key).mapped());
  }

  /// Calls `element(json)` for each element of a list, of which there are none without the key.
  template <class Element>
  void list(const char* key, const Element& element) {
    const std::string value = has(key) ? text(key) : "[]";
    JsonReader json(owner_, key, value);
    json.array([&] { element(json); });
    json.finish();
  }

  std::vector<std::string> names(const char* key) {
    std::vector<std::string> names;
    list(key, [&](JsonReader& json) { names.push_back(json.string()); });
    return names;
  }

  std::vector<int64_t> counts(const char* key, int64_t low, int64_t high) {
    std::vector<int64_t> counts;
    list(key, [&](JsonReader& json) {
      counts.push_back(json.count());
      expect(counts.back() >= low && counts.back() <= high, key, " has a value out of range");
    });
    return counts;
  }

  /// A number for each axis, which is `fallback` without the key.
  std::vector<double> reals(const char* key, int axes, double fallback) {
    std::vector<double> reals(has(key) ? 0 : axes, fallback);
    list(key, [&](JsonReader& json) { reals.push_back(json.real()); });
    expect(std::ssize(reals) == axes, key, " must have a value for each axis");
    return reals;
  }

  void finish() const { expect(values_.empty(), "its metadata has a key that does not belong"); }

  template <class... Parts>
  void expect(bool holds, const Parts&... parts) const {
    if (!holds) fail_damaged(owner_, parts...);
  }

 private:
  const char* owner_;
  std::map<std::string, std::string> values_;
};

/// A saved graph has one input, and gives the same results at each run.
void check_graph(const Metadata& metadata, const Graph& graph,
                 const std::vector<StoredTensor>& tensors) {
  metadata.expect(std::ranges::count(graph.levels, -1, &LevelNode::from) == 1,
                  "its graph needs a given level");
  metadata.expect(std::ranges::count(graph.nodes, Op::dropout, &Node::op) == 0,
                  "its graph has dropout");
  metadata.expect(tensors.size() == graph.operands.size(), "its graph has ", graph.operands.size(),
                  " operands, but it holds ", tensors.size(), " tensors");
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Operand& operand = graph.operands[i];
    metadata.expect(!operand.is_count && !operand.is_written, "its graph changes operand ", i);
    metadata.expect(tensors[i].shape == operand.shape, "tensor ", i, " has the wrong shape");
  }
}

void read_returns(Metadata& metadata, NetworkFile& file) {
  Graph& graph = file.graph;
  const int64_t last = std::ssize(graph.results) - 1;
  std::vector<bool> is_vector(graph.results.size());
  for (const int64_t result : metadata.counts("vectors", 0, last)) {
    metadata.expect(graph.nodes[graph.results[result]].level == row_per_cloud,
                    "a vector is not pooled");
    is_vector[result] = true;
  }
  std::vector<bool> is_exported(graph.levels.size());
  graph.exported_levels.clear();
  for (const int64_t result : metadata.counts("returns", 0, last)) {
    const Node& node = graph.nodes[graph.results[result]];
    const int level = node.op == Op::dense ? -1 : std::max(node.level, -1);
    file.returns.push_back({static_cast<int>(result), is_vector[result]});
    file.info.results.push_back({level, node.channels, node.dtype});
    if (level <= 0 || is_exported[level]) continue;
    is_exported[level] = true;
    graph.exported_levels.push_back(level);
  }
  metadata.expect(!file.returns.empty(), "it returns nothing");
}

/// The columns of raw points: x, y and z as far as they are used, and then the other names.
class Columns {
 public:
  Columns(const std::vector<std::string>& axes, const std::vector<std::string>& fields) {
    for (const char* name : {"x", "y", "z"}) {
      if (std::ranges::count(axes, name) + std::ranges::count(fields, name) > 0) number(name);
    }
  }

  /// An empty name is a new column each time.
  int number(const std::string& name) {
    const auto [entry, is_new] = numbers_.emplace(name, static_cast<int>(names.size()));
    if (!is_new && !name.empty()) return entry->second;
    names.push_back(name);
    return static_cast<int>(names.size()) - 1;
  }

  std::vector<std::string> names;

 private:
  std::map<std::string, int> numbers_;
};

/// Reads which column each axis and each feature comes from.
void read_columns(Metadata& metadata, NetworkInfo& info, PointRule& rule) {
  const std::vector<std::string> axes = metadata.names("axes");
  const bool has_fields = metadata.has("fields");
  std::vector<std::string> fields(has_fields ? 0 : info.channels);
  rule.constants.resize(fields.size());
  metadata.list("fields", [&](JsonReader& json) {
    const bool is_name = json.at_string();
    fields.push_back(is_name ? json.string() : "");
    rule.constants.push_back(is_name ? 0 : json.real());
    metadata.expect(is_name != fields.back().empty(), "a field has no name");
  });
  metadata.expect(std::ssize(axes) == info.axes, "axes must have a name for each axis");
  metadata.expect(std::ssize(fields) == info.channels, "fields must have one for each channel");

  Columns columns(axes, fields);
  for (const std::string& axis : axes) {
    metadata.expect(!axis.empty() && std::ranges::count(axes, axis) == 1, "axes must differ");
    rule.axis_columns.push_back(columns.number(axis));
  }
  for (const std::string& field : fields) {
    rule.feature_columns.push_back(has_fields && field.empty() ? -1 : columns.number(field));
  }
  rule.columns = std::ssize(columns.names);
  info.columns = std::move(columns.names);
}

PointRule read_point_rule(Metadata& metadata, NetworkInfo& info) {
  PointRule rule;
  read_columns(metadata, info, rule);
  info.voxel_size = metadata.reals("voxel_size", info.axes, 0);
  const std::vector<double> origin = metadata.reals("origin", info.axes, 0);
  const std::vector<double> low = metadata.reals("crop_low", info.axes, -HUGE_VAL);
  const std::vector<double> high = metadata.reals("crop_high", info.axes, HUGE_VAL);
  for (const int column : rule.axis_columns) {
    // The file lists these in the order of the columns, and the rule in that of the axes.
    const auto i = std::ranges::count_if(rule.axis_columns, [&](int c) { return c < column; });
    metadata.expect(info.voxel_size[i] > 0, "voxel_size must be positive");
    metadata.expect(low[i] <= high[i], "crop_low exceeds crop_high");
    rule.size.push_back(info.voxel_size[i]);
    rule.origin.push_back(origin[i]);
    rule.low.push_back(low[i]);
    rule.high.push_back(high[i]);
  }
  if (metadata.has("max_points")) {
    const std::vector<int64_t> limit = metadata.counts("max_points", 1, INT64_MAX);
    metadata.expect(limit.size() == 1, "max_points must hold one number");
    rule.max_points = limit[0];
  }
  rule.stride = info.stride;
  rule.confine_to(info.spatial_shape);
  return rule;
}

}  // namespace

NetworkFile parse_network_file(const char* owner, std::string_view bytes,
                               std::optional<DType> dtype) {
  Container container = read_container(owner, bytes);
  Metadata metadata(owner, std::move(container.metadata));
  NetworkFile file;
  file.graph = parse_graph(owner, metadata.text("graph"), dtype);
  file.operands = std::move(container.operands);
  check_graph(metadata, file.graph, file.operands);

  NetworkInfo& info = file.info;
  info.axes = file.graph.axes;
  info.channels = file.graph.nodes[0].channels;
  info.spatial_shape = file.graph.input.shape;
  info.clouds = file.graph.clouds;
  info.stride = metadata.counts("stride", 1, INT64_MAX);
  metadata.expect(std::ssize(info.stride) == info.axes, "stride must have a value for each axis");
  info.classes = metadata.names("classes");
  read_returns(metadata, file);
  if (metadata.has("voxel_size")) {
    file.points = read_point_rule(metadata, info);
  } else {
    metadata.list("fields", [](JsonReader& json) {  // they only describe the features
      json.at_string() ? static_cast<void>(json.string()) : static_cast<void>(json.real());
    });
  }
  metadata.finish();
  return file;
}

}  // namespace plait::detail::network
