// Finds a graph's live nodes, fuses chains of them, and notes the last reader of each buffer.
#include "network/graph/schedule.hpp"

namespace plait::detail::network {
namespace {

/// Who reads a node's value. Being a result counts as a reading.
struct Readers {
  bool is_live = false;
  int count = 0;
  /// One of the nodes that do, or -1.
  int node = -1;
};

std::vector<Readers> find_readers(const Graph& graph) {
  std::vector<Readers> readers(graph.nodes.size());
  for (const int result : graph.results) ++readers[result].count;
  for (int i = static_cast<int>(graph.nodes.size()) - 1; i >= 0; --i) {
    const Node& node = graph.nodes[i];
    const bool has_effect = node.op == Op::voxelize || (node.training && node.running_mean >= 0);
    readers[i].is_live = readers[i].count > 0 || has_effect;
    if (!readers[i].is_live) continue;
    for (const int input : node.inputs) {
      ++readers[input].count;
      readers[input].node = i;
    }
  }
  return readers;
}

/// The places of a chain, in their order.
enum class Stage : std::uint8_t { none, conv, norm, residual, activation };

/// The place that a node can take in a chain, if `source` is the value that reaches it.
Stage stage_of(const Graph& graph, const Node& node, int source) {
  if (node.op == Op::conv) return Stage::conv;
  if (node.op == Op::batch_norm) return Stage::norm;
  if (node.op == Op::activation) return Stage::activation;
  if (node.op != Op::arithmetic || node.arithmetic != Arithmetic::add) return Stage::none;
  const Node& first = graph.nodes[node.inputs[0]];
  const Node& second = graph.nodes[node.inputs[1]];
  const bool alike = first.level == second.level && first.channels == second.channels;
  return alike && graph.nodes[source].dtype == node.dtype ? Stage::residual : Stage::none;
}

/// Turns nodes into steps. A chain runs at the place of its first node.
class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph), readers_(find_readers(graph)), done_(graph.nodes.size()) {}

  std::vector<Step> steps() {
    std::vector<Step> steps;
    for (int i = 0; i < std::ssize(graph_.nodes); ++i) {
      if (!readers_[i].is_live || done_[i]) continue;
      const Node& node = graph_.nodes[i];
      const bool chains =
          !node.inputs.empty() && stage_of(graph_, node, node.inputs[0]) != Stage::none;
      steps.push_back(chains ? chain_from(i) : Step{i, node.inputs});
      done_[i] = true;
    }
    find_partners(steps);
    return steps;
  }

 private:
  void find_partners(std::vector<Step>& steps) const {
    const auto is_plain = [&](const Step& step) {
      return step.conv >= 0 && step.norm >= 0 && graph_.nodes[step.conv].bias < 0 &&
             graph_.nodes[step.conv].groups == 1;
    };
    const auto is_linear = [&](const Step& step) {
      return graph_.maps[graph_.nodes[step.conv].map].rule.offsets.empty();
    };
    std::vector<int> step_of(graph_.nodes.size(), -1);
    for (int i = 0; i < std::ssize(steps); ++i) {
      Step& second = steps[i];
      step_of[second.output] = i;
      const int residual = second.residual();
      if (!is_plain(second) || residual < 0 || readers_[residual].count != 1) continue;
      Step& first = steps[step_of[residual]];
      const Function function = second.activation.function;
      if (is_plain(first) && first.output == first.norm &&
          (is_linear(first) || is_linear(second)) &&
          (function == Function::identity || function == Function::relu) &&
          graph_.nodes[first.conv].dtype == graph_.nodes[second.conv].dtype) {
        first.partner = i;
        second.partner = step_of[residual];
      }
    }
  }

  /// Whether a norm would overtake another, which may share its running statistics.
  bool overtakes(int head, int norm) const {
    for (int i = head + 1; i < norm; ++i) {
      if (graph_.nodes[i].op == Op::batch_norm && readers_[i].is_live && !done_[i]) return true;
    }
    return false;
  }

  Step chain_from(int head) {
    Step step{.output = graph_.nodes[head].inputs[0], .inputs = {}, .is_chain = true};
    step.inputs.push_back(step.output);
    Stage reached = Stage::none;
    for (int next = head; next >= 0; next = readers_[next].count == 1 ? readers_[next].node : -1) {
      const Node& node = graph_.nodes[next];
      const Stage stage = stage_of(graph_, node, step.output);
      if (stage <= reached || (stage == Stage::norm && overtakes(head, next))) break;
      if (stage == Stage::residual) {
        const int other = node.inputs[node.inputs[0] == step.output ? 1 : 0];
        if (!done_[other]) break;
        step.inputs.push_back(other);
      }
      if (stage == Stage::conv) step.conv = next;
      if (stage == Stage::norm) step.norm = next;
      if (stage == Stage::activation) step.activation = node.activation;
      reached = stage;
      step.output = next;
      done_[next] = true;
    }
    if (step.conv >= 0) place_in_cat(step);
    step.is_only_result = readers_[step.output].count == 1 && readers_[step.output].node < 0;
    return step;
  }

  void place_in_cat(Step& step) const {
    const Readers& readers = readers_[step.output];
    if (readers.count != 1 || readers.node < 0) return;
    const Node& cat = graph_.nodes[readers.node];
    if (cat.op != Op::cat || cat.dtype != graph_.nodes[step.output].dtype) return;
    int64_t channel = 0;
    for (int part = 0; cat.inputs[part] != step.output; ++part) {
      channel += graph_.nodes[cat.inputs[part]].channels;
    }
    // A GPU stores eight channels at a time.
    if (channel % 8 != 0 || cat.channels % 8 != 0) return;
    step.cat = readers.node;
    step.cat_channel = channel;
  }

  const Graph& graph_;
  std::vector<Readers> readers_;
  std::vector<bool> done_;
};

}  // namespace

Schedule schedule_graph(const Graph& graph) {
  Schedule schedule{Fuser(graph).steps(), std::vector<int>(graph.nodes.size(), -1),
                    std::vector<bool>(graph.levels.size())};
  std::vector<bool> value_read_later(graph.nodes.size());
  std::vector<bool> map_read_later(graph.maps.size());
  for (const int result : graph.results) value_read_later[result] = true;
  for (size_t i = schedule.steps.size(); i-- > 0;) {
    Step& step = schedule.steps[i];
    schedule.step_of[step.output] = static_cast<int>(i);
    if (!value_read_later[step.output]) step.finished_values.push_back(step.output);
    for (const int input : step.inputs) {
      if (!value_read_later[input]) step.finished_values.push_back(input);
      value_read_later[input] = true;
    }
    if (const int map = graph.nodes[step.first()].map; map >= 0 && !map_read_later[map]) {
      step.finished_maps.push_back(map);
      map_read_later[map] = true;
    }
    if (const int level = graph.nodes[step.output].level; level >= 0) {
      schedule.builds_level[level] = true;
    }
  }
  for (const Node& node : graph.nodes) {
    const bool is_read =
        node.op == Op::conv || node.op == Op::layer_norm || node.op == Op::instance_norm;
    if (is_read && node.weight >= 0) schedule.backward_operands.push_back(node.weight);
  }
  for (const int level : graph.exported_levels) schedule.builds_level[level] = true;
  for (int i = static_cast<int>(graph.levels.size()) - 1; i >= 0; --i) {
    for (const int from : {graph.levels[i].from, graph.levels[i].other}) {
      if (schedule.builds_level[i] && from >= 0) schedule.builds_level[from] = true;
    }
  }
  return schedule;
}

}  // namespace plait::detail::network
