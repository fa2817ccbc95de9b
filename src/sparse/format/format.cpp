// The validity rules of formats, and their printed form.
#include <algorithm>
#include <set>

#include "sparse/format/format.hpp"

namespace plait::sparse {

using detail::sparse_ops::is_offset;
using detail::sparse_ops::level_format_names;
using detail::sparse_ops::level_property_names;
using Kind = Expression::Kind;
using Names = std::vector<std::string>;

struct TensorFormat::Parts {
  Names dimensions;
  std::vector<Level> levels;
  std::string name;
};

namespace {

bool has(const Level& level, LevelProperty property) {
  return std::ranges::count(level.properties, property) > 0;
}

std::string text_of(const Expression& expression, const Names& names) {
  if (expression.kind == Kind::plain) return names[expression.dimension];
  constexpr std::array signs{"", " // ", " % ", " + ", " - "};
  return "(" + names[expression.dimension] + signs[static_cast<int>(expression.kind)] +
         (expression.is_diagonal() ? names[expression.operand]
                                   : std::to_string(expression.operand)) +
         ")";
}

/// What is printed after the kind of a level that takes no property, if anything is.
std::string argument_of(const Level& level) {
  switch (level.format) {
    case LevelFormat::delta: return std::to_string(level.bits);
    case LevelFormat::structured: return std::to_string(level.count);
    case LevelFormat::const_offset: return std::to_string(level.offset);
    default: return level.compact ? "False" : "";
  }
}

std::string text_of(const std::vector<Level>& levels, const Names& names) {
  std::ostringstream out;
  for (const Level& level : levels) {
    const size_t count = level.properties.size();
    const std::string argument = argument_of(level);
    const bool pair = count > 0 || !argument.empty();
    out << (&level != levels.data() ? ", " : "") << text_of(level.expression, names) << ": "
        << (pair ? "(" : "") << "<LevelFormat."
        << level_format_names[static_cast<int>(level.format)] << (pair ? ">, " : ">") << argument;
    for (size_t i = 0; i < count; ++i) {
      out << (i > 0 ? ", " : "") << (i == 0 && count > 1 ? "[" : "") << "<LevelProperty."
          << level_property_names[static_cast<int>(level.properties[i])] << '>';
    }
    out << (count > 1 ? "]" : "") << (pair ? ")" : "");
  }
  return out.str();
}

/// Checks a format's levels, and throws TypeError for the first rule that they break.
class Rules {
 public:
  Rules(const Names& names, const std::vector<Level>& levels) : names_(names), levels_(levels) {}

  void check() const {
    check_dimensions();
    for (int at = 0; at < size(); ++at) {
      check_blocks(at);
      check_diagonals(at);
      check_place(at);
      check_argument(at);
      check_properties(at);
      require(count(0, at, [&](const Level& l) { return l.expression == expression(at); }) == 0, at,
              "an expression may be stored only once");
    }
  }

 private:
  int size() const { return static_cast<int>(levels_.size()); }
  const Expression& expression(int at) const { return levels_[at].expression; }
  template <class Test>
  int64_t count(int begin, int end, const Test& test) const {
    return std::count_if(levels_.begin() + begin, levels_.begin() + end, test);
  }

  template <class... Parts>
  static void require_that(bool holds, const Parts&... parts) {
    if (!holds) detail::fail<TypeError>("TensorFormat", parts...);
  }
  void require(bool holds, int at, const char* rule) const {
    if (!holds)
      require_that(false, "level ", at, ", ", text_of(expression(at), names_), ": ", rule);
  }

