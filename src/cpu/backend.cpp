#include "cpu/backend.h"

#include <fstream>

#include "base/host_memory.h"
#include "cpu/plan.h"
#include "cpu/simd.h"
#include "cpu/tactics.h"
#include "cpu/thrift.h"
#include "ir/symbol_uses.h"
#include "ops/conv.h"
#include "ops/pool.h"

namespace camshaft::cpu {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

/// Windows are vectorised across channels, unless those are too few to fill a vector and are not mixed.
std::optional<plan::LayoutNeed> window_need(const Node& node) {
  const auto* const conv = node.op.as<ops::Conv>();
  if (conv == nullptr && !node.op.is<ops::Pool>()) return std::nullopt;
  if (proven_less(node.output()->shape()[1], simd::products().lanes) && (conv == nullptr || conv->groups > 1))
    return std::nullopt;
  return plan::LayoutNeed{plan::channels_last(node.output()->rank())};
}

class Backend final : public plan::Backend {
 public:
  explicit Backend(int threads) : target_{threads} {}

  [[nodiscard]] const plan::Device& device() const override { return device_; }
  [[nodiscard]] std::optional<size_t> free_bytes() const override { return free_host_bytes(); }
  [[nodiscard]] plan::Demand demand_of(const plan::Problem& problem, const Sizes& sizes) const override {
    return thrifty_demand(problem, sizes, target_);
  }

  [[nodiscard]] std::optional<plan::LayoutNeed> input_need(const Node& node, int input) const override {
    std::optional<plan::LayoutNeed> need = input == 0 ? window_need(node) : std::nullopt;
    // Only the depthwise tactic cannot take other strides.
    const auto* const conv = node.op.as<ops::Conv>();
    if (need && conv != nullptr && conv->groups > 1 && node.inputs[0]->shape()[1] == conv->groups)
      need->strength = plan::LayoutNeed::Strength::aligned;
    return need;
  }

  [[nodiscard]] std::optional<plan::LayoutNeed> output_need(const Node& node) const override {
    return window_need(node);
  }

  [[nodiscard]] plan::Compiled compile(const plan::Program& program,
                                       const Reporter& reporter) const override {
    std::vector<PlannedStep> steps;
    std::vector<plan::Choice> choices;
    const SymbolFinder finder(program.signature);
    const bool has_symbols = !program.signature.symbols.empty();
    KernelBuyer buyer(program, target_);
    for (const plan::Step& step : program.steps) {
      const plan::Field<Kernel> field = plan::gather_offers(tactics(), step.problem, target_);
      auto [chosen, kernel] = buyer.buy(steps.size(), field);
      const plan::Offer<Kernel>& best = field.offers[chosen];
      steps.push_back({std::move(kernel), step.inputs, step.output, product(step.problem.output.shape()),
                       has_symbols ? finder.symbols_in(step.problem.str()) : std::vector<int>()});

      choices.push_back({best.tactic, best.variant, std::nullopt, field.declined});
      for (const plan::Offer<Kernel>& other : std::span(field.offers).first(chosen))
        choices.back().passed_over.push_back({other.str(), "would exceed the memory budget"});
      for (const plan::Offer<Kernel>& other : std::span(field.offers).subspan(chosen + 1)) {
        choices.back().passed_over.push_back(
            {other.str(),
             fmt::format("estimated to take {:.2f} times as long", other.estimate_us / best.estimate_us)});
      }
      reporter.progress("preparing weights", steps.size(), program.steps.size());
    }
    return {std::make_shared<Plan>(program, std::move(steps)), std::move(choices), buyer.workspace_bytes()};
  }

  [[nodiscard]] std::unique_ptr<plan::Transport> make_transport() const override {
    return plan::make_host_transport(target_.threads);
  }

  [[nodiscard]] std::shared_ptr<const plan::Plan> restore(ByteReader& /*reader*/,
                                                          const Reporter& reporter) const override {
    reporter.info("the CPU plans afresh each time that an engine is loaded");
    return nullptr;
  }

 private:
  Target target_;
  plan::Device device_ = {.id = "cpu", .name = processor_name(), .fingerprint = "cpu"};
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend(int threads) { return std::make_unique<Backend>(threads); }

}  // namespace camshaft::cpu
