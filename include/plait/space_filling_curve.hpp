// A compile-time order for visiting a box in equal blocks, called accesses: a raster scan, or a
// back-and-forth one. It is header-only, and works in host and device code.
//
//   using Tile = SpaceFillingCurve<Seq<4, 6>, Seq<1, 0>, Seq<2, 2>>;
//   static_assert(Tile::num_accesses() == 6 && Tile::index<2>() == Tile::Index{2, 2});
#pragma once

#include <cassert>
#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define PLAIT_CONSTEXPR __host__ __device__ __forceinline__ constexpr
#else
#define PLAIT_CONSTEXPR __attribute__((always_inline)) constexpr
#endif

namespace plait {

/// A position or a step in `N` dimensions: one signed integer for each.
template <int N>
struct MultiIndex {
  /// The components, in tensor order.
  int values[N];

  /// Returns the number of dimensions.
  static PLAIT_CONSTEXPR int size() { return N; }
  /// Returns the component of dimension `dim`.
  PLAIT_CONSTEXPR int operator[](int dim) const { return values[dim]; }
  /// Returns a reference to the component of dimension `dim`.
  PLAIT_CONSTEXPR int& operator[](int dim) { return values[dim]; }

  /// Returns whether `a` and `b` are equal in every dimension.
  friend PLAIT_CONSTEXPR bool operator==(const MultiIndex& a, const MultiIndex& b) {
    bool equal = true;
    for (int dim = 0; dim < N; ++dim) equal = equal && a[dim] == b[dim];
    return equal;
  }
  /// Returns the sum of `a` and `b` in each dimension.
  friend PLAIT_CONSTEXPR MultiIndex operator+(MultiIndex a, const MultiIndex& b) {
    for (int dim = 0; dim < N; ++dim) a[dim] += b[dim];
    return a;
  }
  /// Returns `a` minus `b` in each dimension.
  friend PLAIT_CONSTEXPR MultiIndex operator-(MultiIndex a, const MultiIndex& b) {
    for (int dim = 0; dim < N; ++dim) a[dim] -= b[dim];
    return a;
  }
};

/// The integer `Value` as a type. Unlike its base, it converts to int in device code too.
template <int Value>
struct Constant : std::integral_constant<int, Value> {
  /// Returns `Value`.
  PLAIT_CONSTEXPR operator int() const { return Value; }
};

/// A compile-time sequence of the integers `Values`.
template <int... Values>
struct Seq {
  /// Returns the number of values.
  static PLAIT_CONSTEXPR int size() { return sizeof...(Values); }
  /// Returns value number `dim`.
  static PLAIT_CONSTEXPR int at(int dim) {
    int value = 0;
    ((value = dim-- == 0 ? Values : value), ...);
    return value;
  }
  /// Returns value number `dim`.
  PLAIT_CONSTEXPR int operator[](int dim) const { return at(dim); }
  /// Returns value number `Dim` as a Constant.
  template <int Dim>
  PLAIT_CONSTEXPR auto operator[](Constant<Dim> /*dim*/) const {
    static_assert(Dim >= 0 && Dim < size(), "plait::Seq: the subscript is out of range");
    return Constant<at(Dim)>{};
  }
  /// Returns whether the other sequence holds the same values.
  template <int... Others>
  PLAIT_CONSTEXPR bool operator==(Seq<Others...> /*other*/) const {
    return std::is_same_v<Seq, Seq<Others...>>;
  }
};

namespace detail {

/// The arithmetic of the compile-time and the run-time curve. Levels go from slowest to fastest,
/// and level j moves along dimension order[j], in counts[j] steps of block[order[j]] elements.
template <class Int, class Vector>
struct Scan {
  int levels;
  Vector order;
  Vector counts;
  Vector block;
  bool snake;

  /// Returns a level's `digit`, reversed if the level runs backwards. In a snake it does so after
  /// an odd number of its own sweeps.
  PLAIT_CONSTEXPR Int mirrored(Int digit, Int sweeps, int level) const {
    return snake && (sweeps & 1) != 0 ? counts[level] - 1 - digit : digit;
  }

  /// Calls visit(level, digit, sweeps), from the fastest level to the slowest.
  template <class Visit>
  PLAIT_CONSTEXPR void split(Int access, const Visit& visit) const {
    using Unsigned = std::make_unsigned_t<Int>;
    for (int level = levels - 1; level > 0; --level) {
      const auto sweeps =
          static_cast<Int>(static_cast<Unsigned>(access) / static_cast<Unsigned>(counts[level]));
      visit(level, access - sweeps * counts[level], sweeps);
      access = sweeps;
    }
    visit(0, access, Int{0});
  }

