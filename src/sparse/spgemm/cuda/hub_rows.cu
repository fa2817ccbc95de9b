// SpGEMM for hub rows, whose terms the whole GPU shares.
//
// The symbolic phase sets bits in global memory. The numeric phase takes the terms in batches, and
// sorts each by the result's entry, as in the method of Bell, Dalton and Olson: expand, sort and
// compress. The sort is stable, so each entry still gets its terms in ascending k.
#include "sparse/spgemm/cuda/hub_rows.hpp"

#include "primitives/select.hpp"
#include "sparse/convert/entries.hpp"
#include "sparse/spgemm/cuda/hub_terms.cuh"
#include "sparse/spgemm/cuda/sorted_terms.cuh"

namespace plait::detail::sparse_ops::cuda {
namespace {

/// Calls body(entry) for each entry of the hubs' rows in `result`.
template <class Body>
void for_each_hub_entry(const Operation& op, const HubTerms& terms, const BlockRows& result,
                        const Body& body) {
  const int64_t team = ceil_div<int64_t>(spgemm_hub_batch / 16, terms.hubs * warp_size) * warp_size;
  const int64_t* rows = terms.rows;
  for_each(op, terms.hubs * team, [=] __device__(int64_t i) {
    const int64_t row = rows[i / team];
    for (int64_t entry = result.pos[row] + i % team; entry < result.pos[row + 1]; entry += team)
      body(entry);
  });
}

/// Sets the bit of each term's column in its hub's bitmap, of `width` words.
struct MarkColumns {
  IndexArray b_crd;
  uint32_t* words;
  int64_t first_hub;
  int64_t width;
  /// The word that this thread saw last. Without it, all would ask for a narrow bitmap at once.
  const uint32_t* seen_word = nullptr;
  uint32_t seen_bits = 0;

  __device__ void operator()(int64_t /*slot*/, const HubTerm& term) {
    const int64_t column = b_crd[term.b_entry];
    const uint32_t bit = 1U << column % 32;
    uint32_t* word = words + (term.hub - first_hub) * width + column / 32;
    if (word == seen_word && (seen_bits & bit) != 0) return;
    seen_word = word;
    seen_bits = __ldcg(word);
    if ((seen_bits & bit) != 0) return;
    const unsigned lanes = __activemask();
    int is_shared = 0;
    __match_all_sync(lanes, reinterpret_cast<uintptr_t>(word), &is_shared);
    const uint32_t bits = is_shared != 0 ? __reduce_or_sync(lanes, bit) : bit;
    if (is_shared == 0 || lane_id() == lowest_bit(lanes)) atomicOr(word, bits);
    seen_bits |= bits;
  }
  __device__ void skip(int64_t /*slot*/) const {}
};

/// Notes the entries of a mask that have a term.
struct MarkReached {
  HubTerms terms;
  BlockRows mask;
  uint8_t* reached;

  __device__ void operator()(int64_t /*slot*/, const HubTerm& term) const {
    const int64_t entry = terms.place_in(mask, term);
    if (entry < mask.entries) reached[entry] = 1;
  }
  __device__ void skip(int64_t /*slot*/) const {}
};

/// Writes the columns of a SortedTerms, before they are sorted.
struct ExpandTerms {
  HubTerms terms;
  BlockRows result;
  Column a_values;
  Column b_values;
  IntegerSink places;
  void* a;
  void* b;

