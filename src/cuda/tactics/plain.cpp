// Convolution and matrix product without tensor cores: see kernels/product_plain.cuh.
#include "cuda/tactics/cost.h"
#include "cuda/tactics/packing.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

constexpr int patch = 4;
constexpr int step_depth = 16;

struct PlainConfig {
  int rows, columns, threads, patches_across;

  [[nodiscard]] Tile tile() const { return {rows, columns, step_depth}; }
  [[nodiscard]] int shared_bytes() const { return 2 * step_depth * (rows + patch + columns) * 4; }
};

constexpr auto configs = std::to_array<PlainConfig>({{128, 128, 256, 2},
                                                     {128, 64, 256, 1},
                                                     {64, 64, 256, 1},
                                                     {128, 32, 128, 1},
                                                     {32, 32, 64, 1},
                                                     {64, 16, 64, 1}});

/// How many channels a thread loads at once.
int chunk_for(const Gemm& gemm) {
  return gemm.left_is_aligned(patch * static_cast<int>(size_of(gemm.left().dtype()))) ? patch : 1;
}

double estimate(const PlainConfig& config, const Gemm& gemm, const Target& target) {
  const double tiles = cost::blocks_on_busiest(gemm.usual(gemm.tile_count(config.tile())), target);
  const auto steps = static_cast<double>(gemm.usual(gemm.step_count(config.tile(), chunk_for(gemm))));
  const double sums = static_cast<double>(config.rows) * config.columns;
  const double efficiency = 1 / (1.2 + 12 * config.threads / sums);  // Larger patches reuse each load more.
  const double busy = steps * std::max(tiles * sums * step_depth / 128 / efficiency, cost::load_latency);
  return cost::microseconds(cost::overlapped(busy, cost::memory_cycles(gemm.bytes_moved(), target)));
}

Kernel make_kernel(const Gemm& gemm, const PlainConfig& config) {
  const int chunk = chunk_for(gemm);
  KernelWriter writer(*gemm.problem, "product_plain");
  writer.type("Operand", name_of(is_float(gemm.product.operands) ? gemm.product.operands : DType::i32));
  writer.constant("kPatchesN", config.patches_across);
  writer.constant("kChunk", chunk);
  gemm.write(writer, config.tile(), chunk, patch);
  writer.input("a", 0);
  if (gemm.packed) {
    writer.prepared("b", sum_type(*gemm.problem), [=] { return pack_for_plain(gemm, config.tile(), chunk); });
  } else {
    writer.input("b", 1);
  }
  return std::move(writer).finish(gemm.tile_count(config.tile()), config.threads, config.shared_bytes());
}

}  // namespace

Offers offer_plain_product(const Problem& problem, const Target& target) {
  return offer_for_gemm(problem, "", [&](const Gemm& gemm) {
    Offers offers;
    for (const PlainConfig& config : configs) {
      offers.add(fmt::format("{}x{}", config.rows, config.columns), estimate(config, gemm, target),
                 [=] { return make_kernel(gemm, config); });
    }
    return offers;
  });
}

}  // namespace camshaft::cuda
