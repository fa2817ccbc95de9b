// Reads a graph from its text. Whatever a run later trusts is checked here: that each number names
// an earlier thing, and that the rows, channels and operands of each node fit together.
#include <algorithm>
#include <map>

#include "network/graph/graph.hpp"
#include "network/graph/line.hpp"

namespace plait::detail::network {
namespace {

constexpr int64_t max_channels = 1 << 20;
constexpr int64_t max_taps = 1 << 20;
constexpr int64_t max_lines = 1 << 16;

// These follow the order of their enums.
constexpr std::string_view op_names[] = {
    "features",   "constant",    "conv",       "batch_norm",      "layer_norm", "instance_norm",
    "activation", "arithmetic",  "cat",        "slice",           "dropout",    "detach",
    "pool",       "global_pool", "broadcast",  "reduce_channels", "dense",      "coordinates",
    "voxelize",   "devoxelize",  "interpolate"};
constexpr std::string_view function_names[] = {
    "identity",    "affine",    "relu", "leaky_relu", "hardtanh", "clamp",    "elu",
    "gelu",        "gelu_tanh", "silu", "sigmoid",    "tanh",     "softplus", "hardswish",
    "hardsigmoid", "mish",      "abs",  "exp",        "log",      "sqrt",     "power"};
constexpr std::string_view arithmetic_names[] = {"add", "subtract", "multiply", "divide"};
constexpr std::string_view reduce_names[] = {"mean", "sum", "max"};
constexpr std::string_view voxel_reduce_names[] = {"mean", "sum", "max", "first"};
constexpr std::string_view dtype_names[] = {"float16", "bfloat16", "float32", "float64"};

class Parser {
 public:
  Parser(const char* owner, std::optional<DType> dtype) : owner_(owner), forced_dtype_(dtype) {}

  Graph graph;

  void read(Line& line) {
    line_ = &line;
    const std::string_view kind = line.kind();
    expect(graph.levels.empty() == (kind == "input"), "the first line must be the only input");
    if (kind == "input") {
      read_input();
    } else if (kind == "operand") {
      read_operand();
    } else if (kind == "given" || kind == "downsample" || kind == "windows" || kind == "union") {
      read_level(kind);
    } else if (kind == "map") {
      read_map();
    } else if (kind == "result") {
      append_once(graph.results, line.index("node", graph.nodes.size()));
    } else if (kind == "export") {
      append_once(graph.exported_levels, line.index("level", graph.levels.size()));
    } else {
      const auto* found = std::ranges::find(op_names, kind);
      expect(found != std::end(op_names), "its kind is unknown");
      graph.nodes.push_back(read_node(static_cast<Op>(found - op_names)));
    }
    line.finish();
  }

 private:
  void expect(bool holds, const char* message) const {
    if (!holds) line_->fail(message);
  }

  void append_once(std::vector<int>& list, int number) const {
    expect(std::ranges::find(list, number) == list.end(), "it repeats an earlier line");
    list.push_back(number);
  }

  Axes optional_axes(const char* key, int64_t low, int64_t high = INT32_MAX) const {
    Axes values = line_->integers(key, low, high);
    if (!values.empty() && std::ssize(values) != graph.axes) {
      line_->fail(key, " must have a value for each axis");
    }
    return values;
  }

  Axes axes(const char* key, int64_t low, int64_t high = INT32_MAX) const {
    if (!line_->has(key)) line_->fail(key, " is missing");
    return optional_axes(key, low, high);
  }

  void read_input() {
    graph.axes = static_cast<int>(line_->integer("axes", 1, max_dims));
    graph.input = {optional_axes("shape", 1, INT64_MAX), line_->flag("duplicates")};
    graph.clouds = line_->has("clouds") ? line_->integer("clouds", 1, INT32_MAX) : 0;
    graph.levels.push_back({-1, {}});
  }

