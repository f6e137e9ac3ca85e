#include "engine/fitting.h"

#include <algorithm>

#include "base/error.h"
#include "flow/pool.h"
#include "ops/map.h"
#include "ops/reduce.h"
#include "plan/schedule.h"

namespace camshaft::engine {
namespace {

using tiling::Piece;
using tiling::Pieces;

/// What the pool takes for a segment's inputs and outputs. Counting both sides covers a loop, which holds one
/// trip's results while it makes the next.
size_t register_bytes(const plan::Program& program) {
  const Sizes sizes = program.budget_sizes();
  size_t bytes = 0;
  for (const plan::Buffer& buffer : program.buffers) {
    if (buffer.role == plan::Buffer::Role::input || buffer.role == plan::Buffer::Role::output)
      bytes += flow::Pool::capacity_for(std::max<int64_t>(buffer.bytes.evaluate(sizes), 0));
  }
  return bytes;
}

class Fitter {
 public:
  Fitter(std::vector<Draft> drafts, Ports ports, const plan::Backend& backend, const Budget& budget,
         const Reporter& reporter)
      : drafts_(std::move(drafts)), ports_(ports), backend_(backend), budget_(budget), reporter_(reporter) {}

  std::vector<Pieces> run() && {
    for (const Draft& draft : drafts_) {
      Graph& graph = graphs_.emplace_back(draft.graph.clone());
      draft.optimize(graph);
      parts_.push_back(measured(lay_out(graph), plan::rough_footprint_of));
    }
    optimizing_bytes_ = copies_while_optimizing();
    if (!has_ample_room()) {
      for (Pieces& part : parts_) part = measured(std::move(part.list[0].program), plan::footprint_of);
      if (!fits()) fuse_sparingly();
      if (!fits()) tile();
      if (!fits() && is_sure_to_fail()) throw refusal();
      share_out_spare_bytes();
    }
    if (!parts_.empty()) parts_.front().list[0].footprint.overhead += fixed_bytes();
    return std::move(parts_);
  }

 private:
  [[nodiscard]] plan::Program lay_out(const Graph& graph) const {
    plan::Program program = plan::lay_out(graph, backend_);
    program.is_budgeted_at_most = budget_.was_given();
    plan::economize(program);
    return program;
  }

  [[nodiscard]] Pieces measured(plan::Program program, decltype(plan::footprint_of)& measure) const {
    plan::Footprint footprint = measure(program, backend_);
    if (ports_ == Ports::registers) footprint.staging = register_bytes(program);
    Pieces pieces = {program.signature};
    pieces.list.push_back({std::move(program), std::move(footprint)});
    return pieces;
  }

  [[nodiscard]] plan::Footprint whole() const {
    plan::Footprint sum;
    for (const Pieces& part : parts_) sum += part.footprint();
    return sum;
  }

  /// Those that the plan's steps read, or only its maps and reductions.
  [[nodiscard]] std::vector<Tensor> constants(bool of_loops_only = false) const {
    std::vector<Tensor> found;
    for (const Pieces& part : parts_) {
      for (const Piece& piece : part.list) {
        for (const plan::Step& step : piece.program.steps) {
          if (of_loops_only && !step.problem.op.is<ops::Map, ops::Reduce>()) continue;
          for (const plan::Operand& input : step.problem.inputs) {
            if (input.constant) found.push_back(*input.constant);
          }
        }
      }
    }
    return found;
  }

  /// While the passes run, the constants that they were given lie beside those that they make.
  [[nodiscard]] size_t copies_while_optimizing() const {
    std::vector<Tensor> all = constants();
    for (const Draft& draft : drafts_) {
      for (const Node& node : draft.graph.nodes()) {
        for (const Value* input : node.inputs) {
          if (input->constant) all.push_back(*input->constant);
        }
      }
    }
    return budget_.copied_bytes(all);
  }

  /// The build's copies of constants are gone before the first run, so they count only where they outweigh
  /// it.
  [[nodiscard]] size_t fixed_bytes() const {
    const plan::Footprint sum = whole();
    // The CPU reads a table where it lies in the model, so that much of the model is among the weights
    // already.
    const size_t lent = backend_.memory().is_gpu ? 0 : budget_.lent_bytes(constants(true));
    const size_t building =
        std::max(optimizing_bytes_ + lent, sum.weights + budget_.copied_bytes(constants()));
    return budget_.fixed_bytes() - lent + std::max(building, sum.total()) - sum.total();
  }

  [[nodiscard]] size_t room() const { return budget_.room(fixed_bytes()); }
  [[nodiscard]] bool fits() const { return whole().total() <= room(); }

