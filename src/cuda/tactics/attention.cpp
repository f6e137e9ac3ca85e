// Attention with `mma.sync`: see kernels/attention.cuh.
#include "ops/attention.h"

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/epilogue.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

/// The sizes of an attention.
struct Heads {
  Shape batch;
  Dim queries, keys;
  int width, columns;

  explicit Heads(const Problem& problem)
      : batch(problem.output.shape().begin(), problem.output.shape().end() - 2),
        queries(problem.output.shape()[batch.size()]),
        keys(problem.inputs[1].shape().back()),
        width(static_cast<int>(problem.at_usual(problem.inputs[0].shape().back()))),
        columns(static_cast<int>(problem.at_usual(problem.output.shape().back()))) {}

  [[nodiscard]] Indices position(const Dim& head, const Dim& row, const Dim& column) const {
    Indices at = unflatten(head, batch);
    at.insert(at.end(), {row, column});
    return at;
  }
};

struct AttentionConfig {
  int warps, slabs, keys, stages;
  int blocks_per_sm = 1;

  [[nodiscard]] int queries() const { return warps * slabs * 16; }
  [[nodiscard]] Dim blocks(const Heads& heads) const {
    return product(heads.batch) * ceil_div(heads.queries, queries());
  }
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
  const double blocks = cost::blocks_on_busiest(problem.at_usual(config.blocks(heads)), target);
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

/// Gives the kernel `score_pair`, which turns the products of one query and two keys into their scores.
void write_score(KernelWriter& writer, const Heads& heads, const Expr& score) {
  const Dim first_key = Dim::index(3, ceil_div(heads.keys, 2)) * 2;
  Emitter emitter(writer, {.variables = {"batch", "query", "run"},
                           .at = heads.position(Dim::index(1, product(heads.batch)),
                                                Dim::index(2, heads.queries), first_key + Lanes::lane(2)),
                           .count = 2,
                           .in_range = min(2, heads.keys - first_key)});
  const Computation computation = emitter.compute(score, "pair[lane]");
  writer.append(fmt::format(
      "__forceinline__ void score_pair(const Arguments& args, int batch, int query, int run, f32* pair) "
      "{{\n{}{}}}\n",
      computation.fetch_statements(),
      emitter.for_each_lane(fmt::format("{}pair[lane] = {};\n", computation.statements, computation.value))));
}

Kernel make_kernel(const Problem& problem, const Heads& heads, const AttentionConfig& config) {
  const auto& attention = *problem.op.as<ops::Attention>();
  KernelWriter writer(problem, "attention");
  writer.constant("kSlabs", config.slabs);
  writer.constant("kTileKeys", config.keys);
  writer.constant("kStages", config.stages);
  writer.constant("kBlocksPerSm", config.blocks_per_sm);
  writer.constant("kWidth", heads.width);
  writer.constant("kColumns", heads.columns);
  writer.flag("kZeroesHidden", attention.zeroes == ops::Attention::Zeroes::hidden);
  writer.flag("kZeroesUndefined", attention.zeroes == ops::Attention::Zeroes::undefined);
  writer.size("queries", heads.queries);
  writer.size("keys", heads.keys);
  write_factor(writer, heads, "q", 0, 0);
  write_factor(writer, heads, "k", 1, 1);
  write_factor(writer, heads, "v", 2, 0);
  write_score(writer, heads, attention.score);
  write_epilogue(
      writer, attention.epilogue,
      {product(heads.batch), heads.queries, heads.columns, std::bind_front(&Heads::position, heads)}, 4);
  return std::move(writer).finish(config.blocks(heads), config.warps * 32, config.shared_bytes(heads));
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
