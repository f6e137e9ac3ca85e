// The tactics that begin with a sort: see kernels/sorting.cuh.
#include <bit>

#include "cuda/tactics/tactics.h"
#include "cuda/tactics/views.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "ops/suppress.h"

namespace camshaft::cuda {
namespace {

struct Sorting {
  static constexpr int64_t largest_tile = 2048;
  static constexpr int64_t ways = 4;
  static constexpr int64_t warp = 32;

  Dim lists;
  Dim length;
  Dim keep;
  bool wide_keys = false;
  int threads = 512;
  bool counts = false;  // Whether ranks are found by counting, which settles ties only by position.

  /// Whether the lists are so few and short that the device compares all their pairs sooner than a few blocks
  /// would sort them.
  [[nodiscard]] bool suits_counting(const Problem& problem, const Target& target) const {
    constexpr int64_t shortest = 128;
    constexpr int64_t most_bytes = 32 << 10;
    constexpr int64_t pairs_per_multiprocessor = 1 << 18;
    const int64_t longest = length.range().most;
    return longest >= shortest && longest <= most_bytes / key_bytes() &&
           problem.at_usual(lists) <= target.multiprocessors * pairs_per_multiprocessor / (longest * longest);
  }

  [[nodiscard]] int64_t tile() const {
    return static_cast<int64_t>(
        std::bit_ceil<uint64_t>(std::clamp<int64_t>(length.range().most, 2, largest_tile)));
  }
  [[nodiscard]] int64_t slots() const { return std::max<int64_t>(tile(), 2 * threads); }
  [[nodiscard]] int key_bytes() const { return wide_keys ? 8 : 4; }
  [[nodiscard]] int entry_bytes() const { return 2 * key_bytes(); }
  [[nodiscard]] int shared_bytes() const {
    return static_cast<int>(counts ? length.range().most * key_bytes() : slots() * entry_bytes());
  }

  /// 1 if runs of `span` entries have yet to be merged, else 0.
  [[nodiscard]] Dim exceeds(int64_t span) const { return counts ? 0 : min(max(length - span, 0), 1); }

  [[nodiscard]] Dim passes() const {
    Dim count = 1;
    for (int64_t span = tile(); span < std::min<int64_t>(length.range().most, INT32_MAX); span *= ways)
      count += exceeds(span);
    return count;
  }

  [[nodiscard]] Dim blocks() const {
    if (counts) return lists * ceil_div(length, warp);
    return max(ceil_div(lists * ceil_div(length, tile()), slots() / tile()),
               exceeds(tile()) * ceil_div(lists * length, threads));
  }

