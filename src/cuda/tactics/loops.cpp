// The general tactic: any primitive's nest, of any type and layout, as generated loops. See
// kernels/loops.cuh.
#include <algorithm>
#include <bit>

#include "base/numeric.h"
#include "cuda/emitter.h"
#include "cuda/narrowing.h"
#include "cuda/tactics/cost.h"
#include "cuda/tactics/tactics.h"

namespace camshaft::cuda {
namespace {

constexpr int item_counter = 1;
constexpr int step_counter = 2;
/// Lanes that run through a dense output from end to end, whatever its axes.
constexpr int all_loops = -2;
constexpr int no_loop = -1;
/// One thread would take too long over a longer sum, and round it badly.
constexpr int64_t longest_lone_sum = 8192;

/// How threads share out a nest.
struct Schedule {
  std::string name;
  std::vector<int> order;  // Every loop, outermost first.
  int lane_loop = no_loop;
  int lanes = 1;
  int team = 1;
  bool team_is_adjacent = true;  // Otherwise neighbouring threads take neighbouring items.
  bool keeps_row = false;        // What one sweep has loaded stays in registers for the next.
  int parts = 1;  // Blocks whose teams share an item. Each statistic then takes a pass of its own.

  [[nodiscard]] int threads() const { return std::max(team_is_adjacent ? team : 4 * team, 128); }
  [[nodiscard]] std::string str() const {
    return fmt::format("{}{}{}{}{}", name, lanes > 1 ? fmt::format(" lanes {}", lanes) : "",
                       team > 1 ? fmt::format(" team {}", team) : "", keeps_row ? " kept" : "",
                       parts > 1 ? fmt::format(" parts {}", parts) : "");
  }
};

/// Some of a nest's loops, flattened onto one counter.
struct Sweep {
  Dim count;
  int lanes = 1;
  Dim in_range = 1;
};

/// Sets `at` for each of `loops`.
Sweep sweep_over(std::vector<int> loops, int counter, const Shape& extents, const Schedule& schedule,
                 Indices& at) {
  std::ranges::sort(loops, {}, [&](int loop) { return std::ranges::find(schedule.order, loop); });
  Shape sizes = permuted(extents, loops);
  const Dim lane = Lanes::lane(schedule.lanes);
  Sweep sweep;
  Indices position;
  if (schedule.lane_loop == all_loops && !loops.empty()) {
    sweep = {ceil_div(product(sizes), schedule.lanes), schedule.lanes};
    const Dim first = Dim::index(counter, sweep.count) * schedule.lanes;
    position = unflatten(first + lane, sizes);
    sweep.in_range = min(schedule.lanes, product(sizes) - first);
  } else {
    const size_t vectored = std::ranges::find(loops, schedule.lane_loop) - loops.begin();
    if (vectored < loops.size()) sizes[vectored] = ceil_div(sizes[vectored], schedule.lanes);
    sweep.count = product(sizes);
    position = unflatten(Dim::index(counter, sweep.count), sizes);
    if (vectored < loops.size()) {
      const Dim first = position[vectored] * schedule.lanes;
      position[vectored] = first + lane;
      sweep.lanes = schedule.lanes;
      sweep.in_range = min(schedule.lanes, extents[schedule.lane_loop] - first);
    }
  }
  for (size_t i = 0; i < loops.size(); ++i) at[loops[i]] = position[i];
  return sweep;
}

/// Writes `compute` for one schedule.
class LoopWriter {
 public:
  LoopWriter(const Problem& problem, const Schedule& schedule)
      : writer_(problem, "loops"),
        narrow_(problem),
        schedule_(schedule),
        at_(nest_.extents().size()),
        items_(sweep_over(nest_.outer_loops(), item_counter, nest_.extents(), schedule, at_)) {}