  void check_dimensions() const {
    const auto rank = static_cast<int64_t>(names_.size());
    require_that(std::max<int64_t>(rank, size()) <= TensorFormat::max_levels, "at most ",
                 TensorFormat::max_levels, " dimensions and levels are supported, got ", rank,
                 " and ", size());
    std::set<std::string> seen;
    for (const std::string& name : names_) {
      require_that(seen.insert(name).second, "dimensions must be distinct, got ", name, " twice");
    }
    for (int at = 0; at < size(); ++at) {
      const Expression& e = expression(at);
      const int64_t second = e.is_diagonal() ? e.operand : e.dimension;
      require_that(e.dimension >= 0 && e.dimension < rank && second >= 0 && second < rank, "level ",
                   at, " uses a dimension that is not declared");
    }
    for (int d = 0; d < rank; ++d) {
      require_that(
          count(0, size(),
                [&](const Level& l) { return detail::sparse_ops::uses(l.expression, d); }) > 0,
          "every dimension must be used by a level, but ", names_[d], " is not");
    }
  }

  void check_blocks(int at) const {
    const Expression& e = expression(at);
    if (e.kind != Kind::quotient && e.kind != Kind::remainder) return;
    require(e.operand > 0, at, "// and % take an integer above 0");
    const auto alike = [&](const Level& l) {
      return l.expression.kind == e.kind && l.expression.dimension == e.dimension;
    };
    require(count(0, at, alike) == 0, at, "a dimension is divided at most once");
    const bool first = e.kind == Kind::quotient;
    const Expression other{first ? Kind::remainder : Kind::quotient, e.dimension, e.operand};
    const auto matches = [&](const Level& l) { return l.expression == other; };
    require((first ? count(at, size(), matches) : count(0, at, matches)) > 0, at,
            first ? "each // needs a later % with the same divisor"
                  : "each % needs an earlier // with the same divisor");
  }

  void check_diagonals(int at) const {
    const Expression& e = expression(at);
    if (levels_[at].format == LevelFormat::range) {
      const auto opens = [&](const Level& l) {
        return l.expression.is_diagonal() && detail::sparse_ops::uses(l.expression, e.dimension);
      };
      require(e.kind == Kind::plain && count(0, at, opens) > 0, at,
              "a RANGE level must be one operand, alone, of an earlier + or - level");
    }
    if (!e.is_diagonal()) return;
    const auto shares = [&](const Level& l) {
      return l.expression.is_diagonal() && (detail::sparse_ops::uses(l.expression, e.dimension) ||
                                            detail::sparse_ops::uses(l.expression, e.operand));
    };
    require(e.dimension != e.operand && count(0, size(), shares) == 1, at,
            "a dimension takes part in at most one + or -");
    const auto closes = [&](const Level& l) {
      return l.format == LevelFormat::range && detail::sparse_ops::uses(e, l.expression.dimension);
    };
    require(count(at + 1, size(), closes) == 1, at,
            "a + or - level needs exactly one later RANGE level, over one of its operands");
    require(levels_[at].format == LevelFormat::compressed, at, "a + or - level must be COMPRESSED");
  }

  void check_place(int at) const {
    const LevelFormat format = levels_[at].format;
    const Level* parent = at > 0 ? &levels_[at - 1] : nullptr;
    if (format == LevelFormat::batch) {
      require(parent == nullptr || parent->format == format, at, "BATCH levels must come first");
      require(expression(at) == Expression::plain(at), at, "BATCH level n must be dimension n");
      require(at + 1 < size() && (levels_[at + 1].format == format ||
                                  levels_[at + 1].format == LevelFormat::dense),
              at, "the level after the BATCH levels must be DENSE");
    } else if (format == LevelFormat::singleton) {
      require(parent != nullptr &&
                  (parent->format == format ||
                   (parent->format == LevelFormat::compressed && !parent->is_unique())),
              at, "SINGLETON must follow a NONUNIQUE COMPRESSED or a SINGLETON level");
    } else if (format == LevelFormat::delta) {
      require(at + 1 == size(), at, "DELTA must be the last level");
    } else if (is_offset(levels_[at])) {
      require(at + 1 == size() || is_offset(levels_[at + 1]), at,
              "only CONST_OFFSET or VAR_OFFSET may follow a CONST_OFFSET or VAR_OFFSET level");
    }
  }

