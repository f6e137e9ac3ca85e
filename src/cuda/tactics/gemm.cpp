#include "cuda/tactics/gemm.h"

#include <algorithm>

#include "cuda/tactics/packing.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace camshaft::cuda {
namespace {

using Outcome = std::variant<Gemm, plan::Decline>;

/// An axis that both factors step along.
struct SharedAxis {
  Dim size;
  Dim left_stride;
  Dim right_stride;
};

/// Merges neighbours whose strides continue each other, and drops axes of one element.
std::vector<SharedAxis> merged(const std::vector<SharedAxis>& axes) {
  std::vector<SharedAxis> result;
  for (const SharedAxis& axis : axes) {
    if (axis.size == 1) continue;
    if (!result.empty() && result.back().left_stride == axis.left_stride * axis.size &&
        result.back().right_stride == axis.right_stride * axis.size) {
      result.back() = {result.back().size * axis.size, axis.left_stride, axis.right_stride};
    } else {
      result.push_back(axis);
    }
  }
  return result;
}

Plane row_of_pixels(const Dim& rows, const Dim& row_stride, const Dim& channel_stride) {
  return {.in_width = rows, .out_width = rows, .x_stride = row_stride, .channel_stride = channel_stride};
}

Outcome from_conv(const Problem& problem, const ops::Conv& conv) {
  const Operand& weights = problem.inputs[1];
  if (!weights.constant) return decline("the weights are not constant");
  auto found = Plane::of(problem, conv.window);
  if (const auto* refusal = std::get_if<plan::Decline>(&found)) return *refusal;
  const Plane& plane = std::get<Plane>(found);

  Gemm gemm = {.problem = &problem,
               .product = conv.product,
               .loads = EpilogueLoads::of(problem, conv.product.epilogue),
               .output = conv.phases.empty() ? OutputSpace::of_pixels(problem.output.shape(), conv.groups)
                                             : OutputSpace::of_phases(problem.output.shape(), conv.phases),
               .channels = weights.shape()[1],
               .batches = {1, conv.groups},
               .grouped = conv.groups > 1,
               .plane = plane,
               .gathers = true,
               .left_strides = {0, conv.groups > 1 ? weights.shape()[1] * plane.channel_stride : 0},
               .packed = true,
               .prologue = conv.prologue};
  const auto pixels = merged({{plane.images, plane.image_stride, 0},
                              {plane.in_height, plane.y_stride, 0},
                              {plane.in_width, plane.x_stride, 0}});
  if (plane.y.is_pointwise() && plane.x.is_pointwise() && pixels.size() <= 1) {
    gemm.plane =
        row_of_pixels(plane.pixels(), pixels.empty() ? 0 : pixels[0].left_stride, plane.channel_stride);
    gemm.gathers = false;
  }
  return gemm;
}

Outcome from_matmul(const Problem& problem, const ops::MatMul& matmul) {
  const Operand& a = problem.inputs[0];
  const Operand& b = problem.inputs[1];
  const Shape leading(problem.output.shape().begin(), problem.output.shape().end() - 1);
  std::vector<SharedAxis> axes;
  for (int axis = 0; axis < std::ssize(leading); ++axis)
    axes.push_back({leading[axis], a.strides[axis], axis + 2 < b.rank() ? b.strides[axis] : 0});
  // Batch axes that the right factor ignores join the rows, where the left's strides allow.
  axes = merged(axes);
  SharedAxis rows = {1, 0, 0};
  if (!axes.empty() && axes.back().right_stride == 0) {
    rows = axes.back();
    axes.pop_back();
  }
  if (axes.size() > 2) return decline("has {} batch axes that cannot be merged, and takes 2", axes.size());
  axes.insert(axes.begin(), 2 - axes.size(), {1, 0, 0});
  if (!can_count_to(problem, product(leading))) return decline("has more rows than 32 bits can count");

  const auto position = [leading, rows](const Dim& batch, const Dim& row, const Dim& column) {
    Indices at = unflatten(batch * rows.size + row, leading);
    at.push_back(column);
    return at;
  };
  return Gemm{.problem = &problem,
              .product = matmul.product,
              .loads = EpilogueLoads::of(problem, matmul.product.epilogue),
              .output = {axes[0].size * axes[1].size, rows.size, b.shape().back(), position},
              .channels = b.shape()[b.rank() - 2],
              .batches = {axes[0].size, axes[1].size},
              .plane = row_of_pixels(rows.size, rows.left_stride, a.strides.back()),
              .left_strides = {axes[0].left_stride, axes[1].left_stride},
              .packed = b.constant && axes[0].right_stride == 0 && axes[1].right_stride == 0,
              .right_strides = {axes[0].right_stride, axes[1].right_stride},
              .right_column_stride = b.strides.back(),
              .right_depth_stride = b.strides[b.rank() - 2]};
}

bool runs_are_aligned(const Operand& operand, const Dim& run_length, const Dim& run_stride,
                      std::initializer_list<Dim> other_strides, int bytes) {
  const auto width = static_cast<int64_t>(size_of(operand.dtype()));
  return operand.alignment % bytes == 0 && (run_length == 1 || run_stride == 1) &&
         std::ranges::all_of(other_strides, [&](const Dim& stride) {
           return stride.known_factor() * width % bytes == 0 && !proven_less(stride, 0);
         });
}

}  // namespace

Dim Gemm::row_tiles(const Tile& tile) const {
  if (tile.width == 0) return ceil_div(output.rows, tile.rows);
  return plane.images * ceil_div(plane.out_height, tile.rows / tile.width) *
         ceil_div(plane.out_width, tile.width);
}

Dim Gemm::tile_count(const Tile& tile) const {
  return output.batches * row_tiles(tile) * ceil_div(output.columns, tile.columns);
}