  Kernel finish() && {
    // Only one of the parts need store a result that has no row.
    std::string body = schedule_.parts > 1 && nest_.across.empty()
                           ? "if (args.pass == args.passes - 1 && Workers::part() > 0) return;\n"
                           : "";
    for (size_t k = 0; k < nest_.statistics.size(); ++k) body += statistic(k);
    body += loop_over(nest_.across, [&](Emitter& emitter, int /*lanes*/) {
      const Computation computation = emitter.compute(nest_.body, result_format());
      return fetch_statements(computation, false) + emitter.store(computation);
    });

    const int threads = schedule_.threads();
    const int per_block = threads / schedule_.team;
    writer_.type("Index", fits_int(items_.count) ? "int" : "i64");
    writer_.wide_size("items", items_.count);
    writer_.append(
        fmt::format("#include \"team.cuh\"\nusing Workers = Team<kThreads, {}, {}, {}>;\n\n"
                    "__forceinline__ void compute(const Arguments& args, Index item, bool exists) {{\n{}}}\n",
                    schedule_.team, schedule_.team_is_adjacent ? 1 : per_block, schedule_.parts,
                    kept_declarations_ + body));
    const int shared_bytes = schedule_.team > 1 ? threads * items_.lanes * 8 : 0;
    if (schedule_.parts > 1) writer_.passes(std::ssize(nest_.statistics) + 1);
    return std::move(writer_).finish(blocks(), threads, shared_bytes);
  }

 private:
  [[nodiscard]] Dim blocks() const {
    return ceil_div(items_.count, schedule_.threads() / schedule_.team) * schedule_.parts;
  }

  [[nodiscard]] std::string_view result_format() const {
    return items_.lanes > 1 ? "total{}[lane]" : "total{}[0]";
  }

  /// Sweeps over a row count alike, so fetches that are spelled alike load the same.
  std::string fetch_statements(const Computation& computation, bool keeps) {
    std::string text;
    for (const Fetch& fetch : computation.fetches) {
      const auto place = std::ranges::find(kept_, fetch.value) - kept_.begin();
      if (keeps && place == std::ssize(kept_)) {
        kept_.push_back(fetch.value);
        kept_declarations_ += fmt::format("{} kept{}[{}];\n", fetch.type, place, turns_);
        text += fmt::format("kept{}[turn] = {};\n", place, fetch.value);
      }
      text += fmt::format("const auto {} = {};\n", fetch.name,
                          place < std::ssize(kept_) ? fmt::format("kept{}[turn]", place) : fetch.value);
    }
    return text;
  }

  /// A loop in which the team's members take turns along `loops`.
  std::string loop_over(const std::vector<int>& loops, const std::function<std::string(Emitter&, int)>& body,
                        bool unrolls = false) {
    Indices at = at_;
    const Sweep steps = sweep_over(loops, step_counter, nest_.extents(), schedule_, at);
    const Sweep& vectored = steps.lanes > 1 ? steps : items_;
    Emitter emitter(writer_, {{"item", "step"}, at, vectored.lanes, vectored.in_range});
    if (schedule_.keeps_row) {
      turns_ = ceil_div(steps.count, schedule_.team).value();
      return fmt::format(
          "if (exists) {{\n#pragma unroll\nfor (int turn = 0; turn < {0}; ++turn) {{\n"
          "const int step = turn * {1} + Workers::member();\nif (turn >= {2} / {1} && step >= {2}) "
          "continue;\n{3}}}\n}}\n",
          turns_, schedule_.team, steps.count, body(emitter, vectored.lanes));
    }
    const int members = schedule_.team * schedule_.parts;
    // The turns that every member takes have no test, so an unrolled loop has all their loads in flight. With
    // `<`, NVRTC may move the loop's test to a padded index that starts below zero, make it unsigned, and
    // stop after one turn.
    const Dim count = max(steps.count, 0);
    return fmt::format(
        "if (exists) {{\nconst auto take = [&]({0} step) {{\n{4}}};\n{5}"
        "for ({0} turn = 0; turn != {1}; ++turn) take(turn * {2} + Workers::member());\n"
        "if (Workers::member() < {3}) take(({1}) * {2} + Workers::member());\n}}\n",
        fits_int(steps.count) ? "int" : "i64", emitter.print(count / members), members,
        emitter.print(count % members), body(emitter, vectored.lanes), unrolls ? "#pragma unroll 8\n" : "");
  }

