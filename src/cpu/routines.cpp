// Plain loops for every type. Those that matter have vectorised twins in simd.h.
#include "cpu/routines.h"

#include <array>
#include <functional>

#include "cpu/simd.h"
#include "cpu/small_routines.h"

namespace camshaft::cpu {
namespace {

template <class T>
using Widened = std::conditional_t<
    NarrowFloat<T>, float,
    std::conditional_t<std::integral<T> && !std::same_as<T, bool> && sizeof(T) < 8, int64_t, T>>;

/// A caller's bool may be any byte.
template <class T>
using InMemory = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;

template <class To, class From>
To read(const InMemory<From>& element) {
  return convert<To>(static_cast<From>(element));
}

template <class Function>
auto with_arithmetic_type(DType dtype, const Function& function) {
  return with_element_type(dtype, [&]<class T>(T) { return function(Widened<T>{}); });
}

template <class To, class From>
void move(void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size) {
  for (int64_t row = 0; row < size.rows; ++row) {
    To* const out = static_cast<To*>(to) + row * to_steps.row;
    const auto* const in = static_cast<const InMemory<From>*>(from) + row * from_steps.row;
    if constexpr (std::same_as<To, From>) {
      if (to_steps.column == 1 && from_steps.column == 0) {
        std::fill_n(out, size.columns, read<To, From>(*in));
        continue;
      }
    }
    for (int64_t i = 0; i < size.columns; ++i)
      out[i * to_steps.column] = read<To, From>(in[i * from_steps.column]);
  }
}

template <class To, class From>
void gather(void* to, const void* from, int64_t first, int64_t step, const int64_t* offsets,
            const bool* valid, int64_t count) {
  const auto* const in = static_cast<const InMemory<From>*>(from);
  for (int64_t i = 0; i < count; ++i) {
    const bool inside = valid == nullptr || valid[i];
    static_cast<To*>(to)[i] = inside ? read<To, From>(in[first + i * step + offsets[i]]) : To{};
  }
}

/// Does its arithmetic unsigned if that is what makes it wrap.
template <class Operator>
struct Wrapping {
  template <class T>
  T operator()(T a, T b) const {
    using Safe = std::conditional_t<std::integral<T>, uint64_t, T>;
    return static_cast<T>(Operator()(static_cast<Safe>(a), static_cast<Safe>(b)));
  }
};

/// Picks the one that comes first in `Order`, or NaN.
template <class Order>
struct Extreme {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::floating_point<T>) {
      if (std::isnan(b)) return b;
    }
    return Order()(b, a) ? b : a;
  }
};

template <class T, class Operator, class Result = T>
void binary(Fn /*fn*/, void* to, const void* a, const void* b, const void* /*c*/, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Result*>(to)[i] =
        static_cast<Result>(Operator()(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]));
  }
}

template <class T>
void choose(Fn /*fn*/, void* to, const void* a, const void* b, const void* c, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    static_cast<T*>(to)[i] = static_cast<const T*>(static_cast<const bool*>(a)[i] ? b : c)[i];
}

void invert_flags(Fn /*fn*/, void* to, const void* a, const void* /*b*/, const void* /*c*/, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) static_cast<uint8_t*>(to)[i] = static_cast<const uint8_t*>(a)[i] ^ 1;
}

template <class T>
T by_definition(Fn fn, T a, T b) {
  return std::get<T>(compute(fn, std::array<Scalar, 2>{a, b}));
}

/// For functions that are rare, or slow enough to hide the cost of asking the reference.
template <class T>
void defined(Fn fn, void* to, const void* a, const void* b, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    static_cast<T*>(to)[i] = by_definition(fn, static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
}

/// Indices are nearly always small and positive, and dividing 32 bits is several times faster than 64.
void divide_indices(Fn fn, void* to, const void* a, const void* b, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int64_t x = static_cast<const int64_t*>(a)[i];
    const int64_t y = static_cast<const int64_t*>(b)[i];
    int64_t& result = static_cast<int64_t*>(to)[i];
    if (y == 0 || static_cast<uint64_t>(x | y) >> 32 != 0) {
      result = by_definition(fn, x, y);
    } else {
      const int64_t quotient = static_cast<uint32_t>(x) / static_cast<uint32_t>(y);
      result = fn == Fn::divide ? quotient : x - quotient * y;
    }
  }
}

