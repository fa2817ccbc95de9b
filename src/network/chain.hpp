// The parts of a fused chain that the forward and the backward pass share.
#pragma once

#include "conv/problem.hpp"
#include "network/program.hpp"

namespace plait::detail::network {

/// A floating array in another type. It keeps its strides unless they leave large gaps.
Converted converted(const Operation& op, const View& array, DType dtype);

/// An operand as one row, or an absent matrix for -1.
Matrix operand_row(std::span<const View> operands, int number);

BatchNorm batch_norm_of(const Node& node, std::span<const View> operands);

/// Room for a batch norm's coefficients.
SharedArray allocate_coefficients(const Operation& op, const Node& norm);

/// One row of float32 coefficients.
inline const float* coefficient(const Array& coefficients, Coefficient row) {
  return coefficients.data<float>() + row * coefficients.shape()[1];
}

/// A convolution or, if it is `transposed`, its input gradient.
struct ConvProduct {
  const Graph& graph;
  const Node& conv;
  bool tf32;
  bool transposed = false;
  /// Whether an input gradient takes the taps in reverse order.
  bool mirrored = false;
  /// As in conv::ImplicitGemm.
  const int32_t* next = nullptr;
  /// As in conv::cuda::PackJob.
  const float* scale = nullptr;
  int main_channels = 0;

  /// Those of the convolution itself.
  conv::Channels channels(const Operation& op) const;
};

/// Makes the weights of some products ready. A GPU casts and packs them all in a launch or two.
std::vector<ReadyWeights> ready_weights(const Operation& op, std::span<const ConvProduct> products,
                                        std::span<const View> operands);

/// Makes every step's weights and bias ready, and folds the running statistics that it is sure to
/// use. Partners are joined only for a run that `is_inference`.
std::vector<ChainConstants> chain_constants(const Operation& op, const Program& program,
                                            std::span<const View> operands, bool tf32,
                                            bool is_inference);

/// Runs the convolutions of one pass, one after another.
class Convolver {
 public:
  explicit Convolver(const Operation& op) : op_(op) {}

  /// Writes a product and then its epilogue to `output`, which must lie apart from the residual.
  /// The epilogue is applied to each tile's sums before they are stored. On a GPU, an activation
  /// other than a ReLU takes one more pass.
  void run(const ConvProduct& product, const conv::TilesView& tiles, const Array& input,
           const ReadyWeights& weights, const void* bias, const Epilogue& epilogue, Matrix output,
           const conv::Shortcut& shortcut = {});

 private:
  const Operation& op_;
  /// The work counter that the products share.
  Scratch<uint32_t> tickets_;
};

namespace cpu {
/// A product with an epilogue.
void multiply_and_finish(const Operation& op, const conv::ImplicitGemm& product,
                         const Epilogue& epilogue);
}  // namespace cpu

}  // namespace plait::detail::network
