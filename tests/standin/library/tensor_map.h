#pragma once

#include <array>
#include <cstdint>

namespace standin {

/// What the stand-in keeps in a tensor map's 128 opaque bytes. Axes go innermost first.
struct MapFields {
  enum class Mode : uint8_t { tiled = 0x71, im2col = 0x1c };

  uint64_t address;
  uint64_t unused;  // Callers clear a bit here, to work around a fault in real drivers.
  std::array<int64_t, 5> sizes;
  std::array<int64_t, 4> strides;  // In bytes, from the second axis on.
  std::array<uint16_t, 5> box;     // For im2col: channels, then pixels.
  std::array<int16_t, 3> lower;
  std::array<int16_t, 3> upper;
  std::array<uint8_t, 5> hops;
  uint8_t rank;
  uint8_t element_bytes;
  uint8_t swizzle_bytes;  // 16 for none.
  bool rounds_to_tf32;
  Mode mode;
};

/// Where a swizzle that is `width` bytes wide puts the byte that belongs at a shared address.
constexpr unsigned swizzle(unsigned address, unsigned width) {
  const unsigned line = address / 128;
  return address ^ line % (width / 16) * 16;
}

}  // namespace standin
