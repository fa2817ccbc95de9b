// Prepares the operands of a fused chain, and runs its convolution.
#include "network/chain.hpp"

#include <map>
#include <tuple>

#include "conv/cuda/kernels.hpp"
#include "primitives/copy.hpp"

namespace plait::detail::network {
namespace {

/// A product without its rows.
conv::ImplicitGemm outline_of(const Operation& op, const ConvProduct& product) {
  const conv::Channels own = product.channels(op);
  conv::ImplicitGemm gemm{};
  gemm.tiles.taps = static_cast<int>(product.graph.operands[product.conv.weight].shape[0]);
  gemm.next = product.next;
  gemm.dtype = product.conv.dtype;
  gemm.tf32 = product.tf32;
  gemm.channels = product.transposed ? conv::Channels{own.groups, own.out, own.in} : own;
  return gemm;
}

conv::Weights weights_of(const Operation& op, const ConvProduct& product, const View& weights) {
  const conv::Channels channels = product.channels(op);
  return product.transposed ? conv::transposed_weights_of(weights, channels, product.mirrored)
                            : conv::weights_of(weights, channels);
}

#if PLAIT_HAS_CUDA
/// Packs the weights of the products that take them. Those of a reused layer are packed once.
void pack_weights(const Operation& op, std::span<const ConvProduct> products,
                  std::span<const View> operands, std::span<ReadyWeights> ready) {
  std::vector<conv::cuda::PackJob> jobs;
  std::vector<Array> copies;
  std::map<std::tuple<int, DType, int64_t, bool, const float*>, size_t> known;
  std::vector<size_t> job_of(products.size(), SIZE_MAX);
  for (size_t i = 0; i < products.size(); ++i) {
    const Node& conv = products[i].conv;
    conv::ImplicitGemm gemm = outline_of(op, products[i]);
    if (!conv::cuda::takes_packed_weights(op, gemm)) continue;
    const auto [entry, is_new] = known.try_emplace(
        {conv.weight, conv.dtype, conv.groups, products[i].mirrored, products[i].scale},
        jobs.size());
    job_of[i] = entry->second;
    if (!is_new) continue;
    const View& given = operands[conv.weight];
    const bool rounds = given.dtype() == DType::float32 && size_of(conv.dtype) == 2;
    Converted source = converted(op, given, rounds ? given.dtype() : conv.dtype);
    gemm.weights = weights_of(op, products[i], source.view);
    gemm.rounds_weights = rounds;
    jobs.push_back({gemm, products[i].scale, products[i].main_channels});
    if (source.copy.size() > 0) copies.push_back(std::move(source.copy));
  }
  std::vector<SharedArray> packed;
  for (Array& array : conv::cuda::pack_weights(op, jobs)) {
    packed.push_back(std::make_shared<Array>(std::move(array)));
  }
  for (size_t i = 0; i < products.size(); ++i) {
    if (job_of[i] < packed.size()) ready[i].packed = packed[job_of[i]];
  }
}

/// Joins the partners whose norms are folded, and whose kernel can take a shortcut.
void join_partners(const Operation& op, const Program& program, std::span<ChainConstants> constants,
                   std::span<ConvProduct> products, std::span<const size_t> product_of) {
  const std::vector<Step>& steps = program.schedule().steps;
  for (int i = 0; i < std::ssize(steps); ++i) {
    const int other = steps[i].partner;
    if (other < i || !constants[i].coefficients || !constants[other].coefficients) continue;
    const bool is_first =
        program.graph().maps[products[product_of[i]].conv.map].rule.offsets.empty();
    ConvProduct& shortcut = products[product_of[is_first ? i : other]];
    const conv::ImplicitGemm main = outline_of(op, products[product_of[is_first ? other : i]]);
    if (!conv::cuda::takes_shortcut(op, main, shortcut.channels(op).in)) continue;
    shortcut.main_channels = main.channels.in;
    constants[is_first ? i : other].is_shortcut = true;
    for (const int step : {i, other}) {
      constants[step].is_joined = true;
      products[product_of[step]].scale = coefficient(*constants[step].coefficients, norm_scale);
    }
  }
}
#endif

bool is_aligned(const Matrix& matrix) {
  return reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0;
}

/// Moves what a GPU's kernel can do of an epilogue into the product, and returns the rest.
Epilogue fuse(conv::ImplicitGemm& gemm, const Epilogue& epilogue) {
  const Matrix& coefficients = epilogue.coefficients;
  const Matrix& residual = epilogue.residual;
  const Function function = epilogue.activation.function;
  const bool suits =
      (coefficients.data == nullptr || coefficients.dtype == precision_of(gemm.dtype)) &&
      (residual.data == nullptr || residual.dtype == gemm.dtype) && is_aligned(coefficients) &&
      is_aligned(residual);
  if (!suits || !conv::cuda::takes_epilogue(gemm)) return epilogue;
  gemm.epilogue = {coefficients.from_channel(norm_scale * coefficients.stride).data,
                   coefficients.from_channel(norm_shift * coefficients.stride).data, residual.data,
                   function == Function::relu};
  return {.activation = function == Function::relu ? Activation{} : epilogue.activation};
}

bool is_empty(const Epilogue& epilogue) {
  return epilogue.coefficients.data == nullptr && epilogue.residual.data == nullptr &&
         epilogue.activation.function == Function::identity;
}

}  // namespace

Converted converted(const Operation& op, const View& array, DType dtype) {
  if (array.dtype() == dtype) return {array};
  int64_t extent = 1;
  bool keeps_strides = true;
  for (int axis = 0; axis < array.rank(); ++axis) {
    extent += (array.shape()[axis] - 1) * array.strides()[axis];
    keeps_strides &= array.strides()[axis] >= 0;
  }
  if (!keeps_strides || extent > array.size()) {
    return converted(op, Array::copy_of(op.context(), array), dtype);
  }
  Array copy = op.result(dtype, {extent});  // the memory is converted as it lies
  PLAIT_ON_DEVICE(copy_rows, op, RowCopy::flat(extent, array.data(), array.dtype(), copy));
  const View view(copy.data(), dtype, array.shape(), array.strides(), op.device());
  return {view, std::move(copy)};
}

Matrix operand_row(std::span<const View> operands, int number) {
  return number < 0 ? Matrix{} : Matrix::of(operands[number]);
}

BatchNorm batch_norm_of(const Node& node, std::span<const View> operands) {
  return {operand_row(operands, node.weight),
          operand_row(operands, node.bias),
          operand_row(operands, node.running_mean),
          operand_row(operands, node.running_variance),
          static_cast<int64_t*>(operand_row(operands, node.batches).data),
          node.epsilon,
          node.momentum};
}

SharedArray allocate_coefficients(const Operation& op, const Node& norm) {
  return std::make_shared<Array>(
      op.result(precision_of(norm.dtype), {norm_coefficients, norm.channels}));
}

conv::Channels ConvProduct::channels(const Operation& op) const {
  return conv::channels_of(op, graph.nodes[conv.inputs[0]].channels, conv.channels, conv.groups);
}

std::vector<ReadyWeights> ready_weights(const Operation& op, std::span<const ConvProduct> products,
                                        std::span<const View> operands) {
  std::vector<ReadyWeights> ready(products.size());
#if PLAIT_HAS_CUDA
  if (op.device().is_cuda()) pack_weights(op, products, operands, ready);
#endif
  for (size_t i = 0; i < products.size(); ++i) {
    const Node& conv = products[i].conv;
    if (ready[i].packed) continue;
    ready[i].plain = std::make_unique<Converted>(converted(op, operands[conv.weight], conv.dtype));
  }
  return ready;
}

std::vector<ChainConstants> chain_constants(const Operation& op, const Program& program,
                                            std::span<const View> operands, bool tf32,
                                            [[maybe_unused]] bool is_inference) {
  const Graph& graph = program.graph();
  const std::vector<Step>& steps = program.schedule().steps;
  std::vector<ChainConstants> constants(steps.size());
  std::vector<ConvProduct> products;
  std::vector<size_t> product_of(steps.size());
  std::vector<VectorCast> casts;
  std::vector<Fold> folds;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].conv >= 0) {
      const Node& conv = graph.nodes[steps[i].conv];
      product_of[i] = products.size();
      products.push_back({graph, conv, tf32});
      if (conv.bias >= 0) constants[i].bias = operands[conv.bias].data();
      if (conv.bias >= 0 && operands[conv.bias].dtype() != conv.dtype) {
        constants[i].bias_copy = std::make_shared<Array>(op.result(conv.dtype, {conv.channels}));
        constants[i].bias = constants[i].bias_copy->data();
        casts.push_back(
            {conv.channels, Matrix::of(operands[conv.bias]), Matrix::of(*constants[i].bias_copy)});
      }
    }
    if (steps[i].norm < 0) continue;
    const Node& norm = graph.nodes[steps[i].norm];
    if (norm.training || graph.operands[norm.running_mean].is_written ||
        graph.operands[norm.running_variance].is_written) {
      continue;
    }
    constants[i].coefficients = allocate_coefficients(op, norm);
    folds.push_back(
        {norm.channels, batch_norm_of(norm, operands), Matrix::of(*constants[i].coefficients)});
  }
  PLAIT_ON_DEVICE(cast_vectors, op, casts);
  PLAIT_ON_DEVICE(running_coefficients, op, folds);
