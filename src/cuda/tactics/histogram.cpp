#include "ops/histogram.h"

#include "cuda/tactics/tactics.h"
#include "cuda/tactics/views.h"
#include "plan/runs.h"

namespace camshaft::cuda {
namespace {

/// Gives the kernel `element(args, item)`, which takes the input in the order of its memory.
void write_elements(KernelWriter& writer, const Operand& runs) {
  std::string steps;
  for (int axis = runs.rank() - 1; axis > 0; --axis) {
    writer.wide_size(fmt::format("size{}", axis), runs.shape()[axis]);
    writer.wide_size(fmt::format("stride{}", axis), runs.strides[axis]);
    steps += fmt::format(
        "  offset += rest<i64>(item, args.size{0}) * args.stride{0};\n"
        "  item = quotient<i64>(item, args.size{0});\n",
        axis);
  }
  writer.wide_size("stride0", runs.strides[0]);
  writer.append(
      fmt::format("__forceinline__ f32 element(const Arguments& args, i64 item) {{\n"
                  "  i64 offset = 0;\n{}  return widen(args.x[offset + item * args.stride0]);\n}}\n",
                  steps));
}

Kernel write_histogram(const Problem& problem, const Target& target) {
  constexpr int threads = 512;
  constexpr int64_t blocks_per_multiprocessor = 4;
  constexpr int64_t worth_a_block = 4 * ops::Histogram::bins;
  const Dim count = product(problem.inputs[0].shape());
  KernelWriter writer(problem, "histogram");
  writer.input("x", 0);
  writer.use_output();
  writer.constant("kBinsLog2", ops::Histogram::bins_log2);
  writer.wide_size("count", count);
  writer.wide_size("out_stride", problem.output.strides[0]);
  write_elements(writer, plan::in_longest_runs(problem.inputs[0], problem.usual));
  writer.passes(3);
  const Dim blocks = min(count / worth_a_block + 1, target.multiprocessors * blocks_per_multiprocessor);
  return std::move(writer).finish(blocks, threads, ops::Histogram::bins * static_cast<int>(sizeof(uint32_t)));
}

}  // namespace

Offers offer_histogram(const Problem& problem, const Target& target) {
  return problem.op.is<ops::Histogram>() ? sole_offer(problem, target, write_histogram) : Offers();
}

}  // namespace camshaft::cuda
