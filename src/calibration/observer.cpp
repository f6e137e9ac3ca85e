#include "calibration/observer.h"

#include <unordered_map>

#include "base/parallel.h"
#include "flow/callee.h"
#include "flow/variants.h"
#include "ops/histogram.h"
#include "ops/views.h"

namespace camshaft::calibration {
namespace {

using ops::Histogram;

constexpr std::string_view histograms_name = "(Camshaft) histograms";

Value* before_rearranging(Value* value) {
  while (value->producer != nullptr && value->producer->op.is<ops::Reshape, ops::Transpose>())
    value = value->producer->inputs[0];
  return value;
}

/// Straight after the value is made, so that observing it does not lengthen its life.
Value* add_histogram(Graph& graph, Value* value) {
  const Node* const producer = value->producer;
  const auto next = producer != nullptr ? std::next(producer->position) : graph.nodes().begin();
  return graph.add(Histogram{}, {value}, producer != nullptr ? producer->origins : std::vector<std::string>(),
                   next != graph.nodes().end() ? &*next : nullptr);
}

}  // namespace

/// A segment may run any number of times, so the host program hands over its histograms after each.
class Observer::Collector final : public flow::Callee {
 public:
  Collector(Observer& observer, Probes probes) : observer_(observer), probes_(std::move(probes)) {}

  void run(const flow::Invocation& call) const override {
    const Tensor& given = *call.inputs[0];
    Tensor histograms(given.dtype(), given.shape());
    call.transport.copy(histograms.data(), Memory::host, given.data(), call.transport.memory(), given.bytes(),
                        call.stream);
    call.transport.wait(call.stream);
    observer_.take(probes_, histograms);
  }

 private:
  Observer& observer_;
  Probes probes_;
};

void Observer::attach(onnx::Imported& model) {
  non_finite_.clear();
  if (model.program) {
    attach(*model.program);
  } else {
    main_probes_ = attach(model.graph);
  }
}

Observer::Probes Observer::attach(Graph& graph) {
  Probes probes;
  std::vector<Value*> histograms;
  std::unordered_map<const Value*, size_t> places;
  for (Value* value : activations_of(graph)) {
    Value* const source = before_rearranging(value);
    const auto [place, is_new] = places.emplace(source, probes.size());
    if (is_new) {
      probes.emplace_back();
      histograms.push_back(add_histogram(graph, source));
    }
    probes[place->second].names.push_back(value->name);
    probes[place->second].is_output |= value->output_uses > 0;
  }
  if (!probes.empty()) graph.add_output(std::string(histograms_name), graph.add(ops::Concat{0}, histograms));
  return probes;
}

void Observer::attach(flow::Program& program) {
  attach(program.body, program);
  flow::for_each_instruction(program.body,
                             [](flow::Instruction& instruction) { instruction.released.clear(); });
  program.instruction_count = 0;
  flow::plan_lifetimes(program);
}

void Observer::attach(flow::Block& block, flow::Program& program) {
  for (flow::Instruction& instruction : std::exchange(block, {})) {
    for (flow::Block* inner : instruction.blocks()) attach(*inner, program);
    if (const auto* deferred = std::get_if<flow::Defer>(&instruction.action)) {
      for (const auto& [key, variant] : deferred->variants->prepared()) attach(*variant);
    }
    const auto* run = std::get_if<flow::Run>(&instruction.action);
    Probes probes = run != nullptr && !instruction.outputs.empty() ? attach(run->segment->graph) : Probes();
    block.push_back(std::move(instruction));
    if (probes.empty()) continue;
    const flow::Register histograms = program.register_count++;
    block.back().outputs.push_back(histograms);
    block.push_back({flow::Call{std::make_shared<Collector>(*this, std::move(probes))}, {histograms}});
  }
}

std::optional<Observer::Fault> Observer::finish_run(const Data& outputs) {
  if (!main_probes_.empty()) take(main_probes_, std::get<Tensor>(outputs.find(histograms_name)->second));
  std::optional<Fault> first = std::exchange(first_in_run_, {});
  return std::exchange(has_failed_, false) ? first : std::nullopt;
}

void Observer::take(const Probes& probes, const Tensor& histograms) {
  for (size_t k = 0; k < probes.size() && !has_failed_; ++k) {
    const std::span histogram =
        histograms.values<uint32_t>().subspan(k * Histogram::length, Histogram::length);
    if (const uint32_t largest = std::max(histogram[0], histogram[1]); largest >= Histogram::infinity_bits) {
      take_non_finite(probes[k], largest > Histogram::infinity_bits);
    } else {
      for (const std::string& name : probes[k].names) distributions_[name].add(histogram);
    }
  }
}

/// A model may make an infinity, or even a NaN, and then mask it. It is a fault once a product reads it, or a
/// NaN goes in or out. The first tensor of the kind is the one to name, since it is nearest to the cause.
void Observer::take_non_finite(const Probe& probe, bool is_nan) {
  non_finite_.insert(probe.names.begin(), probe.names.end());
  if (!first_in_run_ || (is_nan && !first_in_run_->is_nan)) first_in_run_ = {probe.names[0], is_nan};
  has_failed_ = (is_nan && probe.is_output) || std::ranges::any_of(probe.names, [&](const std::string& name) {
                  return census_.factors.contains(name) || (is_nan && census_.inputs.contains(name));
                });
}

passes::Ranges Observer::ranges(CalibrationMethod method, double percentile, int threads) const {
  std::vector<const std::pair<const std::string, Distribution>*> finite;
  for (const auto& entry : distributions_) {
    if (!non_finite_.contains(entry.first)) finite.push_back(&entry);
  }
  std::vector<passes::Range> chosen(finite.size());
  run_jobs(finite.size(), threads,
           [&](size_t k) { chosen[k] = finite[k]->second.range(method, percentile); });
  passes::Ranges ranges;
  for (size_t k = 0; k < finite.size(); ++k) {
    if (chosen[k].magnitude() > 0) ranges.emplace(finite[k]->first, chosen[k]);
  }
  return ranges;
}

}  // namespace camshaft::calibration