  __device__ void operator()(int64_t slot, const HubTerm& term) const {
    a_values.copy(term.a_entry, a, slot);
    b_values.copy(term.b_entry, b, slot);
    places.set(slot, terms.place_in(result, term));
  }
  __device__ void skip(int64_t slot) const { places.set(slot, result.entries); }
};

/// Returns the columns of a SortedTerms, for a batch of `count` slots.
std::vector<HeldColumn> sort_batch(const Operation& op, const SpgemmProblem& problem,
                                   const TermBatch& batch, int64_t count, const BlockRows& result,
                                   const Product& product) {
  std::vector<HeldColumn> columns;
  const IntegerSink places = columns.emplace_back(op, index_type_for(result.entries), count).sink();
  void* a = columns.emplace_back(op, product.dtype, count).mutable_data();
  void* b = columns.emplace_back(op, product.dtype, count).mutable_data();
  const HubTerms terms(problem, *problem.hubs);
  for_each_hub_term(op, problem, batch, 0, terms.hubs,
                    ExpandTerms{terms, result, Column::packed(product.values, product.dtype),
                                Column::packed(product.b, product.dtype), places, a, b});
  sort_columns(op, count, columns, 3, {{0, 0, bit_length(result.entries)}});
  return columns;
}

/// Gives a hub's entry the semiring's zero before its terms, and the factor alpha after them.
template <class SemiringOps>
struct FrameSum {
  TypedProduct<SemiringOps> product;
  bool is_summed;

