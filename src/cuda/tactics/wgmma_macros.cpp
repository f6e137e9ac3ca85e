#include "cuda/tactics/wgmma_macros.h"

#include <vector>

#include "base/text.h"

namespace camshaft::cuda {
namespace {

std::string_view ptx_name(DType factor) {
  switch (factor) {
    case DType::i8: return "s8";
    case DType::f32: return "tf32";
    case DType::f8e4m3fn: return "e4m3";
    default: return name_of(factor);
  }
}

/// `operands` follow the sums, and number the assembler's operands from the end of those.
std::string macros_for(std::string_view name, DType left, DType right, int columns,
                       std::string_view operands) {
  const bool real = is_float(right);
  std::vector<std::string> slots;
  std::vector<std::string> sums;
  for (int i = 0; i < columns / 2; ++i) {
    slots.push_back(fmt::format("%{}", i));
    sums.push_back(fmt::format("\"+{}\"(d[{}])", real ? 'f' : 'r', i));
  }
  return fmt::format(
      "#define {0}_INSTRUCTION \"wgmma.mma_async.sync.aligned.m64n{1}k{2}.{3}.{4}.{5} {{{6}}}, {7};\"\n"
      "#define {0}_SUMS(d) {8}\n",
      name, columns, slice_bytes / size_of(right), real ? "f32" : "s32", ptx_name(left), ptx_name(right),
      join(slots, ","), operands, join(sums, ","));
}

}  // namespace

std::string wgmma_macros(DType left, DType right, int columns) {
  const int a = columns / 2;
  // Floats could be negated, and halves transposed.
  return macros_for("WGMMA", left, right, columns,
                    fmt::format("%{}, %{}, %{}{}{}", a, a + 1, a + 2, is_float(right) ? ", 1, 1" : "",
                                size_of(right) == 2 ? ", 0, 0" : ""));
}

std::string wgmma_by_rows_macros(int columns) {
  const int a = columns / 2;
  return macros_for("WGMMA_BY_ROWS", DType::f16, DType::f16, columns,
                    fmt::format("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1, 1", a, a + 1, a + 2, a + 3, a + 4));
}

}  // namespace camshaft::cuda
