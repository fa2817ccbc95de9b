// The CPU's SpMV and SpMM kernels for CSR, BSR and DIA. Each call computes one task's rows.
#include "sparse/matmul/cpu/spmm.hpp"

#include "primitives/cpu/isa.hpp"
#include "primitives/cpu/vector.hpp"
#include "sparse/matmul/semirings.hpp"

#include "sparse/tuning.hpp"

namespace plait::detail::sparse_ops::cpu {
namespace {

/// The width of the vectors that run along a line of a block, which is the same for every
/// instruction set.
constexpr int line_bytes = 16;

/// Where a row's sums go: into c, or into `part`, a task's head or tail, if that is set.
template <class SemiringOps>
struct Sink {
  using T = typename SemiringOps::Value;
  const TypedProduct<SemiringOps>& product;
  T* part;
  int64_t first;

  PLAIT_INLINE void put(int64_t slot, const T* sums, int64_t count) const {
    if (part != nullptr) {
      for (int64_t i = 0; i < count; ++i) part[slot + i] = sums[i];
    } else if (product.reads_c) {
      T* c = product.c_data() + first + slot;
      for (int64_t i = 0; i < count; ++i) c[i] = product.updated(sums[i], c[i]);
    } else {
      T* c = product.c_data() + first + slot;
      for (int64_t i = 0; i < count; ++i) c[i] = product.fresh(sums[i]);
    }
  }
};

/// Computes one row of c, a panel of columns at a time. terms(b, f) calls f(value, column) for each
/// entry of the row of `a`.
template <class SemiringOps, class Terms>
void sum_panels(const Sink<SemiringOps>& sink, int64_t slot, const Terms& terms) {
  using T = typename SemiringOps::Value;
  constexpr int64_t panel = panel_bytes / sizeof(T);
  const TypedProduct<SemiringOps>& product = sink.product;
  const SemiringOps ops = product.ops;
  const int64_t columns = product.columns;
  const auto sum_panel = [&](int64_t first, auto width) {
    T sums[panel];
    for (int64_t i = 0; i < width; ++i) sums[i] = ops.zero();
    const T* b = product.b_data() + first;
    terms(b, [&](T a, int64_t column) {
      for (int64_t i = 0; i < width; ++i) sums[i] = ops.step(sums[i], a, b[column * columns + i]);
    });
    sink.put(slot + first, sums, width);
  };
  int64_t first = 0;
  if constexpr (is_common_semiring<SemiringOps>) {  // with a constant width, the sums stay in
                                                    // registers
    for (; first + panel <= columns; first += panel) {
      sum_panel(first, std::integral_constant<int64_t, panel>{});
    }
  }
  for (; first < columns; first += panel) sum_panel(first, min(panel, columns - first));
}

/// CSR SpMM for the entries of one row.
template <class SemiringOps>
[[gnu::noinline]] void sum_entries(const Sink<SemiringOps>& sink, const BlockRows& rows,
                                   int64_t begin, int64_t end) {
  const TypedProduct<SemiringOps>& product = sink.product;
  const int64_t reach = min<int64_t>(panel_bytes, product.columns * sizeof(*sink.part));
  sum_panels(sink, 0, [&](const auto* b, const auto& add) {
    for (int64_t entry = begin; entry < end; ++entry) {
      const int64_t later = rows.crd[min(entry + prefetch_entries, rows.entries - 1)];
      for (int64_t byte = 0; byte < reach; byte += 64) {
        __builtin_prefetch(reinterpret_cast<const char*>(b + later * product.columns) + byte);
      }
      const auto a = product.a_data()[entry];
      if (!product.is_absent(a)) add(a, rows.crd[entry]);
    }
  });
}

/// BSR SpMV for `Lines` lines of one row of blocks. A line is one row within a block. The blocks
/// are row-major, and their lines are whole short vectors.
template <int Lines, class T>
void sum_lines(const Sink<PlusTimes<T>>& sink, const BlockRows& rows, int64_t line, int64_t begin,
               int64_t end) {
  using Short = Vector<T, line_bytes>;
  constexpr int64_t size = line_bytes / sizeof(T);
  const int64_t width = rows.width;
  Short parts[Lines] = {};
  for (int64_t entry = begin; entry < end; ++entry) {
    const T* values = sink.product.a_data() + (entry * rows.height + line) * width;
    const T* b = sink.product.b_data() + rows.crd[entry] * width;
    for (int64_t j = 0; j < width; j += size) {
      Short gathered;
      memcpy(&gathered, b + j, sizeof gathered);
      for (int i = 0; i < Lines; ++i) {
        Short a;
        memcpy(&a, values + i * width + j, sizeof a);
        parts[i] += a * (a == 0 ? Short{} : gathered);
      }
    }
  }
  T sums[Lines] = {};
  for (int i = 0; i < Lines * size; ++i) sums[i / size] += parts[i / size][i % size];
  sink.put(line, sums, Lines);
}

/// BSR SpMV or SpMM for one row of blocks, of any shape and layout.
template <class SemiringOps>
[[gnu::noinline]] void sum_blocks(const Sink<SemiringOps>& sink, const BlockRows& rows, int64_t row,
                                  int64_t begin, int64_t end) {
  using T = typename SemiringOps::Value;
  const TypedProduct<SemiringOps>& product = sink.product;
  const SemiringOps ops = product.ops;
  const int64_t step = rows.column_major ? rows.height : 1;
  const int64_t lines = min(rows.height, product.rows - row * rows.height);
  int64_t line = 0;
  if constexpr (is_common_semiring<SemiringOps>) {
    if (product.columns == 1 && !rows.column_major && rows.width * sizeof(T) % line_bytes == 0 &&
        product.inner % rows.width == 0) {
      for (; line + 4 <= lines; line += 4) sum_lines<4>(sink, rows, line, begin, end);
      for (; line < lines; ++line) sum_lines<1>(sink, rows, line, begin, end);
    }
  }
  for (; line < lines; ++line) {
    const T* values = product.a_data() + line * (rows.column_major ? 1 : rows.width);
    const auto block_terms = [&](int64_t entry, const auto& add) {
      const int64_t first = rows.crd[entry] * rows.width;
      const int64_t width = min(rows.width, product.inner - first);
      const T* block = values + entry * rows.height * rows.width;
#pragma GCC unroll 1
      for (int64_t j = 0; j < width; ++j) {
        if (!equals_zero(block[j * step])) add(block[j * step], first + j);
      }
    };
    if (product.columns > 1) {
      sum_panels(sink, line * product.columns, [&](const T*, const auto& add) {
        for (int64_t entry = begin; entry < end; ++entry) block_terms(entry, add);
      });
      continue;
    }
    T sum = ops.zero();
    for (int64_t entry = begin; entry < end; ++entry) {
      T part = ops.zero();
      block_terms(entry, [&](T a, int64_t j) { part = ops.step(part, a, product.b_data()[j]); });
      sum = ops.add(sum, part);
    }
    sink.put(line, &sum, 1);
  }
}

/// Calls sum(sink, row, begin, end) on each row's entries between the cursors.
template <class SemiringOps, class Sum, class T = typename SemiringOps::Value>
PLAIT_INLINE void walk(const TypedProduct<SemiringOps>& product, const BlockRows& rows,
                       RowCursor from, RowCursor to, T* head, T* tail, const Sum& sum) {
  const int64_t span = rows.height * product.columns;
  const int64_t last = min(to.row, rows.count - 1);
  for (int64_t row = from.row, begin = from.entry; row <= last; ++row) {
    const int64_t end = row == to.row ? to.entry : rows.pos[row + 1];
    T* part = row == to.row ? tail : row == from.row ? head : nullptr;
    sum(Sink<SemiringOps>{product, part, row * span}, row, begin, end);
    begin = end;
  }
}

/// CSR SpMV between the cursors. It uses plain loads, since gather instructions are slower here.
template <bool Padded, class SemiringOps, class Columns, class T = typename SemiringOps::Value>
[[gnu::noinline]] void spmv_part(const TypedProduct<SemiringOps> product, const BlockRows rows,
                                 Columns crd, RowCursor from, RowCursor to, T* head, T* tail) {
  const SemiringOps ops = product.ops;
  const T* a = product.a_data();
  const T* b = product.b_data();
  const auto step = [&](T sum, int64_t entry) {
    if (Padded && product.is_absent(a[entry])) return sum;
    return ops.step(sum, a[entry], b[crd[entry]]);
  };
  walk(product, rows, from, to, head, tail,
       [&](const Sink<SemiringOps>& sink, int64_t, int64_t entry, int64_t end) {
         T even = ops.zero();
         T odd = ops.zero();
         for (; entry + 1 < end; entry += 2) {
           even = step(even, entry);
           odd = step(odd, entry + 1);
           asm("" : "+r"(entry));  // keeps the loop scalar
         }
         const T sum = ops.add(entry < end ? step(even, entry) : even, odd);
         sink.put(0, &sum, 1);
       });
}

template <class SemiringOps, class T = typename SemiringOps::Value>
void row_part(const TypedProduct<SemiringOps>& product, const BlockRows& rows, RowCursor from,
              RowCursor to, T* head, T* tail) {
  if (product.columns > 1 || !rows.is_plain()) {
    return walk(product, rows, from, to, head, tail,
                [&](const Sink<SemiringOps>& sink, int64_t row, int64_t begin, int64_t end) {
                  if (rows.is_plain()) return sum_entries(sink, rows, begin, end);
                  sum_blocks(sink, rows, row, begin, end);
                });
  }
  if constexpr (is_common_semiring<SemiringOps>) {
    const auto with = [&]<class Index>(Index) {
      spmv_part<false>(product, rows, static_cast<const Index*>(rows.crd.data), from, to, head,
                       tail);
    };
    if (!product.padded) return rows.crd.wide ? with(int64_t{}) : with(int32_t{});
  }
  spmv_part<true>(product, rows, rows.crd, from, to, head, tail);
}

/// DIA SpMV or SpMM for a range of rows.
template <class SemiringOps>
void diagonal_part(const TypedProduct<SemiringOps>& product, const Diagonals& diagonals,
                   const int64_t* origins, int64_t begin, int64_t end) {
  using T = typename SemiringOps::Value;
  const SemiringOps ops = product.ops;
  const Sink<SemiringOps> sink{product, nullptr, 0};
  if (product.columns > 1 || diagonals.row_sign < 0) {
    for (int64_t row = begin; row < end; ++row) {
      sum_panels(sink, row * product.columns, [&](const T*, const auto& add) {
        for (int64_t i = 0; i < diagonals.count; ++i) {
          const int64_t column =
              diagonals.row_sign * row + diagonals.offset_sign * diagonals.offsets[i];
          if (column < 0 || column >= product.inner) continue;
          const T a = product.a_data()[origins[i] + (diagonals.by_row ? row : column)];
          if (!equals_zero(a)) add(a, column);
        }
      });
    }
    return;
  }
  T sums[diagonal_part_rows];
  for (int64_t i = 0; i < end - begin; ++i) sums[i] = ops.zero();
  for (int64_t i = 0; i < diagonals.count; ++i) {
    const int64_t shift = diagonals.offset_sign * diagonals.offsets[i];
    const int64_t first = max(begin, -shift);
    const int64_t count = min(end, product.inner - shift) - first;
    if (count <= 0) continue;
    const T* a = product.a_data() + (origins[i] + first + (diagonals.by_row ? 0 : shift));
    const T* b = product.b_data() + first + shift;
    T* to = sums + (first - begin);
    int64_t j = 0;
    if constexpr (is_common_semiring<SemiringOps>) {
      for (; j + lanes<T> <= count; j += lanes<T>) {
        const Vector<T> values = load(a + j);
        store(to + j, load(to + j) + values * (values == 0 ? Vector<T>{} : load(b + j)));
      }
    }
    for (; j < count; ++j) {
      if (!equals_zero(a[j])) to[j] = ops.step(to[j], a[j], b[j]);
    }
  }
  sink.put(begin, sums, end - begin);
}

}  // namespace

template <class Isa>
void multiply_row_part(const Product& product, const BlockRows& rows, RowCursor from, RowCursor to,
                       void* head, void* tail) {
  visit_semiring(product, [&]<class SemiringOps>(const TypedProduct<SemiringOps>& typed) {
    using T = typename SemiringOps::Value;
    row_part(typed, rows, from, to, static_cast<T*>(head), static_cast<T*>(tail));
  });
}

template <class Isa>
void multiply_diagonal_part(const Product& product, const Diagonals& diagonals,
                            const int64_t* origins, int64_t begin, int64_t end) {
  visit_semiring(product,
                 [&](const auto& typed) { diagonal_part(typed, diagonals, origins, begin, end); });
}

template void multiply_row_part<PLAIT_ISA>(const Product&, const BlockRows&, RowCursor, RowCursor,
                                           void*, void*);
template void multiply_diagonal_part<PLAIT_ISA>(const Product&, const Diagonals&, const int64_t*,
                                                int64_t, int64_t);

}  // namespace plait::detail::sparse_ops::cpu
