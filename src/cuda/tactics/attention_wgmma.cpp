// Attention on Hopper: see kernels/attention_wgmma.cuh.
#include <set>

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/heads.h"
#include "cuda/tactics/tactics.h"
#include "cuda/tactics/wgmma_macros.h"
#include "ops/attention.h"

namespace camshaft::cuda {
namespace {

constexpr int panel_halves = 64;
constexpr int group_queries = 64;

/// The queries, keys or values as the copy engine sees them: it has two axes to tell the heads apart by.
struct HeadAxes {
  struct Axis {
    Dim size = 1;
    Dim stride = 0;
    Dim place = 0;  // In terms of the kernel's `batch`.
  };

  int slot;
  int token_axis;
  std::vector<Axis> axes;  // Outermost first.

  /// Leaves out the batch axes along which the operand repeats, and merges those that continue each other.
  HeadAxes(const Problem& problem, const Heads& heads, int input)
      : slot(input), token_axis(static_cast<int>(heads.batch.size()) + (input == 1 ? 1 : 0)) {
    const Shape& strides = problem.inputs[slot].strides;
    const Indices at = unflatten(Dim::index(1, product(heads.batch)), heads.batch);
    for (size_t k = 0; k < at.size(); ++k) {
      const Dim& size = heads.batch[k];
      if (size == 1 || strides[k] == 0) continue;
      if (!axes.empty() && axes.back().stride == strides[k] * size) {
        axes.back() = {axes.back().size * size, strides[k], axes.back().place * size + at[k]};
      } else {
        axes.push_back({size, strides[k], at[k]});
      }
    }
    if (axes.size() < 2) axes.insert(axes.begin(), 2 - axes.size(), {});
  }

  /// The copy engine cannot stand still or go backwards from row to row.
  [[nodiscard]] bool suit_copy_engine(const Problem& problem) const {
    const Operand& operand = problem.inputs[slot];
    const Dim& token_stride = operand.strides[token_axis];
    const auto is_fit = [](const Dim& stride) {
      return stride.known_factor() % 8 == 0 && !proven_less(stride, 0);
    };
    return axes.size() == 2 && std::ranges::all_of(axes, is_fit, &Axis::stride) &&
           (operand.shape()[token_axis] == 1 || (token_stride != 0 && is_fit(token_stride)));
  }

  /// Gives the kernel `NAME_map` and `NAME_head(args, batch)`.
  void write(KernelWriter& writer, std::string_view name, int halves, int rows) const {
    const Operand& operand = writer.problem().inputs[slot];
    writer.tensor_map(fmt::format("{}_map", name),
                      {.operand = slot,
                       .sizes = {halves, operand.shape()[token_axis], axes[1].size, axes[0].size},
                       .strides = {operand.shape()[token_axis] == 1 ? 0 : operand.strides[token_axis],
                                   axes[1].stride, axes[0].stride},
                       .box_width = panel_halves,
                       .box_rows = rows});
    Emitter emitter(writer, {.variables = {"batch"}});
    // An open size may turn out to be 1, and its axis then repeats.
    const auto print = [&](const Axis& axis) { return emitter.print(axis.place * min(axis.stride, 1)); };
    writer.append(fmt::format(
        "__forceinline__ Head {}_head(const Arguments& args, int batch) {{ return {{int({}), int({})}}; }}\n",
        name, print(axes[0]), print(axes[1])));
  }
};

int padded_to_panels(int halves) { return static_cast<int>(round_up(halves, panel_halves)); }

int span_of(const Heads& heads) { return static_cast<int>(round_up(heads.columns, 16)); }

struct HopperAttention {
  int groups, blocks_per_sm, keys;
  int stages = 0;
  int query_slots = 0;

  [[nodiscard]] int queries() const { return groups * group_queries; }
  [[nodiscard]] int shared_bytes(const Heads& heads) const {
    const int width = padded_to_panels(heads.width);
    constexpr int barriers = 1024;
    return 2 * (query_slots * queries() * width + stages * keys * (width + padded_to_panels(heads.columns))) +
           barriers;
  }
  [[nodiscard]] std::string str() const {
    return fmt::format("{}x{} stages {} blocks {}", queries(), keys, stages, blocks_per_sm);
  }

