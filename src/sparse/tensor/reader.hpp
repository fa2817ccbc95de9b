// Finding the coordinates of a stored value, by walking from its slot in `val` up through the
// levels.
#pragma once

#include "sparse/convert/entries.hpp"

namespace plait::detail::sparse_ops {

/// A tensor's levels as a plain value that kernels can read.
struct Reader {
  /// One level.
  struct Step {
    Expression expression;
    int64_t extent;
    /// Each position's coordinate. Without data the level is dense.
    Integers crd;
    /// Each position's parent. Without data it is the position itself.
    Integers parent;
    /// The dimension that this level helps to find, or -1 if other levels already give it.
    int finds;
  };

  Step steps[max_levels];
  int64_t shape[max_levels];
  int num_levels;
  int rank;
  /// Whether there may be strays: slots that lie outside the tensor, or whose levels disagree.
  bool has_strays;

  using Element = int64_t[max_levels];

  /// Calls visit(step, coordinate) from the last level to the first.
  template <class Visit>
  PLAIT_INLINE void walk(int64_t position, const Visit& visit) const {
    for (int at = num_levels - 1; at >= 0; --at) {
      const Step& step = steps[at];
      if (step.crd.data != nullptr) {
        visit(step, step.crd[position]);
        if (step.parent.data != nullptr) position = step.parent[position];
      } else {
        const int64_t parent = at > 0 ? position / step.extent : 0;
        visit(step, position - parent * step.extent);
        position = parent;
      }
    }
  }

  /// Writes the coordinates of a slot to `element`.
  PLAIT_INLINE void locate(int64_t slot, Element& element) const {
    walk(slot, [&](const Step& step, int64_t coordinate) {
      using Kind = Expression::Kind;
      const Expression& e = step.expression;
      if (step.finds < 0) return;
      auto value = static_cast<uint64_t>(coordinate);  // a stray's may wrap
      if (e.kind == Kind::quotient) {
        value = value * e.operand + element[e.dimension];
      } else if (e.kind == Kind::sum || e.kind == Kind::difference) {
        const auto known = static_cast<uint64_t>(element[e.dimension + e.operand - step.finds]);
        if (e.kind == Kind::sum) {
          value -= known;
        } else {
          value = step.finds == e.dimension ? known + value : known - value;
        }
      }
      element[step.finds] = static_cast<int64_t>(value);
    });
  }

  PLAIT_INLINE bool is_stray(int64_t slot) const {
    Element element;
    locate(slot, element);
    for (int d = 0; d < rank; ++d) {
      if (element[d] < 0 || element[d] >= shape[d]) return true;
    }
    bool stray = false;
    walk(slot, [&](const Step& step, int64_t coordinate) {
      if (step.finds >= 0) return;
      stray |= evaluate(step.expression, [&](int d) { return element[d]; }) != coordinate;
    });
    return stray;
  }
};

/// A reader and the arrays that were made for it.
struct OpenTensor {
  Reader reader{};
  /// Each position's parent, for every level that has a pos or is STRUCTURED. The first level may
  /// have none.
  std::vector<HeldColumn> parents;
  HeldColumn decoded_gaps;
  /// Each position's coordinate, for the levels that have intervals.
  std::vector<HeldColumn> decoded_intervals;
};

/// Makes a reader of the tensor, whose pos arrays must be valid.
PLAIT_PER_DEVICE(OpenTensor open_tensor(const Operation& op, const Tensor& tensor))

/// Makes a reader that can only `walk`, from a position of level `count` - 1.
PLAIT_PER_DEVICE(OpenTensor open_levels(const Operation& op, const Tensor& tensor, int count))

inline Integers integers_of(const View& view) {
  return {view.data(), view.dtype() == DType::int64};
}
inline Integers integers_of(const Column& column) { return {column.data, column.size == 8}; }

/// A reader of a DELTA level's crd, which holds the gaps between coordinates.
struct Gaps {
  Column column;

  explicit Gaps(const View& crd) : column{crd.data(), size_of(crd.dtype())} {}
  PLAIT_INLINE int64_t operator[](int64_t q) const {
    return column.size == 1 ? static_cast<const uint8_t*>(column.data)[q] : column.unit(q, 0);
  }
};

/// A reader of a pos array, which has one row for each batch, or a single row. It does not suit a
/// compact RANGE, whose pos has no final element.
struct Offsets {
  Integers raw;
  int64_t batches;
  /// The numbers of parents and of children in each batch.
  int64_t parents;
  int64_t children;

  Offsets(const Tensor& tensor, int level) : raw(integers_of(tensor.pos(level))) {
    const View& pos = tensor.pos(level);
    parents = pos.shape()[pos.rank() - 1] - 1;
    batches = pos.size() / (parents + 1);
    children = is_offset(tensor.tensor_format().levels()[level])
                   ? count_positions(tensor, level) / max<int64_t>(batches, 1)
                   : tensor.crd(level).shape()[pos.rank() - 1];
  }
  /// A single row of `parents` + 1 offsets, the last of which is `children`.
  Offsets(const int64_t* starts, int64_t parents, int64_t children)
      : raw{starts, true}, batches(1), parents(parents), children(children) {}

  /// A parent's first child, with both counted across batches. `parent` may be one past the last.
  PLAIT_INLINE int64_t operator[](int64_t parent) const {
    if (batches == 1) return raw[parent];
    if (parent == batches * parents) return batches * children;
    const int64_t batch = parent / parents;
    return batch * children + raw[parent + batch];
  }
};

}  // namespace plait::detail::sparse_ops
