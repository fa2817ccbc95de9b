// What the bindings of the neighbour searches share.
#pragma once

#include <shared_mutex>

#include "plait/knn.hpp"
#include "subjects.hpp"

namespace plait::python {

/// A KnnIndex, with the array library and device of its references, which its queries must share.
struct Index {
  KnnIndex index;
  Origin origin;
  /// `add` holds it alone. Take it without the GIL, which its holder may need in order to allocate.
  std::unique_ptr<std::shared_mutex> mutex = std::make_unique<std::shared_mutex>();
};

/// The options that every search takes, with or without an index. `metric` may be None.
KnnQueryOptions query_options(Call& call, nb::handle metric, bool exclude_self,
                              nb::handle query_batch_dims, nb::handle allowed,
                              nb::handle index_dtype, bool validate);

/// The options of a search that has no index.
KnnOptions search_options(Call& call, const KnnQueryOptions& query, nb::handle algorithm,
                          nb::handle reference_batch_dims);

}  // namespace plait::python