  void read_operand() {
    const Operand operand{line_->integers("shape", 1, max_channels), line_->flag("count")};
    expect(operand.shape.size() <= (operand.is_count ? 0 : 3), "the operand has too many axes");
    graph.operands.push_back(operand);
  }

  void read_level(std::string_view kind) {
    LevelNode level{-1, {}};
    if (kind != "given") level.from = line_->index("from", graph.levels.size());
    if (kind == "union") level.other = line_->index("other", graph.levels.size());
    if (kind == "downsample" || kind == "windows") {
      level.rule.stride = axes("stride", 1, kind == "windows" ? INT32_MAX : INT64_MAX);
    }
    if (kind == "windows") {
      level.rule.size = axes("size", 1, max_taps);
      level.rule.padding = axes("padding", 0);
      level.rule.dilation = axes("dilation", 1);
      level.rule.input_scale = optional_axes("input_scale", 1);
      level.rule.input_shift = optional_axes("input_shift", -INT32_MAX);
      level.rule.output_scale = optional_axes("output_scale", 1);
      level.rule.shape = optional_axes("shape", 1, INT64_MAX);
      int64_t taps = 1;
      for (const int64_t size : level.rule.size) {
        taps *= size;
        expect(taps <= max_taps, "the window has too many taps");
      }
    }
    graph.levels.push_back(level);
  }

  void read_map() {
    MapNode map{line_->index("sources", graph.levels.size()),
                line_->index("targets", graph.levels.size()),
                {line_->integers("offsets", -INT64_MAX, INT64_MAX),
                 optional_axes("source_scale", 1), optional_axes("target_scale", 1)}};
    const int64_t values = std::ssize(map.rule.offsets);
    expect(values > 0 && values % graph.axes == 0 && values / graph.axes <= max_taps,
           "offsets must be whole rows, one for each tap");
    named_maps_.push_back(static_cast<int>(graph.maps.size()));
    graph.maps.push_back(std::move(map));
  }

  /// The map that the line names. The node moves to its targets.
  int named_map(Node& node) const {
    const int map = named_maps_[line_->index("map", named_maps_.size())];
    expect(graph.maps[map].sources == node.level, "the input is not on the map's sources");
    node.level = graph.maps[map].targets;
    return map;
  }

  int identity_map(int level) {
    const auto [entry, is_new] = identity_maps_.emplace(level, graph.maps.size());
    if (is_new) graph.maps.push_back({level, level, {}});
    return entry->second;
  }

  /// The floating operand that a key names, if it is there, which must have the given shape.
  int operand(const char* key, const std::vector<int64_t>& shape) const {
    if (!line_->has(key)) return -1;
    const int number = line_->index(key, graph.operands.size());
    if (graph.operands[number].shape != shape) line_->fail(key, " has the wrong shape");
    return number;
  }

  DType stated_dtype() const {
    const int place = line_->choice("dtype", dtype_names);
    return static_cast<DType>(static_cast<int>(DType::float16) + place);
  }
  DType dtype() const { return forced_dtype_.value_or(stated_dtype()); }

  /// Reads the node's inputs. It starts with the rows, channels and type of the first.
  void read_inputs(Node& node) const {
    for (const int64_t input : line_->integers("in", 0, std::ssize(graph.nodes) - 1)) {
      expect(graph.nodes[input].op != Op::dense, "a dense grid can only be a result");
      node.inputs.push_back(static_cast<int>(input));
    }
    const size_t count = node.inputs.size();
    const bool reads_points =
        node.op == Op::voxelize || node.op == Op::devoxelize || node.op == Op::interpolate;
    const size_t wanted = node.op == Op::arithmetic || reads_points ? 2 : 1;
    expect(node.op == Op::cat ? count > 0 : count == wanted, "the number of inputs is wrong");
    const Node& first = graph.nodes[node.inputs[0]];
    node.level = first.level;
    node.channels = first.channels;
    node.dtype = first.dtype;
  }