  void check_argument(int at) const {
    const Level& level = levels_[at];
    const bool is_delta = level.format == LevelFormat::delta;
    require(!is_delta || (level.bits >= 1 && level.bits <= 32 && level.properties.empty()), at,
            "DELTA takes a count of 1 to 32 bits, and no property");
    const bool is_structured = level.format == LevelFormat::structured;
    require(!is_structured ||
                (level.count >= 1 && level.count <= INT32_MAX && level.properties.empty()),
            at, "STRUCTURED takes a count of 1 to 2147483647 children, and no property");
    require(level.expression.kind != Kind::remainder || level.count <= level.expression.operand, at,
            "STRUCTURED cannot have more children than the divisor");
    const bool is_constant = level.format == LevelFormat::const_offset;
    require(!is_constant || (level.offset >= 0 && level.properties.empty()), at,
            "CONST_OFFSET takes an offset that is not negative, and no property");
    require(
        (is_delta || level.bits == 0) && (is_structured || level.count == 0) &&
            (is_constant || level.offset == 0),
        at,
        "only DELTA takes a count of bits, STRUCTURED one of children, and CONST_OFFSET an offset");
    require(level.format == LevelFormat::range || !level.compact, at, "only RANGE can be compact");
  }

  void check_properties(int at) const {
    const Level& level = levels_[at];
    require(level.format != LevelFormat::range || level.properties.empty(), at,
            "RANGE takes True or False, and no property");
    require(level.format != LevelFormat::var_offset || level.properties.empty(), at,
            "VAR_OFFSET takes no property");
    require((level.is_unique() || !has(level, LevelProperty::unique)) &&
                (level.is_ordered() || !has(level, LevelProperty::ordered)),
            at, "a property cannot be given together with its opposite");
  }

  const Names& names_;
  const std::vector<Level>& levels_;
};

}  // namespace

bool Level::is_unique() const { return !has(*this, LevelProperty::nonunique); }
bool Level::is_ordered() const { return !has(*this, LevelProperty::unordered); }

TensorFormat::TensorFormat(Names dimensions, std::vector<Level> levels, std::string name) {
  Rules(dimensions, levels).check();
  if (name.empty()) name.append("{").append(text_of(levels, dimensions)).append("}");
  parts_ =
      std::make_shared<Parts>(Parts{std::move(dimensions), std::move(levels), std::move(name)});
}

const Names& TensorFormat::dimensions() const { return parts_->dimensions; }
const std::vector<Level>& TensorFormat::levels() const { return parts_->levels; }
const std::string& TensorFormat::name() const { return parts_->name; }

std::string TensorFormat::to_string() const {
  std::string text = "[";
  for (const std::string& name : dimensions())
    text.append(text.size() > 1 ? ", " : "").append(name);
  return text + "] -> (" + text_of(levels(), dimensions()) + ")";
}

bool TensorFormat::is_identity() const {
  return std::ranges::all_of(levels(), [&](const Level& level) {
    return level.expression == Expression::plain(static_cast<int>(&level - levels().data()));
  });
}

bool TensorFormat::is_ordered() const { return std::ranges::all_of(levels(), &Level::is_ordered); }
bool TensorFormat::is_unique() const { return std::ranges::any_of(levels(), &Level::is_unique); }

bool operator==(const TensorFormat& a, const TensorFormat& b) {
  return std::ranges::equal(a.levels(), b.levels(), [](const Level& x, const Level& y) {
    return x.expression == y.expression && x.format == y.format && x.bits == y.bits &&
           x.count == y.count && x.offset == y.offset && x.compact == y.compact &&
           x.is_unique() == y.is_unique() && x.is_ordered() == y.is_ordered();
  });
}

}  // namespace plait::sparse

namespace plait::detail::sparse_ops {

bool is_dense(const TensorFormat& format) {
  return std::ranges::none_of(
      format.levels(), [](const Level& level) { return level.has_pos() || level.has_crd(); });
}

bool is_padded(const TensorFormat& format) {
  if (format.levels().empty()) return true;
  const LevelFormat last = format.levels().back().format;
  return last != LevelFormat::compressed && last != LevelFormat::singleton;
}

}  // namespace plait::detail::sparse_ops
