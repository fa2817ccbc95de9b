// The parts of a fused chain that the forward and the backward pass share.
#pragma once

#include "network/program.hpp"
#include "plait/convolution.hpp"

namespace plait::detail::network {

/// A floating array in another type. It keeps its strides unless they leave large gaps.
Converted converted(const Operation& op, const View& array, DType dtype);

/// An operand as one row, or an absent matrix for -1.
Matrix operand_row(std::span<const View> operands, int number);

BatchNorm batch_norm_of(const Node& node, std::span<const View> operands);

/// Room for a batch norm's coefficients.
Array allocate_coefficients(const Operation& op, const Node& norm);

/// Converts a step's weights and, with `running`, folds its norm's running statistics.
ChainConstants chain_constants(const Operation& op, const Graph& graph, const Step& step,
                               std::span<const View> operands, bool running);

/// A convolution and then an epilogue. The CPU applies that to each tile's sums before it stores
/// them, and a GPU in one more pass.
Array convolve_and_finish(const Operation& op, const View& features, const View& weights,
                          const ConvPlan& plan, const ConvOptions& options,
                          const Epilogue& epilogue);

namespace cpu {
/// The CPU's half of convolve_and_finish.
Array convolve_and_finish(const Operation& op, const View& features, const View& weights,
                          const ConvPlan& plan, const ConvOptions& options,
                          const Epilogue& epilogue);
}  // namespace cpu

}  // namespace plait::detail::network
