// Writes networks' files for the tests, and counts and limits what a run allocates.
#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "plait/network.hpp"

namespace plait::test {

/// A file's parts. `bytes` gives them the right checksum, whatever they hold.
struct NetworkParts {
  struct Tensor {
    std::string name;
    std::string dtype;
    std::string shape;
    std::string content;
    /// By default, those at which the content lies.
    std::string offsets = {};
  };

  /// Gives each operand of the graph float32 values from -1 to 1, or those listed for it.
  explicit NetworkParts(const std::string& graph, std::map<std::string, std::string> more = {},
                        const std::vector<std::vector<float>>& values = {});

  std::string bytes() const;

  std::map<std::string, std::string> metadata;
  std::vector<Tensor> tensors;
};

inline Network load(const Context& context, const std::string& bytes,
                    const NetworkOptions& options = {}) {
  return {context, std::as_bytes(std::span(bytes)), options};
}

/// A network of two axes and three channels that has every kind of line that a file may have, and
/// takes raw points of four columns.
NetworkParts every_layer();

class CountingAllocator final : public Allocator {
 public:
  Block allocate(const Request& request) override;
  void release(const Block& block) noexcept override;

  std::atomic<int> allocations = 0;
  std::atomic<std::size_t> held = 0;
  /// The most bytes that it holds.
  std::size_t limit = SIZE_MAX;
};

}  // namespace plait::test
