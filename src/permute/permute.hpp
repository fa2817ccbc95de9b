// Permutation for other subjects, and the checks that its entry points share.
#pragma once

#include "core/operation.hpp"
#include "plait/permute.hpp"

namespace plait::detail {

class PlanCache;

/// The factors of the input and of the output's old values.
struct Factors {
  std::complex<double> alpha = 1;
  std::complex<double> beta = 0;
};

/// to[i] = alpha * unary(from[i]) + beta * to[i] for two views of one shape, with any strides, on
/// the operation's device. A permutation is a view with reordered axes. It checks types, factors
/// and overlap, and does not wait. With the defaults and equal types it moves bits.
void copy_elements(const Operation& op, const View& from, const View& to,
                   UnaryOp unary = UnaryOp::identity, const Factors& factors = {});

/// Does only the checks of copy_elements. `target` is the name of `to` in messages.
void expect_copyable(const Operation& op, const View& from, const View& to, const char* target,
                     UnaryOp unary, const Factors& factors);

/// Refuses a view that is read-only, spans too much memory, or may overlap itself.
void expect_writable(const Operation& op, const char* argument, const View& view);

/// Does only the work of copy_elements. Without a cache, it uses the calling thread's own.
void copy_unchecked(const Operation& op, const View& from, const View& to, UnaryOp unary,
                    const Factors& factors, PlanCache* cache = nullptr);

/// Refuses a pair of types, or an operator, that Plait lacks.
void expect_supported(const char* operation, DType from, DType to, UnaryOp unary);

/// Returns values[axes[0]], values[axes[1]] and so on.
Dims reordered(const Dims& values, const Dims& axes);

/// The read-only view whose axis i is axis axes[i] of `view`. `axes` must be a permutation.
View transposed(const View& view, const Dims& axes);

/// For each label of `mode_b`, its place in `mode_a`. Refuses repeated and unmatched labels.
/// With `letters`, messages show labels as characters.
Dims axes_of_modes(const char* operation, const Dims& mode_a, const Dims& mode_b,
                   bool letters = false);

}  // namespace plait::detail
