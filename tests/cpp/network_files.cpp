#include "network_files.hpp"

#include <random>
#include <sstream>

#include "network/file/crc32.hpp"

namespace plait::test {
namespace {

std::string json_string(const std::string& text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '\n' || letter == '"' || letter == '\\') result += '\\';
    result += letter == '\n' ? 'n' : letter;
  }
  return result + '"';
}

}  // namespace

NetworkParts::NetworkParts(const std::string& graph, std::map<std::string, std::string> more,
                           const std::vector<std::vector<float>>& values)
    : metadata(std::move(more)) {
  metadata.insert({{"format", "plait-network"},
                   {"version", "1"},
                   {"graph", graph},
                   {"stride", "[1]"},
                   {"returns", "[0]"}});
  std::mt19937 random(1);
  std::istringstream lines(graph);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("operand shape=")) continue;
    const std::string shape = line.substr(line.find('=') + 1);
    std::size_t size = 1;
    std::istringstream extents(shape);
    for (std::string extent; std::getline(extents, extent, ',');) size *= std::stoul(extent);
    std::vector<float> content(size);
    for (float& value : content) value = static_cast<float>(random() % 201) / 100 - 1;
    if (tensors.size() < values.size()) content = values[tensors.size()];
    tensors.push_back({std::to_string(tensors.size()),
                       "F32",
                       shape,
                       {reinterpret_cast<const char*>(content.data()), 4 * content.size()}});
  }
}

std::string NetworkParts::bytes() const {
  std::string checked;
  std::ostringstream header;
  header << R"({"__metadata__":{)";
  for (const auto& [key, value] : metadata) {
    checked.append(key.c_str(), key.size() + 1).append(value.c_str(), value.size() + 1);
    header << json_string(key) << ':' << json_string(value) << ',';
  }
  for (const Tensor& tensor : tensors) {
    checked += tensor.name + '\0' + tensor.dtype + '\0' + tensor.content;
  }
  header << R"("crc32":")" << detail::network::crc32(checked, 0) << "\"}";
  std::string data;
  for (const Tensor& tensor : tensors) {
    const std::string offsets =
        std::to_string(data.size()) + ',' + std::to_string(data.size() + tensor.content.size());
    header << ',' << json_string(tensor.name) << R"(:{"dtype":)" << json_string(tensor.dtype)
           << R"(,"shape":[)" << tensor.shape << R"(],"data_offsets":[)"
           << (tensor.offsets.empty() ? offsets : tensor.offsets) << "]}";
    data += tensor.content;
  }
  header << '}';
  const std::uint64_t length = header.str().size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header.str() + data;
}

NetworkParts every_layer() {
  return NetworkParts(
      R"(input axes=2 shape=64,64
features channels=3 dtype=float32
map sources=0 targets=0 offsets=0,0,0,1,1,0,-1,-1
operand shape=4,3,4
operand shape=4
operand shape=4
conv in=0 map=0 channels=4 weight=0 bias=1
batch_norm in=1 weight=1 bias=2 epsilon=2 running_mean=1 running_variance=2
activation in=2 function=leaky_relu a=0.1
downsample from=0 stride=2,2
map sources=0 targets=1 offsets=0,0,0,1,1,0,1,1
pool in=3 map=1 reduce=max
windows from=1 size=3,2 stride=2,1 padding=1,0 dilation=1,2 input_scale=2,1 input_shift=0,1 output_scale=1,2 shape=70,130
map sources=1 targets=2 offsets=0,0,1,1 source_scale=2,2 target_scale=2,1
operand shape=2,2,6
conv in=4 map=2 channels=6 groups=2 weight=3
map sources=1 targets=0 offsets=0,0,0,-1,-1,0,-1,-1
pool in=4 map=3 reduce=mean
arithmetic in=6,3 operator=add dtype=float32
global_pool in=7 reduce=mean
broadcast in=8 level=0
constant value=1 channels=4 dtype=float32
arithmetic in=9,10 operator=multiply dtype=float32
cat in=7,11 dtype=float32
slice in=12 first=2 channels=4 dtype=float32
layer_norm in=13 weight=1 bias=2 epsilon=0.001
batch_norm in=14 epsilon=0.1 training=1 momentum=0.1
reduce_channels in=15 reduce=max
detach in=16
arithmetic in=15,17 operator=subtract dtype=float32
operand shape=1,4,2
conv in=18 channels=2 weight=4
dense in=4 origin=0,0 stride=2,2 shape=32,32 channels_first=1
dense in=19 origin=0,0 stride=1,1
union from=2 other=1
map sources=2 targets=3 offsets=0,0
pool in=5 map=4 reduce=sum
result node=19
result node=22
result node=8
result node=20
result node=21
export level=2)",
      {{"stride", "[1,1]"},
       {"returns", "[0,1,2,3,4]"},
       {"vectors", "[2]"},
       {"voxel_size", "[0.5,0.25]"},
       {"origin", "[-1,-1]"},
       {"crop_low", "[-1,0]"},
       {"crop_high", "[30,1e9]"},
       {"max_points", "[3]"},
       {"axes", R"(["y","x"])"},
       {"fields", R"(["intensity",1.5,"z"])"},
       {"classes", R"(["a\u00e9","\ud83c\udf33"])"}});
}

Block CountingAllocator::allocate(const Request& request) {
  if (request.bytes > limit || held > limit - request.bytes) throw std::bad_alloc();
  const Block block = default_allocator().allocate(request);
  ++allocations;
  held += block.bytes;
  return block;
}

void CountingAllocator::release(const Block& block) noexcept {
  held -= block.bytes;
  default_allocator().release(block);
}

}  // namespace plait::test
