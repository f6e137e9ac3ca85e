// NVRTC has no standard headers. Element types are named as `DType` prints them.
#pragma once

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kCondition, class Yes, class No>
struct Choose {
  using Type = Yes;
};
template <class Yes, class No>
struct Choose<false, Yes, No> {
  using Type = No;
};
template <bool kCondition, class Yes, class No>
using Either = typename Choose<kCondition, Yes, No>::Type;

template <class T>
constexpr bool kIsFloat = kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kIsNarrowFloat = kSame<T, f16> || kSame<T, bf16>;
template <class T>
constexpr bool kIsByte = kSame<T, i8> || kSame<T, u8>;

template <class T, class = void>
struct Widening {
  using Type = Either<kIsNarrowFloat<T>, f32, Either<kIsFloat<T> || kSame<T, u64> || kSame<T, bool>, T, i64>>;
  static constexpr bool kIsSmall = false;
};
/// The types of small_types.cuh name their own.
template <class T>
struct Widening<T, decltype(void(typename T::Number()))> {
  using Type = typename T::Number;
  static constexpr bool kIsSmall = true;
};

/// The type that expressions hold a stored element in.
template <class T>
using Wide = typename Widening<T>::Type;
template <class T>
constexpr bool kIsSmall = Widening<T>::kIsSmall;

/// What one instruction can load or store.
template <int kCount>
struct alignas(4 * kCount) Words {
  u32 at[kCount];
};

/// Describes a tensor to Hopper's copy engine.
struct alignas(64) TensorMap {
  char opaque[128];
};

struct Barrier {
  u64 opaque;
};

constexpr int kWarp = 32;

constexpr int ceil_div(int value, int unit) { return (value + unit - 1) / unit; }
constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int larger(int a, int b) { return a < b ? b : a; }