  std::string statistic(size_t k) {
    const auto& [reduction, element] = nest_.statistics[k];
    const std::string_view combine = name_of(combiner_of(reduction));
    const DType type = narrow_.types[k];
    constexpr int most_unrolled_operations = 4;
    const auto is_operation = [](const Expr& expr) { return !expr.operands().empty(); };
    const bool is_light = schedule_.team > 1 && std::ranges::count_if(post_order(element), is_operation) <=
                                                    most_unrolled_operations;
    int partials = 1;
    const std::string loop = loop_over(
        nest_.reduced_loops(),
        [&](Emitter& emitter, int lanes) {
          partials = lanes;
          const Computation computation = emitter.compute(element, result_format());
          return fetch_statements(computation, schedule_.keeps_row) +
                 emitter.for_each_lane(fmt::format(
                     "{0}if ({1}) partial{2}[lane] = fn::{3}(partial{2}[lane], {5}({4}));\n",
                     computation.statements, emitter.lane_exists(), k, combine, computation.value, type));
        },
        is_light);
    const std::vector<std::string> start(partials, print_literal(narrow_.identities[k]));
    const std::string combiner = fmt::format("[]({0} a, {0} b) {{ return fn::{1}(a, b); }}", type, combine);
    const std::string declarations = fmt::format("{0} partial{1}[] = {{{2}}};\n{0} total{1}[{3}];\n", type, k,
                                                 join(start, ", "), items_.lanes);
    const std::string sweep =
        fmt::format("{0}Workers::reduce(partial{1}, total{1}, {2});\n", loop, k, combiner);
    if (schedule_.parts == 1) return declarations + sweep;

    const int64_t share_bytes =
        schedule_.threads() / schedule_.team * items_.lanes * static_cast<int64_t>(size_of(type));
    writer_.scratch(fmt::format("shares{}", k), name_of(type), blocks() * share_bytes);
    return declarations +
           fmt::format(
               "if (args.pass == {0}) {{\n{1}return Workers::leave_share(args.shares{0}, total{0});\n}}\n"
               "Workers::gather_shares(args.shares{0}, partial{0}[0], total{0}, {2});\n",
               k, sweep, combiner);
  }

  KernelWriter writer_;
  const NarrowNest narrow_;
  const Nest& nest_ = narrow_.nest;
  const Schedule& schedule_;
  Indices at_;
  Sweep items_;
  int64_t turns_ = 0;              // Along a row that is kept.
  std::vector<std::string> kept_;  // The fetches' values.
  std::string kept_declarations_;
};

/// The loops from the one that moves `offset` most to the one that moves it least. Those that leave it still
/// come first.
std::vector<int> order_by_stride(const Problem& problem, const Shape& extents, const Dim& offset) {
  std::vector<int64_t> strides;
  for (size_t loop = 0; loop < extents.size(); ++loop) {
    // The mean over a few steps also covers a loop that is divided, as in upsampling.
    constexpr int64_t probe = 64;
    std::vector<int64_t> position(extents.size());
    const int64_t start = offset.evaluate(problem.usual, position);
    position[loop] = std::clamp<int64_t>(problem.at_usual(extents[loop]) - 1, 0, probe);
    const int64_t moved = std::abs(offset.evaluate(problem.usual, position) - start);
    strides.push_back(moved == 0 ? Interval::unbounded : moved * probe / position[loop]);
  }
  std::vector<int> order = identity_permutation(static_cast<int>(extents.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int loop) { return strides[loop]; });
  return order;
}

/// What the loops add to a load's offset. Nothing if data picks its elements one by one, and not whole rows.
std::optional<Dim> plain_offset(const Expr& load, const Operand& operand) {
  Dim offset = 0;
  for (int axis = 0; const Expr& index : load.operands()) {
    const Dim& stride = operand.strides[axis++];
    if (index.kind() == Expr::Kind::integer) {
      offset += index.dim() * stride;
    } else if (stride == 1) {
      return std::nullopt;
    }
  }
  return recombine(offset);
}

/// The order in which the largest input lies.
std::optional<std::vector<int>> reading_order(const Problem& problem, const Nest& nest) {
  std::optional<Dim> largest_offset;
  int64_t largest = 0;
  for (const Expr& expr : post_order(nest.expressions())) {
    if (expr.kind() != Expr::Kind::load) continue;
    const Operand& operand = problem.inputs[expr.slot()];
    const std::optional<Dim> offset = plain_offset(expr, operand);
    const int64_t size = problem.at_usual(product(operand.shape()));
    if (!offset || size <= largest) continue;
    largest = size;
    largest_offset = offset;
  }
  return largest_offset ? std::optional(order_by_stride(problem, nest.extents(), *largest_offset))
                        : std::nullopt;
}

class Scheduler {
 public:
  Scheduler(const Problem& problem, const Target& target)
      : problem_(problem), target_(target), nest_(problem.nest()), extents_(nest_.extents()) {
    writing_ = order_by_stride(problem, extents_, offset_of(counters(nest_.shape), problem.output.strides));
    reading_ = reading_order(problem, nest_).value_or(writing_);
    items_ = problem.at_usual(product(permuted(extents_, nest_.outer_loops())));
    const Dim steps = product(permuted(extents_, nest_.reduced_loops()));
    steps_ = problem.at_usual(steps);
    // The usual size may be a mere guess, and few items cannot keep the GPU busy by themselves.
    if (!proven_at_most(steps, longest_lone_sum) && items_ < 1024) least_team_ = 32;
  }