  /// So much that no tactic's appetite matters, and a closer look would only slow the build.
  [[nodiscard]] bool has_ample_room() const {
    constexpr size_t appetite = 4;
    constexpr size_t workspace = size_t{256} << 20;
    return !budget_.was_given() && appetite * whole().total() + workspace <= room();
  }

  /// With no promise to keep, a plan is given its chance if a run might yet fit: on the caller's device
  /// memory, at smaller sizes, or down a smaller branch.
  [[nodiscard]] bool is_sure_to_fail() const {
    if (budget_.was_given()) return true;
    const plan::Footprint sum = whole();
    const bool may_vary = ports_ == Ports::registers || !parts_.front().signature.symbols.empty();
    return (may_vary ? sum.weights : sum.total() - sum.staging) > room();
  }

  /// A step that gathers many tensors keeps them all alive, where a chain of steps would have let them go.
  void fuse_sparingly() {
    for (size_t k = 0; k < drafts_.size(); ++k) {
      Graph graph = std::move(drafts_[k].graph);
      graph.fuses_sparingly = true;
      drafts_[k].optimize(graph);
      Pieces leaner = measured(lay_out(graph), plan::footprint_of);
      if (leaner.footprint().total() >= parts_[k].footprint().total()) continue;
      reporter_.debug("fusing sparingly saves {} bytes",
                      parts_[k].footprint().total() - leaner.footprint().total());
      parts_[k] = std::move(leaner);
    }
  }

  /// The hungriest graphs first, until the rest fit as they are.
  void tile() {
    // Small tiles are slow, so they are no help to a plan that may yet run, unless they make sure of it.
    const std::optional<std::vector<Pieces>> untiled =
        is_sure_to_fail() ? std::nullopt : std::optional(parts_);
    std::vector<int> order = identity_permutation(static_cast<int>(parts_.size()));
    std::ranges::stable_sort(order, std::greater(), [&](int k) { return parts_[k].footprint().activations; });
    for (size_t n = 0; n < order.size() && !fits(); ++n) tile(graphs_[order[n]], parts_[order[n]]);
    if (!fits() && untiled) parts_ = *untiled;
  }

  void tile(const Graph& graph, Pieces& part) const {
    if (graph.nodes().empty()) return;
    const Piece& former = part.list[0];
    const size_t registers = ports_ == Ports::registers ? former.footprint.staging : 0;
    const size_t others = whole().total() - former.footprint.total() + registers;
    Pieces tiled = tiling::cut_to_fit(graph, former, backend_,
                                      {std::max(room(), others) - others, ports_ == Ports::callers});
    tiled.list[0].footprint.staging += registers;
    reporter_.debug("in {} parts a graph takes {} bytes, and whole {}", tiled.list.size(),
                    tiled.footprint().total(), former.footprint.total());
    if (tiled.footprint().total() < former.footprint.total()) part = std::move(tiled);
  }

  [[nodiscard]] Error refusal() const {
    Error error = budget_.refusal(whole(), fixed_bytes());
    if (ports_ == Ports::registers) return error;
    for (const auto& [name, type] : parts_.front().signature.inputs) {
      if (type.rank() < 3 || is_static(std::span(type.shape).subspan(2))) continue;
      error.detail(fmt::format("input {} is {}; windows can be tiled only over sizes that --shape fixes",
                               in_quotes(name), type));
    }
    return error;
  }

  /// Faster tactics mostly pay in weights, so each program's share goes by those.
  void share_out_spare_bytes() {
    const plan::Footprint sum = whole();
    const plan::MemoryRules rules = backend_.memory();
    const size_t copies_of_weights = rules.is_gpu && rules.is_shared ? 2 : 1;
    const size_t spare = (std::max(room(), sum.total()) - sum.total()) / copies_of_weights;
    double shares = 0;
    for (const Pieces& part : parts_)
      shares += static_cast<double>(part.footprint().weights + part.list.size());
    // No more than a double holds exactly, and than any program could spend.
    const double per_byte = static_cast<double>(std::min(spare, size_t{1} << 48)) / shares;
    for (Pieces& part : parts_) {
      for (Piece& piece : part.list)
        piece.program.spare_bytes =
            static_cast<size_t>(per_byte * static_cast<double>(piece.footprint.weights + 1));
    }
  }

  std::vector<Draft> drafts_;
  Ports ports_;
  const plan::Backend& backend_;
  const Budget& budget_;
  const Reporter& reporter_;
  std::vector<Graph> graphs_;
  std::vector<Pieces> parts_;
  size_t optimizing_bytes_ = 0;
};

}  // namespace

std::vector<Pieces> fit(std::vector<Draft> drafts, Ports ports, const plan::Backend& backend,
                        const Budget& budget, const Reporter& reporter) {
  return Fitter(std::move(drafts), ports, backend, budget, reporter).run();
}

}  // namespace camshaft::engine
