// Attention with `mma.sync`: see kernels/attention.cuh.
#include "ops/attention.h"
#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/heads.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

struct AttentionConfig {
  int warps, slabs, keys, stages;
  int blocks_per_sm = 1;

  [[nodiscard]] int queries() const { return warps * slabs * 16; }
  [[nodiscard]] int registers(const Heads& heads) const {
    return slabs * (keys / 2 + static_cast<int>(round_up(heads.columns, 16)) / 2 + 16) + 72;
  }
  [[nodiscard]] int shared_bytes(const Heads& heads) const {
    const auto row = [](int halves) { return 2 * (static_cast<int>(round_up(halves, 16)) + 8); };
    return queries() * row(heads.width) + stages * keys * (row(heads.width) + row(heads.columns));
  }
  [[nodiscard]] std::string str() const {
    return fmt::format("{}x{} warps {} stages {}", queries(), keys, warps, stages);
  }
};

/// At most `most`, and no more than it takes to cover known queries in as many blocks.
int warps_for(const Heads& heads, int most, int slabs) {
  if (!heads.queries.is_constant()) return most;
  const int64_t needed = std::max<int64_t>(ceil_div(heads.queries.constant_part(), int64_t{16} * slabs), 1);
  return std::max(static_cast<int>(ceil_div(needed, ceil_div(needed, int64_t{most}))), most / 2 + 1);
}

double estimate(const AttentionConfig& config, const Heads& heads, const Problem& problem,
                const Target& target) {
  const double blocks = cost::blocks_on_busiest(problem.at_usual(heads.tasks(config.queries())), target);
  const double resident = std::min<double>(blocks, config.blocks_per_sm);
  const auto halves = static_cast<double>(problem.at_usual(heads.keys) * (heads.width + heads.columns));
  const double multiply = config.queries() * halves / 900 * std::max(8 / (resident * config.warps), 1.0);
  const double shared_traffic = (config.warps + 1) * halves * 2 / 128;
  const double busy =
      cost::overlapped(std::max(multiply, shared_traffic), halves * 2 / cost::l2_bytes_per_cycle);
  return cost::microseconds(blocks * (busy + 2 * cost::load_latency / resident));
}

/// Gives the kernel `NAME_of(args, batch)`, one head's matrix, and the stride from token to token.
void write_factor(KernelWriter& writer, const Heads& heads, std::string_view name, int slot, int token_axis) {
  const Shape& strides = writer.problem().inputs[slot].strides;
  writer.input(name, slot);
  writer.stride(fmt::format("{}_stride", name), strides[heads.batch.size() + token_axis]);
  const Dim offset = offset_of(heads.position(Dim::index(1, product(heads.batch)), 0, 0), strides);
  writer.append(fmt::format(
      "__forceinline__ const f16* {0}_of(const Arguments& args, int batch) {{ return args.{0} + ({1}); }}\n",
      name, Emitter(writer, {.variables = {"batch"}}).print(offset)));
}

Kernel make_kernel(const Problem& problem, const Heads& heads, const AttentionConfig& config) {
  KernelWriter writer(problem, "attention");
  writer.constant("kStages", config.stages);
  writer.constant("kBlocksPerSm", config.blocks_per_sm);
  write_factor(writer, heads, "q", 0, 0);
  write_factor(writer, heads, "k", 1, 1);
  write_factor(writer, heads, "v", 2, 0);
  heads.write(writer, config.slabs, config.keys);
  return std::move(writer).finish(heads.tasks(config.queries()), config.warps * 32,
                                  config.shared_bytes(heads));
}

}  // namespace

Offers offer_attention(const Problem& problem, const Target& target) {
  if (!problem.op.is<ops::Attention>()) return {};
  const Heads heads(problem);
  const int64_t usual_keys = problem.at_usual(heads.keys);
  Offers offers;
  for (const auto& [most_warps, slabs] : {std::pair{2, 1}, {4, 1}, {8, 1}, {4, 2}, {8, 2}}) {
    for (const auto& [keys, stages] : {std::pair{32, 2}, {64, 2}, {64, 4}}) {
      AttentionConfig config = {warps_for(heads, most_warps, slabs), slabs, keys, stages};
      if (config.registers(heads) > 255 || config.shared_bytes(heads) > target.shared_per_block) continue;
      if (stages > 2 && (target.sm < 80 || usual_keys <= keys)) continue;
      config.blocks_per_sm = std::clamp(65536 / (config.registers(heads) * config.warps * 32), 1, 4);
      while (config.shared_bytes(heads) > target.shared_for_each_of(config.blocks_per_sm))
        --config.blocks_per_sm;
      // Small tiles of keys synchronise and rescale more often.
      const double time =
          estimate(config, heads, problem, target) * (keys < 64 && usual_keys > keys ? 1.1 : 1);
      offers.add(config.str(), time,
                 [&problem, heads, config] { return make_kernel(problem, heads, config); });
    }
  }
  return offers;
}

}  // namespace camshaft::cuda
