#include "plan/conveyor.h"

#include <algorithm>
#include <cstring>

#include "base/numeric.h"

namespace camshaft::plan {

int64_t BoxCopy::bytes() const {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= extents[axis];
  return count;
}

BoxCopy BoxCopy::simplified() const {
  BoxCopy simple = *this;
  simple.rank = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 1 && axis < rank - 1) continue;
    const int outer = simple.rank - 1;
    const bool continues = outer >= 0 && simple.from.strides[outer] == from.strides[axis] * extents[axis] &&
                           simple.to.strides[outer] == to.strides[axis] * extents[axis];
    const int place = continues ? outer : simple.rank++;
    simple.extents[place] = extents[axis] * (continues ? simple.extents[place] : 1);
    simple.from.strides[place] = from.strides[axis];
    simple.to.strides[place] = to.strides[axis];
  }
  return simple;
}

BoxCopy BoxCopy::slice(int axis, int64_t first, int64_t count) const {
  BoxCopy part = *this;
  part.extents[axis] = count;
  part.from.data += first * from.strides[axis];
  part.to.data += first * to.strides[axis];
  return part;
}

BoxCopy::Side BoxCopy::packed_at(std::byte* data, Memory memory) const {
  Side side = {data, memory};
  int64_t stride = 1;
  for (int axis = rank; axis-- > 0; stride *= extents[axis]) side.strides[axis] = stride;
  return side;
}

void copy_on_host(const BoxCopy& copy, int threads) {
  constexpr int64_t piece_bytes = 128 << 10;
  if (copy.bytes() == 0) return;
  const BoxCopy box = copy.simplified();
  const int64_t width = box.extents[box.rank - 1];
  const int64_t pieces_per_row = ceil_div(width, piece_bytes);
  const int64_t pieces = box.bytes() / width * pieces_per_row;
#pragma omp parallel for num_threads(threads) if (box.bytes() > 2 * piece_bytes)
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const int64_t first = piece % pieces_per_row * piece_bytes;
    const std::byte* from = box.from.data + first;
    std::byte* to = box.to.data + first;
    int64_t row = piece / pieces_per_row;
    for (int axis = box.rank - 1; axis-- > 0; row /= box.extents[axis]) {
      from += row % box.extents[axis] * box.from.strides[axis];
      to += row % box.extents[axis] * box.to.strides[axis];
    }
    std::memcpy(to, from, std::min(piece_bytes, width - first));
  }
}

}  // namespace camshaft::plan
