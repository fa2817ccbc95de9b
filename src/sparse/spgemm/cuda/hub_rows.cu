// SpGEMM for hub rows, in which a thread owns a term.
//
// The symbolic phase sets bits in global memory. The numeric phase takes the terms in batches, and
// sorts each by the result's entry, as in the method of Bell, Dalton and Olson: expand, sort and
// compress. The sort is stable, so each entry still gets its terms in ascending k.
#include "sparse/spgemm/cuda/hub_rows.hpp"

#include "primitives/select.hpp"
#include "sparse/convert/entries.hpp"
#include "sparse/matmul/cuda/grid.cuh"
#include "sparse/matmul/cuda/shuffle.cuh"
#include "sparse/matmul/semirings.hpp"
#include "sparse/spgemm/tuning.hpp"

namespace plait::detail::sparse_ops::cuda {
namespace {

/// Finds a term from its number.
struct HubTerms {
  struct Term {
    int64_t hub;
    int64_t a_entry;
    int64_t b_entry;
  };

  BlockRows a;
  BlockRows b;
  const int64_t* rows;
  const int64_t* first_entries;
  const int64_t* first_terms;
  int64_t hubs;
  int64_t entries;

  HubTerms(const SpgemmProblem& problem, const HubRows& found)
      : a(problem.a),
        b(problem.b),
        rows(found.rows.data<int64_t>()),
        first_entries(found.first_entries.data<int64_t>()),
        first_terms(found.first_terms.data<int64_t>()),
        hubs(found.rows.size()),
        entries(found.first_terms.size() - 1) {}

  /// Returns the first term of one of the hubs' entries.
  PLAIT_INLINE Term of_entry(int64_t entry) const {
    const auto has_begun = [&](int64_t hub) { return first_entries[hub] <= entry; };
    const int64_t hub = last_where<int64_t>(0, hubs - 1, has_begun);
    const int64_t a_entry = a.pos[rows[hub]] + (entry - first_entries[hub]);
    return {hub, a_entry, b.pos[a.crd[a_entry]]};
  }

  PLAIT_INLINE Term operator[](int64_t number) const {
    const auto has_begun = [&](int64_t entry) { return first_terms[entry] <= number; };
    const int64_t entry = last_where<int64_t>(0, entries - 1, has_begun);
    Term term = of_entry(entry);
    term.b_entry += number - first_terms[entry];
    return term;
  }

  /// Returns the entry of `result` that a term adds to, or `result.entries` if it has none.
  PLAIT_INLINE int64_t place_in(const BlockRows& result, const Term& term) const {
    const int64_t column = b.crd[term.b_entry];
    const int64_t end = result.pos[rows[term.hub] + 1];
    const int64_t entry = result.crd.first_above(result.pos[rows[term.hub]], end, column - 1);
    return entry < end && result.crd[entry] == column ? entry : result.entries;
  }
};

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

/// A batch of terms, sorted by the entries that they add to.
struct SortedTerms {
  Integers places;
  const void* a;
  const void* b;
  int count;
  /// The place of a term that adds to no entry.
  int64_t nowhere;

  __device__ bool adds_to(int term, int64_t place) const {
    return term < count && places[term] == place;
  }
};

/// A warp adds the terms of one place, from `first` on. Its lanes load them together.
template <class SemiringOps, class T>
__device__ T add_together(const SemiringOps& ops, const SortedTerms& terms, int first,
                          int64_t place, T sum) {
  constexpr int each = 64 / max<int>(sizeof(T), 8);
  for (;; first += each * warp_size) {
    T a[each];
    T b[each];
    int64_t places[each];
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int term = first + i * warp_size + lane_id();
      places[i] = terms.places[min(term, terms.count - 1)];
      a[i] = static_cast<const T*>(terms.a)[min(term, terms.count - 1)];
      b[i] = static_cast<const T*>(terms.b)[min(term, terms.count - 1)];
    }
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const bool adds = places[i] == place && first + i * warp_size + lane_id() < terms.count;
      const int lanes = popcount(__ballot_sync(all_lanes, adds));
      if (lanes < warp_size) {
#pragma unroll 1
        for (int lane = 0; lane < lanes; ++lane)
          sum = ops.step(sum, from_lane(a[i], lane), from_lane(b[i], lane));
        return sum;
      }
#pragma unroll 16
      for (int lane = 0; lane < warp_size; ++lane)
        sum = ops.step(sum, from_lane(a[i], lane), from_lane(b[i], lane));
    }
  }
}