  /// `copies` is how many times the scratch holds every entry.
  void write(KernelWriter& writer, const Dim& copies) const {
    writer.type("Key", wide_keys ? "u64" : "u32");
    writer.flag("kCounts", counts);
    writer.constant("kTile", tile());
    writer.constant("kSlots", slots());
    writer.constant("kWays", ways);
    writer.wide_size("lists", lists);
    writer.size("length", length);
    writer.size("keep", keep);
    writer.size("sort_passes", passes());
    writer.scratch("entries", "char", lists * length * copies * entry_bytes());
  }
};

Kernel write_sort(const Problem& problem, const Target& target) {
  const Operand& items = problem.inputs[0];
  Sorting sorting = {items.shape()[0], items.shape()[1], problem.output.shape()[1],
                     size_of(items.dtype()) == 8};
  sorting.counts = items.shape()[2] == 1 && sorting.suits_counting(problem, target);
  KernelWriter writer(problem, "sort");
  write_views(writer, {"items"});
  sorting.write(writer, sorting.exceeds(sorting.tile()) + sorting.exceeds(sorting.tile() * Sorting::ways));
  writer.wide_size("width", items.shape()[2]);
  writer.flag("kDescending", problem.op.as<ops::Sort>()->descending);
  writer.passes(sorting.passes());
  return std::move(writer).finish(looping_blocks(sorting.blocks(), sorting.threads, problem, target),
                                  sorting.threads, sorting.shared_bytes());
}

Kernel write_scatter(const Problem& problem, const Target& target) {
  const ops::Scatter& scatter = *problem.op.as<ops::Scatter>();
  const Dim& places = problem.output.shape()[0];
  const Dim& width = problem.output.shape()[1];
  const Dim& count = problem.inputs[ops::Scatter::targets].shape()[0];
  const Sorting sorting = {1, count, count, !fits_int(places)};
  KernelWriter writer(problem, "scatter");
  write_views(writer, {"data", "targets", "updates"});
  sorting.write(writer, 1 + sorting.exceeds(sorting.tile()));
  writer.wide_size("places", places);
  writer.wide_size("width", width);
  writer.type("Element", name_of(problem.output.dtype()));
  writer.flag("kReplaces", !scatter.reduction);
  writer.append(
      fmt::format("__forceinline__ Element combine(Element a, Element b) {{\n"
                  "  using Number = Either<kSame<Element, bool>, i64, Wide<Element>>;\n"
                  "  return convert<Element>(fn::{}(Number(widen(a)), Number(widen(b))));\n}}\n",
                  name_of(combiner_of(scatter.reduction.value_or(Reduction::sum)))));
  writer.passes(sorting.passes() + 1);
  const Dim blocks = ceil_div(max(places, count) * width, sorting.threads);
  return std::move(writer).finish(looping_blocks(blocks, sorting.threads, problem, target), sorting.threads,
                                  sorting.shared_bytes());
}

Kernel write_suppress_pairs(const Problem& problem, const Target& target, Sorting sorting) {
  constexpr int64_t boxes_per_task = 8;
  sorting.counts = true;
  const Dim words = ceil_div(sorting.length, Sorting::warp);
  const Dim boxes = sorting.lists * sorting.length;
  KernelWriter writer(problem, "suppress_pairs");
  write_views(writer, {"boxes", "scores", "threshold"});
  sorting.write(writer, 1);
  writer.constant("kBatch", boxes_per_task);
  writer.wide_size("per_set", problem.output.shape()[1]);
  writer.size("most", problem.output.shape()[2]);
  writer.size("words", words);
  writer.scratch("ranked", "char", boxes * static_cast<int64_t>(sizeof(ops::Box)));
  writer.scratch("masks", "u32", boxes * words * static_cast<int64_t>(sizeof(uint32_t)));
  writer.passes(sorting.passes() + 2);
  const Dim tasks = sorting.lists * ceil_div(sorting.length, boxes_per_task) * words;
  const Dim blocks =
      max(max(sorting.blocks(), sorting.lists), ceil_div(tasks * Sorting::warp, sorting.threads));
  return std::move(writer).finish(looping_blocks(blocks, sorting.threads, problem, target), sorting.threads,
                                  sorting.shared_bytes());
}

Kernel write_suppress(const Problem& problem, const Target& target) {
  constexpr int candidates_per_round = 256;
  const Shape& scores = problem.inputs[ops::Suppress::scores].shape();
  const Dim& most = problem.output.shape()[2];
  Sorting sorting = {scores[0] * scores[1], scores[2], scores[2]};
  if (sorting.suits_counting(problem, target)) return write_suppress_pairs(problem, target, sorting);
  sorting.threads = 4 * candidates_per_round;
  KernelWriter writer(problem, "suppress");
  write_views(writer, {"boxes", "scores", "threshold"});
  sorting.write(writer, 1 + sorting.exceeds(sorting.tile()));
  writer.constant("kRound", candidates_per_round);
  writer.wide_size("per_set", scores[1]);
  writer.size("most", most);
  writer.scratch("kept", "char", sorting.lists * most * static_cast<int64_t>(sizeof(ops::Box)));
  writer.passes(sorting.passes() + 1);
  return std::move(writer).finish(
      looping_blocks(max(sorting.blocks(), sorting.lists), sorting.threads, problem, target), sorting.threads,
      sorting.shared_bytes());
}

}  // namespace

Offers offer_sort(const Problem& problem, const Target& target) {
  return problem.op.is<ops::Sort>() ? sole_offer(problem, target, write_sort) : Offers();
}

Offers offer_scatter(const Problem& problem, const Target& target) {
  return problem.op.is<ops::Scatter>() ? sole_offer(problem, target, write_scatter) : Offers();
}

Offers offer_suppress(const Problem& problem, const Target& target) {
  return problem.op.is<ops::Suppress>() ? sole_offer(problem, target, write_suppress) : Offers();
}

}  // namespace camshaft::cuda