  Offers offers() && {
    offer({.name = "scalar", .order = writing_, .team = steps_ > longest_lone_sum ? 256 : least_team_}, 4);
    if (items_ == 0 || extents_.empty()) return std::move(offers_);
    if (nest_.reduced_loops().empty()) {
      offer_maps();
    } else {
      offer_reductions();
    }
    return std::move(offers_);
  }

 private:
  [[nodiscard]] int lanes_along(int loop) const {
    size_t narrowest = size_of(problem_.output.dtype());
    for (const Operand& input : problem_.inputs) narrowest = std::min(narrowest, size_of(input.dtype()));
    const bool only_bytes = nest_.statistics.empty() && size_of(problem_.output.dtype()) == 1 &&
                            std::ranges::all_of(problem_.inputs, [](const Operand& input) {
                              return input.constant || size_of(input.dtype()) == 1;
                            });
    const int64_t extent = loop == all_loops ? items_ : problem_.at_usual(extents_[loop]);
    return static_cast<int>(std::min(std::clamp<uint64_t>(16 / narrowest, 2, only_bytes ? 16 : 8),
                                     std::bit_ceil<uint64_t>(extent)));
  }

  void offer_maps() {
    const int inner = writing_.back();
    const bool ragged = extents_[inner].known_factor() % lanes_along(all_loops) != 0;
    const int lane_loop = ragged && problem_.output.is_dense_in(writing_) ? all_loops : inner;
    const bool transposes = reading_.back() != inner;
    offer({"as written", writing_, lane_loop, lanes_along(lane_loop)}, transposes ? 2 : 1);
    if (!transposes) return;
    // Lanes keep one side in whole sectors while neighbouring threads do so for the other.
    offer({"read across lanes", reading_, inner, lanes_along(inner)}, 1.5);
    offer({"written across lanes", writing_, reading_.back(), lanes_along(reading_.back())}, 1.5);
  }

  void offer_reductions() {
    const int inner = reading_.back();
    const int lanes = lanes_along(inner);
    const bool along_rows = std::ranges::count(nest_.reduced_loops(), inner) > 0;
    const int64_t steps = along_rows ? ceil_div(steps_, lanes) : steps_;
    for (const int team : {1, 2, 4, 8, 16, 32, 128, 512}) {
      if (team < least_team_) continue;
      if (team > least_team_ && (team >= 2 * steps || (!along_rows && team > 128))) break;
      // Rows that one thread walks alone are not coalesced, unless they are short.
      const double waste = along_rows && team < std::min<int64_t>(steps, 8) ? 2 : 1;
      Schedule schedule = {along_rows ? "rows" : "columns", reading_, inner, lanes, team,
                           along_rows || team == 1};
      schedule.keeps_row = along_rows && fits_registers(schedule);
      offer(schedule, waste);
      offer_in_parts(schedule, steps, waste);
      if (!schedule.keeps_row || !has_wide_runs(lanes)) continue;
      // With fewer lanes, each instruction reads a normalisation's FP32 weights without gaps.
      Schedule finer = schedule;
      finer.lanes /= 2;
      if (fits_registers(finer)) add(finer, estimate(schedule, waste));
    }
  }