  /// Writes the lowest corner of an access's block to `corner`.
  template <class Out>
  PLAIT_CONSTEXPR void locate(Int access, Out& corner) const {
    split(access, [&](int level, Int digit, Int sweeps) {
      corner[order[level]] = mirrored(digit, sweeps, level) * block[order[level]];
    });
  }

  /// Returns the access whose block holds `element`.
  template <class In>
  PLAIT_CONSTEXPR Int position(const In& element) const {
    Int sweeps = 0;
    for (int level = 0; level < levels; ++level) {
      const Int digit = element[order[level]] / block[order[level]];
      sweeps = sweeps * counts[level] + mirrored(digit, sweeps, level);
    }
    return sweeps;
  }
};

template <int... Values>
PLAIT_CONSTEXPR bool is_permutation(Seq<Values...> /*order*/) {
  for (int dim = 0; dim < static_cast<int>(sizeof...(Values)); ++dim) {
    if (((Values != dim) && ...)) return false;
  }
  return true;
}

template <int... Values>
PLAIT_CONSTEXPR bool product_fits_int(Seq<Values...> /*factors*/) {
  return (1.0 * ... * Values) <= INT32_MAX;
}

/// The types Seq<0, 1, 2, ...> and Seq<1, 1, 1, ...>, for the default template arguments.
template <int... Dim>
Seq<Dim...> counting(std::integer_sequence<int, Dim...>);
template <int... Dim>
Seq<(Dim * 0 + 1)...> ones(std::integer_sequence<int, Dim...>);
template <class Lengths>
using DimsOf = std::make_integer_sequence<int, Lengths::size()>;

}  // namespace detail

/// A compile-time order for visiting a box in equal blocks, called accesses. All results are in
/// tensor order.
/// @tparam Lengths A Seq of the box's extent along each dimension.
/// @tparam AccessOrder A Seq of the dimensions from slowest to fastest.
/// @tparam ScalarsPerAccess A Seq of a block's extent along each dimension.
/// @tparam Snake Whether every other sweep runs backwards, so that each step moves by one block
///   along one dimension.
template <class Lengths, class AccessOrder = decltype(detail::counting(detail::DimsOf<Lengths>{})),
          class ScalarsPerAccess = decltype(detail::ones(detail::DimsOf<Lengths>{})),
          bool Snake = true>
class SpaceFillingCurve;

/// The definition of SpaceFillingCurve, for arguments that are Seqs.
template <int... Length, int... Order, int... Block, bool Snake>
class SpaceFillingCurve<Seq<Length...>, Seq<Order...>, Seq<Block...>, Snake> {
  static_assert(sizeof...(Length) > 0 && sizeof...(Order) == sizeof...(Length) &&
                    sizeof...(Block) == sizeof...(Length),
                "plait::SpaceFillingCurve: the lengths, the access order and the scalars per "
                "access need one value each for every dimension");
  static_assert(detail::is_permutation(Seq<Order...>{}),
                "plait::SpaceFillingCurve: the access order must be a permutation of 0..ndim-1");
  static_assert(((Length >= 0) && ...), "plait::SpaceFillingCurve: a length is negative");
  static_assert(((Block > 0) && ...),
                "plait::SpaceFillingCurve: the scalars per access must be positive");
  static_assert(((Block <= 0 || Length % Block == 0) && ...),
                "plait::SpaceFillingCurve: each length must be a multiple of its scalars per "
                "access");

  using Counts = Seq<(Block > 0 ? Length / Block : 0)...>;
  static_assert(detail::product_fits_int(Counts{}) && detail::product_fits_int(Seq<Block...>{}),
                "plait::SpaceFillingCurve: the accesses, and the scalars in one, must fit an int");

 public:
  /// The number of dimensions.
  static constexpr int ndim = sizeof...(Length);
  /// A position or a step, in elements and in tensor order.
  using Index = MultiIndex<ndim>;

  /// The constant 0, for use as a subscript.
  static constexpr Constant<0> I0{};
  /// The constant 1, for use as a subscript.
  static constexpr Constant<1> I1{};
  /// The number of elements in one block.
  static constexpr int scalars_per_vector = (Block * ...);
  /// The number of blocks along each dimension, in tensor order. Device code must copy this, or
  /// either of the next two, to a local constant before giving it a run-time subscript.
  static constexpr Counts access_lengths{};
  /// The number of blocks along each dimension, from slowest to fastest.
  static constexpr Seq<Counts::at(Order)...> ordered_access_lengths{};
  /// The dimensions from slowest to fastest.
  static constexpr Seq<Order...> dim_access_order{};

