#include "cpu/small_routines.h"

#include <array>
#include <utility>

#include "base/e4m3.h"
#include "base/small_types.h"

namespace camshaft::cpu {
namespace {

constexpr auto first_small = static_cast<size_t>(DType::f8e4m3fn);
constexpr size_t small_count = static_cast<size_t>(DType::f6e3m2) - first_small + 1;

/// What each byte stands for.
const std::array<float, 256>& numbers_of(DType dtype) {
  static const auto tables = [] {
    std::array<std::array<float, 256>, small_count> all{};
    for (size_t type = 0; type < small_count; ++type) {
      for (size_t code = 0; code < 256; ++code)
        all[type][code] = decode_small(static_cast<DType>(first_small + type), static_cast<uint8_t>(code));
    }
    return all;
  }();
  return tables[static_cast<size_t>(dtype) - first_small];
}

template <class To, class From, class Function>
void move_each(void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size,
               const Function& function) {
  for (int64_t row = 0; row < size.rows; ++row) {
    To* const out = static_cast<To*>(to) + row * to_steps.row;
    const From* const in = static_cast<const From*>(from) + row * from_steps.row;
    for (int64_t i = 0; i < size.columns; ++i) out[i * to_steps.column] = function(in[i * from_steps.column]);
  }
}

void narrow_rows_to_e4m3(void* to, Steps to_steps, const void* from, Steps from_steps, TileSize size) {
  for (int64_t row = 0; row < size.rows; ++row) {
    uint8_t* const out = static_cast<uint8_t*>(to) + row * to_steps.row;
    const float* const in = static_cast<const float*>(from) + row * from_steps.row;
#pragma omp simd
    for (int64_t i = 0; i < size.columns; ++i) out[i] = encode_e4m3(in[i]);
  }
}

/// The loops depend only on the arithmetic type.
template <class Wide>
struct SmallLoops {
  [[gnu::noinline]] static void widen(DType dtype, void* to, Steps to_steps, const void* from,
                                      Steps from_steps, TileSize size) {
    move_each<Wide, uint8_t>(
        to, to_steps, from, from_steps, size,
        [&numbers = numbers_of(dtype)](uint8_t code) { return static_cast<Wide>(numbers[code]); });
  }

  [[gnu::noinline]] static void narrow(DType dtype, void* to, Steps to_steps, const void* from,
                                       Steps from_steps, TileSize size) {
    if (dtype == DType::f8e4m3fn && to_steps.column == 1 && from_steps.column == 1) {
      narrow_rows_to_e4m3(to, to_steps, from, from_steps, size);
      return;
    }
    move_each<uint8_t, Wide>(to, to_steps, from, from_steps, size, [&](Wide value) {
      if constexpr (std::floating_point<Wide>) {
        return encode_small_float(dtype, value);
      } else {
        return encode_small_integer(dtype, value);
      }
    });
  }

  [[gnu::noinline]] static void gather(DType dtype, void* to, const void* from, int64_t first, int64_t step,
                                       const int64_t* offsets, const bool* valid, int64_t count) {
    const std::array<float, 256>& numbers = numbers_of(dtype);
    const auto* const in = static_cast<const uint8_t*>(from);
    for (int64_t i = 0; i < count; ++i) {
      const bool inside = valid == nullptr || valid[i];
      static_cast<Wide*>(to)[i] = inside ? static_cast<Wide>(numbers[in[first + i * step + offsets[i]]]) : 0;
    }
  }
};

template <DType kType>
constexpr SmallRoutines bound_to() {
  using Loops = SmallLoops<std::conditional_t<arithmetic_type(kType) == DType::f32, float, int64_t>>;
  return {[](auto... arguments) { Loops::widen(kType, arguments...); },
          [](auto... arguments) { Loops::narrow(kType, arguments...); },
          [](auto... arguments) { Loops::gather(kType, arguments...); }};
}

}  // namespace

SmallRoutines small_routines(DType dtype) {
  static constexpr auto table = []<size_t... k>(std::index_sequence<k...>) {
    return std::array{bound_to<static_cast<DType>(first_small + k)>()...};
  }(std::make_index_sequence<small_count>());
  return table.at(static_cast<size_t>(dtype) - first_small);
}

}  // namespace camshaft::cpu