  void read_conv(Node& node) {
    node.map = line_->has("map") ? named_map(node) : identity_map(node.level);
    node.groups = line_->has("groups") ? line_->integer("groups", 1, max_channels) : 1;
    const int64_t inputs = node.channels;
    node.channels = line_->integer("channels", 1, max_channels);
    expect(inputs % node.groups == 0 && node.channels % node.groups == 0,
           "groups must divide the channels");
    const int64_t taps =
        max<int64_t>(std::ssize(graph.maps[node.map].rule.offsets) / graph.axes, 1);
    node.weight = operand("weight", {taps, inputs / node.groups, node.channels});
    expect(node.weight >= 0, "weight is missing");
    node.bias = operand("bias", {node.channels});
  }

  void read_norm(Node& node) const {
    node.weight = operand("weight", {node.channels});
    node.bias = operand("bias", {node.channels});
    node.epsilon = line_->real("epsilon");
  }

  void read_batch_norm(Node& node) {
    read_norm(node);
    node.running_mean = operand("running_mean", {node.channels});
    node.running_variance = operand("running_variance", {node.channels});
    node.training = line_->flag("training");
    node.falls_back = line_->flag("falls_back");
    node.momentum = line_->real("momentum");
    if (line_->has("batches")) {
      node.batches = line_->index("batches", graph.operands.size());
      expect(graph.operands[node.batches].is_count, "batches must be a count");
    }
    const bool has_running = node.running_mean >= 0;
    expect(has_running == (node.running_variance >= 0) &&
               (has_running || (node.training && !node.falls_back)),
           "the running statistics are missing");
    expect(node.momentum >= 0 || node.batches >= 0, "a plain average needs batches");
    for (const int written : {node.running_mean, node.running_variance, node.batches}) {
      if (node.training && written >= 0) graph.operands[written].is_written = true;
    }
  }

  void read_arithmetic(Node& node) const {
    const Node& second = graph.nodes[node.inputs[1]];
    expect(node.level == second.level || node.level == single_row || second.level == single_row,
           "the inputs' rows differ");
    expect(node.channels == second.channels || node.channels == 1 || second.channels == 1,
           "the inputs' channels differ");
    node.level = max(node.level, second.level);
    node.channels = max(node.channels, second.channels);
    node.arithmetic = static_cast<Arithmetic>(line_->choice("operator", arithmetic_names));
    node.dtype = dtype();
  }

  void read_cat(Node& node) const {
    node.channels = 0;
    for (const int input : node.inputs) {
      expect(graph.nodes[input].level == node.level, "the inputs' rows differ");
      node.channels += graph.nodes[input].channels;
    }
    expect(node.channels <= max_channels, "there are too many channels");
    node.dtype = dtype();
  }

  void read_coordinates(Node& node) const {
    node.level = line_->index("level", graph.levels.size());
    node.channels = graph.axes;
    const DType stated = stated_dtype();  // float64 holds cells exactly, for use as points
    node.dtype = stated == DType::float64 ? stated : forced_dtype_.value_or(stated);
  }

  void read_points(Node& node) {
    const Node& points = graph.nodes[node.inputs[1]];
    expect(node.level >= 0 && points.level >= 0, "the inputs must be on levels");
    expect(points.channels == graph.axes, "the points must have a channel for each axis");
    if (points.dtype != precision_of(points.dtype)) {
      expect(forced_dtype_.has_value(), "the points must be float32 or float64");
      fail(owner_, "the network computes points from features, which ", points.dtype,
           " is too coarse for; leave out dtype, or give float32");
    }
    node.voxel_size = line_->lengths("voxel_size");
    expect(std::ssize(node.voxel_size) == graph.axes, "voxel_size must have a value for each axis");
    if (node.op != Op::voxelize) {
      node.stride = axes("stride", 1);
      node.level = points.level;
      return;
    }
    expect(node.level == points.level, "the inputs' rows differ");
    node.reduce = static_cast<Reduce>(line_->choice("reduce", voxel_reduce_names));
    node.level = static_cast<int>(graph.levels.size());
    graph.levels.push_back({.from = points.level, .rule = {}, .is_voxels = true});
  }

