// Looking one element up, from the host, by reading only what the search touches.
#include <cstring>

#include "sparse/tensor/reader.hpp"

namespace plait::sparse {

PLAIT_USING_SUBJECT(sparse_ops);

namespace {

/// A search down a tensor's levels for one element.
class Search {
 public:
  Search(const Operation& op, const Tensor& tensor, const Dims& index)
      : op_(op), tensor_(tensor), extents_(tensor.levels()) {
    for (const Level& level : tensor.tensor_format().levels()) {
      wanted_.push_back(evaluate(level.expression, [&](int d) { return index[d]; }));
    }
    descend(0, 0);
  }

  /// The slots that hold the element. There may be several if the format lets entries repeat.
  const std::vector<int64_t>& slots() const { return slots_; }

 private:
  std::vector<int64_t> read(const View& array, int64_t begin, int64_t end) const {
    const int size = size_of(array.dtype());
    std::vector<char> bytes((end - begin) * size);
    op_.read(bytes.data(), static_cast<const char*>(array.data()) + begin * size, bytes.size());
    std::vector<int64_t> values(end - begin);
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&values[i], &bytes[i * size], size);
      if (array.dtype() == DType::int32) values[i] = static_cast<int32_t>(values[i]);
    }
    return values;
  }

  void descend(int at, int64_t parent) {
    if (at == extents_.size()) {
      slots_.push_back(parent);
      return;
    }
    const Level& level = tensor_.tensor_format().levels()[at];
    if (level.format == LevelFormat::structured) {
      narrow(chain_at(tensor_.tensor_format(), at), at, parent * level.count,
             (parent + 1) * level.count);
      return;
    }
    if (level.compact) {
      const View& pos = tensor_.pos(at);
      const int64_t stripes = pos.shape()[pos.rank() - 1];
      const int64_t each = count_positions(tensor_, at) / (pos.size() / stripes);
      descend(at + 1, parent / stripes * each + read(pos, parent, parent + 1)[0] + wanted_[at]);
      return;
    }
    if (!level.has_pos()) {
      descend(at + 1, parent * extents_[at] + wanted_[at]);
      return;
    }
    const Offsets pos(tensor_, at);
    const int64_t batch = parent / pos.parents;
    const std::vector<int64_t> range = read(tensor_.pos(at), parent + batch, parent + batch + 2);
    const int64_t begin = batch * pos.children + range[0];
    const int64_t end = batch * pos.children + range[1];
    if (level.format == LevelFormat::compressed) {
      narrow(chain_at(tensor_.tensor_format(), at), at, begin, end);
      return;
    }
    if (is_offset(level)) {
      const int64_t low =
          level.has_crd() ? read(tensor_.crd(at), parent, parent + 1)[0] : level.offset;
      if (begin < end && wanted_[at] >= low && wanted_[at] - low < end - begin)
        descend(at + 1, begin + (wanted_[at] - low));
      return;
    }
    int64_t cursor = 0;
    for (int64_t q = begin; const int64_t gap : read(tensor_.crd(at), begin, end)) {
      if (cursor + gap == wanted_[at]) slots_.push_back(q);
      cursor += gap + 1;
      ++q;
    }
  }

  /// Searches level `at` among [begin, end), the positions that match the chain's earlier levels.
  void narrow(const Chain& chain, int at, int64_t begin, int64_t end) {
    if (at == chain.end) {
      for (int64_t q = begin; q < end; ++q) descend(at, q);
    } else if (at < chain.ordered_end) {
      const auto first_from = [&](int64_t lowest) {
        return partition_point(
            begin, end, [&](int64_t q) { return read(tensor_.crd(at), q, q + 1)[0] < lowest; });
      };
      narrow(chain, at + 1, first_from(wanted_[at]), first_from(wanted_[at] + 1));
    } else {
      for (int64_t q = begin; const int64_t coordinate : read(tensor_.crd(at), begin, end)) {
        if (coordinate == wanted_[at]) narrow(chain, at + 1, q, q + 1);
        ++q;
      }
    }
  }

  const Operation& op_;
  const Tensor& tensor_;
  Dims extents_;
  Dims wanted_;
  std::vector<int64_t> slots_;
};

}  // namespace

std::optional<Array> Tensor::get_value(const Context& context, const Dims& index) const {
  const Operation op(context, "Tensor.get_value");
  op.expect_on_device("the tensor", val());
  bool inside = index.size() == shape_.size();
  for (int d = 0; inside && d < index.size(); ++d) inside = index[d] >= 0 && index[d] < shape_[d];
  if (!inside)
    op.fail("index must lie inside the shape ", shape_, ", but ", index, " is out of range");
  const Search search(op, *this, index);
  if (search.slots().empty()) return std::nullopt;
  Array result = Array::empty(Context::cpu(), dtype(), {});
  const TypedColumn value{Column::packed(result.data(), dtype()), dtype()};
  Number sum{.is_integer = is_index(dtype())};
  for (const int64_t slot : search.slots()) {
    op.read(result.mutable_data(),
            static_cast<const char*>(val().data()) + slot * value.column.size, value.column.size);
    sum += value[0];
  }
  if (search.slots().size() > 1) sum.store(dtype(), result.mutable_data(), 0);
  return result;
}

}  // namespace plait::sparse