  [[nodiscard]] double threads_of(const Schedule& schedule) const {
    const bool lanes_share_item = std::ranges::count(nest_.reduced_loops(), schedule.lane_loop) > 0;
    return std::ceil(static_cast<double>(items_) / (lanes_share_item ? 1 : schedule.lanes)) * schedule.team *
           schedule.parts;
  }

  /// Few items with long sums would leave most of the GPU idle.
  void offer_in_parts(Schedule schedule, int64_t steps, double waste) {
    constexpr int most_parts = 128;
    constexpr int64_t fewest_turns = 8;
    constexpr double busy_threads = 512;  // On each multiprocessor.
    if (schedule.keeps_row || schedule.team != (schedule.team_is_adjacent ? 128 : 32)) return;
    while (schedule.parts < most_parts && steps >= 2 * fewest_turns * schedule.team * schedule.parts &&
           threads_of(schedule) < busy_threads * target_.multiprocessors)
      schedule.parts *= 2;
    if (schedule.parts > 1) offer(schedule, waste);
  }

  /// Whether this many elements of some input are more than one instruction loads.
  [[nodiscard]] bool has_wide_runs(int lanes) const {
    return lanes > 4 && std::ranges::any_of(problem_.inputs, [&](const Operand& input) {
             return lanes * size_of(input.dtype()) > 16;
           });
  }

  /// Whether it is a normalisation, and a thread can hold its share of all that the statistics load.
  [[nodiscard]] bool fits_registers(const Schedule& schedule) const {
    constexpr int64_t most_elements = 32;
    constexpr int64_t most_bytes = 320;
    constexpr int largest_team = 128;
    Shape row = extents_;
    row[schedule.lane_loop] = ceil_div(row[schedule.lane_loop], schedule.lanes);
    const Dim steps = product(permuted(row, nest_.across));
    if (!nest_.window.empty() || !steps.is_constant() || steps == 0 || schedule.team > largest_team)
      return false;
    const int64_t elements = ceil_div(steps.value(), int64_t{schedule.team}) * schedule.lanes;
    std::vector<Expr> roots = nest_.expressions();
    roots.pop_back();
    int64_t bytes = 0;
    for (const Expr& expr : post_order(roots)) {
      if (expr.kind() == Expr::Kind::load && (expr.index_mask() >> schedule.lane_loop & 1) != 0)
        bytes += elements * static_cast<int64_t>(size_of(problem_.inputs[expr.slot()].dtype()));
    }
    return elements <= most_elements && bytes > 0 && bytes <= most_bytes;
  }

  /// `waste` is how many times more memory traffic than necessary the schedule is likely to cause.
  [[nodiscard]] double estimate(const Schedule& schedule, double waste) const {
    const auto passes = static_cast<double>(nest_.statistics.size() + (nest_.across.empty() ? 0 : 1));
    const double elements = static_cast<double>(items_) * (1 + static_cast<double>(steps_) * passes);
    const double vectors = elements / schedule.lanes;
    const double threads = threads_of(schedule);
    const double busy =
        std::clamp<double>(std::ceil(threads / schedule.threads()), 1, target_.multiprocessors);
    const double throughput = waste * (vectors + threads * std::log2(schedule.team)) / 3 / busy;
    const double latency =
        vectors / std::max(threads, 1.0) * cost::load_latency / 4 + 60 * std::log2(schedule.team) * passes;
    const double further_launches = schedule.parts > 1 ? static_cast<double>(nest_.statistics.size()) : 0;
    return cost::microseconds(cost::overlapped(throughput, latency) + further_launches * cost::launch_cycles);
  }

  void offer(const Schedule& schedule, double waste) { add(schedule, estimate(schedule, waste)); }

  void add(const Schedule& schedule, double microseconds) {
    offers_.add(schedule.str(), microseconds,
                [&problem = problem_, schedule] { return LoopWriter(problem, schedule).finish(); });
  }

  const Problem& problem_;
  const Target& target_;
  Nest nest_;
  Shape extents_;
  std::vector<int> writing_;
  std::vector<int> reading_;
  int64_t items_ = 0;
  int64_t steps_ = 0;
  int least_team_ = 1;
  Offers offers_;
};

}  // namespace

Offers offer_loops(const Problem& problem, const Target& target) {
  if (!problem.op.has_nest()) return {};
  return Scheduler(problem, target).offers();
}

}  // namespace camshaft::cuda
