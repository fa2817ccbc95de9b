// Reasoning about sort orders: the order that a format stores, the order that it needs, and the
// keys that must be sorted to get from one to the other.
#include <algorithm>

#include "sparse/format/format.hpp"

namespace plait::detail::sparse_ops {
namespace {

using Kind = Expression::Kind;

/// The expressions on which a group of entries agrees, and what follows from them.
class Fixed {
 public:
  void add(const Expression& expression) { fixed_.push_back(expression); }

  bool determines(const Expression& e) const {
    return has(e) || (knows(e.dimension) && (!e.is_diagonal() || knows(e.operand)));
  }

  /// Whether, within the group, `other_key` never descends while `sorted_key` ascends.
  bool rises_with(const Expression& other_key, const Expression& sorted_key) const {
    if (other_key == sorted_key) return true;
    const int dimension = rising_dimension(sorted_key);
    if (dimension < 0) return false;
    return rising_dimension(other_key) == dimension ||
           (other_key.kind == Kind::quotient && other_key.dimension == dimension);
  }

 private:
  bool has(const Expression& e) const { return std::ranges::count(fixed_, e) > 0; }

  bool knows_directly(int64_t dimension) const {
    return std::ranges::any_of(fixed_, [&](const Expression& e) {
      return e.dimension == dimension &&
             (e.kind == Kind::plain ||
              (e.kind == Kind::quotient && has(Expression::remainder(e.dimension, e.operand))));
    });
  }

  bool knows(int64_t dimension) const {
    return knows_directly(dimension) || std::ranges::any_of(fixed_, [&](const Expression& e) {
             return e.is_diagonal() && uses(e, dimension) &&
                    knows_directly(e.dimension + e.operand - dimension);
           });
  }

  /// The dimension of which the expression is a strictly rising function in the group, or -1.
  int rising_dimension(const Expression& e) const {
    const bool rises =
        e.kind == Kind::plain || (e.is_diagonal() && knows(e.operand)) ||
        (e.kind == Kind::remainder && has(Expression::quotient(e.dimension, e.operand)));
    if (rises) return e.dimension;
    return e.kind == Kind::sum && knows(e.dimension) ? static_cast<int>(e.operand) : -1;
  }

  Order fixed_;
};

/// Returns whether entries that are sorted by `have` are also sorted by `wanted`.
bool implies(const Order& have, const Order& wanted) {
  Fixed fixed;
  auto sorted_key = have.begin();
  for (const Expression& key : wanted) {
    while (!fixed.determines(key)) {
      while (sorted_key != have.end() && fixed.determines(*sorted_key)) ++sorted_key;
      if (sorted_key == have.end()) return false;
      if (fixed.rises_with(key, *sorted_key)) {
        fixed.add(key);
      } else if (key.kind == Kind::plain && fixed.rises_with(*sorted_key, key)) {
        fixed.add(*sorted_key);  // a block's number: the rest of the key must follow
      } else {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

Chain chain_at(const TensorFormat& format, int first) {
  const std::vector<Level>& levels = format.levels();
  Chain chain{first, first + 1, first, levels[first].is_unique()};
  while (chain.end < format.num_levels() && levels[chain.end].format == LevelFormat::singleton) {
    chain.distinct = levels[chain.end].is_unique() && chain.end + 1 == format.num_levels();
    ++chain.end;
  }
  while (chain.ordered_end < chain.end && levels[chain.ordered_end].is_ordered() &&
         !levels[chain.ordered_end].expression.is_diagonal()) {
    ++chain.ordered_end;
  }
  return chain;
}

Order stored_order(const TensorFormat& format) {
  Order order;
  int end = format.num_levels();
  for (int at = 0; at < end; ++at) {
    if (format.levels()[at].has_pos()) {
      const Chain chain = chain_at(format, at);
      if (chain.ordered_end < chain.end || !chain.distinct) end = chain.ordered_end;
    }
    if (at < end) order.push_back(format.levels()[at].expression);
  }
  return order;
}

bool may_repeat(const TensorFormat& format) {
  for (int at = 0; at < format.num_levels(); ++at) {
    if (format.levels()[at].has_pos() && !chain_at(format, at).distinct) return true;
  }
  return false;
}

Order needed_order(const TensorFormat& format) {
  int end = format.num_levels();
  const std::vector<Level>& levels = format.levels();
  while (end > 0 && !levels[end - 1].has_crd() && !is_offset(levels[end - 1])) --end;
  Order order(end);
  for (int at = 0; at < end; ++at) order[at] = levels[at].expression;
  return order;
}

Order keys_to_sort(const Order& have, const Order& wanted) {
  for (Order keys;; keys.push_back(wanted[keys.size()])) {
    Order result = keys;
    result.insert(result.end(), have.begin(), have.end());
    if (keys.size() == wanted.size() || implies(result, wanted)) return keys;
  }
}

int diagonal_of(const TensorFormat& format, int at) {
  const std::vector<Level>& levels = format.levels();
  const auto opens = [&](const Level& level) {
    return level.expression.is_diagonal() &&
           uses(level.expression, levels[at].expression.dimension);
  };
  return static_cast<int>(std::ranges::find_if(levels, opens) - levels.begin());
}

int num_batch_levels(const TensorFormat& format) {
  return static_cast<int>(std::ranges::count(format.levels(), LevelFormat::batch, &Level::format));
}

}  // namespace plait::detail::sparse_ops