  Reduce reduce() const { return static_cast<Reduce>(line_->choice("reduce", reduce_names)); }

  Node read_node(Op op) {
    Node node;
    node.op = op;
    expect(graph.nodes.empty() == (op == Op::features), "the first node must be the only features");
    if (op != Op::features && op != Op::constant && op != Op::coordinates) read_inputs(node);
    switch (op) {
      case Op::features:
      case Op::constant:
        node.channels = line_->integer("channels", 1, max_channels);
        node.dtype = dtype();
        if (op == Op::features) break;
        node.level = single_row;
        node.weight = operand("value", {node.channels});
        expect(node.weight >= 0, "value is missing");
        break;
      case Op::conv: read_conv(node); break;
      case Op::batch_norm: read_batch_norm(node); break;
      case Op::layer_norm: read_norm(node); break;
      case Op::instance_norm:
        expect(node.level >= 0, "the input must be on a level");
        read_norm(node);
        break;
      case Op::activation:
        node.activation = {static_cast<Function>(line_->choice("function", function_names)),
                           line_->real("a"), line_->real("b")};
        break;
      case Op::arithmetic: read_arithmetic(node); break;
      case Op::cat: read_cat(node); break;
      case Op::slice:
        node.first_channel = line_->integer("first", 0, node.channels - 1);
        node.channels = line_->integer("channels", 1, node.channels - node.first_channel);
        node.dtype = dtype();
        break;
      case Op::dropout:
        node.probability = line_->real("probability");
        expect(node.probability >= 0 && node.probability <= 1, "probability must be from 0 to 1");
        break;
      case Op::detach: break;
      case Op::pool:
        node.map = named_map(node);
        node.reduce = reduce();
        graph.maps[node.map].is_pooled = true;
        break;
      case Op::global_pool:
        expect(node.level >= 0, "the input must be on a level");
        node.level = row_per_cloud;
        node.reduce = reduce();
        break;
      case Op::broadcast:
        expect(node.level == row_per_cloud, "the input must have a row for each cloud");
        node.level = line_->index("level", graph.levels.size());
        break;
      case Op::reduce_channels:
        node.reduce = reduce();
        expect(node.reduce != Reduce::mean, "reduce must be sum or max");
        node.channels = 1;
        break;
      case Op::dense:
        expect(node.level >= 0, "the input must be on a level");
        node.shape = optional_axes("shape", 0, INT64_MAX);
        node.origin = axes("origin", INT64_MIN, INT64_MAX);
        node.stride = axes("stride", 1, INT64_MAX);
        node.channels_first = line_->flag("channels_first");
        break;
      case Op::coordinates: read_coordinates(node); break;
      case Op::voxelize:
      case Op::devoxelize:
      case Op::interpolate: read_points(node); break;
    }
    return node;
  }

  const char* owner_;
  std::optional<DType> forced_dtype_;
  Line* line_ = nullptr;
  /// The place in `graph.maps` of each map that has a line, and of each level's identity map.
  std::vector<int> named_maps_;
  std::map<int, int> identity_maps_;
};

}  // namespace

Graph parse_graph(const char* owner, std::string_view text, std::optional<DType> dtype) {
  Parser parser(owner, dtype);
  for (int64_t number = 1; !text.empty(); ++number) {
    if (number > max_lines) fail(owner, "a graph can have at most ", max_lines, " lines");
    Line line(owner, number, take_until(text, '\n'));
    parser.read(line);
  }
  if (parser.graph.results.empty()) fail(owner, "the graph is damaged: it has no result");
  return std::move(parser.graph);
}

}  // namespace plait::detail::network
