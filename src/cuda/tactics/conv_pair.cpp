// A pointwise convolution and the depthwise one after it: see kernels/conv_pair.cuh.
#include "ops/conv_pair.h"

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/sliding.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

/// The output pixels of a block, and of each of its threads.
struct Division {
  int block_height, block_width, height, width;
};

// clang-format off
constexpr auto divisions = std::to_array<Division>({
    {4, 4, 1, 1}, {4, 4, 2, 1}, {4, 8, 2, 1}, {4, 8, 2, 2}, {4, 7, 4, 1}, {7, 7, 7, 1}, {7, 7, 1, 1}, {8, 8, 2, 2}, {8, 8, 4, 2},
    {7, 14, 7, 1}, {7, 14, 7, 2}, {8, 16, 4, 2}, {8, 16, 4, 4}, {14, 14, 7, 2}, {14, 14, 14, 2}, {16, 16, 8, 2}, {16, 16, 8, 4},
});
// clang-format on

struct PairConfig {
  std::shared_ptr<const Sliding> sliding;
  Division division;
  int slice;  // The channels of a block.
  SlidingTile tile;

  [[nodiscard]] int depth() const { return static_cast<int>(sliding->input().shape()[1].value()); }
  [[nodiscard]] int chunk() const { return depth() <= 16 ? 4 : 8; }
  [[nodiscard]] int steps() const { return round_up(depth(), 4 * chunk()) / 16; }
  [[nodiscard]] int store_lanes() const { return slice % 32 == 0 ? 8 : 4; }
  [[nodiscard]] int slabs() const {
    const SlidingTile whole = {division.block_height, division.block_width, 1};
    return static_cast<int>(ceil_div(whole.span_y(sliding->plane) * whole.span_x(sliding->plane), 16));
  }
  [[nodiscard]] int filtering_warps() const {
    return ceil_div(
        division.block_height / tile.height * division.block_width / tile.width * slice / tile.lanes, 32);
  }
  /// Each holds all of its input at once, so a deep patch may need more warps than the filter does.
  [[nodiscard]] int warps() const {
    constexpr int input_registers = 64;
    return std::max(
        {filtering_warps(), ceil_div(slabs(), std::clamp(input_registers / 4 / steps(), 1, 8)), 2});
  }
  [[nodiscard]] int turns() const { return ceil_div(slabs(), warps()); }
  [[nodiscard]] int together() const { return turns() % 2 == 0 && steps() > 2 ? 2 : 1; }
  [[nodiscard]] int registers() const {
    const auto filter_weights = static_cast<int>(sliding->plane.taps() * tile.lanes / 2);
    const int expanding =
        4 * turns() * steps() + slice / 4 + together() * slice / 2 + filter_weights + 2 * turns();
    return round_up(std::max(expanding, static_cast<int>(tile.registers(*sliding))) + 32, 8);
  }
  [[nodiscard]] int shared_bytes() const { return (steps() * 16 + slabs() * 16 + 1) * slice * 2; }
  /// Registers come in four files of 512 for each lane, and a warp lives in one of them.
  [[nodiscard]] int blocks_per_sm(const Target& target) const {
    const int most_warps = target.sm == Target::oldest_sm ? 32 : 48;
    int blocks = std::min({512 / registers() * 4 / warps(), most_warps / warps(), 8});
    while (blocks > 0 && shared_bytes() > target.shared_for_each_of(blocks)) --blocks;
    return registers() <= 255 ? blocks : 0;
  }
  [[nodiscard]] Dim blocks_y() const { return ceil_div(sliding->plane.out_height, division.block_height); }
  [[nodiscard]] Dim blocks_x() const { return ceil_div(sliding->plane.out_width, division.block_width); }
  [[nodiscard]] Dim slices() const { return ceil_div(sliding->channels(), slice); }
  [[nodiscard]] Dim blocks() const { return sliding->plane.images * blocks_y() * blocks_x() * slices(); }
  [[nodiscard]] std::string str() const {
    return fmt::format("{}x{}x{} warps {} tiles {}", division.block_height, division.block_width, slice,
                       warps(), tile);
  }
};

