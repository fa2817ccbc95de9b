// Checked problems of curve_keys and curve_coordinates.
#pragma once

#include "plait/curves.hpp"
#include "primitives/rows.hpp"

namespace plait::detail::curves {

struct EncodeProblem {
  Clouds cells;
  int depth;
  Curve curve;
  int64_t* keys;
};

struct DecodeProblem {
  Integers keys;
  int64_t count;
  int dims;
  int depth;
  Curve curve;
  int32_t* cells;
};

// With `validate`, these wait and say whether every coordinate or key was in range.
namespace cpu {
bool encode_cells(const Operation& op, const EncodeProblem& problem, bool validate);
bool decode_keys(const Operation& op, const DecodeProblem& problem, bool validate);

/// Rows [begin, end) of one cloud, on one thread.
template <class Isa>
bool encode_range(Isa, const EncodeProblem& problem, int64_t cloud, int64_t begin, int64_t end);
template <class Isa>
bool decode_range(Isa, const DecodeProblem& problem, int64_t begin, int64_t end);

/// The place of the first value that is negative or has more than `bits` bits.
int64_t first_out_of_range(const Operation& op, Integers values, int64_t count, int bits);
}  // namespace cpu

namespace cuda {
bool encode_cells(const Operation& op, const EncodeProblem& problem, bool validate);
bool decode_keys(const Operation& op, const DecodeProblem& problem, bool validate);
int64_t first_out_of_range(const Operation& op, Integers values, int64_t count, int bits);
}  // namespace cuda

}  // namespace plait::detail::curves