Dim Gemm::step_count(const Tile& tile, int tap_unit) const {
  return ceil_div(round_up(channels, tap_unit) * plane.taps(), tile.depth);
}

bool Gemm::left_is_aligned(int bytes) const {
  return runs_are_aligned(
      left(), channels, plane.channel_stride,
      {plane.image_stride, plane.y_stride, plane.x_stride, left_strides.outer, left_strides.inner}, bytes);
}

std::optional<plan::Decline> Gemm::tensor_core_objection(const Target& target) const {
  if (!suits_tensor_cores(product, target))
    return decline("multiplies {}, which the tensor cores of sm_{} do not", product.operands, target.sm);
  if (is_float(product.operands) && left().dtype() != product.operands)
    return decline("its input is stored as {}, not {}", left().dtype(), product.operands);
  if (!left_is_aligned(16))
    return decline("its input's channels are not contiguous from multiples of 16 bytes");
  if (packed) return std::nullopt;
  if (right().dtype() != right_type())
    return decline("its second factor is stored as {}, not {}", right().dtype(), right_type());
  if (!runs_are_aligned(right(), channels, right_depth_stride,
                        {right_column_stride, right_strides.outer, right_strides.inner}, 16))
    return decline("its second factor's depth is not contiguous from multiples of 16 bytes");
  return std::nullopt;
}

int Gemm::lanes_for(int warp_columns) const {
  if (!packed) return 2;  // Only packing can shuffle the columns.
  if (warp_columns % 64 == 0 && size_of(problem->output.dtype()) == 1 && loads.tables <= 2) return 16;
  return warp_columns % 32 == 0 && size_of(problem->output.dtype()) <= 2 ? 8 : 4;
}

double Gemm::bytes_moved() const {
  const auto bytes_of = [&](const Operand& operand) {
    return static_cast<double>(usual(camshaft::product(operand.shape())) * size_of(operand.dtype()));
  };
  double bytes = bytes_of(problem->output);
  for (const Operand& input : problem->inputs) bytes += input.constant ? 0 : bytes_of(input);
  return bytes;
}

void Gemm::write(KernelWriter& writer, const Tile& tile, int tap_unit, int lanes) const {
  writer.type("Left", name_of(left().dtype()));
  writer.type("Right", name_of(right_type()));
  writer.constant("kTileM", tile.rows);
  writer.constant("kTileN", tile.columns);
  writer.constant("kTileK", tile.depth);
  writer.flag("kGathers", gathers);
  writer.flag("kGrouped", grouped);
  writer.flag("kPacked", packed);
  plane.write(writer);
  writer.size("rows", output.rows);
  writer.size("columns", output.columns);
  writer.size("channels", channels);
  writer.size("tap_depth", round_up(channels, tap_unit));
  writer.size("steps", step_count(tile, tap_unit));
  writer.size("row_tiles", row_tiles(tile));
  writer.size("column_tiles", ceil_div(output.columns, tile.columns));
  writer.size("inner_batches", batches.inner);
  writer.stride("a_outer_stride", left_strides.outer);
  writer.stride("a_inner_stride", left_strides.inner);
  writer.stride("b_outer_stride", right_strides.outer);
  writer.stride("b_inner_stride", right_strides.inner);
  writer.stride("b_column_stride", right_column_stride);
  writer.stride("b_depth_stride", right_depth_stride);
  write_bias(writer, product, grouped ? batches.inner.value() : 1, tile.columns);
  write_epilogue(writer, product.epilogue, output, lanes, tile.columns);
}

bool suits_tensor_cores(const ops::Product& product, const Target& target) {
  if (product.operands == DType::bf16 || (product.operands == DType::f32 && product.may_use_tf32))
    return target.sm >= 80;
  return product.operands == DType::f16 || product.operands == DType::f8e4m3fn || is_byte(product.operands);
}

bool multiplies_bytes(const Problem& problem) {
  const ops::Product& product = *product_of(problem);
  return is_byte(product.operands) && is_byte(problem.inputs[0].dtype()) &&
         is_byte(problem.inputs[1].dtype()) && (!product.has_bias || problem.inputs[2].dtype() == DType::i32);
}

Offers offer_for_gemm(const Problem& problem, const std::string& objection,
                      const std::function<Offers(const Gemm&)>& offer, bool takes_prologue) {
  const auto* conv = problem.op.as<ops::Conv>();
  const auto* matmul = problem.op.as<ops::MatMul>();
  if (conv == nullptr && matmul == nullptr) return {};
  if (!objection.empty()) return plan::Decline{objection};
  const Outcome outcome = conv != nullptr ? from_conv(problem, *conv) : from_matmul(problem, *matmul);
  if (const auto* refusal = std::get_if<plan::Decline>(&outcome)) return *refusal;

  const Gemm& gemm = std::get<Gemm>(outcome);
  if (arithmetic_type(gemm.product.operands) != DType::f32 && !multiplies_bytes(problem))
    return decline("multiplies {}", gemm.product.operands);
  if (gemm.product.has_bias && !problem.inputs[2].constant) return decline("the bias is not constant");
  if (gemm.channels == 0 || gemm.output.columns == 0 || gemm.output.rows == 0 || gemm.output.batches == 0)
    return decline("is empty");
  // No tile has fewer than 16 rows or columns.
  for (const Dim& count :
       {gemm.output.columns, gemm.channels * gemm.plane.taps(), gemm.tile_count({16, 16, 1})}) {
    if (!can_count_to(problem, count))
      return decline("has more columns, depth or tiles than 32 bits can count");
  }
  if (gemm.prologue && !takes_prologue) return decline("computes its input as it loads");
  if (gemm.grouped && gemm.channels == 1) return decline("is depthwise");
  return offer(gemm);
}

}  // namespace camshaft::cuda
