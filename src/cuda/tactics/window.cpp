// Depthwise convolution and pooling: see kernels/window.cuh.
#include "base/numeric.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/gemm.h"
#include "cuda/tactics/sliding.h"
#include "cuda/tactics/tactics.h"
#include "ops/pool.h"

namespace camshaft::cuda {
namespace {

constexpr int window_threads = 128;
constexpr int widest_line = 64;
/// What a tile that slides may hold, and how long its code may be, in multiplications or comparisons.
constexpr int64_t most_registers = 208;
constexpr int64_t most_operations = 3000;
constexpr int64_t most_byte_taps = 1 << 15;
/// Heights and widths. Sevens divide the pictures of most classifiers.
// clang-format off
constexpr auto tile_shapes = std::to_array<std::pair<int, int>>({
    {1, 1}, {1, 2}, {2, 2}, {1, 4}, {2, 4}, {4, 2}, {4, 4}, {7, 1}, {7, 2}, {7, 4}, {8, 4}, {2, 7}, {14, 2},
});
// clang-format on

Dim items_of(const SlidingTile& tile, const Sliding& sliding) {
  return sliding.plane.images * ceil_div(sliding.plane.out_height, tile.height) *
         ceil_div(sliding.plane.out_width, tile.width) * ceil_div(sliding.channels(), tile.lanes);
}

double estimate(const SlidingTile& tile, const Sliding& sliding, const Target& target) {
  const Problem& problem = *sliding.problem;
  const double blocks =
      cost::blocks_on_busiest(ceil_div(problem.at_usual(items_of(tile, sliding)), window_threads), target);
  // Long code waits for its own instructions.
  const double instructions = tile.instructions(sliding) * (1 + tile.instructions(sliding) / 10000);
  // Few warps cannot keep their scheduler busy, and each waits for its first loads.
  const double resident =
      std::max(std::min(std::floor(512.0 / static_cast<double>(tile.registers(sliding) + 24)), blocks), 1.0);
  const double waits = cost::load_latency * (tile.slides ? 1 : static_cast<double>(sliding.plane.y.size) / 2);
  const double busy = blocks * cost::overlapped(instructions, (2.5 * instructions + waits) / resident);
  const auto elements = static_cast<double>(
      problem.at_usual(product(sliding.input().shape()) + product(problem.output.shape())));
  const double bytes = elements * static_cast<double>(size_of(sliding.input().dtype()));
  return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(bytes, target)));
}

Kernel make_kernel(const Sliding& sliding, const SlidingTile& tile) {
  KernelWriter writer(*sliding.problem, "window");
  tile.write(writer, sliding);
  writer.size("tiles_y", ceil_div(sliding.plane.out_height, tile.height));
  writer.size("tiles_x", ceil_div(sliding.plane.out_width, tile.width));
  writer.size("items", items_of(tile, sliding));
  writer.input("input", 0);
  return std::move(writer).finish(ceil_div(items_of(tile, sliding), window_threads), window_threads);
}

bool fits(const SlidingTile& tile, const Sliding& sliding) {
  const int64_t lines = tile.slides ? 1 : sliding.plane.y.size;
  return tile.registers(sliding) <= most_registers && tile.span_x(sliding.plane) <= widest_line &&
         tile.operations(sliding.plane) / lines <= most_operations &&
         (!tile.slides || tile.span_y(sliding.plane) <= widest_line);
}

bool always_meets(const ops::WindowAxis& axis, const Dim& extent) {
  if (axis.pad_before == 0 && axis.pad_after == 0) return true;
  return proven_less(axis.pad_before, axis.span()) && proven_less(axis.pad_after, axis.span()) &&
         proven_at_most(axis.dilation, extent);
}

std::optional<plan::Decline> objection_to(const Sliding& sliding) {
  const Operand& input = sliding.input();
  const bool integers = sliding.product ? multiplies_bytes(*sliding.problem) : is_byte(input.dtype());
  if (!integers && (arithmetic_type(input.dtype()) != DType::f32 ||
                    (is_small(input.dtype()) && input.dtype() != DType::f8e4m3fn)))
    return decline("its input is {}", input.dtype());
  if (size_of(input.dtype()) == 1 &&
      (sliding.reduction == Reduction::product || sliding.plane.taps() > most_byte_taps))
    return decline("its result may not fit 32 bits");
  if (sliding.pads_with_a_limit() && !(always_meets(sliding.plane.y, sliding.plane.in_height) &&
                                       always_meets(sliding.plane.x, sliding.plane.in_width)))
    return decline("a window may hold nothing but padding");
  if (!input.has_aligned_runs(1))
    return decline("its input's channels are not contiguous from multiples of 16 bytes");
  if (sliding.plane.x.span() > widest_line) return decline("its window is wider than {}", widest_line);
  const Dim elements = product(sliding.problem->output.shape());
  if (elements == 0) return decline("is empty");
  if (!can_count_to(*sliding.problem, elements / 2))
    return decline("has more elements than 32 bits can count");
  if (!sliding.product) return std::nullopt;

  const std::vector<Operand>& inputs = sliding.problem->inputs;
  if (!inputs[1].constant || (sliding.product->has_bias && !inputs[2].constant))
    return decline("the weights are not constant");
  if (!integers && sliding.product->operands != input.dtype())
    return decline("multiplies {}, but its input is stored as {}", sliding.product->operands, input.dtype());
  return std::nullopt;
}

}  // namespace

Offers offer_window(const Problem& problem, const Target& target) {
  const auto* pool = problem.op.as<ops::Pool>();
  const auto* conv = problem.op.as<ops::Conv>();
  if (pool == nullptr && (conv == nullptr || problem.inputs[1].shape()[1] != 1 || conv->groups == 1))
    return {};
  if (conv != nullptr && problem.output.shape()[1] != conv->groups)
    return decline("has several filters for each channel");
  const auto plane = Plane::of(problem, pool != nullptr ? pool->window : conv->window);
  if (const auto* refusal = std::get_if<plan::Decline>(&plane)) return *refusal;
  const Sliding sliding =
      pool != nullptr
          ? Sliding{&problem, std::get<Plane>(plane), pool->reduction, pool->epilogue, std::nullopt}
          : Sliding{&problem, std::get<Plane>(plane), Reduction::sum, conv->product.epilogue, conv->product};
  if (auto objection = objection_to(sliding)) return *objection;

  Offers offers;
  const int widest = 16 / static_cast<int>(size_of(sliding.input().dtype()));
  for (int lanes = widest; lanes >= std::max(widest / 4, 2); lanes /= 2) {
    for (const auto& [height, width] : tile_shapes) {
      SlidingTile tile = {height, width, lanes};
      tile.slides = fits(tile, sliding);
      if (!tile.slides && (height > 1 || !fits(tile, sliding))) continue;
      offers.add(tile.str(), estimate(tile, sliding, target), [=] { return make_kernel(sliding, tile); });
    }
  }
  return offers;
}

}  // namespace camshaft::cuda
