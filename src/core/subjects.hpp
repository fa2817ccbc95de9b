// The namespace of each subject. Like `detail` itself, each has a `cpu` and a `cuda` inside it, and
// those also see the primitives of their device.
#pragma once

namespace plait::detail {

class Operation;

namespace cpu {}
namespace cuda {}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PLAIT_DECLARE_SUBJECT(subject) \
  namespace subject::cpu {             \
  using namespace detail::cpu;         \
  }                                    \
  namespace subject::cuda {            \
  using namespace detail::cuda;        \
  }

/// Gives an entry point, which lies outside `detail`, the names that its subject's own code sees.
#define PLAIT_USING_SUBJECT(subject)             \
  using namespace ::plait::detail;               \
  using namespace ::plait::detail::subject;      \
  namespace cpu = ::plait::detail::subject::cpu; \
  namespace cuda = ::plait::detail::subject::cuda
// NOLINTEND(bugprone-macro-parentheses)

PLAIT_DECLARE_SUBJECT(conv)        // src/conv
PLAIT_DECLARE_SUBJECT(coords)      // src/coords
PLAIT_DECLARE_SUBJECT(curves)      // src/curve
PLAIT_DECLARE_SUBJECT(neighbors)   // src/knn
PLAIT_DECLARE_SUBJECT(network)     // src/network
PLAIT_DECLARE_SUBJECT(pooling)     // src/pooling
PLAIT_DECLARE_SUBJECT(som)         // src/embedsom
PLAIT_DECLARE_SUBJECT(sparse_ops)  // src/sparse
#undef PLAIT_DECLARE_SUBJECT

}  // namespace plait::detail