  /// Takes the deepest ring that fits and is of use. False if there is none.
  bool complete(const Heads& heads, const Target& target) {
    const int registers = (keys + span_of(heads)) / 2 + 56;
    if (registers > 512 / (groups * blocks_per_sm)) return false;
    const int64_t fewest_steps = std::max<int64_t>(ceil_div(heads.keys_seen.range().least, keys), 1);
    const int64_t most_tasks =
        ceil_div(heads.tasks(queries()), Dim(target.multiprocessors) * blocks_per_sm).range().most;
    for (stages = 5; stages >= (groups == 1 ? 2 : 3); --stages) {
      query_slots =
          static_cast<int>(std::clamp<int64_t>(most_tasks, 1, ceil_div(stages - 1, fewest_steps) + 1));
      if (shared_bytes(heads) <= target.shared_for_each_of(blocks_per_sm)) return true;
    }
    return false;
  }

  [[nodiscard]] double estimate(const Heads& heads, const Problem& problem, const Target& target) const {
    const double tasks = cost::blocks_on_busiest(problem.at_usual(heads.tasks(queries())), target);
    const auto steps = static_cast<double>(ceil_div(problem.at_usual(heads.keys), keys));
    const int halves = padded_to_panels(heads.width) + padded_to_panels(heads.columns);
    // For one group's step. It does the two in turn, and waits for each product.
    const double exponentials =
        group_queries * static_cast<double>(problem.at_usual(heads.keys)) / std::max(steps, 1.0) / 14;
    const double products = group_queries * keys * halves / 4096.0;
    const double resident = groups * std::min<double>(tasks, blocks_per_sm);
    const double step =
        std::max(cost::overlapped(exponentials, products), (exponentials + products + 400) / resident);
    const double load = keys * halves * 2 / cost::l2_bytes_per_cycle;
    return cost::microseconds(tasks * (steps * cost::overlapped(groups * step, load) + 100 * groups) +
                              2 * cost::load_latency);
  }

  [[nodiscard]] Kernel kernel(const Problem& problem, const Heads& heads, int multiprocessors) const {
    KernelWriter writer(problem, "attention_wgmma");
    writer.constant("kStages", stages);
    writer.constant("kQuerySlots", query_slots);
    writer.constant("kBlocksPerSm", blocks_per_sm);
    writer.append(wgmma_macros(DType::f16, DType::f16, keys));
    writer.append(wgmma_by_rows_macros(span_of(heads)));
    writer.append("struct Head { int outer, inner; };\n");
    HeadAxes(problem, heads, 0).write(writer, "q", heads.width, queries());
    HeadAxes(problem, heads, 1).write(writer, "k", heads.width, keys);
    HeadAxes(problem, heads, 2).write(writer, "v", heads.columns, keys);
    heads.write(writer, 1, keys);
    const Dim tasks = heads.tasks(queries());
    writer.size("tasks", tasks);
    return std::move(writer).finish(min(tasks, Dim(multiprocessors) * blocks_per_sm), groups * group_threads,
                                    shared_bytes(heads));
  }
};

/// At most `most`, and no more than it takes to cover known keys in as many steps.
int snug_keys(const Heads& heads, int64_t most) {
  if (!heads.keys.is_constant()) return static_cast<int>(most);
  const int64_t keys = std::max<int64_t>(heads.keys.value(), 1);
  return static_cast<int>(round_up(ceil_div(keys, ceil_div(keys, most)), 16));
}

}  // namespace

Offers offer_wgmma_attention(const Problem& problem, const Target& target) {
  if (!problem.op.is<ops::Attention>()) return {};
  if (std::string objection = target.objection_to(KernelFamily::wgmma); !objection.empty())
    return plan::Decline{std::move(objection)};
  const Heads heads(problem);
  if (heads.width == 0 || heads.columns == 0) return decline("its heads are empty");
  for (int slot = 0; slot < ops::Attention::own_inputs; ++slot) {
    if (!HeadAxes(problem, heads, slot).suit_copy_engine(problem))
      return decline("the copy engine cannot step through its heads, which it would need two plain axes for");
  }

  Offers offers;
  for (const auto& [groups, blocks] : {std::pair{1, 2}, {1, 4}, {2, 1}, {2, 2}, {3, 1}, {4, 1}}) {
    if (groups > 1 && problem.at_usual(heads.queries) <= int64_t{groups - 1} * group_queries) continue;
    for (const int keys : std::set{snug_keys(heads, 64), snug_keys(heads, 80), snug_keys(heads, 128)}) {
      HopperAttention config = {groups, blocks, keys};
      if (!config.complete(heads, target)) continue;
      offers.add(config.str(), config.estimate(heads, problem, target),
                 [&problem, heads, config, count = target.multiprocessors] {
                   return config.kernel(problem, heads, count);
                 });
    }
  }
  return offers.list.empty() ? decline("its heads are too wide for shared memory") : offers;
}

}  // namespace camshaft::cuda
