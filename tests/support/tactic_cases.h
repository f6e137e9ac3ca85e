// What the families of tactic cases share.
#pragma once

#include <vector>

#include "ops/window.h"
#include "support/harness.h"

namespace camshaft::testing {

using Cases = std::vector<TacticCase>;

/// Convolutions and matrix products whose factors are rounded to `operands`, f32 or f16.
void add_product_cases(Cases& cases, DType operands);
/// Convolutions in f16 with phases or a prologue, and pairs of them, which only a GPU runs.
void add_fused_conv_cases(Cases& cases);
/// Those in other types, which every back end must run somehow.
void add_rare_product_cases(Cases& cases);
/// Products of bytes, FP8, BF16 and TF32, and the pools and maps that lie between quantised layers.
void add_quantized_cases(Cases& cases);
void add_map_cases(Cases& cases);
void add_small_type_cases(Cases& cases);
void add_pool_cases(Cases& cases);
void add_reduce_cases(Cases& cases);
/// Sorts, scans, scatters, suppressions, regions and determinants.
void add_selection_cases(Cases& cases);
void add_recurrence_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_stencil_cases(Cases& cases);

/// The last of `sizes` is the one to tune for.
TacticCase make_case(std::string name, Op op, std::vector<plan::Operand> inputs, plan::Operand output,
                     std::vector<Sizes> sizes = {{}});

plan::Operand row_major(DType dtype, Shape shape);
/// Dense in `order`, except that each innermost run has `spare` more elements after it and is then padded to
/// 16 bytes. With spare elements it is a slice of a wider buffer.
plan::Operand padded(const TensorType& type, const std::vector<int>& order, int64_t spare = 0);
/// `padded` with its channels innermost.
plan::Operand pixels(DType dtype, Shape shape, int64_t spare = 0);
plan::Operand random_constant(DType dtype, const Shape& shape, double scale = 1);
/// Aligned only to its element.
plan::Operand misaligned(plan::Operand operand);

/// The same on each of `rank` axes, padded to keep the size.
ops::Window square(int64_t size, int64_t stride = 1, int64_t dilation = 1, size_t rank = 2);

}  // namespace camshaft::testing