template <class T>
Arithmetic arithmetic_on(Fn fn) {
  if constexpr (std::same_as<T, int64_t>) {
    if (fn == Fn::divide || fn == Fn::remainder || fn == Fn::modulo) return divide_indices;
  }
  if constexpr (std::integral<T>) {
    if (fn == Fn::bit_and) return binary<InMemory<T>, std::bit_and<>>;
    if (fn == Fn::bit_or) return binary<InMemory<T>, std::bit_or<>>;
  }
  switch (fn) {
    case Fn::add: return binary<T, Wrapping<std::plus<>>>;
    case Fn::subtract: return binary<T, Wrapping<std::minus<>>>;
    case Fn::multiply: return binary<T, Wrapping<std::multiplies<>>>;
    case Fn::min: return binary<T, Extreme<std::less<>>>;
    case Fn::max: return binary<T, Extreme<std::greater<>>>;
    case Fn::equal: return binary<T, std::equal_to<>, bool>;
    case Fn::less: return binary<T, std::less<>, bool>;
    case Fn::less_equal: return binary<T, std::less_equal<>, bool>;
    case Fn::select: return choose<T>;
    default: return defined<T>;
  }
}

template <class T, class Operator>
void fold(void* totals, const void* tile, TileSize size) {
  const T* element = static_cast<const T*>(tile);
  for (T& total : std::span(static_cast<T*>(totals), size.rows)) {
    for (int64_t i = 0; i < size.columns; ++i) total = Operator()(total, *element++);
  }
}

}  // namespace

Move move_routine(DType to, DType from) {
  if (to == from && (to == DType::f32 || to == DType::i32)) return simd::elementwise().move;
  if (const Move vectorised = simd::integers().move(to, from)) return vectorised;
  if (is_small(from) || is_small(to)) {
    ensure(to == arithmetic_type(from) || from == arithmetic_type(to), "{} cannot become {} at once", from,
           to);
    return is_small(from) ? small_routines(from).widen : small_routines(to).narrow;
  }
  return with_element_type(from, [&]<class From>(From) -> Move {
    if constexpr (std::same_as<From, Widened<From>>) {
      return with_element_type(to, []<class To>(To) -> Move { return move<To, From>; });
    } else {
      ensure(to == arithmetic_type(from), "{} must be widened before it becomes {}", from, to);
      return move<Widened<From>, From>;
    }
  });
}

Gather gather_routine(DType to, DType from) {
  if (is_byte(to)) return gather<uint8_t, uint8_t>;
  if (to == DType::i32) return gather<int32_t, int32_t>;
  if (is_small(from)) return small_routines(from).gather;
  return with_element_type(from, []<class From>(From) -> Gather { return gather<Widened<From>, From>; });
}

Arithmetic arithmetic_routine(Fn fn, DType type) {
  if (type == DType::boolean && fn == Fn::invert) return invert_flags;
  if (type == DType::i32)  // Selecting only moves bits.
    return fn == Fn::select ? simd::elementwise().arithmetic(fn) : simd::integers().arithmetic(fn);
  if (const Arithmetic vectorised = type == DType::f32 ? simd::elementwise().arithmetic(fn) : nullptr)
    return vectorised;
  return with_arithmetic_type(type, [&]<class T>(T) { return arithmetic_on<T>(fn); });
}

Fold fold_routine(Reduction reduction, DType type) {
  if (type == DType::f32) return simd::elementwise().fold(reduction);
  if (type == DType::i32 && reduction == Reduction::sum) return fold<int32_t, Wrapping<std::plus<>>>;
  return with_arithmetic_type(type, [&]<class T>(T) -> Fold {
    switch (reduction) {
      case Reduction::sum: return fold<T, Wrapping<std::plus<>>>;
      case Reduction::product: return fold<T, Wrapping<std::multiplies<>>>;
      case Reduction::min: return fold<T, Extreme<std::less<>>>;
      default: return fold<T, Extreme<std::greater<>>>;
    }
  });
}

}  // namespace camshaft::cpu