  __device__ void operator()(int64_t entry) const {
    auto& sum = product.c_data()[entry];
    sum = is_summed ? product.fresh(sum) : product.ops.zero();
  }
};

std::vector<int64_t> on_host(const Operation& op, const int64_t* values, int64_t count) {
  std::vector<int64_t> copy(count);
  op.read(copy.data(), values, count * sizeof(int64_t));
  return copy;
}

/// Returns whether blocks would take longer. One block goes through a row's entries again for each
/// window of columns, and all blocks together for each piece of the result.
bool is_worth_sharing(const SpgemmProblem& problem, const std::vector<int64_t>& first_entries,
                      int64_t terms) {
  const int64_t hubs = std::ssize(first_entries) - 1;
  int64_t longest = 0;
  for (int64_t hub = 0; hub < hubs; ++hub)
    longest = max(longest, first_entries[hub + 1] - first_entries[hub]);
  const int64_t windows = (problem.columns - 1) / spgemm_window_columns + 1;
  const int64_t pieces = min(problem.columns, terms / hubs) / spgemm_block_entries;
  const double steps =
      max(static_cast<double>(longest) * windows,
          static_cast<double>(first_entries.back()) * pieces / spgemm_resident_blocks);
  return static_cast<double>(terms) < steps * spgemm_sorted_terms_per_step;
}

}  // namespace

std::optional<HubRows> find_hubs(const Operation& op, const SpgemmProblem& problem) {
  if (min(problem.a.entries, problem.b.count) <= spgemm_hub_entries) return std::nullopt;
  const IndexArray pos = problem.a.pos;
  const Selection chosen = select(
      op, problem.a.count,
      PLAIT_LAMBDA(int64_t row) { return pos[row + 1] - pos[row] > spgemm_hub_entries; });
  const int64_t hubs = chosen.count;
  if (hubs == 0) return std::nullopt;

  HubRows found{op.result(DType::int64, {hubs}), op.result(DType::int64, {hubs + 1}), {}, {}};
  auto* rows = found.rows.mutable_data<int64_t>();
  auto* first_entries = found.first_entries.mutable_data<int64_t>();
  for_each_selected(
      op, chosen, PLAIT_LAMBDA(int64_t hub, int64_t row) {
        rows[hub] = row;
        first_entries[hub] = pos[row + 1] - pos[row];
      });
  exclusive_scan(op, first_entries, hubs + 1);
  const std::vector<int64_t> hub_entries = on_host(op, first_entries, hubs + 1);

  found.first_terms = op.result(DType::int64, {hub_entries.back() + 1});
  auto* first_terms = found.first_terms.mutable_data<int64_t>();
  const HubTerms terms(problem, found);
  for_each(
      op, terms.entries, PLAIT_LAMBDA(int64_t entry) {
        const int64_t k = terms.a.crd[terms.a_entry_of(entry)];
        first_terms[entry] = terms.b.pos[k + 1] - terms.b.pos[k];
      });
  exclusive_scan(op, first_terms, terms.entries + 1);
  const auto memory = op.scratch<int64_t>(hubs + 1);
  int64_t* hub_terms = memory.data();
  for_each(op, hubs + 1, PLAIT_LAMBDA(int64_t hub) { hub_terms[hub] = terms.first_term(hub); });
  found.hub_terms = on_host(op, hub_terms, hubs + 1);
  if (!is_worth_sharing(problem, hub_entries, found.hub_terms.back())) return std::nullopt;
  return found;
}

void find_hub_columns(const Operation& op, const SpgemmProblem& problem, int64_t* counts,
                      const BlockRows& result) {
  const HubTerms terms(problem, *problem.hubs);
  const int64_t width = problem.columns / 32 + 1;
  const int64_t group = clamp<int64_t>(spgemm_hub_batch / width, 1, terms.hubs);
  const auto word_memory = op.scratch<uint32_t>(group * width);
  const auto rank_memory = op.scratch<int64_t>(group * width + 1);
  uint32_t* words = word_memory.data();
  int64_t* ranks = rank_memory.data();
  for (int64_t first = 0; first < terms.hubs; first += group) {
    const int64_t hubs = min(group, terms.hubs - first);
    fill_bytes(op, words, hubs * width * int64_t{sizeof *words});
    for_each_hub_term(op, problem, {}, first, first + hubs,
                      MarkColumns{terms.b.crd, words, first, width});
    for_each(op, hubs * width, PLAIT_LAMBDA(int64_t word) { ranks[word] = popcount(words[word]); });
    exclusive_scan(op, ranks, hubs * width + 1);
    const int64_t* rows = terms.rows + first;
    if (counts != nullptr) {
      for_each(
          op, hubs,
          PLAIT_LAMBDA(int64_t h) { counts[rows[h]] = ranks[(h + 1) * width] - ranks[h * width]; });
      continue;
    }
    for_each(
        op, hubs * width, PLAIT_LAMBDA(int64_t word) {
          const int64_t h = word / width;
          int64_t entry = result.pos[rows[h]] + ranks[word] - ranks[h * width];
          for (uint32_t bits = words[word]; bits != 0; bits &= bits - 1)
            result.crd.set(entry++, (word - h * width) * 32 + lowest_bit(bits));
        });
  }
}

void mark_reached_by_hubs(const Operation& op, const SpgemmProblem& problem, const BlockRows& mask,
                          uint8_t* reached) {
  const HubTerms terms(problem, *problem.hubs);
  for_each_hub_entry(op, terms, mask, PLAIT_LAMBDA(int64_t entry) { reached[entry] = 0; });
  for_each_hub_term(op, problem, {}, 0, terms.hubs, MarkReached{terms, mask, reached});
}

void sum_hub_terms(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
                   const Product& product) {
  const HubTerms terms(problem, *problem.hubs);
  const int64_t total = problem.hubs->hub_terms.back();
  if (total == 0) return;
  // Each batch has a share of every hub, so the long sums of different hubs run side by side.
  TermBatch batch{0, ceil_div<int64_t>(total, spgemm_hub_batch)};
  const auto count = static_cast<int>(batch.first_tile(terms.hubs, total) * TermBatch::tile_terms);
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    for_each_hub_entry(op, terms, result, FrameSum<SemiringOps>{typed, false});
    for (; batch.number < batch.batches; ++batch.number) {
      const std::vector<HeldColumn> held = sort_batch(op, problem, batch, count, result, product);
      const SortedTerms sorted{
          {held[0].data, held[0].size == 8}, held[1].data, held[2].data, count, result.entries};
      launch(op, add_sorted_kernel<SemiringOps>,
             grid_for(ceil_div(count, adding_rounds), spgemm_block_threads), typed, sorted);
    }
    for_each_hub_entry(op, terms, result, FrameSum<SemiringOps>{typed, true});
  });
}

}  // namespace plait::detail::sparse_ops::cuda
