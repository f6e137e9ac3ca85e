#include "tiling/tiling.h"

#include <algorithm>
#include <map>

#include "ir/origins.h"
#include "plan/schedule.h"
#include "plan/stages.h"
#include "tiling/crop.h"
#include "tiling/search.h"

namespace camshaft::tiling {
namespace {

using Role = plan::Buffer::Role;

/// Turns picks into programs, and measures what they really take.
class Carver {
 public:
  Carver(const Timeline& timeline, const Setting& setting, const plan::Backend& backend, bool at_most)
      : timeline_(timeline), setting_(setting), backend_(backend), at_most_(at_most) {
    for (int port = 0; const Value* input : timeline.graph().inputs()) homes_[input] = {Role::input, port++};
  }

  Pieces run(std::span<const Pick> picks) && {
    for (const Pick& pick : picks) add_part(pick.span, directions_at(timeline_, pick.span, pick.rung));
    count_arena();
    pieces_.signature = timeline_.graph().signature();
    return std::move(pieces_);
  }

 private:
  struct Home {
    Role role = Role::activation;
    int number = 0;
  };

  [[nodiscard]] int part_number() const { return static_cast<int>(pieces_.list.size()); }

  /// An output goes to each port that it fills.
  std::vector<Home> make_homes(const Value& value) {
    std::vector<Home> homes;
    for (int port = 0; const Value* output : timeline_.graph().outputs()) {
      if (output == &value) homes.push_back({Role::output, port});
      ++port;
    }
    if (homes.empty()) {
      std::vector<plan::Buffer>& held = pieces_.partition.held;
      homes.push_back({Role::activation, static_cast<int>(held.size())});
      // Smaller tensors might not pack as well as those that the budget was checked for.
      const Dim bytes = product(value.shape()) * static_cast<int64_t>(size_of(value.dtype()));
      held.push_back({.bytes = max(bytes, bytes.evaluate(timeline_.sizes())), .first_step = part_number()});
    }
    homes_.emplace(&value, homes.front());
    return homes;
  }

  Passage passage_of(const Value& value, const Home& home, std::span<const Direction> directions) {
    if (home.role == Role::activation) pieces_.partition.held[home.number].last_step = part_number();
    Passage passage = {home.role, home.number, value.type};
    for (const Direction& direction : directions) passage.motions.push_back(direction.of(value));
    if (timeline_.graph().signature().stage_of(value.shape()) == 0)
      passage.slots = setting_.slots_for(value, passage.is_cropped());
    return passage;
  }

  void add_part(Span span, std::span<const Direction> directions) {
    Part& part = pieces_.partition.parts.emplace_back();
    for (const Direction& direction : directions) part.sweeps.push_back(direction.sweep);
    for (const Value* value : timeline_.imports(span))
      part.inputs.push_back(passage_of(*value, homes_.at(value), directions));
    std::vector<const Value*> outputs;
    for (const Value* value : timeline_.exports(span)) {
      for (const Home& home : make_homes(*value)) {
        part.outputs.push_back(passage_of(*value, home, directions));
        outputs.push_back(value);
      }
    }

    Piece piece = {plan::lay_out(crop_graph(timeline_, span, directions, outputs), backend_)};
    piece.program.is_budgeted_at_most = at_most_;
    plan::economize(piece.program);
    piece.footprint = footprint_without_ports(piece.program);
    if (plan::cohorts_of(piece.program).size() == 1) {
      part.arena_bytes = plan::activation_bytes(piece.program, piece.program.budget_sizes());
      piece.footprint.activations -= part.arena_bytes;
    }
    if (!part.sweeps.empty()) piece.region = describe(part, span);
    pieces_.list.push_back(std::move(piece));
  }

  /// A part's runner finds its inputs and outputs on the device, except those that it has to measure.
  [[nodiscard]] plan::Footprint footprint_without_ports(plan::Program program) const {
    for (plan::Buffer& buffer : program.buffers) {
      if ((buffer.role == Role::input || buffer.role == Role::output) && buffer.stage == 0) buffer.bytes = 0;
    }
    return plan::footprint_of(program, backend_);
  }

