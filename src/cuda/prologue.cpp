#include "cuda/prologue.h"

#include "cuda/emitter.h"

namespace camshaft::cuda {

void write_prologue(KernelWriter& writer, const Expr& prologue, const OutputSpace& space) {
  constexpr int lanes = 8;
  const Shape extents = writer.problem().nest().extents();
  const Dim first = Dim::index(2, ceil_div(extents.back(), lanes)) * lanes;
  Indices at = space.position(0, Dim::index(1, space.rows), 0);
  at.resize(extents.size());
  at.back() = first + Lanes::lane(lanes);
  Emitter emitter(writer, {{"row", "run"}, at, lanes, min(lanes, extents.back() - first)});
  const Computation computation = emitter.compute(prologue, "result{}[lane]");
  writer.append(
      fmt::format("__forceinline__ void prologue(const Arguments& args, int row, int run, f16* place) {{\n"
                  "const auto result0 = load_run<{0}, 16>(place);\n{1}f32 "
                  "values[{0}];\n{2}store_run<16>(place, values);\n}}\n",
                  lanes, computation.fetch_statements(),
                  emitter.for_each_lane(fmt::format("{}values[lane] = {} ? {} : 0;\n", computation.statements,
                                                    emitter.lane_exists(), computation.value))));
}

}  // namespace camshaft::cuda
