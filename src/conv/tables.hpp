// What a ConvPlan holds: the map in tiles and, once a gradient has asked, its hits or its inverse.
#pragma once

#include <mutex>

#include "conv/inverse.hpp"
#include "plait/convolution.hpp"

namespace plait::detail::conv {

class ConvTables {
 public:
  ConvTables(const Context& context, Tiles forward, int64_t sources)
      : context_(context), forward_(std::move(forward)), sources_(sources) {}

  static const ConvTables& of(const ConvPlan& plan);
  /// Returns the plan's tables, and refuses a plan from another device than the operation's.
  static const ConvTables& of(const Operation& op, const ConvPlan& plan);

  Device device() const { return context_.device(); }
  int64_t sources() const { return sources_; }
  const TilesView& forward() const { return forward_.view; }
  /// Returns the inverse. The first call builds it, on its own stream but from the plan's
  /// allocator.
  const Inverse& inverse(const Operation& op) const;
  /// Returns the hits, which it lists in the same way unless the inverse has them.
  const HitsView& hits(const Operation& op) const;

 private:
  Context context_;
  Tiles forward_;
  int64_t sources_;
  mutable std::mutex mutex_;
  mutable std::optional<Inverse> inverse_;
  mutable std::optional<HitLists> lists_;
  mutable HitsView hits_{};
};

}  // namespace plait::detail::conv
