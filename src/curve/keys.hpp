// The per-device functions behind curve_keys and curve_coordinates.
#pragma once

#include "plait/curves.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::curves {

/// The checked arguments of curve_keys, and the memory of its result.
struct EncodeProblem {
  Clouds cells;
  int depth;
  Curve curve;
  int64_t* keys;
};

/// The checked arguments of curve_coordinates, and the memory of its result.
struct DecodeProblem {
  Integers keys;
  int64_t count;
  int dims;
  int depth;
  Curve curve;
  int32_t* cells;
};

// encode_cells and decode_keys fill a problem's result. With `validate` they wait, and return
// whether every coordinate or key was in range. Without it they return true.
namespace cpu {
bool encode_cells(const Operation& op, const EncodeProblem& problem, bool validate);
bool decode_keys(const Operation& op, const DecodeProblem& problem, bool validate);

/// Encodes rows [begin, end) of one cloud on one thread, and returns whether all were in range.
template <class Isa>
bool encode_range(Isa, const EncodeProblem& problem, int64_t cloud, int64_t begin, int64_t end);
/// Decodes keys [begin, end) on one thread, and returns whether none was negative.
template <class Isa>
bool decode_range(Isa, const DecodeProblem& problem, int64_t begin, int64_t end);

/// Returns the index of the first value that is negative or has more than `bits` bits.
int64_t first_out_of_range(const Operation& op, Integers values, int64_t count, int bits);
}  // namespace cpu

namespace cuda {
bool encode_cells(const Operation& op, const EncodeProblem& problem, bool validate);
bool decode_keys(const Operation& op, const DecodeProblem& problem, bool validate);
int64_t first_out_of_range(const Operation& op, Integers values, int64_t count, int bits);
}  // namespace cuda

}  // namespace plait::detail::curves