  /// Returns the mixed-radix digits of `access`, slowest first, before any mirroring.
  static PLAIT_CONSTEXPR Index to_index_adaptor(int access) {
    assert(has(access) && "plait::SpaceFillingCurve: the access is out of range");
    Index digits{};
    scan().split(access, [&](int level, int digit, int) { digits[level] = digit; });
    return digits;
  }

  /// Returns the number of blocks in the box.
  static PLAIT_CONSTEXPR int num_accesses() { return (Counts::at(Order) * ...); }

  /// Returns the lowest corner of the block of `Access`, in elements.
  template <int Access>
  static PLAIT_CONSTEXPR Index index() {
    static_assert(has(Access), "plait::SpaceFillingCurve: the access is out of range");
    return index(Access);
  }

  /// Returns the lowest corner of the block of a run-time `access`, whose range `assert` checks.
  static PLAIT_CONSTEXPR Index index(int access) {
    assert(has(access) && "plait::SpaceFillingCurve: the access is out of range");
    Index corner{};
    scan().locate(access, corner);
    return corner;
  }

  /// Returns `index<Access>()` as a Seq, so that each component is a compile-time constant.
  template <int Access>
  static PLAIT_CONSTEXPR auto index_constants() {
    return constants<Access>(std::make_integer_sequence<int, ndim>{});
  }

  /// Returns the move from access `From` to access `To`, in elements.
  template <int From, int To>
  static PLAIT_CONSTEXPR Index step_between() {
    return index<To>() - index<From>();
  }

  /// Returns the move from `Access` to the next access, in elements.
  template <int Access>
  static PLAIT_CONSTEXPR Index forward_step() {
    static_assert(Access != num_accesses() - 1,
                  "plait::SpaceFillingCurve: there is no forward step from the last access");
    return step_between<Access, Access + 1>();
  }

  /// Returns the move from `Access` to the previous access, in elements.
  template <int Access>
  static PLAIT_CONSTEXPR Index backward_step() {
    static_assert(Access != 0,
                  "plait::SpaceFillingCurve: there is no backward step from the first access");
    return step_between<Access, Access - 1>();
  }

  /// Returns the access whose block holds `element`, which is the inverse of `index`.
  static PLAIT_CONSTEXPR int position(const Index& element) {
    assert(holds(element) && "plait::SpaceFillingCurve: the element is outside the box");
    return scan().position(element);
  }

  /// Returns the access whose block holds a compile-time element. One outside the box does not
  /// compile.
  template <int... Element>
  static PLAIT_CONSTEXPR int position(Seq<Element...> /*element*/) {
    static_assert(sizeof...(Element) == ndim && holds(Index{Element...}),
                  "plait::SpaceFillingCurve: the element is outside the box");
    return position(Index{Element...});
  }

  /// Calls `visit(Constant<access>{})` for each access in turn. The loop is unrolled.
  template <class Visit>
  static PLAIT_CONSTEXPR void for_each(Visit&& visit) {
    unroll(visit, std::make_integer_sequence<int, num_accesses()>{});
  }

 private:
  static PLAIT_CONSTEXPR detail::Scan<int, Index> scan() {
    return {ndim, {Order...}, {Counts::at(Order)...}, {Block...}, Snake};
  }

  static PLAIT_CONSTEXPR bool has(int access) { return access >= 0 && access < num_accesses(); }

  static PLAIT_CONSTEXPR bool holds(const Index& element) {
    return ((element[Order] >= 0 && element[Order] < Seq<Length...>::at(Order)) && ...);
  }

  template <int Access, int... Dim>
  static PLAIT_CONSTEXPR auto constants(std::integer_sequence<int, Dim...> /*dims*/) {
    return Seq<index<Access>()[Dim]...>{};
  }

#ifdef __NVCC__
#pragma nv_exec_check_disable
#endif
  template <class Visit, int... Access>
  static PLAIT_CONSTEXPR void unroll([[maybe_unused]] Visit& visit,
                                     std::integer_sequence<int, Access...> /*accesses*/) {
    (visit(Constant<Access>{}), ...);
  }
};

}  // namespace plait

#undef PLAIT_CONSTEXPR