#if PLAIT_HAS_CUDA
  if (is_inference && op.device().is_cuda())
    join_partners(op, program, constants, products, product_of);
#endif
  std::vector<ReadyWeights> weights = ready_weights(op, products, operands);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].conv >= 0) constants[i].weights = std::move(weights[product_of[i]]);
  }
  return constants;
}

void Convolver::run(const ConvProduct& product, const conv::TilesView& tiles, const Array& input,
                    const ReadyWeights& weights, const void* bias, const Epilogue& epilogue,
                    Matrix output, const conv::Shortcut& shortcut) {
  conv::ImplicitGemm gemm = outline_of(op_, product);
  const Shape shape{tiles.rows, gemm.channels.all_out()};
  if (shape.rows == 0 || shape.channels == 0) return;
  gemm.tiles = tiles;
  gemm.input = input.data();
  gemm.input_rows = input.shape()[0];
  gemm.bias = bias;
  gemm.shortcut = shortcut;
  gemm.output = output.data;
  gemm.output_gap = output.stride - shape.channels;
  if (weights.packed) {
    if (tickets_.data() == nullptr) {
      const uint32_t zero = 0;
      tickets_ = op_.scratch<uint32_t>(1);
      cuda::upload(op_.name(), op_.stream(), tickets_.data(), &zero, sizeof zero);
    }
    gemm.packed_weights = weights.packed->data();
    gemm.tickets = tickets_.data();
  } else {
    gemm.weights = weights_of(op_, product, weights.plain->view);
  }
  if (!op_.device().is_cuda() && !is_empty(epilogue)) {
    return cpu::multiply_and_finish(op_, gemm, epilogue);
  }
  const Epilogue rest = fuse(gemm, epilogue);
  {
    PLAIT_USING_SUBJECT(conv);
    PLAIT_ON_DEVICE(multiply, op_, gemm);
  }
  if (!is_empty(rest)) PLAIT_ON_DEVICE(apply_epilogue, op_, shape, output, rest, output);
}

}  // namespace plait::detail::network
