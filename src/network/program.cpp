// Program's checks of operands, and its run without a backward pass.
#include "network/program.hpp"

#include "network/chain.hpp"
#include "network/frame.hpp"

namespace plait::detail::network {

void Program::check_operands(const Operation& op, std::span<const View> operands) const {
  if (operands.size() != graph_.operands.size()) {
    op.fail("the graph has ", graph_.operands.size(), " operands, got ", operands.size());
  }
  for (size_t i = 0; i < operands.size(); ++i) check_operand(op, i, operands[i]);
}

void Program::check_operand(const Operation& op, size_t place, const View& given) const {
  const Operand& wanted = graph_.operands[place];
  op.expect_on_device("the weights", given);
  if (wanted.is_count ? given.dtype() != DType::int64 : !is_floating(given.dtype())) {
    op.fail<TypeError>("operand ", place, " must be ", wanted.is_count ? "int64" : "floating",
                       ", got ", given.dtype());
  }
  if (const Dims shape{std::span(wanted.shape)}; given.shape() != shape) {
    op.fail("operand ", place, " must have shape ", shape, ", got ", given.shape());
  }
  if (given.rank() == 1 && !given.is_contiguous()) {
    op.fail("operand ", place, " is a vector, and must be contiguous");
  }
}

std::vector<ChainConstants> Program::prepare(const Operation& op, std::span<const View> operands,
                                             bool tf32) const {
  check_operands(op, operands);
  return chain_constants(op, *this, operands, tf32, true);
}

Outputs Program::run(const Operation& op, SlabCache& slabs, const Inputs& inputs) const {
  return Frame(op, *this, slabs, inputs).forward(op, inputs);
}

}  // namespace plait::detail::network