/// `[slice][step][pair of fragments][lane][fragment][4 channels]`: each lane's operands for two `mma.sync`s.
Tensor pack_pointwise(const PairConfig& config) {
  const Tensor weights =
      config.sliding->problem->inputs[ops::ConvPair::pointwise_weights].constant.value().converted(
          DType::f32);
  const int64_t chunk = config.chunk();
  Tensor packed(DType::f32, {config.slices().value(), config.steps(), config.slice / 16, 32, 2, 4});
  std::vector<int64_t> at(packed.shape().size());
  for (float& value : packed.values<float>()) {
    const int64_t filter =
        at[0] * config.slice +
        column_in_slot(static_cast<int>(at[2] * 16 + at[4] * 8 + at[3] / 4), config.store_lanes());
    const int64_t channel = (at[1] * 4 / chunk * 4 + at[3] % 4) * chunk + at[1] * 4 % chunk + at[5];
    if (filter < weights.shape()[0] && channel < config.depth())
      value = weights.values<float>()[filter * config.depth() + channel];
    next_position(at, packed.shape());
  }
  return packed.converted(DType::f16);
}

double estimate(const PairConfig& config, const Target& target) {
  const Problem& problem = *config.sliding->problem;
  const double blocks = cost::blocks_on_busiest(problem.at_usual(config.blocks()), target);
  const double resident = std::clamp<double>(blocks, 1, config.blocks_per_sm(target));
  const double products = config.steps() * config.slice / 8.0;  // For a slab, as are the next instructions.
  const double expanding = 40 + 3 * config.steps() + 2.5 * config.slice + 1.5 * products;
  const double filtering = config.tile.instructions(*config.sliding) * 0.85;
  const double issue =
      (config.slabs() * expanding + config.filtering_warps() * filtering + config.warps() * 40) / 4;
  const double tensor = config.slabs() * products * (0.5 + 2.0 / config.together());
  const double loads = (config.slabs() * 16 + config.slice) * config.steps() * 32 / cost::l2_bytes_per_cycle;
  const double alone = cost::load_latency + 2.5 * (config.turns() * expanding + filtering);
  const double busy =
      blocks * cost::overlapped(cost::overlapped(issue, std::max(tensor, loads)), alone / resident);
  const auto elements = static_cast<double>(
      problem.at_usual(product(config.sliding->input().shape()) + product(problem.output.shape())));
  return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(2 * elements, target)));
}

Kernel make_kernel(const PairConfig& config, int blocks_per_sm) {
  const Problem& problem = *config.sliding->problem;
  KernelWriter writer(problem, "conv_pair");
  config.tile.write(writer, *config.sliding);
  writer.constant("kBlockY", config.division.block_height);
  writer.constant("kBlockX", config.division.block_width);
  writer.constant("kSlice", config.slice);
  writer.constant("kDepth", config.depth());
  writer.constant("kChunk", config.chunk());
  writer.constant("kStoreLanes", config.store_lanes());
  writer.constant("kTogether", config.together());
  writer.constant("kBlocksPerSm", blocks_per_sm);
  writer.size("slices", config.slices());
  writer.size("blocks_y", config.blocks_y());
  writer.size("blocks_x", config.blocks_x());
  writer.input("input", 0);
  writer.prepared("pointwise_weights", DType::f16, [=] { return pack_pointwise(config); });
  writer.prepared("pointwise_bias", DType::f32, [&problem, unit = config.slice] {
    return padded_bias(problem.inputs[ops::ConvPair::pointwise_bias].constant.value(), DType::f32, 1, unit);
  });
  const Computation activation =
      Emitter(writer, {}).compute(problem.op.as<ops::ConvPair>()->pointwise.product.epilogue, "result{}");
  writer.append(
      fmt::format("__forceinline__ f32 activate(const Arguments& args, f32 result0) {{\n{}return {};\n}}\n",
                  activation.statements, activation.value));
  return std::move(writer).finish(config.blocks(), 32 * config.warps(), config.shared_bytes());
}

}  // namespace

Offers offer_conv_pair(const Problem& problem, const Target& target) {
  const auto* pair = problem.op.as<ops::ConvPair>();
  if (pair == nullptr) return {};
  const ops::Product& filter = pair->depthwise.product;
  const auto sliding = std::make_shared<const Sliding>(
      Sliding{&problem, std::get<Plane>(Plane::of(problem, pair->depthwise.window)), Reduction::sum,
              filter.epilogue, filter});
  Offers offers;
  for (const Division& division : divisions) {
    for (const int slice : {16, 32, 48, 64}) {
      for (const int lanes : {2, 4}) {
        // Shared memory is near, so one line ahead is enough.
        const PairConfig config = {
            sliding,
            division,
            slice,
            {.height = division.height, .width = division.width, .lanes = lanes, .line_allowance = 0}};
        const int blocks_per_sm = config.blocks_per_sm(target);
        if (blocks_per_sm == 0 || config.warps() > 16 || slice - 16 >= sliding->channels().value()) continue;
        offers.add(config.str(), estimate(config, target),
                   [=] { return make_kernel(config, blocks_per_sm); });
      }
    }
  }
  return offers;
}

}  // namespace camshaft::cuda