/// The thread of a place's first term adds its terms to c. The warp helps if they are many.
template <class SemiringOps>
__global__ void add_sorted_kernel(const __grid_constant__ TypedProduct<SemiringOps> product,
                                  const __grid_constant__ SortedTerms terms) {
  using T = typename SemiringOps::Value;
  auto term = static_cast<int>(global_thread());
  const int64_t place = term < terms.count ? terms.places[term] : terms.nowhere;
  const bool is_first = place != terms.nowhere && (term == 0 || terms.places[term - 1] != place);
  T sum = is_first ? product.c_data()[place] : product.ops.zero();
  for (int done = 0; is_first && done < warp_size && terms.adds_to(term, place); ++done, ++term) {
    sum = product.ops.step(sum, static_cast<const T*>(terms.a)[term],
                           static_cast<const T*>(terms.b)[term]);
  }
  for (unsigned left = __ballot_sync(all_lanes, is_first && terms.adds_to(term, place)); left != 0;
       left &= left - 1) {
    const int lane = lowest_bit(left);
    const T whole = add_together(product.ops, terms, from_lane(term, lane), from_lane(place, lane),
                                 from_lane(sum, lane));
    if (lane_id() == lane) sum = whole;
  }
  if (is_first) product.c_data()[place] = sum;
}

/// Returns the columns of a SortedTerms, for `count` terms from `first` on.
std::vector<HeldColumn> sort_batch(const Operation& op, const HubTerms& terms, int64_t first,
                                   int64_t count, const BlockRows& result, const Product& product) {
  std::vector<HeldColumn> columns;
  const IntegerSink places = columns.emplace_back(op, index_type_for(result.entries), count).sink();
  void* a = columns.emplace_back(op, product.dtype, count).mutable_data();
  void* b = columns.emplace_back(op, product.dtype, count).mutable_data();
  const Column a_values = Column::packed(product.values, product.dtype);
  const Column b_values = Column::packed(product.b, product.dtype);
  for_each(
      op, count, PLAIT_LAMBDA(int64_t i) {
        const HubTerms::Term term = terms[first + i];
        places.set(i, terms.place_in(result, term));
        a_values.copy(term.a_entry, a, i);
        b_values.copy(term.b_entry, b, i);
      });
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
        const HubTerms::Term first = terms.of_entry(entry);
        first_terms[entry] = terms.b.pos[terms.a.crd[first.a_entry] + 1] - first.b_entry;
      });
  exclusive_scan(op, first_terms, terms.entries + 1);
  const auto memory = op.scratch<int64_t>(hubs + 1);
  int64_t* hub_terms = memory.data();
  for_each(
      op, hubs + 1,
      PLAIT_LAMBDA(int64_t hub) { hub_terms[hub] = first_terms[first_entries[hub]]; });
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
    const int64_t first_term = problem.hubs->hub_terms[first];
    fill_bytes(op, words, hubs * width * int64_t{sizeof *words});
    for_each(op, problem.hubs->hub_terms[first + hubs] - first_term, [=] __device__(int64_t i) {
      const HubTerms::Term term = terms[first_term + i];
      const int64_t column = terms.b.crd[term.b_entry];
      uint32_t* word = words + (term.hub - first) * width + column / 32;
      if ((__ldcg(word) >> column % 32 & 1) == 0) atomicOr(word, 1U << column % 32);
    });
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
  for_each(
      op, problem.hubs->hub_terms.back(), PLAIT_LAMBDA(int64_t number) {
        const int64_t entry = terms.place_in(mask, terms[number]);
        if (entry < mask.entries) reached[entry] = 1;
      });
}

void sum_hub_terms(const Operation& op, const SpgemmProblem& problem, const BlockRows& result,
                   const Product& product) {
  const HubTerms terms(problem, *problem.hubs);
  const int64_t total = problem.hubs->hub_terms.back();
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    for_each_hub_entry(op, terms, result, FrameSum<SemiringOps>{typed, false});
    for (int64_t first = 0; first < total; first += spgemm_hub_batch) {
      const auto count = static_cast<int>(min<int64_t>(total - first, spgemm_hub_batch));
      const std::vector<HeldColumn> batch = sort_batch(op, terms, first, count, result, product);
      const SortedTerms sorted{
          {batch[0].data, batch[0].size == 8}, batch[1].data, batch[2].data, count, result.entries};
      launch(op, add_sorted_kernel<SemiringOps>, grid_for(count, spgemm_block_threads), typed,
             sorted);
    }
    for_each_hub_entry(op, terms, result, FrameSum<SemiringOps>{typed, true});
  });
}

}  // namespace plait::detail::sparse_ops::cuda