  [[nodiscard]] TiledRegion describe(const Part& part, Span span) const {
    TiledRegion region = {.tiles = 1};
    for (int position = span.begin; position < span.end; ++position)
      add_origins(region.nodes, timeline_.node(position).origins);
    for (const Sweep& sweep : part.sweeps) region.tiles *= sweep.at(timeline_.sizes()).count;
    for (const std::span passages : {std::span(part.inputs), std::span(part.outputs)}) {
      for (const Passage& passage : passages) {
        if (!passage.is_cropped()) continue;
        region.streamed |= setting_.copies_ports && passage.role != Role::activation;
        if (!region.split.empty()) continue;
        region.split = fmt::format("[{}] of [{}]", join(part.crop_of(passage, timeline_.sizes()), ","),
                                   join(evaluate(passage.type.shape, timeline_.sizes()), ","));
      }
    }
    return region;
  }

  void count_arena() {
    constexpr size_t most_pinned = size_t{32} << 20;
    Partition& partition = pieces_.partition;
    const ArenaMap map = partition.map_arena(timeline_.sizes());
    for (size_t k = 0; k < map.zones.size(); ++k) pieces_.list[k].footprint.peak.bytes += map.zones[k].arena;
    if (setting_.copies_ports) partition.pinned_bytes = std::min(map.bytes / 16, most_pinned);

    const plan::MemoryRules rules = backend_.memory();
    plan::Footprint& first = pieces_.list.front().footprint;
    first.activations += map.bytes;
    first.overhead += std::min(map.bytes, rules.page - 1);
    if (rules.is_shared) first.staging += partition.pinned_bytes;
  }

  const Timeline& timeline_;
  const Setting& setting_;
  const plan::Backend& backend_;
  bool at_most_;
  std::map<const Value*, Home> homes_;
  Pieces pieces_;
};

}  // namespace

plan::Footprint Pieces::footprint() const {
  plan::Footprint sum;
  for (const Piece& piece : list) sum += piece.footprint;
  return sum;
}

Pieces cut_to_fit(const Graph& graph, const Piece& whole, const plan::Backend& backend, const Terms& terms) {
  const auto real = [](size_t bytes) { return static_cast<double>(bytes); };
  const bool is_gpu = backend.memory().is_gpu;
  const Setting setting = {.slots = is_gpu ? 2 : 1,
                           .copies_ports = is_gpu && terms.ports_are_callers,
                           .weight_bytes = real(whole.footprint.weights)};
  const Timeline timeline(graph, whole.program.budget_sizes());
  const Search search(timeline, setting);
  const auto carve = [&](std::span<const Pick> picks) {
    return Carver(timeline, setting, backend, whole.program.is_budgeted_at_most).run(picks);
  };

  const double least = search.least_bytes();
  double allowance = real(terms.room) - setting.weight_bytes;
  // Faster tactics keep larger weights, and do more with a little memory than larger tiles would.
  allowance -= std::min(3 * setting.weight_bytes, (allowance - least) / 4);
  // The estimates know nothing of layout or workspace, so each try corrects the next.
  while (allowance > least) {
    const std::vector<Pick> picks = search.cheapest_within(allowance);
    Pieces pieces = carve(picks);
    const plan::Footprint footprint = pieces.footprint();
    if (footprint.total() <= terms.room) return pieces;
    const double excess = real(footprint.total() - terms.room) / real(footprint.total() - footprint.weights);
    const double estimate =
        std::ranges::max(picks, {}, [](const Pick& pick) { return pick.rung.bytes; }).rung.bytes;
    allowance = estimate * std::clamp(1 - excess, 0.25, 0.95);
  }
  return carve(search.cheapest_within(least));
}

}  // namespace camshaft::tiling
