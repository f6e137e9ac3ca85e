// Depthwise convolution and pooling: see kernels/window.cuh.
#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/tactics.h"
#include "ir/saturation.h"
#include "ops/pool.h"
#include "ops/strided.h"

namespace camshaft::cuda {
namespace {

constexpr int window_threads = 128;
/// Beyond this many loads a thread keeps its loop over rows, so that the code stays small.
constexpr int most_unrolled_loads = 64;
constexpr int64_t most_byte_taps = 1 << 15;

/// What the two primitives have in common.
struct Sliding {
  const Problem* problem;
  Plane plane;
  Reduction reduction;
  Expr epilogue;
  std::optional<ops::Product> product;  // For a convolution.

  [[nodiscard]] const Operand& input() const { return problem->inputs[0]; }
  [[nodiscard]] DType weight_type() const {
    return product && !is_float(product->operands) ? problem->inputs[1].dtype() : input().dtype();
  }
  /// Types of one byte have no infinity, so a maximum pads with the least value.
  [[nodiscard]] bool pads_with_a_limit() const {
    return reduction != Reduction::sum && size_of(input().dtype()) == 1;
  }
  [[nodiscard]] Scalar neutral() const {
    if (!pads_with_a_limit()) return identity_of(reduction, arithmetic_type(input().dtype()));
    const auto [least, most] = limits_of(input().dtype());
    return cast(reduction == Reduction::max ? least : most, input().dtype());
  }
  [[nodiscard]] const Dim& channels() const { return problem->output.shape()[1]; }
};

struct WindowConfig {
  int height, width, lanes;

  [[nodiscard]] int64_t span_y(const Plane& plane) const {
    return (height - 1) * plane.y.stride + plane.y.span();
  }
  [[nodiscard]] int64_t span_x(const Plane& plane) const {
    return (width - 1) * plane.x.stride + plane.x.span();
  }
  [[nodiscard]] int64_t loads(const Plane& plane) const { return span_y(plane) * span_x(plane); }
  [[nodiscard]] Dim items(const Sliding& sliding) const {
    return sliding.plane.images * ceil_div(sliding.plane.out_height, height) *
           ceil_div(sliding.plane.out_width, width) * ceil_div(sliding.channels(), lanes);
  }
};

/// `[tap][channel]`, with the channels padded to whole runs.
Tensor pack(const Sliding& sliding, int lanes) {
  const Tensor weights = sliding.problem->inputs[1].constant.value().converted(sliding.weight_type());
  const int64_t channels = weights.shape()[0];
  const int64_t taps = sliding.plane.taps();
  Tensor packed(weights.dtype(), {taps, round_up(channels, lanes)});
  ops::copy_strided(weights.dtype(), std::array{taps, channels}, weights.data(), {{1, taps}}, packed.data(),
                    ops::Strided::dense(packed.shape()));
  return packed;
}

double estimate(const WindowConfig& config, const Sliding& sliding, const Target& target) {
  const int64_t items = sliding.problem->at_usual(config.items(sliding));
  const double blocks = cost::blocks_on_busiest(ceil_div(items, window_threads), target);
  const auto loads = static_cast<double>(config.loads(sliding.plane));
  const auto taps = static_cast<double>(sliding.plane.taps());
  const double instructions =
      (loads + taps * (config.height * config.width + 1)) * config.lanes + 8 * loads + 60;
  const auto bytes = static_cast<double>(items * config.height * config.width * config.lanes *
                                         size_of(sliding.input().dtype()));
  return cost::microseconds(
      cost::overlapped(std::max(blocks, 2.0) * instructions, cost::memory_cycles(2 * bytes, target)));
}

Kernel make_kernel(const Sliding& sliding, const WindowConfig& config) {
  const Plane& plane = sliding.plane;
  const DType dtype = sliding.weight_type();
  KernelWriter writer(*sliding.problem, "window");
  writer.type("Element", name_of(sliding.input().dtype()));
  writer.type("Weight", name_of(dtype));
  writer.constant("kTileY", config.height);
  writer.constant("kTileX", config.width);
  writer.constant("kUnrolledRows", config.loads(plane) <= most_unrolled_loads ? config.span_y(plane) : 1);
  plane.write(writer);
  writer.size("channels", sliding.channels());
  writer.size("runs", ceil_div(sliding.channels(), config.lanes));
  writer.size("tiles_y", ceil_div(plane.out_height, config.height));
  writer.size("tiles_x", ceil_div(plane.out_width, config.width));
  writer.size("items", config.items(sliding));
  writer.input("input", 0);

  writer.flag("kWeighted", sliding.product.has_value());
  if (sliding.product) {
    writer.prepared("weights", dtype, [=] { return pack(sliding, config.lanes); });
  } else {
    writer.absent("weights", dtype);
  }
  write_bias(writer, sliding.product.value_or(ops::Product()), 1, config.lanes);
  writer.append(
      fmt::format("__forceinline__ Sum neutral() {{ return {}; }}\n"
                  "__forceinline__ Sum pool(Sum a, Sum b) {{ return fn::{}(a, b); }}\n",
                  print_literal(sliding.neutral()), name_of(combiner_of(sliding.reduction))));
  write_epilogue(writer, sliding.epilogue, OutputSpace::of_pixels(sliding.problem->output.shape()),
                 config.lanes, config.lanes);
  return std::move(writer).finish(ceil_div(config.items(sliding), window_threads), window_threads);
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
  if (sliding.plane.x.span() > most_unrolled_loads)
    return decline("its window is wider than {}", most_unrolled_loads);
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
  for (int lanes = widest; lanes >= std::min(widest / 2, 4); lanes /= 2) {
    for (const auto& [height, width] : {std::pair(1, 1), {1, 2}, {2, 2}, {1, 4}, {2, 4}}) {
      const WindowConfig config = {height, width, lanes};
      const bool unrolls = config.loads(sliding.plane) <= most_unrolled_loads;
      if (height * width * lanes > 32 || (height > 1 && !unrolls) ||
          config.span_x(sliding.plane) > most_unrolled_loads)
        continue;
      offers.add(fmt::format("{}x{} lanes {}", height, width, lanes), estimate(config, sliding, target),
                 [=] { return make_kernel(sliding, config); });
    }
  }
  return offers;
}

}  // namespace camshaft::cuda
